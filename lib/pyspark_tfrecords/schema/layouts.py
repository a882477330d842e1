"""Layouts for reading: a choice of features, or features that come with no columns."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError, UsageError, suggest
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.schema.columns import VECTORS, Column
from pyspark_tfrecords.schema.features import Feature, Layout, merge_observed, plan_layout

BYTE_ARRAY = Layout(
    "ByteArray",
    (Column("byteArray", "binary"),),  # as spark-tfrecord names it
    (Feature("byteArray", "bytes", "scalar", ("byteArray",)),),
)
LEAVE_OUT = "leave it out by naming the features that you want (features=, --features or --select)."
_TYPES = {"int64": "int64", "float": "float32", "bytes": "binary"}


def column_for(feature: Feature) -> Column:
    column = Column("element", _TYPES[feature.kind])
    for _ in range(("scalar", "list", "sequence").index(feature.shape)):
        column = Column("element", "array", (column,))
    return column.named(feature.name)


def flat_layout(record_type: RecordType, features: Iterable[Feature]) -> Layout:
    """A column for each feature."""
    flat = tuple(replace(feature, column=(feature.name,)) for feature in features)
    return Layout(record_type, tuple(map(column_for, flat)), flat)


def layout_of(columns: Sequence[Column], record_type: RecordType | None) -> Layout:
    """The layout of columns that a reader states. SequenceExample's also fits an Example."""
    return plan_layout(tuple(columns), record_type or "SequenceExample")


def select(layout: Layout, names: Sequence[str], *, vectors: bool = True) -> Layout:
    """The layout of the named columns and features. A feature becomes a column of its own.

    Without `vectors`, a vector column gives its features in its place.
    """
    by_name = {feature.name: [feature] for feature in layout.features}
    by_column: dict[str, list[Feature]] = {column.name: [] for column in layout.columns}
    for feature in layout.features:
        by_column[feature.column[0]].append(feature)
    whole = {column.name: column for column in layout.columns}
    columns, features = list[Column](), list[Feature]()
    for name in dict.fromkeys(names) or whole:
        if (chosen := by_column.get(name, by_name.get(name))) is None:
            raise UsageError(f'there is no feature "{name}". {suggest(name, by_name)}')
        column = whole.get(name)
        if column and (vectors or not any(part.type in VECTORS for part in column.walk())):
            columns.append(column)
            features += chosen
        else:
            flat = flat_layout(layout.record_type, chosen)
            columns += flat.columns
            features += flat.features
    if len({feature.name for feature in features}) < len(features):
        raise UsageError("features names a column and also a feature of it. Name one of them.")
    return Layout(layout.record_type, tuple(columns), tuple(features))


def is_named(feature: Feature, names: Collection[str]) -> bool:
    """Whether `select` would pick it."""
    return not names or feature.name in names or feature.column[0] in names


def merge_features(
    groups: Iterable[Iterable[Feature]], names: Collection[str] = ()
) -> tuple[Feature, ...]:
    """Features of several files or datasets, each of which may lack some.

    If there are `names`, a conflict in any other feature does not matter.
    """
    merged: dict[str, Feature] = {}
    for feature in (feature for group in groups for feature in group):
        if (earlier := merged.setdefault(feature.name, feature)) is feature:
            continue
        # A feature that has had no value yet has only a provisional kind.
        known = [f for f in (earlier, feature) if f.max_length] or [earlier]
        shapes = {earlier.shape, feature.shape}
        if known[0].kind != known[-1].kind or ("sequence" in shapes and len(shapes) > 1):
            if names and feature.name not in names:
                continue
            raise SchemaError(
                f'feature "{feature.name}" is {earlier.kind} ({earlier.shape}) in some files and '
                f"{feature.kind} ({feature.shape}) in others. Read them apart, or {LEAVE_OUT}"
            )
        shape = "list" if len(shapes) > 1 else feature.shape
        both = merge_observed(earlier, feature)
        merged[feature.name] = replace(both, kind=known[0].kind, shape=shape)
    return tuple(merged.values())
