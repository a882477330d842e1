import datetime as dt
import re
import shlex
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import read_rows


def advised_flag(message):
    return shlex.split(re.search(r"\((--fill-nulls .*?)\)\.", message)[1])


def test_a_field_that_an_item_lacks_is_filled_as_advised(error_of, rows_of):
    line = '{"items":[{"id":1,"price":2.5},{"id":2}]}\n'
    message = error_of("a.jsonl", line)
    assert "array_compact" not in message
    rows = rows_of("a.jsonl", line, *advised_flag(message))
    assert rows == [{"items.id": [1, 2], "items.price": [2.5, 0]}]


def test_a_field_with_no_type_is_given_one_and_then_filled(error_of, rows_of):
    line = '{"items":[{"id":1,"price":null}]}\n'
    assert "--input-schema" in error_of("a.jsonl", line)
    assert "--input-schema" in error_of("a.jsonl", line, "--fill-nulls", "items.price=0")
    schema = "--input-schema", "items array<struct<id: long, price: double>>"
    rows = rows_of("a.jsonl", line, *schema, "--fill-nulls", "items.price=-1")
    assert rows == [{"items.id": [1], "items.price": [-1]}]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[True, None]], [True, False]),
        ([["a", None]], ["a", ""]),
        ([[Decimal("1.5"), None]], [Decimal("1.5"), 0]),
        ([[None, dt.date(2027, 1, 2)]], [dt.date(1970, 1, 1), dt.date(2027, 1, 2)]),
        (
            pa.array([[None]], pa.list_(pa.timestamp("ms", "UTC"))),
            [dt.datetime(1970, 1, 1, tzinfo=dt.UTC)],
        ),
        ([{"tags": [1, None]}], {"tags": [1, 0]}),
        ([[{"a": 1, "b c": "t"}, None]], [{"a": 1, "b c": "t"}, {"a": 0, "b c": ""}]),
        ([[[1, None], None]], [[1, 0], []]),
        ([[{"tags": None}, {"tags": ["t"]}]], [{"tags": []}, {"tags": ["t"]}]),
        (pa.array([[("k", None)]], pa.map_(pa.string(), pa.int8())), [("k", 0)]),
    ],
)
def test_the_advice_works_wherever_the_null_is(cli, tmp_path, out, cells, expected):
    column = pa.array(cells)
    pq.write_table(
        pa.table({"x": pa.chunked_array([column, pa.nulls(1, column.type)])}),
        tmp_path / "in.parquet",
    )
    command = "export", tmp_path / "in.parquet", out, "--record-type", "SequenceExample"
    refused = cli(*command)
    assert refused.status == 1
    assert cli(*command, *advised_flag(refused.stderr)).status == 0
    assert read_rows(out) == [{"x": expected}, {"x": None}]


@pytest.mark.parametrize(
    "fills", [{"n": -1, "t": "a,b"}, "t=a,b,n=-1", ("n=-1", "t=a,b")], ids=["dict", "text", "flags"]
)
def test_fills_mean_the_same_in_every_spelling(out, fills):
    tfr.write(pa.table({"n": [[None, 1]], "t": [[None, "c"]]}), out, fill_nulls=fills)
    assert read_rows(out) == [{"n": [-1, 1], "t": ["a,b", "c"]}]


@pytest.mark.parametrize(
    ("fills", "message"),
    [
        ({"smal": 0}, "Did you mean small"),
        ({"scalar": 0}, "no feature inside an array"),
        ("small", "one value for each name"),
        ("small=1,small=2", "one value for each name"),
        *(({"small": value}, "does not fit int8") for value in (128, 0.5, "x", "", None, True)),
        *(({"real": value}, "does not fit float64") for value in (1e39, 123456789, "x")),
        *(({"text": value}, "does not fit string") for value in (0, None, b"\xff")),
    ],
)
def test_names_and_values_that_do_not_fit_are_refused(out, fills, message):
    small = pa.array([[1]], pa.list_(pa.int8()))
    table = pa.table({"small": small, "real": [[0.5]], "text": [["t"]], "scalar": [1]})
    with pytest.raises(tfr.UsageError, match=message):
        tfr.write(table, out, fill_nulls=fills)
