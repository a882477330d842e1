"""Text is read as it was meant, or refused with advice that works."""

import json
import math
import re
import shlex

import pytest

import pyspark_tfrecords as tfr
from helpers import examples, float32, rejects
from strategies import by_bits

FAR = 30_000  # rows, which is beyond what is sniffed


def table(names, *rows):
    def feature(value):
        values = value if isinstance(value, list) else [value]
        return [v.encode() if isinstance(v, str) else v for v in values]

    names = names.split("/") if names else [f"_c{n}" for n in range(len(rows[0]))]
    pairs = (zip(names, row, strict=True) for row in rows)
    return by_bits([{n: feature(v) for n, v in row if v is not None} for row in pairs])


def advised(message):
    """Each flag that the message offers, with its value."""
    found = re.findall(r"(--(?:separator|quote|input-\w+) (?:'[^']*'|\S+?))[.,;]?(?: |$)", message)
    return [shlex.split(flag) for flag in found]


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("a.txt", "id,tags\n1,a;b\n2,c;d\n", table("id/tags", (1, "a;b"), (2, "c;d"))),
        ("a.csv", "Title\ns;x\na;1,5\nb;2,5\n", table("s/x", ("a", 1.5), ("b", 2.5))),
        ("a.csv", "1,a;b\n2,c;d\n", table("", (1, "a;b"), (2, "c;d"))),
        ("a.csv", "a,b;c\nd,e;f\n", table("a/b;c", ("d", "e;f"))),
        ("a.tsv", "a,b\tc\nd,e\tf\n", table("a,b/c", ("d,e", "f"))),
        ("a.psv", "a,b|c\nd,e|f\n", table("a,b/c", ("d,e", "f"))),
        ("a.tsv", "text\nx\na, b\nc\n", table("text", ["x"], ["a, b"], ["c"])),
        ("a.csv", "1,5;2,5\n3,5;4,5\n", table("", (1.5, 2.5), (3.5, 4.5))),
        ("a.dat", "1::1193::5\n2::661::3\n", table("", (1, 1193, 5), (2, 661, 3))),
        (
            "a.dat",
            '1::a: b, c::x|y\n2::"d::e"::\n',
            table("", (1, "a: b, c", "x|y"), (2, "d::e", None)),
        ),
        ("a.txt", "1 0.5 0.25\n", table("", (1, 0.5, 0.25))),
        ("a.txt", " n   x\n 1  0.5 \n10 0.25\n", table("n/x", (1, 0.5), (10, 0.25))),
        ("a.txt", "a b c\n1  3\n4 5 6\n", table("a/b/c", (1, None, 3), (4, 5, 6))),
        ("a.txt", "1970-01-01 00:01\n1970-01-01 00:00\n", table("", [60_000_000], [0])),
        ("a.txt", "2 Jan 1970\n3 Jan 1970\n", table("", [1], [2])),
        ("a.txt", "full name\nAnn Lee\nBo Li\n", table("full name", ["Ann Lee"], ["Bo Li"])),
        ("a.txt", "phone\n55 12\n55 13\n", table("phone", ["55 12"], ["55 13"])),
        ("a.txt", "ip\nfe80::1\nfe80::2\n", table("ip", ["fe80::1"], ["fe80::2"])),
        ("a.csv", "word\nthe\nword\n", table("word", ["the"], ["word"])),
        ("a.csv", "n,s\n1,'x'\n2,y\n", table("n/s", (1, "'x'"), (2, "y"))),
        ("a.tsv", 'n\ts\n1\t"a\nb"\n', table("n/s", (1, "a\nb"))),
        ("a.csv", 'n,s\n1,"\\\\a,\\b"\n', table("n/s", (1, "\\\\a,\\b"))),
        ("a.csv", 'n\n"1,234,567"\n"101,205"\n', table("n", [1234567], [101205])),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_separators_and_quotes_are_told(rows_of, name, text, rows):
    assert by_bits(rows_of(name, text)) == rows


