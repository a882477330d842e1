"""Parquet read by the tasks themselves, where that surely gives what Spark's reader would."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from pyspark_tfrecords.dataset.location import Location, is_storage_fault
from pyspark_tfrecords.dataset.rejects import Place, Rejects
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import MAX_PARTS_PER_STREAM, Part, Source, share_out
from pyspark_tfrecords.records.columns import VECTORS, Column, columns_of
from pyspark_tfrecords.records.features import kind_of
from pyspark_tfrecords.records.spark_types import as_spark_holds, columns_from_spark
from pyspark_tfrecords.tasks import overlap_io

_BATCH_BYTES = 4 << 20
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_VERSION = b"org.apache.spark.version"
_LEGACY_CALENDAR = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}


@dataclass(frozen=True)
class _Footer:
    columns: tuple[Column, ...]
    doubtful: frozenset[str]  # columns that Spark may read differently
    groups: list[tuple[int, dict[str, int]]]  # rows, and each column's rough decoded bytes


class _Rows(NamedTuple):
    """Rows `start` to `stop` of a row group."""

    file: Location
    group: int
    rows_before: int  # the group, in the file
    start: int
    stop: int
    batch_rows: int


def parquet_source(files: Sequence[Location], selection: Selection) -> Source | None:
    """The columns that `selection` uses; None if they, or the files, must be left to Spark."""
    footers = overlap_io(_read_footer, files)
    if not footers or any(footer.columns != footers[0].columns for footer in footers):
        return None
    picks = selection.resolve(footers[0].columns)
    if picks is None or any(f.doubtful & {pick.source for pick in picks} for f in footers):
        return None
    groups, sizes = [], []
    for file, footer in zip(files, footers, strict=True):
        before = 0
        for group, (rows, column_bytes) in enumerate(footer.groups):
            sizes.append(sum(column_bytes.get(pick.source, 0) for pick in picks))
            batch_rows = max(_BATCH_BYTES, len(picks) << 16) * rows // max(sizes[-1], 1)
            groups.append(_Rows(file, group, before, 0, rows, min(max(batch_rows, 1), 65_536)))
            before += rows
    names = list(dict.fromkeys(pick.source for pick in picks))

    def cut(parts: int) -> list[Part]:
        runs = share_out([group.stop for group in groups], parts, lambda _: True)
        narrowed = ([groups[item]._replace(start=a, stop=b) for item, a, b in run] for run in runs)
        return [functools.partial(_read, run, names) for run in narrowed]

    most_parts = max(1, len(groups) * MAX_PARTS_PER_STREAM)
    columns = tuple(column for column in footers[0].columns if column.name in names)
    return Source(columns, sum(sizes), most_parts, cut)


def _open(handle: Any) -> pq.ParquetFile:
    # Without the first, INT96 dates past 2262 wrap around; the others keep memory flat.
    return pq.ParquetFile(
        handle, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=1 << 20
    )


def _damaged(file: Location, error: Exception) -> Exception:
    if is_storage_fault(error):
        return error
    cause = str(error).strip().rstrip(".")
    return DataError(f"{file} is not a sound Parquet file: {cause}. Replace or remove it.")


def _read_footer(file: Location) -> _Footer:
    try:
        with file.open() as handle:
            parquet = _open(handle)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(file, error) from None
    schema, metadata = parquet.schema_arrow, parquet.metadata
    notes = metadata.metadata or {}
    columns = tuple(map(_as_spark_reads, columns_of(schema)))
    if _SPARK_SCHEMA in notes:
        declared = {c.name: c for c in columns_from_spark(json.loads(notes[_SPARK_SCHEMA]))}
        columns = tuple(_as_declared(column, declared.get(column.name)) for column in columns)
    old_calendar = bool(_LEGACY_CALENDAR & notes.keys()) or notes.get(_SPARK_VERSION, b"3") < b"3"
    spellings = Counter(column.name.lower() for column in columns)
    doubtful = frozenset(
        column.name
        for column, field in zip(columns, schema, strict=True)
        if _is_doubtful(column, field.type, old_calendar) or spellings[column.name.lower()] > 1
    )
    owners = [field.name for field in schema for _ in range(_leaf_count(field.type))]
    groups = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        column_bytes = dict.fromkeys(schema.names, 0)
        for owner, chunk in zip(owners, map(group.column, range(group.num_columns)), strict=False):
            column_bytes[owner] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        groups.append((group.num_rows, column_bytes))
    return _Footer(columns, doubtful, groups)


def _leaf_count(arrow: pa.DataType) -> int:
    return sum(_leaf_count(arrow.field(i).type) for i in range(arrow.num_fields)) or 1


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
    if any(word in str(arrow) for word in ("timestamp[ns", "timestamp[s", "date64", "extension<")):
        return True
    for part in column.walk():
        if part.type in ("null", "float16") or (
            old_calendar and part.type.startswith(("date", "time"))
        ):
            return True
        if not (part.children or part.type in VECTORS or kind_of(part)):
            return True
        if len({child.name.lower() for child in part.children}) < len(part.children):
            return True
    return False


def _read(run: list[_Rows], names: list[str], rejects: Rejects) -> Iterator[pa.RecordBatch]:
    for file, spans in itertools.groupby(run, lambda rows: rows.file):
        try:
            with file.open() as handle:
                parquet = _open(handle)
                for rows in spans:
                    places = functools.partial(_place, file, rows.rows_before + rows.start)
                    rejects.came_from(rows.stop - rows.start, places)
                    yield from _read_rows(parquet, rows, names)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(file, error) from None


def _place(file: Location, first: int, row: int) -> Place:
    return Place(str(file), row_number=first + row + 1)


def _read_rows(parquet: pq.ParquetFile, rows: _Rows, names: list[str]) -> Iterator[pa.RecordBatch]:
    position = 0
    for batch in parquet.iter_batches(rows.batch_rows, [rows.group], names, use_threads=False):
        start, stop = max(rows.start - position, 0), min(rows.stop - position, batch.num_rows)
        if start < stop:
            yield batch.slice(start, stop - start)
        position += batch.num_rows
        if position >= rows.stop:
            return
