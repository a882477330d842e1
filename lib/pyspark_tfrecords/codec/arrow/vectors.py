"""Spark ML vectors, which reach Arrow as `struct<type, size, indices, values>`.

A dense one has a null size and null indices.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyspark_tfrecords.codec.arrow.arrays import arrow_array, list_array, numbers, validity
from pyspark_tfrecords.codec.arrow.convert import refuse
from pyspark_tfrecords.codec.values import ABSENT, offsets_of

SPARSE, DENSE = 0, 1  # the values of `type`
MAX_DENSE_SIZE = 65_536


def _filled(array: pa.Array) -> NDArray[np.int64]:
    return numbers(pc.fill_null(array.cast(pa.int64()), 0))


def vector_sizes(array: pa.StructArray) -> NDArray[np.int64]:
    _, size, _, values = array.flatten()
    return np.maximum(_filled(size), _filled(pc.list_value_length(values)))


def _entries(array: pa.StructArray) -> tuple[NDArray[Any], ...]:
    """Whether each vector is sparse; then the vector, index and value of every stored entry."""
    kind, _, indices, values = array.flatten()
    is_sparse = _filled(kind) == SPARSE
    counts = _filled(pc.list_value_length(values))
    malformed = "holds a sparse vector whose indices do not fit it", "Rebuild the vector."
    refuse(_filled(pc.list_value_length(indices)) != counts * is_sparse, *malformed)
    rows = np.repeat(np.arange(len(array)), counts)
    index = np.arange(len(rows)) - offsets_of(counts)[rows]
    index[is_sparse[rows]] = numbers(indices.flatten())
    outside = rows[(index < 0) | (index >= vector_sizes(array)[rows])]
    refuse(np.bincount(outside, minlength=len(array)) > 0, *malformed)
    return is_sparse, rows, index, numbers(values.flatten())


def _lists(like: pa.Array, lengths: NDArray[Any], values: NDArray[Any]) -> pa.Array:
    return list_array(np.where(validity(like), lengths, ABSENT), arrow_array(values))


def to_dense(array: pa.StructArray, name: str) -> pa.Array:
    kind, _, _, stored = array.flatten()
    if (_filled(kind) == DENSE)[validity(array)].all():
        return stored
    is_sparse, rows, index, values = _entries(array)
    sizes = vector_sizes(array)
    problem = f"holds a sparse vector of size above {MAX_DENSE_SIZE:,}, too large to write dense"
    remedy = f"Write its indices and values with sparse={name} (--sparse {name})."
    refuse(is_sparse & (sizes > MAX_DENSE_SIZE), problem, remedy)
    dense = np.zeros(sizes.sum())
    dense[offsets_of(sizes)[rows] + index] = values
    return _lists(array, sizes, dense)


def to_sparse(array: pa.StructArray) -> tuple[pa.Array, pa.Array]:
    """Lists of indices and values. Dense rows lose their zeros, as in Spark's `toSparse`."""
    is_sparse, rows, index, values = _entries(array)
    keep = is_sparse[rows] | (values != 0)
    lengths = np.bincount(rows[keep], minlength=len(array))
    return _lists(array, lengths, index[keep]), _lists(array, lengths, values[keep])
