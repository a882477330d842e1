import math
import random
import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from helpers import SAMPLES, examples, float32, manifest, needs_samples, rejects
from strategies import by_bits


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "heart_scale",
        "agaricus.txt.test",
        "leaves_iris_test.libsvm",
        "sklearn_classification.txt",
        "letor_mq2008_head.txt",
    ],
)
def test_public_files_equal_what_scikit_learn_reads(cli, out, name):
    assert cli("export", SAMPLES / name, out).status == 0
    matrix, labels, qids = load_svmlight_file(SAMPLES / name, zero_based=True, query_id=True)
    expected = [
        {"label": [int(label)], "index": list(row.indices), "value": list(map(float32, row.data))}
        for label, row in zip(labels, matrix, strict=True)
    ]
    for row, qid in zip(expected, qids, strict=False):
        row["qid"] = [qid]
    assert examples(out) == expected


@needs_samples
def test_public_files_with_fields_and_weights(cli, out):
    cli("export", path := SAMPLES / "libffm_criteo_small_train.txt", out)
    for line, row in zip(path.read_text().splitlines(), examples(out), strict=True):
        label, *triples = line.split()
        field, index, value = zip(*(triple.split(":") for triple in triples), strict=True)
        assert (row["label"], row["field"]) == ([int(label)], list(map(int, field)))
        assert (row["index"], row["value"]) == (list(map(int, index)), list(map(float32, value)))
    cli("export", path := SAMPLES / "label_weight.libsvm", out, "--mode", "overwrite")
    numbers = [re.split("[: ]", line) for line in path.read_text().splitlines()]
    names = ("label", "weight", "index", "value")
    assert examples(out) == [
        {n: [float32(x)] for n, x in zip(names, row, strict=True)} for row in numbers
    ]


def test_the_quirks_of_real_files(rows_of):
    text = "\ufeff# c\r\n+1\t9:1 0:-2E1  9:.5 # 1:1\r\n\r\n  \n-1.0 \r"
    text += "0 9223372036854775807:inf 1:NaN#x"
    assert by_bits(rows_of("data", text)) == by_bits(
        [
            {"label": [1], "index": [9, 0, 9], "value": [1.0, -20.0, 0.5]},
            {"label": [-1], "index": [], "value": []},
            {"label": [0], "index": [2**63 - 1, 1], "value": [math.inf, math.nan]},
        ]
    )


@pytest.mark.parametrize(
    ("text", "flags", "labels"),
    [
        ("1 1:1\n2.5 1:1", (), [[1.0], [2.5]]),
        ("1e2 1:1\n9007199254740993 1:1", (), [[100], [2**53 + 1]]),
        ("1 1:1\n1.00000000000000000001 1:1", (), [[1.0], [1.0]]),
        ("1 1:1", ("--label-type", "float"), [[1.0]]),
        ("1,0 1:1\n2 1:1\n 1:1\n3:1 4:1", (), [[1, 0], [2], [], []]),
    ],
)
def test_labels_are_int64_only_when_all_are_whole(rows_of, text, flags, labels):
    assert by_bits([row["label"] for row in rows_of("a.svm", text, *flags)]) == by_bits(labels)


def test_the_summary_shows_label_type_and_shifted_index_range(export):
    summary = export("a.svm", "1 1:1 70:1", "--index-offset", "-1").json
    assert (summary["label_type"], summary["index_range"]) == ("int64", [0, 69])


def test_two_flags_give_what_sparks_own_reader_gave(spark, rows_of, tmp_path):
    ours = rows_of("a.svm", "1 1:0.1 7:2\n0 3:4\n", "--index-offset=-1", "--label-type=float")
    assert by_bits(ours) == by_bits(
        [
            {"label": [label], "index": v.indices.tolist(), "value": list(map(float32, v.values))}
            for label, v in spark.read.format("libsvm").load(str(tmp_path / "a.svm")).collect()
        ]
    )


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("1 17:abc", (), '"17:abc" is not index:value'),
        ("1 17", (), '"17" is not index:value'),
        ("1 -1:2", (), '"-1:2" is not index:value'),
        ("1 1:2:3", (), '"1:2:3" is not index:value'),
        ("1 1:1_0", (), '"1:1_0" is not index:value'),
        ("1 9223372036854775808:1", (), '"9223372036854775808:1" is not index:value'),
        ("1 1:1e39", (), '"1e39" is too large for float32'),
        ("yes 1:1", (), '"yes" is not a label'),
        ("3:0.5 7:1", (), '"3:0.5" stands where the label should'),
        ("1 qid:x 1:1", (), '"qid:x" is not qid:N'),
        ("0.5 1:1", ("--label-type", "int64"), 'the label "0.5" is not an int64'),
        ("1 0:1", ("--index-offset", "-1"), '"0:1" has an index out of range'),
    ],
)
def test_a_bad_line_is_named(error_of, tiny_parts, line, flags, message):
    text = "# comment\r\n" + "1 1:1 2:2\n" * 40 + f"{line}\n1 1:1\n"
    assert f"a.svm, line 42: {message}" in error_of("a.svm", text, *flags)


