import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, examples, ids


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