@pytest.mark.parametrize(
    ("name", "text", "readings"),
    [
        ("a.txt", "a,b;c\nd,e;f\n", [table("a,b/c", ("d,e", "f")), table("a/b;c", ("d", "e;f"))]),
        ("a.csv", "ann;1,5\n", [table("", ("ann", 1.5)), table("", ("ann;1", 5))]),
        (
            "a.csv",
            "review\ngood, cheap\nbad, dear\n",
            [table("good/cheap", ("bad", "dear")), table("review", ["good, cheap"], ["bad, dear"])],
        ),
        (
            "a.txt",
            "n s\n1 ann\n",
            [table("n/s", (1, "ann")), table("n s", ["1 ann"])],
        ),
        ("a.txt", "1 234\n", [table("", (1, 234)), table("", ["1 234"])]),
        (
            "a.tsv",
            'n\ts\n1\t"a\n2\tb"\n',
            [table("n/s", (1, '"a'), (2, 'b"')), table("n/s", (1, "a\n2\tb"))],
        ),
        ("a.csv", 'n,s\n1,"a,b\\\\c"\n', [table("n/s", (1, s)) for s in ("a,b\\c", "a,b\\\\c")]),
        (
            "a.csv",
            "d\n27/01/02\n",
            [table("d", [11714]), table("d", [20820]), table("d", ["27/01/02"])],
        ),
        ("a.csv", "d\n1/14/70\n", [table("d", [13]), table("d", ["1/14/70"])]),
        (
            "a.csv",
            "x\n16777217\ninf\n",
            [table("x", [2.0**24], [math.inf]), table("x", ["16777217"], ["inf"])],
        ),
        (
            "a.csv",
            "x y,n\n[1.5e20],1\n",
            [table("x y/n", (v, 1)) for v in (float32(1.5e20), "[1.5e20]")],
        ),
        (
            "a.json",
            '{"s": {"a b": [1.5e20]}}',
            [table("s.a b", [float32(1.5e20)]), table("s", ['{"a b":[1.5e+20]}'])],
        ),
        (
            "a.svm",
            "3:0.5 7:1\n12:1\n",
            [
                table("label/weight/index/value", (3, 0.5, 7, 1.0), (12, 1.0, [], [])),
                table("index/value", ([3, 7], [0.5, 1.0]), (12, 1.0)),
            ],
        ),
        (
            "a.svm",
            "1:0.5 2:1\n",
            [
                table("label/weight/index/value", (1, 0.5, 2, 1.0)),
                table("index/value", ([1, 2], [0.5, 1.0])),
            ],
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_is_refused_and_each_advice_gives_its_reading(
    error_of, rows_of, name, text, readings
):
    for flags, rows in zip(advised(error_of(name, text)), readings, strict=True):
        assert by_bits(rows_of(name, text, *flags)) == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'n,x\n0.5,"101,205"\n1,"307,412,518"\n', "decimal marks, thousands or lists"),
        ("a.csv", "id,tags\n1,a;b\n2,c;d\n3,e;f,g\n", "--separator , or --separator ';'"),
        ("a.csv", "a,b\nx,y,z\np,q,r\n", "line 2: it has 3 cells, and the table 2 columns"),
        ("a.csv", "a,b\n1,2,3\n", "line 2: it has 3 cells, and the table 2 columns"),
        ("a.csv", "a,b\n1,0.5\n2,1e999\n", 'line 3: column "b" holds a number too large'),
        ("a.csv", 'a,b\n1,"[123456789, NaN]"\n', 'line 2: column "b" holds a null inside'),
        (
            "a.tsv",
            "n\ts\n" + "1\tplain\n" * FAR + '2\t"a\n3\tb\n4\tc"\n',
            f"line {FAR + 2}: a quote",
        ),
        ("a.json", '{"b": 0.5}\n{"b": 1e999}', 'line 2: column "b" holds a number too large'),
        ("a.json", '{"b": [123456789, NaN]}', 'line 1: column "b" holds a null inside'),
        ("a.json", '{"\\ud800": 1}', "line 1: \\ud800 is half of a surrogate pair"),
        ("a.json", '{"a": "x"}\n{"a": "\\ud800"}', "line 2: \\ud800 is half"),
        ("a.json", '{"a": "\\ud83d\\ude00\\\\udc00"}\n{"a": "\\uDC00"}', "line 2: \\uDC00 is half"),
        ("a.svm", "123456789 1:1\nnan 1:1", 'line 2: the label "nan" is not an int64'),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_would_change_a_value_is_named(error_of, name, text, message):
    assert message in error_of(name, text)


def column_as(extension, cells):
    if extension == "json":
        return "a.json", "".join(f'{{"x": {cell}}}\n' for cell in cells)
    return "a.tsv", "x\n" + "\n".join(cells)


@pytest.mark.parametrize("extension", ["tsv", "json"])
@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["123456789", "NaN"], [], [123456789, None]),
        (["9007199254740993", "NaN", "2.0"], [], [2**53 + 1, None, 2]),
        (
            ["1.0", "123456789.0", "1.5e10", "1.234567890e+08"],
            [],
            [1, 123456789, 15 * 10**9, 123456789],
        ),
        (["[123456789.0, 1.5e10]", "[9007199254740993]"], [], [[123456789, 15 * 10**9], 2**53 + 1]),
        (["1", "NaN"], [], [1.0, math.nan]),
        (["1.0", "1.5e3"], [], [1.0, 1500.0]),
        (["1.5e10", "1.0", "2.5e-1"], [], [float32(1.5e10), 1.0, 0.25]),
        (["1", "NaN"], ["--input-schema", "x long"], [1, None]),
        (["123456789", "-Infinity"], ["--input-schema", "x float"], [123456792.0, -math.inf]),
        (["[123456789]"], ["--input-schema", "x array<float>"], [123456792.0]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_whole_numbers_stay_exact_unless_pinned_as_float(rows_of, extension, cells, flags, values):
    rows = rows_of(*column_as(extension, cells), *flags)
    assert by_bits(rows) == table("x", *([value] for value in values))


@pytest.mark.parametrize("extension", ["tsv", "json"])
def test_the_summary_tells_of_large_integers_that_fractions_made_float(export, extension):
    (note,) = export(*column_as(extension, ["123456789", "0.5"])).json["notes"]
    assert "integers above 2^24 are rounded" in note


@pytest.mark.parametrize("extension", ["tsv", "json"])
@pytest.mark.parametrize(("cell", "kind"), [("{}", "float"), ("[{}]", "array<float>")])
def test_a_pinned_float_that_overflows_is_a_bad_row_also_through_spark(
    spark_cli, tmp_path, out, extension, cell, kind
):
    name, text = column_as(extension, [cell.format(number) for number in ("2", "1.5e39")])
    (tmp_path / name).write_text(text)
    flags = ("--input-schema", f"x {kind}", "--where", "true", "--max-bad-rows=1", "--verify=none")
    assert spark_cli("export", tmp_path / name, out, *flags).status == 0
    assert examples(out) == [{"x": [2.0]}]
    (reject,) = rejects(out)
    assert reject["line"] == text.count("\n", 0, text.index("1.5e39")) + 1
    assert "too large for float32" in reject["cause"]


@pytest.mark.parametrize("cell", ['"say \\"hi\\", \\\\"', '"5\\""', '"a\\",b"'])
def test_backslash_escapes_are_found_beyond_the_sample(export, out, cell):
    text = "n,s\n" + '0,"a,b\\\\c"\n' + "1,plain\n" * FAR + f"2,{cell}\n"
    assert export("a.csv", text).status == 0
    values = [row["s"] for batch in tfr.batches(out) for row in batch.to_pylist()]
    assert (len(values), values[0], values[-1]) == (FAR + 2, "a,b\\c", json.loads(cell))


def test_sparks_own_csv_gives_its_values(spark, cli, tmp_path, out):
    frame = spark.sql(r"SELECT 1 AS n, 'a,b\\c' AS s, 'd\\\\e' AS t")
    frame.write.csv(str(tmp_path / "in"), header=True)
    assert cli("export", tmp_path / "in", out, "--verify", "none").status == 0
    assert examples(out) == [{"n": [1], "s": [b"a,b\\c"], "t": [b"d\\\\e"]}]


@pytest.mark.parametrize("separator", ["::", "||", ", ", "§"])
def test_any_separator_can_be_named(rows_of, separator):
    text = 'a_b\n1_"x_""y"\n_\n2_\n'.replace("_", separator)
    rows = rows_of("a.csv", text, "--separator", separator)
    assert by_bits(rows) == table("a/b", (1, f'x{separator}"y'), (2, None))


@pytest.mark.parametrize("separator", ["\t", "\x01"])
def test_a_list_with_commas_does_not_swallow_the_label_before_it(rows_of, separator):
    rows = rows_of("a.txt", f"0{separator}0.1,0.8,0.7\n1{separator}0.2,0.3,0.4\n")
    assert rows[0] == {"_c0": [0], "_c1": [b"0.1,0.8,0.7"]}


def test_the_extension_settles_a_list_of_numbers_in_a_cell(rows_of):
    assert rows_of("a.csv", "1,1|2|3\n2,4|5|6\n")[1] == {"_c0": [2], "_c1": [b"4|5|6"]}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("a.csv", "0;0.1,0.8,0.7\n1;0.2,0.3,0.4\n", "--separator ';'"),
        ("a.txt", "0;0.1,0.8,0.7\n1;0.2,0.3,0.4\n", "--separator ';'"),
        ("a.csv", "Phone Number\n+49 1712345678\n+44 7911123456\n", "--separator none"),
        ("a.txt", "1 2 3\n4 5 6\n7 8 9\n1 2\n", "--separator none"),
        ("a.csv", ",name,city\n2027-01-02,Ann,a\n2027-01-03,Bob,b\n", "--header yes"),
    ],
)
def test_a_layout_that_could_be_another_is_refused(error_of, export, name, text, advice):
    assert advice in error_of(name, text)
    assert export(name, text, *shlex.split(advice)).status == 0


@pytest.mark.parametrize("text", [",name\n0,Ann\n1,Bob\n", '"","name"\n"1","Ann"\n"2","Bob"\n'])
def test_a_header_with_no_name_above_the_row_numbers_is_no_row(rows_of, text):
    assert [row["name"] for row in rows_of("a.csv", text)] == [[b"Ann"], [b"Bob"]]


def test_one_date_format_settles_columns_with_and_without_a_time(rows_of):
    rows = rows_of("a.csv", "a,b\n1/2/27,1/2/27 0:01\n", "--input-option", "dateFormat=%m/%d/%y")
    assert rows == [{"a": [20820], "b": [(20820 * 86400 + 60) * 10**6]}]


def test_lines_with_and_without_a_label_can_be_multilabel(rows_of, error_of):
    text = " 0:5.1\n2 0:4.9\n"
    assert "multilabel=yes" in error_of("a.svm", text)
    rows = rows_of("a.svm", text, "--input-option", "multilabel=yes")
    assert [(row["label"], row["index"]) for row in rows] == [([], [0]), ([2], [0])]