def test_a_weight_on_few_lines_needs_to_be_asked_for(rows_of):
    rows = rows_of("a.svm", "1 1:1\n1 1:1\n0:2 1:1", "--input-option", "weights=yes")
    assert [row.get("weight") for row in rows] == [None, None, [2]]


def test_append_keeps_the_float_label_and_the_qid(rows_of):
    rows_of("a.svm", "0.5 qid:1 1:1")
    assert by_bits(rows_of("b.svm", "1 1:1", "--mode", "append")[1]["label"]) == by_bits([1.0])


def test_append_adds_the_weight_qid_and_field_that_the_input_lacks(rows_of):
    rows_of("a.svm", "1:2 qid:1 3:1:1", "--input-option", "weights=yes")
    added = rows_of("b.svm", "1", "--mode", "append")[1]
    assert added == {"label": [1], "field": [], "index": [], "value": []}


def test_a_partition_takes_the_stored_label_type_but_no_columns_that_it_lacks(cli, tmp_path, out):
    def kinds(day, text, *flags):
        (folder := tmp_path / f"in{day}" / f"day={day}").mkdir(parents=True)
        (folder / "a.svm").write_text(text)
        flags = ("--partition-by", "day", "--verify", "none", *flags)
        assert cli("export", folder.parent, out, *flags).status == 0
        return {f["name"]: f["kind"] for f in manifest(out / f"day={day}")["features"]}

    plain = {"label": "float", "index": "int64", "value": "float"}
    first = kinds(1, "0.5:2 qid:1 3:1:1", "--input-option", "weights=yes")
    assert first == plain | {"weight": "float", "qid": "int64", "field": "int64"}
    assert kinds(2, "1") == plain
    assert kinds(3, "3:0.5 1:1") == plain | {"weight": "float"}  # ambiguous but for day 1


def near_midpoint(bits, nudge):
    low = np.uint32(bits).view(np.float32)
    middle = (float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2
    return f"{middle + nudge * math.ulp(middle):.25e}"


NUMBERS = st.one_of(
    st.floats(-3e38, 3e38).map(repr),
    st.from_regex(r"[+-]?[0-9]{1,25}\.[0-9]{0,25}([eE](-[0-9]{1,2}|\+?[0-9]))?", fullmatch=True),
    st.builds(near_midpoint, st.integers(0, 0x7F000000), st.integers(-2, 2)),
)


@given(st.lists(NUMBERS, min_size=1, max_size=50))
@example(["16777217", "1e-46", "-0", "3.4028235e38", "0e999", "0." + "0" * 80 + "1e80"])
def test_values_round_as_python_rounds_them(rows_of, numbers):
    (row,) = rows_of("a.svm", "1 " + " ".join(f"1:{number}" for number in numbers))
    assert by_bits(row["value"]) == by_bits([float32(float(number)) for number in numbers])


NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
SOUND = re.compile(rf"[ \t]*({NUMBER})((?:[ \t]+\d+:{NUMBER})*)[ \t]*")


def test_fuzzed_lines_are_read_or_rejected_exactly_as_a_plain_parser_would(
    rows_of, out, tiny_parts
):
    rng, lines = random.Random(1), []
    for _ in range(600):
        line = list(f"1 {rng.randrange(99)}:0.25 7:-3e1")
        for _ in range(rng.randrange(3)):
            at = rng.randrange(1, len(line))
            line[at : at + rng.randrange(2)] = rng.choice(["", *"0:.e-+# \t\0é"])
        lines.append("".join(line))
    expected, bad = [], []
    for number, line in enumerate(lines, 1):
        found = SOUND.fullmatch(line.partition("#")[0])
        pairs = [pair.split(":") for pair in found[2].split()] if found else []
        if found and all(abs(float(text)) < 3.4e38 for text in [found[1], *(v for _, v in pairs)]):
            index, value = [int(i) for i, _ in pairs], [float32(v) for _, v in pairs]
            expected.append({"label": [float32(found[1])], "index": index, "value": value})
        else:
            bad.append(number)
    flags = ("--max-bad-rows", "600", "--label-type", "float")
    assert rows_of("a.svm", "\n".join(lines), *flags) == expected
    assert [reject["line"] for reject in rejects(out)] == bad
    assert min(len(bad), len(expected)) > 100


def test_random_bytes_never_crash_the_parser(export):
    for seed in range(30):
        noise = bytes(random.Random(seed).choices(b"01,::: \n.eqid#-\xff", k=2000))
        assert export("a.svm", noise, "--max-bad-rows", "2000").status in (0, 1)
