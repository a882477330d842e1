import numpy as np
import pyarrow as pa
import pytest

from pyspark_tfrecords.codec.arrow.rebatch import rebatch
from pyspark_tfrecords.schema.columns import columns_of
from pyspark_tfrecords.schema.features import plan_layout

TARGET = 100_000
LONG = "x" * 10_000


def cut(*batches):
    layout = plan_layout(columns_of(batches[0].schema), "Example")
    result = list(rebatch(batches, layout, lambda: TARGET))
    assert [row for p in result for row in p.to_pylist()] == [
        row for batch in batches for row in batch.to_pylist()
    ]
    return result


def test_tiny_batches_are_joined():
    assert len(cut(*(pa.record_batch({"n": [n]}) for n in range(500)))) == 1


@pytest.mark.parametrize(
    "column",
    [
        pa.array([""] * 5000 + [LONG] * 200),
        pa.array([LONG] * 200).dictionary_encode(),
        pa.array([LONG] * 200, pa.string_view()),
    ],
    ids=["skewed", "dictionary", "view"],
)
def test_pieces_are_sized_by_the_text_that_they_will_be_written_as(column):
    sizes = [sum(map(len, p["s"].to_pylist())) for p in cut(pa.record_batch({"s": column}))]
    assert max(sizes) <= 2 * TARGET
    assert len(sizes) < 60


def test_batches_with_different_dictionaries_keep_their_own():
    indices = np.arange(100, dtype=np.int8)
    arrays = [pa.DictionaryArray.from_arrays(indices, [f"{b}{i}" for i in indices]) for b in "abc"]
    assert len(cut(*(pa.record_batch({"s": array}) for array in arrays))) == 3
