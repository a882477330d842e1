"""The type of a CSV or JSON column of numbers, and what to do where no type holds them."""

import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text import numerals
from pyspark_tfrecords.inputs.text.ddl import pin_flag
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.widening import Observed

FRACTIONAL = numerals.FRACTION | numerals.VAST_FLOAT  # these make a float column, whatever else
_NOT_INT64 = FRACTIONAL | numerals.INFINITE | numerals.HUGE_FLOAT | numerals.HUGE_INTEGER


class TooLargeError(ValueError):
    """A finite number would become infinite."""


def observed_numbers(traits: int) -> Observed:
    """The type of a column whose numbers have these traits."""
    if fits_no_type(traits):
        return Observed("float32")  # only for the advice to pin it so
    whole, large = not traits & _NOT_INT64, traits & numerals.LARGE
    # pandas writes ids as 123456789.0 when some are missing, and float32 would change them.
    is_integer = whole and (large or not traits & numerals.AS_FLOAT)
    return Observed("int64" if is_integer else "float64", small_integers=whole and not large)


def fits_no_type(traits: int) -> bool:
    """Whether float32 would round whole numbers, and int64 does not hold them all."""
    return bool(traits & numerals.LARGE and traits & _NOT_INT64 and not traits & FRACTIONAL)


def too_large(name: str) -> str:
    return (
        f'column "{name}" holds a number too large for float32. Scale it, or pin the column as '
        "string with --input-schema."
    )


def whole_numbers(doubles: pa.Array, arrow: pa.DataType) -> pa.Array:
    """Cast doubles to integers, NaN to null. Raises ValueError for fractions and above 2^53."""
    if pc.any(pc.greater(pc.abs(doubles), 2.0**53)).as_py():
        raise ValueError("a double may have rounded it")
    return pc.if_else(pc.is_nan(doubles), None, doubles).cast(arrow)


def neither_int_nor_float(as_floats: Column) -> DataError:
    """The error for a column of numbers that neither int64 nor float32 holds exactly."""
    return DataError(
        f'column "{as_floats.name}" holds whole numbers that float32 may round, and they cannot '
        "all be read as int64: one is infinite, or a float above 2^53. Round them with "
        f"{pin_flag(as_floats)}, or keep them as text with "
        f"{pin_flag(Column(as_floats.name, 'string'))}."
    )


def rounding_note(name: str) -> str:
    return (
        f'column "{name}" has fractions, so its integers above 2^24 are rounded to float32; '
        "if they are ids, pin it as string"
    )
