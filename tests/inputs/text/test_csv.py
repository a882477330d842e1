import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import SAMPLES, examples, float32, needs_samples, rejects
from strategies import by_bits

CLEAN = [
    {"id": [1], "name": [b"ann"], "score": [1.5]},
    {"id": [2], "name": [b"b b"], "score": [-2.25]},
]


@needs_samples
@pytest.mark.parametrize(
    ("name", "separator"), [("criteo_sample.csv", ","), ("criteo_raw.tsv", "\t")]
)
def test_public_files_equal_what_the_csv_module_reads(cli, out, name, separator):
    assert cli("export", SAMPLES / name, out).status == 0
    rows = list(csv.reader((SAMPLES / name).read_text().splitlines(), delimiter=separator))
    names = rows.pop(0) if separator == "," else [f"_c{n}" for n in range(40)]
    assert examples(out) == [
        {names[n]: [float32(c) if n < 14 else c.encode()] for n, c in enumerate(row) if c}
        for row in rows
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,name,score\n1,ann,1.5\n2,b b,-2.25",
        "\ufeffid,name,score\r\n1,ann,1.5\r\n\r\n2,b b,-2.25\r\n,,\r\n",
        "id,name,score\r1,ann,1.5\r2,b b,-2.25\r",
        "id;name;score\n1;ann;1,5\n2;b b;-2,25\n",
        "sep=|\nid|name|score\n1|ann|1.5\n2|b b|-2.25\n",
        "id\tname\tscore\n1\tann\t1.5\n2\tb b\t-2.25\n",
        '"id","name","score"\n"1","ann","1.5"\n"2","b b","-2.25"\n',
        "'id','name','score'\n1,'ann',1.5\n2,'b b',-2.25\n",
        'id, name, score\n1, ann, 1.5\n2, "b b", -2.25\n',
        'id, name, score\n1, ann, 1.5\n2,"b b", -2.25\n',
        "id ,name , score\n +1 ,ann,15e-1\n2,b b,-2.25\n",
        "Scores, as of today\n\nid,name,score\n1,ann,1.5\n2,b b,-2.25\n",
        "Scores,,\n,,\nid,name,score\n1,ann,1.5\n2,b b,-2.25\n",
        "id,name,score,\n1,ann,1.5,\n2,b b,-2.25,\n",
        "id,name,score\n1,ann,1.5\nid,name,score\n2,b b,-2.25\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(rows_of, text):
    assert by_bits(rows_of("data.txt", text)) == by_bits(CLEAN)


def column(rows_of, cells, *flags):
    text = "n,x\n" + "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    return by_bits([row.get("x") for row in rows_of("a.csv", text, *flags)])


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12345678901234567890", "1"],
        ["1e5", "05db9164", "12345678"],
        ["12345e78", "12345678"],
        ["+4915112345678", "1"],
        ["0x10", "1"],
        ["NA", "DE", " FR "],
        ["[deleted]", "[removed]"],
        ["1"] * 300 + ["x"],
    ],
)
def test_ids_and_words_stay_as_they_were_written(rows_of, cells):
    assert column(rows_of, cells) == [[cell.encode()] for cell in cells]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1"] * 40 + ["0.5"], [[1.0]] * 40 + [[0.5]]),
        (["9223372036854775807", "-1", "", "NULL"], [[2**63 - 1], [-1], None, None]),
        (["123456789.0", ""], [[123456789], None]),
        (["1,234.5", "2"], [[1234.5], [2.0]]),
        (["1e5", "0.5", "-inf"], [[1e5], [0.5], [-float("inf")]]),
        (["TRUE", "false"], [[1], [0]]),
        (["[1, 2]", "[]", "", "[3 4]"], [[1, 2], [], None, [3, 4]]),
        (["[1, 2]", "[0.5]"], [[1.0, 2.0], [0.5]]),
        (['[""a,b"", ""c""]', "['d']"], [[b"a,b", b"c"], [b"d"]]),
        *(
            ([day, ""], [[13], None])
            for day in ("1970-01-14", "14.01.1970", "1/14/1970", "Jan 14, 1970")
        ),
        (["1970-01-01T01:00:01+01:00", "1970-01-01 00:00:00.5"], [[1_000_000], [500_000]]),
    ],
)
def test_types_hold_for_the_whole_file(rows_of, tiny_parts, cells, values):
    assert column(rows_of, cells) == by_bits(values)


