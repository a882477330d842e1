"""Finding columns of whole numbers, such as ids held as doubles, that float32 would change."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.codec.arrow.arrays import arrow_array, numbers
from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.errors import DataError, abridge
from pyspark_tfrecords.jit.kernels import Doubles, Floats, kernel
from pyspark_tfrecords.schema.columns import VECTORS, Column, Path, leaf_columns, sql_name
from pyspark_tfrecords.schema.features import Layout

_FRACTION, _UNCHANGED = -2, -1
_EXACT_BELOW = 2**24  # float32 holds every whole number up to this
_STEP = 64  # values that are looked at together, with no branch between them
_SQL_TYPES = {
    **{"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint"},
    **{"uint8": "smallint", "uint16": "int", "uint32": "bigint", "uint64": "bigint"},
    **{"float16": "float", "float32": "float", "float64": "double"},
    **{"bool": "boolean", "null": "void"},
}
_ARROW_CALLS = {
    "bool": "bool_()",
    "date": "date32()",
    "timestamp": 'timestamp("us", "UTC")',
    "timestamp_ntz": 'timestamp("us")',
}


@dataclass
class Rounding:
    """What float32 did to the doubles and decimals of some rows, by the path of each feature."""

    fractional: set[Path] = field(default_factory=set)
    changed: dict[Path, int] = field(default_factory=dict)  # the largest whole number

    def __iadd__(self, other: "Rounding") -> "Rounding":
        self.fractional |= other.fractional
        for path, value in other.changed.items():
            self._note_changed(path, value)
        return self

    def _note_changed(self, path: Path, value: int) -> None:
        self.changed[path] = max(value, self.changed.get(path, 0), key=abs)

    def note(self, path: Path, array: pa.Array, rounded: Floats) -> None:
        """Compare an array that has no nulls with the float32 values that it became."""
        if pa.types.is_decimal(array.type):
            position = _compare_decimals(array, rounded)
        elif pa.types.is_float64(array.type):
            position = _compare_doubles(numbers(array), rounded)
        else:
            return
        if position == _FRACTION:
            self.fractional.add(path)
        elif position != _UNCHANGED:
            value: float | Decimal = array[position].as_py()
            self._note_changed(path, int(value))


@kernel
def _compare_doubles(values: Doubles, rounded: Floats) -> int:
    """_FRACTION, _UNCHANGED, or the position of the largest value that changed."""
    position, largest = _UNCHANGED, 0.0
    for start in range(0, len(values), _STEP):
        stop, doubtful = min(start + _STEP, len(values)), 0
        for at in range(start, stop):
            doubtful += values[np.uintp(at)] != np.floor(np.float64(rounded[np.uintp(at)]))
        for at in range(start, stop if doubtful else start):
            value = values[np.uintp(at)]
            if not math.isfinite(value):
                continue
            if value != np.floor(value):
                return _FRACTION
            if value != rounded[np.uintp(at)] and abs(value) > largest:
                position, largest = at, abs(value)
    return position


def _compare_decimals(array: pa.Array, rounded: Floats) -> int:
    """As `_compare_doubles`. A double cannot tell whether a long decimal is whole."""
    if (rounded != np.floor(rounded)).any():
        return _FRACTION
    # One digit is spare, since rounding to float32 may add it.
    is_narrow = array.type.precision - array.type.scale < 38
    whole_type = pa.decimal128(38, 0) if is_narrow else pa.decimal256(76, 0)
    try:
        whole = array.cast(whole_type)
    except pa.ArrowInvalid:
        return _FRACTION
    large = np.flatnonzero(np.abs(rounded) >= _EXACT_BELOW)
    stored = arrow_array(rounded[large].astype(np.float64)).cast(whole_type)
    differs = pc.not_equal(whole.take(arrow_array(large)), stored)
    changed = large[numbers(differs.cast(pa.uint8())) != 0]
    return int(changed[np.abs(rounded[changed]).argmax()]) if len(changed) else _UNCHANGED


def check_rounding(parts: Iterable[Rounding], layout: Layout) -> None:
    """Refuse features that held only whole numbers in all of `parts`, if float32 changed any."""
    total = Rounding()
    for part in parts:
        total += part
    allowed = total.fractional | layout.may_round
    refused = {path: value for path, value in sorted(total.changed.items()) if path not in allowed}
    if refused:
        raise DataError(_explain(refused, layout))


def _explain(refused: Mapping[Path, int], layout: Layout) -> str:
    (path, value), *others = refused.items()
    column = next(column for column in layout.columns if column.name == path[0])
    name = ".".join(path)
    lines = [
        f'column "{name}" holds only whole numbers, and float32 would change {value} to '
        f"{int(np.float32(value))}. Nothing was published."
    ]
    casts = {"To keep them exact": "int64"} if abs(value) <= INT64_MAX else {}
    if column.type in VECTORS:
        for purpose in casts:
            source = f"vector_to_array({json.dumps(sql_name(name))})"
            lines.append(f'{purpose}, in pyspark.ml.functions: {source}.cast("array<bigint>")')
    elif not any(leaf.type in VECTORS for _, leaf in leaf_columns(column)):
        for purpose, kind in (casts | {"To round them": "float32"}).items():
            cast = _retyped(column, path[1:], kind)
            lines.append(f"{purpose}, in --select or Spark's selectExpr: {_sql_cast(cast)}")
            lines.append(f"  in pandas: {_pandas_cast(cast)}")
    lines.append(f"To round them with no cast, set allow_rounding (--allow-rounding {name}).")
    if others:
        lines.append(f"The same goes for {abridge('.'.join(other) for other, _ in others)}.")
    return "\n  ".join(lines)


def _retyped(column: Column, path: Path, kind: str) -> Column:
    """The column with another type at the end of `path`, which starts below it."""
    if not column.children:
        return Column(column.name, kind)
    if column.type == "array":
        return Column(column.name, "array", (_retyped(column.children[0], path, kind),))
    children = (_retyped(c, path[1:], kind) if c.name == path[0] else c for c in column.children)
    return Column(column.name, column.type, tuple(children))


def _sql_cast(column: Column) -> str:
    # A plain cast fails on NaN in Spark 4, and makes it 0 in Spark 3.5.
    name = sql_name(column.name)
    return f"try_cast({name} AS {_sql_type(column)}) AS {name}"


def _sql_type(column: Column) -> str:
    inner = [_sql_type(child) for child in column.children]
    if column.type == "struct":
        inner = [
            f"{sql_name(c.name)}: {sql}" for c, sql in zip(column.children, inner, strict=True)
        ]
    if inner:
        return f"{column.type}<{', '.join(inner)}>"
    return _SQL_TYPES.get(column.type) or column.describe()


def _pandas_cast(column: Column) -> str:
    plain = {"int64": '"Int64"', "float32": '"float32"'}
    dtype = plain.get(column.type) or f"pd.ArrowDtype({_arrow_source(column)})"
    return f"df.astype({{{json.dumps(column.name)}: {dtype}}})"


def _arrow_source(column: Column) -> str:
    inner = [_arrow_source(child) for child in column.children]
    if column.type == "struct":
        fields = (f"{json.dumps(c.name)}: {t}" for c, t in zip(column.children, inner, strict=True))
        return f"pa.struct({{{', '.join(fields)}}})"
    if inner:
        return f"pa.{'list' if column.type == 'array' else 'map'}_({', '.join(inner)})"
    if column.type == "decimal":
        return f"pa.decimal128({column.precision}, {column.scale})"
    return f"pa.{_ARROW_CALLS.get(column.type, f'{column.type}()')}"
