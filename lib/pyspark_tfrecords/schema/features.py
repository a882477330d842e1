"""The type table: which features a set of columns becomes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.schema.columns import FLOATS, INTEGERS, VECTORS, Column, Path
from pyspark_tfrecords.schema.statistics import Statistics, merge_statistics

Fill = int | float | bytes  # as the feature holds it

Kind = Literal["int64", "float", "bytes"]
Shape = Literal["scalar", "list", "sequence"]

MAX_FEATURES = 100_000
_SHAPES: tuple[Shape, ...] = ("scalar", "list", "sequence")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((*INTEGERS, "bool", "date", "timestamp", "timestamp_ntz"), "int64"),
    **dict.fromkeys(FLOATS, "float"),
    # An array whose elements have no type, such as array(), still needs a kind for its empty list.
    **dict.fromkeys(("string", "binary", "null"), "bytes"),
}


class Feature(msgspec.Struct, frozen=True):
    """A feature, where it came from, and what was seen of it. A sequence's length is its steps."""

    name: str
    kind: Kind
    shape: Shape
    column: tuple[str, ...] = ()  # the column, then struct fields and map parts down to the leaf
    present: int = 0  # rows that have the key
    min_length: int = 0  # over those rows
    max_length: int = 0
    statistics: Statistics | None = None  # of numbers; no text is ever stored


@dataclass(frozen=True)
class Layout:
    """How rows become records. Features are in the order of a depth-first walk of the columns."""

    record_type: RecordType
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    equal_lengths: tuple[tuple[int, int], ...] = ()  # positions in `features`
    fills: Mapping[Path, Fill] = field(default_factory=dict)  # for nulls inside arrays and maps
    may_round: frozenset[Path] = frozenset()  # where float32 may change whole numbers


def kind_of(column: Column) -> Kind | None:
    if column.type == "decimal":
        return "float" if column.scale else "int64"
    return _KINDS.get(column.type)


def plan_layout(columns: tuple[Column, ...], record_type: RecordType) -> Layout:
    """Map columns to features, reporting everything that stands in the way at once."""
    found = [item for column in columns for item in features_of(column)]
    features = _shorten_sparse_names(columns, [f for f in found if isinstance(f, Feature)])
    problems = [problem for problem in found if isinstance(problem, str)]
    problems += _clashes(columns, features)
    problems += _misfits(columns, features, record_type)
    if not problems and not 0 < len(features) <= MAX_FEATURES:
        problems.append(
            f"the columns give {len(features):,} features. Select from 1 to {MAX_FEATURES:,}."
        )
    if problems:
        lines = list(dict.fromkeys(problems))
        heading = [f"{len(lines)} problems with the columns:"] if len(lines) > 1 else []
        raise SchemaError("\n  ".join(heading + lines))
    return Layout(record_type, columns, features)


def features_of(column: Column) -> Iterator[Feature | str]:
    """The features of a column, or why there can be none."""
    return _features(column, (column.name,), 0)


def _features(column: Column, path: tuple[str, ...], rank: int) -> Iterator[Feature | str]:
    """The features of a column that lies inside `rank` arrays, or why there can be none."""
    name = ".".join(path)
    if column.type == "array":
        yield from _features(column.children[0], path, rank + 1)
    elif column.type in ("struct", "map"):
        for child in column.children:
            yield from _features(child, (*path, child.name), rank + (column.type == "map"))
    elif column.sparse:
        yield Feature(f"{name}.index", "int64", "list", (*path, "index"))
        yield Feature(f"{name}.value", "float", "list", (*path, "value"))
    elif column.type in VECTORS:
        yield from _features(Column(column.name, "float32"), path, rank + 1)
    elif (kind := kind_of(column)) is None:
        yield f'column "{name}" has type {column.type}, which no feature holds. Cast or drop it.'
    elif rank >= len(_SHAPES):
        yield f'column "{name}" nests {rank} arrays; records hold at most two. Use flatten().'
    elif column.type != "null" or rank:
        yield Feature(name, kind, _SHAPES[rank], path)


def _shorten_sparse_names(
    columns: Sequence[Column], features: Sequence[Feature]
) -> tuple[Feature, ...]:
    sparse = [column.name for column in columns if column.sparse]
    if len(sparse) != 1 or any(feature.name in ("index", "value") for feature in features):
        return tuple(features)
    return tuple(replace(f, name=f.column[1]) if f.column[0] == sparse[0] else f for f in features)


def _clashes(columns: Sequence[Column], features: Sequence[Feature]) -> Iterator[str]:
    for names in (Counter(c.name for c in columns), Counter(f.name for f in features)):
        for name in (name for name, count in names.items() if count > 1):
            yield f'several columns give the name "{name}". Rename all but one.'


def _misfits(
    columns: Sequence[Column], features: Sequence[Feature], record_type: RecordType
) -> Iterator[str]:
    if record_type == "ByteArray":
        if len(columns) != 1 or columns[0].type not in ("binary", "string"):
            given = Column("", "struct", tuple(columns)).describe()
            yield f"record type ByteArray takes one binary or string column, not {given}."
    elif record_type == "Example":
        for feature in features:
            if feature.shape == "sequence":
                yield (
                    f'column "{feature.name}" is an array of arrays, which an Example cannot hold. '
                    "Use the record type SequenceExample."
                )


def merge_observed(first: Feature, second: Feature) -> Feature:
    """`first`, with the observations of both."""
    return replace(
        first,
        present=first.present + second.present,
        min_length=min((f.min_length for f in (first, second) if f.present), default=0),
        max_length=max(first.max_length, second.max_length),
        statistics=merge_statistics(first.statistics, second.statistics),
    )
