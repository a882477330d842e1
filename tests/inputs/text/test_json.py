import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import SAMPLES, examples, float32, manifest, needs_samples, rejects
from strategies import by_bits

ROWS = [
    {"id": 2**53 + 1, "x": 1, "user": {"name": 'a"}]', "tags": []}, "day": "2027-01-02"},
    {"id": 2, "x": 0.5, "user": {"tags": ["t"]}, "items": [{"n": 1}, {"n": 2}], "ok": True},
]
FEATURES = [
    {
        "id": [2**53 + 1],
        "x": [1.0],
        "user.name": [b'a"}]'],
        "user.tags": [],
        "day": [b"2027-01-02"],
    },
    {"id": [2], "x": [0.5], "user.tags": [b"t"], "items.n": [1, 2], "ok": [1]},
]


def leaves(value, name=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}" if name else key)
    elif value is not None:
        items = value if isinstance(value, list) else [value]
        yield name, [item.encode() if isinstance(item, str) else float32(item) for item in items]


@needs_samples
def test_the_public_file_equals_what_the_json_module_reads(cli, out):
    assert cli("export", path := SAMPLES / "countries.jsonl", out).status == 0
    assert examples(out) == [
        dict(leaves(json.loads(line))) for line in path.read_bytes().splitlines()
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, ROWS * 5)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS * 5)) + "\r\n",
        json.dumps(ROWS * 5),
        json.dumps(ROWS * 5, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(row, indent=1) for row in ROWS * 5),
    ],
    ids=["lines", "windows", "array", "indented array", "indented objects"],
)
def test_every_layout_gives_the_same_records(rows_of, tiny_parts, text):
    assert by_bits(rows_of("data", text)) == by_bits(FEATURES * 5)


def test_what_arrow_cannot_read_is_still_exact(rows_of):
    lines = ['{"id": 1, "x": 1.5}'] * 600 + ['{"id": 18446744073709551617, "x": NaN}']
    result = rows_of("a.json", "\n".join(lines))
    assert (len(result), result[0]) == (601, {"id": [b"1"], "x": [1.5]})
    assert by_bits(result[-1]) == by_bits({"id": [b"18446744073709551617"], "x": [math.nan]})


def test_pinned_types_hold_whatever_the_days_data(rows_of):
    schema = "a string, b float, m map<string, int>, day date, absent array<long>"
    text = '{"a": 1, "b": 2, "m": {"k": 3}, "day": "1970-01-03"}\n{"a": "x", "b": "4"}'
    assert by_bits(rows_of("a.json", text, "--input-schema", schema)) == by_bits(
        [
            {"a": [b"1"], "b": [2.0], "m.key": [b"k"], "m.value": [3], "day": [2]},
            {"a": [b"x"], "b": [4.0]},
        ]
    )


def test_append_fills_in_keys_that_the_day_lacks(rows_of):
    rows_of("1.json", '{"a": 0.5, "s": {"x": 1, "y": [2]}, "b": "x"}')
    added = rows_of("2.json", '{"a": 1, "s": {"y": []}}', "--mode", "append")[1]
    assert by_bits(added) == by_bits({"a": [1.0], "s.y": []})


def test_a_partition_takes_stored_types_but_no_fields_that_it_lacks(export, out):
    first = {"day": 1, "s": {"x": 0.5, "y": 1}, "items": [{"n": 0.5, "tag": "a"}], "b": "x"}
    for row in (first, {"day": 2, "s": {"x": 1}, "items": [{"n": 2}]}):
        assert export("a.json", json.dumps(row), "--partition-by", "day").status == 0
    kinds = {feature["name"]: feature["kind"] for feature in manifest(out / "day=2")["features"]}
    assert kinds == {"s.x": "float", "items.n": "float"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1', "it is not JSON"),
        ('{"a": 1} {"a": 2}', "it is not JSON"),
        ('{"a": "one"}', '"a" is "one", not of type int64'),
        ('{"a": 1, "a": 2}', 'the key "a" stands twice'),
        ("[1]", "it is an array, and a row must be an object"),
        ('{"b": [1, null]}', 'column "b" holds a null inside an array'),
        ('{"c": ' + "[" * 100_000 + "]" * 100_000 + "}", "it is nested more than 32 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named_or_set_aside(error_of, rows_of, out, line, message):
    text = '{"a": 1}\n' * 1000 + f"\n{line}\n" + '{"a": 1, "late": 2}\n'
    assert f"a.json, line 1002: {message}" in error_of("a.json", text)
    assert rows_of("a.json", text, "--max-bad-rows", "1") == [{"a": [1]}] * 1000 + [
        {"a": [1], "late": [2]}
    ]
    assert [reject["line"] for reject in rejects(out)] == [1002]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n {"a": 1},\n {"a": x}\n]', "line 3: it is not JSON"),
        ('[\n {"a": 1},\n {"a": 2', "line 3: the file ends inside this row"),
        ('[\n {"a": 1},\n {"a": 2},\n', "the array is not closed"),
        ("[1, 2]", "line 1: it is a number"),
        (b'{"a": "\xe9"}', "--encoding"),
        ("\n".join(f'{{"m": {{"k{n}": 1}}}}' for n in range(10_001)), "`m` map<string"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_files_are_named(error_of, text, message):
    assert message in error_of("a.json", text)


@given(st.text('{}[]":,\\ \na1e.-', max_size=40))
def test_no_text_crashes_the_reader(export, text):
    assert export("a.json", '{"a": 1}\n' * (len(text) % 2) + text, "--max-bad-rows=9").status in (
        0,
        1,
    )
