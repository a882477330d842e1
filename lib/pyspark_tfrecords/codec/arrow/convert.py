"""Flat Arrow arrays, free of nulls, to the three kinds of value that a feature can hold."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyspark_tfrecords.codec.arrow.arrays import is_number, numbers
from pyspark_tfrecords.codec.framing import MAX_RECORD_BYTES
from pyspark_tfrecords.codec.values import NO_COUNTS
from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.jit.kernels import Counts

_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}
_ROUND_FIRST = 'Round it before exporting, as pandas\' .dt.floor("us") does, or leave it out.'
_OUT_OF_RANGE = "holds a number outside the range of int64", "Cast the column to string."


class BadValuesError(Exception):
    """Values that no feature can hold, by position in the array that was being converted."""

    def __init__(self, positions: NDArray[Any], problem: str, remedy: str) -> None:
        self.positions, self.problem, self.remedy = positions, problem, remedy


def refuse(bad: NDArray[np.bool_], problem: str, remedy: str) -> None:
    if bad.any():
        raise BadValuesError(np.flatnonzero(bad), problem, remedy)


def convert(array: pa.Array) -> tuple[NDArray[Any], Counts]:
    """The values, and for strings each one's size."""
    arrow = array.type
    if is_number(arrow):
        values = numbers(array)
        return _float32(values) if values.dtype.kind == "f" else _int64(values), NO_COUNTS
    if pa.types.is_boolean(arrow):
        return numbers(array.cast(pa.uint8())).astype(np.int64), NO_COUNTS
    if pa.types.is_decimal(arrow):
        return _decimal_float32(array) if arrow.scale else _decimal_int64(array), NO_COUNTS
    if pa.types.is_date32(arrow):
        return numbers(array, np.int32).astype(np.int64), NO_COUNTS
    if pa.types.is_date64(arrow):
        return numbers(array, np.int64) // 86_400_000, NO_COUNTS
    if pa.types.is_timestamp(arrow):
        return _microseconds(numbers(array, np.int64), arrow.unit), NO_COUNTS
    return strings(array)


def _int64(values: NDArray[Any]) -> NDArray[np.int64]:
    if values.dtype == np.uint64:
        refuse(values > INT64_MAX, *_OUT_OF_RANGE)
    return values.astype(np.int64, copy=False)


def _float32(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.dtype == np.float32:
        return values
    with np.errstate(all="ignore"):
        rounded = values.astype(np.float32)
    if (infinite := np.isinf(rounded)).any():
        problem = "holds a number too large for float32"
        refuse(infinite & np.isfinite(values), problem, "Scale it, or cast the column to string.")
    return rounded


def _decimal_int64(array: pa.Array) -> NDArray[np.int64]:
    if array.type.byte_width <= 8:
        return numbers(array, f"i{array.type.byte_width}").astype(np.int64)
    words = numbers(array, (np.int64, array.type.byte_width // 8))
    refuse((words[:, 1:] != words[:, :1] >> 63).any(axis=1), *_OUT_OF_RANGE)
    return np.ascontiguousarray(words[:, 0])


def _decimal_float32(array: pa.Array) -> NDArray[np.float32]:
    doubles = numbers(array.cast(pa.float64(), safe=False))
    rounded = _float32(doubles)
    # Going through a double can round the wrong way near the midpoint of two floats, where the
    # 29 bits that are dropped read 1000...; text parses straight to the nearest float.
    dropped = doubles.view(np.int64) & (2**29 - 1)
    tiny = (np.abs(doubles) < np.finfo(np.float32).tiny) & (doubles != 0)
    doubtful = np.flatnonzero((np.abs(dropped - 2**28) < 64) | tiny)
    if len(doubtful):
        rounded[doubtful] = numbers(array.take(doubtful).cast(pa.string()).cast(pa.float32()))
    return rounded


def _microseconds(values: NDArray[np.int64], unit: str) -> NDArray[np.int64]:
    if unit == "ns":
        problem = "holds a timestamp finer than a microsecond"
        refuse(values % 1000 != 0, problem, _ROUND_FIRST)
        return values // 1000
    if (factor := _MICROSECONDS[unit]) == 1:
        return values
    refuse((values > INT64_MAX // factor) | (values < -(INT64_MAX // factor)), *_OUT_OF_RANGE)
    return values * factor


def strings(array: pa.Array) -> tuple[NDArray[np.uint8], Counts]:
    if not len(array):
        return np.empty(0, np.uint8), NO_COUNTS
    is_small = array.type in (pa.string(), pa.binary())
    if not is_small:
        array = pc.cast(array, pa.large_binary())
    _, offset_buffer, data = array.buffers()
    offsets: NDArray[Any] = np.frombuffer(offset_buffer, np.int32 if is_small else np.int64)
    offsets = offsets[array.offset : array.offset + len(array) + 1]
    sizes = offsets[1:] - offsets[:-1]
    if not is_small:
        problem = "holds a value over the record limit of 2 GiB"
        refuse(sizes > MAX_RECORD_BYTES, problem, "Split it over several rows.")
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return text, sizes.astype(np.int32, copy=False)
