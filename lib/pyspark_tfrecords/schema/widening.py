"""The column types of a dataset after more rows are appended to it."""

from collections.abc import Sequence

from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError, abridge
from pyspark_tfrecords.schema.columns import VECTORS, Column
from pyspark_tfrecords.schema.features import kind_of

_WIDEST = {"int64": "int64", "float": "float64", "bytes": "binary"}
_TIMES = ("date", "timestamp", "timestamp_ntz")


def widen(stored: Sequence[Column], added: Sequence[Column], path: str = "") -> tuple[Column, ...]:
    """Types that hold the values of both, in the stored order. The features must be the same."""
    by_name = {column.name: column for column in added}
    known = {column.name for column in stored}
    missing = [path + column.name for column in stored if column.name not in by_name]
    extra = [path + name for name in by_name if name not in known]
    differences = [
        f"{verb} {abridge(names)}" for verb, names in (("lack", missing), ("add", extra)) if names
    ]
    if differences:
        raise SchemaError(
            f"cannot append: the new rows {' and '.join(differences)}. "
            "Select the dataset's columns, or write to a new folder."
        )
    return tuple(_widen(column, by_name[column.name], path + column.name) for column in stored)


def _widen(stored: Column, added: Column, name: str) -> Column:
    if added.type == "null" or replace(stored, size=None) == added:
        return stored
    if stored.type == "null" and stored.name == name:  # it has had no feature so far
        return added
    if stored.type == added.type and stored.children:
        return replace(stored, children=widen(stored.children, added.children, f"{name}."))
    if stored.type in VECTORS and added.type in VECTORS and stored.sparse == added.sparse:
        return replace(stored, size=max(stored.size or 0, added.size or 0))
    kind = kind_of(stored)
    units = {"timestamp" in c.type if c.type in _TIMES else None for c in (stored, added)}
    if kind and kind == kind_of(added) and stored.type != "null" and len(units) == 1:
        return stored if stored.type in _TIMES else Column(stored.name, _WIDEST[kind])
    before, now = (c.describe() + (" (sparse)" if c.sparse else "") for c in (stored, added))
    raise SchemaError(
        f'cannot append: column "{name}" is {before} in the dataset and {now} in the new rows. '
        "Cast it, or write to a new folder."
    )
