"""Batches and parts are cut by what the rows decode to, however few bytes the file has."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pyspark_tfrecords.inputs.parquet.reader import parquet_source
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.writing.rejects import Rejects

LARGE_ROWS, ROW_BYTES = 1000, 100_000
KINDS = {
    "dictionary": (pa.array(["a", "x" * ROW_BYTES]), {}),
    "plain": (pa.array(["a", "x" * ROW_BYTES]), {"use_dictionary": False}),
    "list of strings": (pa.array([[], ["x" * (ROW_BYTES // 10)] * 10]), {}),
    "map": (pa.array([[], [(1, "x" * ROW_BYTES)]], pa.map_(pa.int8(), pa.string())), {}),
    "long list": (pa.array([[], [0] * (ROW_BYTES // 8)]), {}),
}


def table_of(cells, small_rows):
    """Large rows, with so many small ones on each side."""
    picks = np.repeat([0, 1, 0], [small_rows, LARGE_ROWS, small_rows])
    return pa.table({"cell": cells.take(picks), "id": np.arange(len(picks))})


def check_cutting(path, small_rows):
    source = parquet_source([locate(path)], Selection())
    assert len(source.parts_for(8)) == 8
    batches = [batch["id"].to_numpy() for batch in source.cut(1)[0](Rejects(0))]
    assert np.array_equal(np.concatenate(batches), np.arange(LARGE_ROWS + 2 * small_rows))
    large = [((ids >= small_rows) & (ids < small_rows + LARGE_ROWS)).sum() for ids in batches]
    assert max(large) <= LARGE_ROWS // 2


@pytest.mark.parametrize("small_rows", [0, 20_000])
@pytest.mark.parametrize("kind", KINDS)
def test_large_rows_are_spread_over_batches_and_parts(tmp_path, kind, small_rows):
    cells, options = KINDS[kind]
    pq.write_table(table_of(cells, small_rows), path := tmp_path / "a.parquet", **options)
    check_cutting(path, small_rows)


def test_strings_that_share_prefixes_are_spread(tmp_path):
    delta = {"use_dictionary": False, "column_encoding": {"cell": "DELTA_BYTE_ARRAY"}}
    pq.write_table(table_of(KINDS["plain"][0], 0), path := tmp_path / "a.parquet", **delta)
    check_cutting(path, 0)


def test_repeated_binaries_of_a_fixed_size_are_spread(tmp_path):
    cells = pa.array([None, b"x" * ROW_BYTES], pa.binary(ROW_BYTES))
    pq.write_table(table_of(cells, 0), path := tmp_path / "a.parquet")
    check_cutting(path, 0)


@pytest.mark.parametrize("kind", ["dictionary", "list of strings"])
def test_they_are_spread_where_the_footer_gives_no_size_for_strings(tmp_path, kind):
    pl.from_arrow(table_of(KINDS[kind][0], 20_000)).write_parquet(path := tmp_path / "a.parquet")
    check_cutting(path, 20_000)
