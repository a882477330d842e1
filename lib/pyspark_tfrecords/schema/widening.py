"""The types of new rows beside those of a stored dataset, and the types that hold both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError, abridge
from pyspark_tfrecords.schema.columns import VECTORS, Column, array_of, settled
from pyspark_tfrecords.schema.features import kind_of

_WIDEST = {"int64": "int64", "float": "float64", "bytes": "binary"}
_TIMES = ("date", "timestamp", "timestamp_ntz")


@dataclass(frozen=True)
class Observed:
    """What a text format saw of a column, or of a field or the elements inside one."""

    type: str = "null"  # as inferred from the values alone
    has_values: bool = True
    small_integers: bool = False  # all are whole numbers, which both int64 and float32 hold
    is_text: bool = False  # they are untyped cells, which can be parsed as any type
    element: "Observed | None" = None  # of an array, or of scalars that can be read as arrays
    fields: Mapping[str, "Observed"] = field(default_factory=dict)


def choose_type(
    name: str, seen: Observed, stored: Column | None, add_missing: bool = False
) -> Column:
    """The type to read a column as: the stored one where that is exact, else the inferred one.

    With `add_missing`, a struct also gets the stored fields that were not seen.
    """
    if stored and stored.type != "null":
        kind, is_date = kind_of(stored), seen.type == "date"
        as_text = stored.type == "string" or (is_date and stored.type == "timestamp")
        if not seen.has_values or (seen.is_text and as_text):
            return stored.named(name)
        if seen.small_integers and kind in ("int64", "float"):
            # float16 would round the integers above 2,048.
            as_stored = seen.is_text and seen.type == "int64" and stored.type != "float16"
            return (
                stored.named(name) if as_stored and kind == "float" else Column(name, _WIDEST[kind])
            )
    is_array = seen.element and stored and stored.type == "array"
    outer = "array" if is_array else seen.type
    before = {c.name: c for c in stored.children} if stored and stored.type == outer else {}
    parts = {"element": seen.element} if seen.element and outer == "array" else seen.fields
    missing = dict.fromkeys(before if add_missing else (), Observed(has_values=False))
    children = (
        choose_type(key, part, before.get(key), add_missing)
        for key, part in {**missing, **parts}.items()
    )
    return Column(name, outer, tuple(children))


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


def shapes_differ(a: Column, b: Column) -> bool:
    """Whether both hold tensors, of different shapes. Spark writes a tensor as a plain array."""
    return bool(a.shape and b.shape) and (a.shape, a.permutation) != (b.shape, b.permutation)


def _settle(stored: Column, added: Column, name: str) -> Column:
    """The type of a column that was inferred from records, now that rows with a type have come."""
    is_dense = added.type in VECTORS and not added.sparse
    if not stored.children and (added.type == "array" or is_dense):
        stored = array_of(stored)
    if is_dense and stored.type == "array" and kind_of(stored.children[0]) == "float":
        return added
    return _widen(stored, added, name)


def _widen(stored: Column, added: Column, name: str) -> Column:
    if added.type == "null" or replace(stored, size=None) == added:
        return stored
    if stored.inferred:
        return _settle(settled(stored), added, name)
    if settled(added) == stored:
        return stored
    if stored.type == "null" and stored.name == name:  # it has had no feature so far
        return added
    if stored.type == added.type and stored.children and not shapes_differ(stored, added):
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