@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["1|2", "3"], ["--array-separator", "|"], [[1, 2], [3]]),
        (["a b", "c"], ["--array-separator", "space"], [[b"a", b"b"], [b"c"]]),
        (["1", "2"], ["--input-schema", "x float"], [[1.0], [2.0]]),
        (["1", "2"], ["--input-schema", "x STRING"], [[b"1"], [b"2"]]),
        (["007", "[8]"], ["--input-schema", "x array<long>"], [[7], [8]]),
        (["1,234"], ["--input-option", "decimal=."], [[1234]]),
        (["1,25"], ["--input-option", "decimal=,"], [[1.25]]),
        (["02/01/1970"], ["--input-option", "dateFormat=%d/%m/%Y"], [[1]]),
        (["-", "a"], ["--input-option", "nullValue=-"], [None, [b"a"]]),
    ],
)
def test_options_say_how_cells_are_read(rows_of, cells, flags, values):
    assert column(rows_of, cells, *flags) == by_bits(values)


@pytest.mark.parametrize(
    ("text", "flags", "rows"),
    [
        ("1,2\n3,4\n", [], [{"_c0": [1], "_c1": [2]}, {"_c0": [3], "_c1": [4]}]),
        ("1,2\n", ["--input-schema", "a int, `b c` string"], [{"a": [1], "b c": [b"2"]}]),
        (
            "a,1\nb,x\nc,3\nd,4\n",
            [],
            [{"_c0": [a.encode()], "_c1": [b.encode()]} for a, b in ("a1", "bx", "c3", "d4")],
        ),
        ("a,b\n", ["--header", "no"], [{"_c0": [b"a"], "_c1": [b"b"]}]),
        ("0,1\n5,6\n", ["--header", "yes"], [{"0": [5], "1": [6]}]),
        ("name,city\nann,rome\n", [], [{"name": [b"ann"], "city": [b"rome"]}]),
        ("text\na; b\nc\n", [], [{"text": [b"a; b"]}, {"text": [b"c"]}]),
        ("a b\n1 2\n", ["--separator", "space"], [{"a": [1], "b": [2]}]),
        ("a,b\n1,'tis\n2,dogs'\n", [], [{"a": [1], "b": [b"'tis"]}, {"a": [2], "b": [b"dogs'"]}]),
        ('a\tb\n1\t"Big" Joe\n', [], [{"a": [1], "b": [b'"Big" Joe']}]),
        ('a,b\n1,"x"\n', ["--quote", "none"], [{"a": [1], "b": [b'"x"']}]),
        ('a,b,c\n1,"x\\"y\\\\",d:\\e\n', [], [{"a": [1], "b": [b'x"y\\'], "c": [b"d:\\e"]}]),
        ('a,b\n1,"c:\\"\n', [], [{"a": [1], "b": [b"c:\\"]}]),
        (
            "x,y\n7,8\na\n1\n#2\n",
            ["--input-option=skipRows=2", "--input-option=comment=#"],
            [{"a": [1]}],
        ),
        (
            "a,b\n1,é\n".encode("utf-16"),
            ["--encoding", "utf-16"],
            [{"a": [1], "b": ["é".encode()]}],
        ),
        ("A,B,C\n1,2,3\n", ["--select", "c,a AS z"], [{"c": [3], "z": [1]}]),
    ],
)
def test_layouts(rows_of, text, flags, rows):
    assert rows_of("a.csv", text, *flags) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,"1,234"\n', "decimal marks, thousands or lists"),
        ("a,b\n1,01/02/2027\n", "either way round"),
        ("a,b\n1,5\n2,(3)\n", '"(3)", which is not written as a plain one'),
        ("id,2020,2021\nx,7,9\ny,3,5\n", "--header yes"),
        ("a,b\nkg,cm\n1,2\n3,4\n", "line 2 is neither header nor data"),
        ("a,b,c,d,e\n-,,,$,\n1,2,3,4,5\n6,7,8,9,0\n", "line 2 is neither header nor data"),
        ("a,A\n1,2\n", "several columns a"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
        (b"a,b\n" + b"1,x\n" * 40_000 + b"2,\xe9\n", "line 40002 holds bytes that are not UTF-8"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: the file ends inside this row"),
        ('a,b\n1,"two\nlines"\n\n2\n3,z\n', "line 5: it has 1 cells, and the table 2 columns"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "line 2: text follows a closing quote"),
        ('index,value\n[1],[1]\n\n"[1,2]",[1]\n', 'line 4: "index" and "value" differ in length'),
        ('a,b\n1,[1]\n2,"[1, null]"\n', 'line 3: column "b" holds a null inside an array'),
        ("a,b\n1,1.5e39\n", 'line 2: column "b" holds a number too large for float32'),
        ("", "is empty"),
        ("a,b\n", "no rows"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_bad_or_ambiguous_is_named(error_of, text, message):
    assert message in error_of("a.csv", text)


def test_cells_that_miss_a_pinned_type_are_bad_rows(rows_of, out):
    text = "a,b\n1,1\n300,1\n1.5,x\n2.0,2\n"
    assert (
        len(rows_of("a.csv", text, "--input-schema", "a byte, b int", "--max-bad-rows", "2")) == 2
    )
    assert [(r["line"], r["row"]) for r in rejects(out)] == [(3, "300,1"), (4, "1.5,x")]


def test_the_summary_tells_of_what_was_decided(export):
    notes = export("a.csv", "Title\na,b\n1,1\nNA,2\n3,x\n").json["notes"]
    for note, words in zip(notes, ("is a title", "read as null", 'because of "x"'), strict=True):
        assert words in note


def test_files_are_matched_by_column_name(cli, tmp_path, out):
    (folder := tmp_path / "in").mkdir()
    for name, text in enumerate(["", "a,b", "a,b\n1,2\n", "B;A\n4;3\n", "a,b\n5,6.5\n"]):
        (folder / f"{name}.csv").write_text(text)
    assert cli("export", folder, out).status == 0
    assert examples(out) == [{"a": [1], "b": [2]}, {"a": [3], "b": [4]}, {"a": [5], "b": [6.5]}]
    (folder / "9.csv").write_text("a,c\n1,2\n")
    assert "differ in their columns: b, c" in cli("export", folder, tmp_path / "other").stderr


def test_append_keeps_the_stored_types_where_that_is_exact(rows_of, export):
    rows_of("1.csv", "f,s,v,late\n0.5,x,[0.5],\n")
    rows = rows_of("2.csv", "F,s,v,late\n1,2,[3],4\n", "--mode", "append")
    assert by_bits(rows[1]) == by_bits({"f": [1.0], "s": [b"2"], "v": [3.0], "late": [4]})
    assert export("3.csv", "f,s,v,late\n16777217,x,[],1\n", "--mode", "append").status == 1


def test_append_does_not_round_integers_to_a_stored_float16(cli, tmp_path, out, rows_of):
    pq.write_table(pa.table({"x": np.array([0.5], np.float16)}), tmp_path / "a.parquet")
    assert cli("export", tmp_path / "a.parquet", out, "--verify", "none").status == 0
    assert rows_of("a.csv", "x\n2049\n", "--mode", "append")[1] == {"x": [2049.0]}


CELLS = st.text(',;"\n\r\\ a1', max_size=40).map(lambda text: f"<{text}>")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=20), st.sampled_from(["\n", "\r\n"]))
def test_quoted_line_breaks_survive_any_cut_into_byte_ranges(rows_of, tiny_parts, rows, line_end):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("n", "a", "b"), *((n, *row) for n, row in enumerate(rows))])
    expected = [{"n": [n], "a": [a.encode()], "b": [b.encode()]} for n, (a, b) in enumerate(rows)]
    assert rows_of("a.csv", text.getvalue()) == expected


@given(st.text(",;\t\"'\n\r\\ a1.[]", max_size=60))
def test_no_text_crashes_the_reader(export, text):
    assert export("a.csv", text, "--max-bad-rows", "9").status in (0, 1)
