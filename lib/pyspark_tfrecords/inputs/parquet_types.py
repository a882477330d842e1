"""The columns of a Parquet file as Spark reads them, and those that it may read differently."""

import functools
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
from msgspec.structs import replace

from pyspark_tfrecords.records.columns import VECTORS, Column, arrow_parts, columns_of
from pyspark_tfrecords.records.features import kind_of
from pyspark_tfrecords.records.spark_types import as_spark_holds, columns_from_spark

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_VERSION = b"org.apache.spark.version"
_LEGACY_CALENDAR = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}


@dataclass(frozen=True, eq=False)  # hashing every column of every file is slow
class FileTypes:
    columns: tuple[Column, ...]
    doubtful: frozenset[str]
    owners: tuple[str, ...]  # the column that each of Parquet's leaves belongs to


def file_types(schema: pa.Schema, notes: Mapping[bytes, bytes]) -> FileTypes:
    """`notes` are the footer's keys and values."""
    old_calendar = bool(_LEGACY_CALENDAR & notes.keys()) or notes.get(_SPARK_VERSION, b"3") < b"3"
    return _file_types(schema.serialize().to_pybytes(), notes.get(_SPARK_SCHEMA), old_calendar)


@functools.lru_cache(4)  # an input's files usually have one schema
def _file_types(serialized: bytes, spark_schema: bytes | None, old_calendar: bool) -> FileTypes:
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    columns = tuple(map(_as_spark_reads, columns_of(schema)))
    if spark_schema:
        declared = {c.name: c for c in columns_from_spark(json.loads(spark_schema))}
        columns = tuple(_as_declared(column, declared.get(column.name)) for column in columns)
    spellings = Counter(column.name.lower() for column in columns)
    doubtful = frozenset(
        column.name
        for column, field in zip(columns, schema, strict=True)
        if _is_doubtful(column, field.type, old_calendar) or spellings[column.name.lower()] > 1
    )
    owners = (f.name for f in schema for part in arrow_parts(f.type) if not part.num_fields)
    return FileTypes(columns, doubtful, tuple(owners))


def _as_spark_reads(column: Column) -> Column:
    if column.type == "uint64":
        return Column(column.name, "decimal", precision=20, scale=0)
    if column.type.startswith("uint"):
        return as_spark_holds(column)
    return replace(column, children=tuple(map(_as_spark_reads, column.children)))


def _as_declared(column: Column, declared: Column | None) -> Column:
    """Spark trusts its own schema in the footer: it tells vectors and time zones apart."""
    if declared is None:
        return replace(column, type="undeclared")
    if declared.type in VECTORS or kind_of(declared) == (kind_of(column) or "none"):
        return declared
    names = [[child.name for child in c.children] for c in (column, declared)]
    if column.type != declared.type or names[0] != names[1]:
        return replace(column, type="undeclared")
    return replace(column, children=tuple(map(_as_declared, column.children, declared.children)))


def _is_doubtful(column: Column, arrow: pa.DataType, old_calendar: bool) -> bool:
    if any(map(_has_no_spark_type, arrow_parts(arrow))):
        return True
    for part in column.walk():
        is_time = part.type.startswith(("date", "time"))
        if part.type in ("null", "float16") or (old_calendar and is_time):
            return True
        if not (part.children or part.type in VECTORS or kind_of(part)):
            return True
        if len({child.name.lower() for child in part.children}) < len(part.children):
            return True
    return False


def _has_no_spark_type(arrow: pa.DataType) -> bool:
    if pa.types.is_timestamp(arrow):
        return arrow.unit in ("s", "ns")
    return pa.types.is_date64(arrow) or isinstance(arrow, pa.BaseExtensionType)
