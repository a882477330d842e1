"""The columns of a Parquet file as Spark reads them, and those that it may read differently."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from pyspark_tfrecords.schema.arrow_compat import UUID_TYPES
from pyspark_tfrecords.schema.columns import VECTORS, Column, arrow_parts, columns_of, shaped_like
from pyspark_tfrecords.schema.features import kind_of
from pyspark_tfrecords.schema.spark_types import as_spark_holds, columns_from_spark

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_VERSION = b"org.apache.spark.version"
_LEGACY_CALENDAR = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}


@dataclass(frozen=True, eq=False)  # hashing every column of every file is slow
class FileTypes:
    columns: tuple[Column, ...]
    doubtful: frozenset[str]
    owners: tuple[str, ...]  # the column that each of Parquet's leaves belongs to
    spark_can_read: bool
    casts: Mapping[str, pa.DataType]  # of the columns that Arrow reads in a type with no feature
    durations: frozenset[tuple[str, str]]  # as `duration_units` gives them

    def leaf_numbers(self, names: Collection[str]) -> list[int]:
        return [leaf for leaf, owner in enumerate(self.owners) if owner in names]


def common_columns(kinds: Collection[FileTypes]) -> tuple[Column, ...] | None:
    """The columns that the files share, or None if they differ.

    What is null throughout a file takes its type from the others, else the one that Spark gives it.
    """
    common = _common([Column("", "struct", columns) for columns in {k.columns for k in kinds}])
    return common.children if common else None


def _common(versions: Sequence[Column]) -> Column | None:
    if len({column.name for column in versions}) != 1:
        return None
    typed = [column for column in versions if column.type != "null"]
    if not typed:
        return Column(versions[0].name, "int32")
    if len({(replace(column, children=()), len(column.children)) for column in typed}) != 1:
        return None
    children = [_common(parts) for parts in zip(*(c.children for c in typed), strict=True)]
    return replace(typed[0], children=tuple(children)) if all(children) else None


def file_types(schema: pa.Schema, notes: Mapping[bytes, bytes]) -> FileTypes:
    """A file's types, from its Arrow schema and the footer's keys and values (`notes`)."""
    old_calendar = bool(_LEGACY_CALENDAR & notes.keys()) or notes.get(_SPARK_VERSION, b"3") < b"3"
    return _file_types(schema.serialize().to_pybytes(), notes.get(SPARK_SCHEMA), old_calendar)


@functools.lru_cache(4)  # an input's files usually have one schema
def _file_types(serialized: bytes, spark_schema: bytes | None, old_calendar: bool) -> FileTypes:
    stored = pa.ipc.read_schema(pa.py_buffer(serialized))
    schema = pa.schema((field.name, _plain_type(field.type)) for field in stored)
    columns = tuple(map(shaped_like, map(_as_spark_reads, columns_of(schema)), stored.types))
    is_stale = False
    if spark_schema:
        # Arrow keeps Spark's schema in a file whose columns it changes, and Spark trusts it.
        root = Column("", "struct", _declared_columns(spark_schema))
        is_stale = not _same_fields(Column("", "struct", columns), root)
        declared = {column.name: column for column in root.children}
        columns = tuple(_as_declared(column, declared.get(column.name)) for column in columns)
    spellings = Counter(column.name.lower() for column in columns)
    doubtful = frozenset(
        column.name
        for column in columns
        if _is_doubtful(column, old_calendar) or spellings[column.name.lower()] > 1
    )
    owners = (f.name for f in schema for part in arrow_parts(f.type) if not part.num_fields)
    rejected = any(_spark_rejects(part) for field in stored for part in arrow_parts(field.type))
    casts = {f.name: f.type for f, old in zip(schema, stored, strict=True) if f.type != old.type}
    readable = not (rejected or is_stale)
    return FileTypes(columns, doubtful, tuple(owners), readable, casts, duration_units(stored))


def duration_units(schema: pa.Schema) -> frozenset[tuple[str, str]]:
    """The columns that hold durations, with their units, which the stored integers do not show."""
    parts = ((field.name, part) for field in schema for part in arrow_parts(field.type))
    return frozenset((name, part.unit) for name, part in parts if pa.types.is_duration(part))


def _declared_columns(spark_schema: bytes) -> tuple[Column, ...]:
    try:
        return columns_from_spark(json.loads(spark_schema))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("the Spark schema in its footer is damaged") from None


def check_nullability(schema: pa.Schema, notes: Mapping[bytes, bytes]) -> None:
    """Refuse a file whose Parquet and Spark schemas disagree on nulls: it would be misread."""

    def check(fields: Iterable[pa.Field], declared: Any) -> None:
        by_name = {entry["name"]: entry for entry in declared.get("fields", ())}
        for field in (field for field in fields if field.name in by_name):
            entry = by_name[field.name]
            if field.nullable != entry.get("nullable", field.nullable):
                raise ValueError(f'its footer disagrees on whether "{field.name}" may be null')
            if pa.types.is_struct(field.type) and isinstance(entry["type"], dict):
                check(field.type, entry["type"])

    check(schema, json.loads(notes.get(SPARK_SCHEMA) or "{}"))


def _same_fields(column: Column, declared: Column) -> bool:
    if column.type != declared.type:
        return True
    fields = {child.name: child for child in declared.children}
    return fields.keys() == {child.name for child in column.children} and all(
        _same_fields(child, fields[child.name]) for child in column.children
    )


def _plain_type(arrow: pa.DataType) -> pa.DataType:
    """A duration as the integer that Parquet stores, a time of day as text, and no extensions."""
    if isinstance(arrow, pa.BaseExtensionType):
        return _plain_type(arrow.storage_type)
    if pa.types.is_duration(arrow):
        return pa.int64()
    if pa.types.is_time(arrow):
        return pa.string()
    fields = [arrow.field(position) for position in range(arrow.num_fields)]
    plain = [field.with_type(_plain_type(field.type)) for field in fields]
    if plain == fields:
        return arrow
    if pa.types.is_map(arrow):
        return pa.map_(*plain[0].type)
    return pa.struct(plain) if pa.types.is_struct(arrow) else pa.large_list(plain[0])


def _spark_rejects(arrow: pa.DataType) -> bool:
    if pa.types.is_timestamp(arrow):
        return bool(arrow.unit == "ns")
    if pa.types.is_decimal(arrow):
        return bool(arrow.precision > 38)
    return bool(pa.types.is_time(arrow) or arrow in (pa.float16(), *UUID_TYPES))


def _as_spark_reads(column: Column) -> Column:
    if column.type == "uint64":
        return Column(column.name, "decimal", precision=20, scale=0)
    if column.type.startswith("uint"):
        return as_spark_holds(column)
    return replace(column, children=tuple(map(_as_spark_reads, column.children)))


def _as_declared(column: Column, declared: Column | None) -> Column:
    """The column as Spark's schema in the footer has it, with its vectors and time zones."""
    if declared is None or not _same_fields(column, declared):
        return column
    if declared.type in VECTORS or kind_of(declared) == (kind_of(column) or "none"):
        return declared
    names = [[child.name for child in c.children] for c in (column, declared)]
    if column.type != declared.type or names[0] != names[1]:
        return replace(column, type="undeclared")
    return replace(column, children=tuple(map(_as_declared, column.children, declared.children)))


def _is_doubtful(column: Column, old_calendar: bool) -> bool:
    for part in column.walk():
        is_time = part.type.startswith(("date", "time"))
        if old_calendar and is_time:
            return True
        if not (part.children or part.type in VECTORS or kind_of(part)):
            return True
        if len({child.name.lower() for child in part.children}) < len(part.children):
            return True
    return False
