"""The option `fill_nulls`: values that stand in for nulls inside arrays and maps."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pyspark_tfrecords.errors import SchemaError, UsageError, suggest
from pyspark_tfrecords.schema.columns import VECTORS, Column, Path, leaf_columns, to_arrow
from pyspark_tfrecords.schema.features import Fill

_EXAMPLES = {
    "bool": "false",
    **dict.fromkeys(("string", "binary"), ""),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "1970-01-01"),
}
_GIVE_A_TYPE = "Give it one with a cast, or with --input-schema."


def plan_fills(
    given: Mapping[str, Any], columns: Sequence[Column], lists: Mapping[str, Path]
) -> dict[Path, Fill]:
    """Check each name and value. `lists` has the path of each feature that is no scalar."""
    leaves = dict(leaf for column in columns for leaf in leaf_columns(column))
    paths = {name: path for name, path in lists.items() if path in leaves}
    for name in (name for name in given if name not in paths):
        advice = suggest(name, paths) if paths else "The input has none."
        raise UsageError(
            f'fill_nulls names "{name}", which is no feature inside an array or map. {advice}'
        )
    return {paths[name]: _fill(name, value, leaves[paths[name]]) for name, value in given.items()}


def _fill(name: str, value: Any, column: Column) -> Fill:
    if column.type == "null":
        raise SchemaError(f'fill_nulls names "{name}", whose values have no type. {_GIVE_A_TYPE}')
    try:
        return (
            _text(value, column) if column.type in ("string", "binary") else _number(value, column)
        )
    except (ValueError, pa.ArrowException):
        raise UsageError(
            f'fill_nulls cannot give "{name}" the value {value!r}, which does not fit '
            f"{column.describe()}. Give one that does, as in {_flag([(name, column)])}."
        ) from None


def _text(value: Any, column: Column) -> bytes:
    if isinstance(value, bytes) and column.type == "binary":
        return value
    if not isinstance(value, str):
        raise ValueError
    return value.encode()


def _number(value: Any, column: Column) -> int | float:
    # Not at the top: opening a manifest imports this module, and must not load Numba.
    from pyspark_tfrecords.codec.arrow.convert import BadValuesError, convert

    text = pa.array([str(value)])
    is_float = column.type in VECTORS or column.type.startswith("float")
    try:
        typed = text.cast(pa.float64() if is_float else to_arrow(column))
    except pa.ArrowInvalid:
        if column.type != "timestamp":
            raise
        typed = text.cast(pa.timestamp("us"))  # one with no zone counts as UTC
    try:
        stored: int | float = convert(typed)[0].item()
    except BadValuesError:
        raise ValueError from None
    if isinstance(stored, float) and math.isfinite(stored):
        exact = float(typed[0].as_py())
        if exact.is_integer() and exact != stored and abs(exact) < 2**53:
            raise ValueError
    return stored


def fill_advice(column: Column, path: Path) -> str:
    """How to fill the nulls of `column`, which lies at `path` inside an array or map."""
    leaves = [(".".join(inner), leaf) for inner, leaf in leaf_columns(column, path)]
    for name in (name for name, leaf in leaves if leaf.type == "null"):
        return f'"{name}" has no type. {_GIVE_A_TYPE} Then name a value in fill_nulls.'
    return f"Name a value to write in their place with fill_nulls ({_flag(leaves)})."


def _flag(leaves: Sequence[tuple[str, Column]]) -> str:
    pairs = (f"{name}={_EXAMPLES.get(leaf.type, '0')}" for name, leaf in leaves)
    return f"--fill-nulls {shlex.quote(','.join(pairs))}"
