"""One layout for reading several datasets, such as the days of a partitioned one.

Datasets may add and drop columns and fields. A type counts only where it has held a value, since
that of a column of nulls is whatever its writer guessed.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.schema.columns import (
    VECTOR_VALUES,
    VECTORS,
    Column,
    Path,
    array_of,
    leaf_columns,
)
from pyspark_tfrecords.schema.features import Feature, Layout, features_of, merge_observed
from pyspark_tfrecords.schema.layouts import LEAVE_OUT, flat_layout, is_named, merge_features
from pyspark_tfrecords.schema.widening import shapes_differ, widen

TIME_UNITS = {"date": "dates", "timestamp": "timestamps", "timestamp_ntz": "timestamps"}
_PLAIN = "plain numbers"


def merge_layouts(layouts: Sequence[Layout], names: Collection[str] = ()) -> Layout:
    """One layout for all. A column whose types do not merge gives one for each feature.

    If there are `names`, a conflict in any other feature does not matter.
    """
    if len(layouts) == 1:
        return layouts[0]
    record_type = _record_type({layout.record_type for layout in layouts})
    versions: dict[str, list[Column]] = defaultdict(list)
    known: dict[str, list[Column]] = defaultdict(list)
    seen: dict[str, list[Feature]] = defaultdict(list)
    for layout in layouts:
        by_path = {feature.column: feature for feature in layout.features}
        for feature in layout.features:
            seen[feature.column[0]].append(feature)
        for column in layout.columns:
            versions[column.name].append(column)
            known[column.name].append(_as_seen(column, (column.name,), by_path))
    _check_units(known.values(), names)
    shared = _columns_that_share_a_name(f for features in seen.values() for f in features)
    columns, features, loose = list[Column](), list[Feature](), list[Feature]()
    for name in versions:
        whole = None if name in shared else _merged(known[name], versions[name])
        if whole and (merged := _merged_features(whole, seen[name])) is not None:
            columns.append(whole)
            features += merged
        else:
            loose += (feature for feature in seen[name] if feature.present)
    taken = {feature.name for feature in loose}
    # An asked-for column name stands for the features that it has been broken into.
    wanted = names and {*names, *(f.name for f in loose if is_named(f, names))}
    flat = flat_layout(record_type, merge_features([loose], wanted))
    return Layout(
        record_type,
        (*(column for column in columns if column.name not in taken), *flat.columns),
        (*(f for f in features if not taken & {f.column[0], f.name}), *flat.features),
    )


def _record_type(types: set[RecordType]) -> RecordType:
    if "ByteArray" in types and len(types) > 1:
        raise SchemaError("some of these datasets hold ByteArray records. Read them apart.")
    return "SequenceExample" if len(types) > 1 else types.pop()


def _as_seen(column: Column, path: Path, features: dict[Path, Feature]) -> Column:
    """The column with the type null wherever its records show no other."""
    if not column.children:
        feature = features.get((*path, "value") if column.sparse else path)
        has_values = feature and (feature.present if column.type in VECTORS else feature.max_length)
        return column if has_values else Column(column.name, "null")
    inside = (features.get(leaf) for leaf, _ in leaf_columns(column, path))
    if not any(feature and feature.present for feature in inside):
        return Column(column.name, "null")
    children = (
        _as_seen(child, path if column.type == "array" else (*path, child.name), features)
        for child in column.children
    )
    return replace(column, children=tuple(children))


def _check_units(groups: Iterable[Sequence[Column]], names: Collection[str]) -> None:
    units: dict[str, str] = {}
    for column in (column for group in groups for column in dict.fromkeys(group)):
        for path, leaf in leaf_columns(column):
            name, unit = ".".join(path), TIME_UNITS.get(leaf.type, _PLAIN)
            if leaf.type == "null" or (names and name not in names and path[0] not in names):
                continue
            if units.setdefault(name, unit) != unit:
                other = "other values" if _PLAIN in (unit, units[name]) else unit
                time = unit if units[name] == _PLAIN else units[name]
                raise SchemaError(
                    f'feature "{name}" holds {time} in some datasets and {other} in others. '
                    f"Read them apart, or {LEAVE_OUT}"
                )


def _columns_that_share_a_name(features: Iterable[Feature]) -> set[str]:
    """Columns with one feature name, such as a struct `a` with a field `b`, and `a.b`."""
    owners: dict[str, set[str]] = defaultdict(set)
    for feature in features:
        owners[feature.name].add(feature.column[0])
    return {name for names in owners.values() if len(names) > 1 for name in names}


def _merged(known: Sequence[Column], versions: Sequence[Column]) -> Column | None:
    try:
        column = functools.reduce(_union, dict.fromkeys(known))
    except SchemaError:
        return None
    return functools.reduce(_completed, dict.fromkeys(versions), column)


def _union(a: Column, b: Column) -> Column:
    if "null" in (a.type, b.type):
        return b if a.type == "null" else a
    if shapes_differ(a, b):
        raise SchemaError(f'"{a.name}" holds tensors of two shapes')
    if a.type == b.type and a.children:
        children = {child.name: child for child in a.children}
        for child in b.children:
            children[child.name] = _union(children.get(child.name, child), child)
        return replace(b if b.shape else a, children=tuple(children.values()))
    if "array" in (a.type, b.type):
        return _union(_as_array(a), _as_array(b))
    return widen([a], [b])[0]


def _as_array(column: Column) -> Column:
    """The column as the list that a record holds for a scalar or a dense vector."""
    if column.type in VECTORS and not column.sparse:
        return VECTOR_VALUES.named(column.name)
    if column.type == "array":
        return column
    return array_of(column)


def _completed(column: Column, version: Column) -> Column:
    """The column with the type that `version` declares wherever no dataset has had a value."""
    if column.type == "null":
        return version
    if column.type != version.type or not column.children:
        return column
    children = {child.name: child for child in column.children}
    for child in version.children:
        children[child.name] = _completed(children.get(child.name, child), child)
    return replace(column, children=tuple(children.values()))


def _merged_features(column: Column, seen: Sequence[Feature]) -> list[Feature] | None:
    """The column's features with all that was seen of them, or None if they cannot hold it."""
    planned = {f.column: f for f in features_of(column) if isinstance(f, Feature)}
    named: dict[Path, str] = {}  # a sparse vector's features are named after its neighbours
    for feature in sorted(seen, key=lambda feature: not feature.present):
        target = planned.get(feature.column)
        name = named.setdefault(feature.column, feature.name)
        if target and name == feature.name and _is_sequence(target) == _is_sequence(feature):
            if feature.kind != target.kind:
                feature = replace(feature, statistics=None)
            planned[feature.column] = merge_observed(replace(target, name=name), feature)
        elif feature.max_length:
            return None
    return list(planned.values()) if _is_plannable(column) else None


def _is_sequence(feature: Feature) -> bool:
    return feature.shape == "sequence"


def _is_plannable(column: Column) -> bool:
    return all(isinstance(feature, Feature) for feature in features_of(column))


def check_stated(stated: Sequence[Column], stored: Layout) -> None:
    """Refuse a reader's schema under which stored values would be missed or misread."""
    columns = {column.name: column for column in stored.columns}
    for column in (column for column in stated if column.name in columns):
        leaves = dict(leaf_columns(columns[column.name]))
        for path, leaf in leaf_columns(column):
            if _misreads(path, leaf, leaves):
                raise SchemaError(
                    f'column "{column.name}" is {columns[column.name].describe()}, so it cannot be '
                    f"read as {column.describe()}. Correct the schema, or leave it out."
                )


def _misreads(path: Path, leaf: Column, stored: dict[Path, Column]) -> bool:
    if same := stored.get(path):
        return len({TIME_UNITS.get(leaf.type), TIME_UNITS.get(same.type)} - {None}) > 1
    typed = (other for other, column in stored.items() if column.type != "null")
    return any(other[: len(path)] == path[: len(other)] for other in typed)
