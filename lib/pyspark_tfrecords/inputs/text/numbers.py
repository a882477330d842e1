"""What CSV and JSON share about numbers that float32 or int64 cannot hold."""

import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text.ddl import pin_flag
from pyspark_tfrecords.schema.columns import Column


class TooLargeError(ValueError):
    """A finite number would become infinite."""


def too_large(name: str) -> str:
    return (
        f'column "{name}" holds a number too large for float32. Scale it, or pin the column as '
        "string with --input-schema."
    )


def whole_numbers(doubles: pa.Array, arrow: pa.DataType) -> pa.Array:
    """Integers, with null for NaN. Raises ValueError for fractions, and above 2^53."""
    if pc.any(pc.greater(pc.abs(doubles), 2.0**53)).as_py():
        raise ValueError("a double may have rounded it")
    return pc.if_else(pc.is_nan(doubles), None, doubles).cast(arrow)


def neither_int_nor_float(as_floats: Column) -> DataError:
    """For large whole numbers beside infinity, or written as floats above 2^53."""
    return DataError(
        f'column "{as_floats.name}" holds whole numbers that float32 would round, and they cannot '
        "all be read as int64: one is infinite, or a float above 2^53. Round them with "
        f"{pin_flag(as_floats)}, or keep them as text with "
        f"{pin_flag(Column(as_floats.name, 'string'))}."
    )


def rounding_note(name: str) -> str:
    return (
        f'column "{name}" has fractions, so its integers above 2^24 are rounded to float32; '
        "if they are ids, pin it as string"
    )
