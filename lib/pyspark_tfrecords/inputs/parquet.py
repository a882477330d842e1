"""Parquet read by the tasks themselves, where that surely gives what Spark's reader would."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pyspark_tfrecords.dataset.folders import NO_FOLDERS, FolderColumns
from pyspark_tfrecords.dataset.location import Location, is_storage_fault
from pyspark_tfrecords.dataset.rejects import Place, Rejects
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.parquet_types import FileTypes, file_types
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import MAX_PARTS_PER_STREAM, Part, Source, share_out
from pyspark_tfrecords.tasks import overlap_io

_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class _Footer:
    types: FileTypes
    groups: list[tuple[int, Counter[str]]]  # rows, and each column's rough decoded bytes


class _Rows(NamedTuple):
    """Rows `start` to `stop` of a row group."""

    file: Location
    group: int
    rows_before: int  # the group, in the file
    start: int
    stop: int
    batch_rows: int


def parquet_source(
    files: Sequence[Location], selection: Selection, folders: FolderColumns = NO_FOLDERS
) -> Source | None:
    """The columns that `selection` uses; None if they, or the files, must be left to Spark."""
    footers = overlap_io(_read_footer, files)
    kinds = {footer.types for footer in footers}
    if len({types.columns for types in kinds}) != 1:
        return None
    stored = footers[0].types.columns
    if folders.without(stored).columns != folders.columns:  # Spark would take the folder's value
        return None
    if (picks := selection.resolve([*stored, *folders.columns])) is None:
        return None
    wanted = {pick.source for pick in picks}
    columns = tuple(column for column in stored if column.name in wanted)
    if not columns or any(types.doubtful & wanted for types in kinds):
        return None
    folders = replace(folders, columns=tuple(c for c in folders.columns if c.name in wanted))
    names = [column.name for column in columns]
    groups, sizes = [], []
    for file, footer in zip(files, footers, strict=True):
        before = 0
        for group, (rows, column_bytes) in enumerate(footer.groups):
            sizes.append(sum(column_bytes[name] for name in names))
            batch_rows = max(_BATCH_BYTES, len(names) << 17) * rows // max(sizes[-1], 1)
            groups.append(_Rows(file, group, before, 0, rows, min(max(batch_rows, 1), 65_536)))
            before += rows

    def cut(parts: int) -> list[Part]:
        runs = share_out([group.stop for group in groups], parts, lambda _: True)
        narrowed = ([groups[item]._replace(start=a, stop=b) for item, a, b in run] for run in runs)
        return [functools.partial(_read, run, names, folders) for run in narrowed]

    most_parts = max(1, len(groups) * MAX_PARTS_PER_STREAM)
    return Source((*columns, *folders.columns), sum(sizes), most_parts, cut)


def spark_can_read(files: Sequence[Location]) -> bool:
    """False if a file has a column of a type that the reader of Spark 3.5 or 4 rejects."""
    return all(footer.types.spark_can_read for footer in overlap_io(_read_footer, files))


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
    metadata, groups = parquet.metadata, []
    types = file_types(parquet.schema_arrow, metadata.metadata or {})
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        column_bytes: Counter[str] = Counter()
        chunks = map(group.column, range(group.num_columns))
        for owner, chunk in zip(types.owners, chunks, strict=False):
            column_bytes[owner] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        groups.append((group.num_rows, column_bytes))
    return _Footer(types, groups)


def _read(
    run: list[_Rows], names: list[str], folders: FolderColumns, rejects: Rejects
) -> Iterator[pa.RecordBatch]:
    for file, spans in itertools.groupby(run, lambda rows: rows.file):
        try:
            with file.open() as handle:
                parquet = _open(handle)
                casts = file_types(parquet.schema_arrow, {}).casts
                for rows in spans:
                    places = functools.partial(_place, file, rows.rows_before + rows.start)
                    rejects.came_from(rows.stop - rows.start, places)
                    for batch in _read_rows(parquet, rows, names):
                        yield folders.add_to(_cast(batch, casts), file)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(file, error) from None


def _cast(batch: pa.RecordBatch, casts: Mapping[str, pa.DataType]) -> pa.RecordBatch:
    if not casts:
        return batch
    return batch.cast(pa.schema((f.name, casts.get(f.name, f.type)) for f in batch.schema))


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
