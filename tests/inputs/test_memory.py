import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, examples, ids, read_rows
from pyspark_tfrecords.schema.columns import columns_of, schema_of


class Stream:
    """Like a Polars or DuckDB result."""

    def __arrow_c_stream__(self, requested_schema=None):
        return clicks(5).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "data",
    [clicks(5).to_batches()[0], clicks(5).to_batches(2), clicks(5).to_pandas(), Stream()],
    ids=lambda data: type(data).__name__,
)
def test_each_kind_of_data_in_memory_is_written(out, data):
    tfr.write(data, out)
    assert ids(out) == [0, 1, 2, 3, 4]


def test_pandas_missing_cells_are_absent_nan_in_a_list_stays_and_a_named_index_is_kept(out):
    columns = {
        "n": pd.array([2**60 + 1, None], "Int64"),
        "f": [0.5, np.nan],
        "c": pd.Categorical(["a", None]),
        "v": [[np.nan], np.nan],
    }
    tfr.write(pd.DataFrame(columns, index=pd.Index([7, 8], name="id")), out)
    first, second = examples(out)
    assert math.isnan(*first.pop("v"))
    assert (first, second) == ({"id": [7], "n": [2**60 + 1], "f": [0.5], "c": [b"a"]}, {"id": [8]})


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"a": [1]}, tfr.UsageError, "cannot write a dict"),
        (pd.DataFrame({"a": [1, "x"]}), tfr.DataError, '"a" has no single Arrow type'),
        ([pa.record_batch({"a": [1]}), pa.record_batch({"a": [1.5]})], tfr.DataError, "batch 1"),
    ],
)
def test_data_that_is_no_table_is_refused(out, data, error, message):
    with pytest.raises(error, match=message):
        tfr.write(data, out)


ROWS = 60
KEYS = [f"a key that is too long to be inline {row % 20}" for row in range(ROWS)]


def views():
    text, data = pa.string_view(), pa.binary_view()
    columns = {
        "id": pa.array(range(ROWS)),
        "key": pa.array(KEYS, text),
        "data": pa.array([b"\xff", None] * (ROWS // 2), data),
        "tags": pa.array([[None]] + [[key, "t"] for key in KEYS[1:]], pa.list_(text)),
        "pair": pa.array([[key, "t"] for key in KEYS], pa.list_(text, 2)),
        "items": pa.array([[{"t": key}] for key in KEYS], pa.large_list(pa.struct({"t": text}))),
        "map": pa.array([[(key, b"v")] for key in KEYS], pa.map_(text, data)),
        "class": pa.DictionaryArray.from_arrays(list(range(ROWS)), pa.array(KEYS, text)),
    }
    table = pa.table(columns)
    return pa.concat_tables([table[:25], table[25:]])


def polars_frame():
    frame = pl.from_arrow(views().drop_columns(["map", "class"]))
    return frame.with_columns(pl.col("key").cast(pl.Categorical).alias("class"), none=None)


@pytest.mark.parametrize("make", [views, polars_frame])
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"partition_by": "key"},
        {"partition_by": "class", "shuffle": True},
        {"split": "a=0.5,b=0.5", "split_by": "key,class,data"},
    ],
    ids=str,
)
def test_views_are_written_as_plain_strings_are(tmp_path, make, options):
    def written(data, out):
        assert tfr.write(data, out, max_bad_rows=1, **options).rows == ROWS - 1
        return read_rows(out, split="a" if "split" in options else None)

    table = pa.table(make())
    plain = pa.Table.from_pylist(table.to_pylist(), schema_of(columns_of(table.schema)))
    assert written(make(), tmp_path / "views") == written(plain, tmp_path / "plain")


def test_a_bad_row_of_a_large_polars_frame_is_shown_and_can_be_filled(out):
    frame = pl.DataFrame({"tags": [["long enough to leave the view"]] * 50_000 + [["t", None]]})
    with pytest.raises(tfr.DataError, match=r"tags = \['t', None\]"):
        tfr.write(frame, out)
    tfr.write(frame, out, fill_nulls={"tags": "?"})
    assert read_rows(out)[-1] == {"tags": ["t", "?"]}


def test_a_polars_type_that_arrow_lacks_is_refused_with_a_cast_that_works(out):
    frame = pl.DataFrame({"id": pl.Series([1], dtype=pl.Int128)})
    with pytest.raises(tfr.DataError, match="cast Int128 to Int64"):
        tfr.write(frame, out)
    assert tfr.write(frame.cast(pl.Int64), out).rows == 1


def test_a_polars_column_of_python_objects_is_refused(out):
    import polars

    frame = polars.DataFrame([polars.Series("thing", [object()], polars.Object)])
    with pytest.raises(tfr.DataError, match='"thing" holds Python objects'):
        tfr.write(frame, out)
