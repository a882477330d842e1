"""Columns that come from the names of sub-folders, such as `dt=2027-01-02/`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.partitions import parse_folders
from pyspark_tfrecords.records.columns import Column, from_arrow, to_arrow


@dataclass(frozen=True)
class FolderColumns:
    columns: tuple[Column, ...]
    values: Mapping[Location, Mapping[str, pa.Scalar]]  # by folder

    def without(self, columns: Sequence[Column]) -> "FolderColumns":
        """A column of the files themselves comes first."""
        taken = {column.name.lower() for column in columns}
        return FolderColumns(
            tuple(c for c in self.columns if c.name.lower() not in taken), self.values
        )

    def arrays(self, files: Sequence[Location]) -> dict[str, pa.Array]:
        """Each column, with a value for each of these files."""
        rows = [self.values[file.parent or file] for file in files] if self.columns else []
        return {c.name: pa.array([row[c.name] for row in rows], to_arrow(c)) for c in self.columns}

    def add_to(self, batch: pa.RecordBatch, file: Location) -> pa.RecordBatch:
        for column in self.columns:
            value = self.values[file.parent or file][column.name]
            batch = batch.append_column(column.name, pa.repeat(value, batch.num_rows))
        return batch


NO_FOLDERS = FolderColumns((), {})


def folder_columns(
    roots: Sequence[Location],
    files: Sequence[Location],
    declared: Mapping[Location, Sequence[Column]] | None = None,
) -> FolderColumns:
    """From the folders below the roots, and those that a partition's manifest has `declared`."""
    tops, declared = set(roots), declared or {}
    types = {column.name: column for columns in declared.values() for column in columns}

    def values_of(folder: Location) -> dict[str, str | None]:
        partition = folder if folder in declared else folder.parent or folder
        own = partition.path.split("/")[::-1][: len(declared.get(partition, ()))]
        return parse_folders("/".join([_below(folder, tops), *reversed(own)]))

    folders = dict.fromkeys([*(file.parent or file for file in files), *declared])
    named = {folder: values_of(folder) for folder in folders}
    names = list(dict.fromkeys(name for values in named.values() for name in values))
    arrays = {n: _typed([values.get(n) for values in named.values()], types.get(n)) for n in names}
    values = {folder: {name: arrays[name][i] for name in names} for i, folder in enumerate(named)}
    return FolderColumns(tuple(from_arrow(name, arrays[name].type) for name in names), values)


def _below(folder: Location, roots: set[Location]) -> str:
    above: Location | None = folder
    while above is not None and above not in roots:
        above = above.parent
    return folder.path[len(above.path) :] if above else ""


def _typed(values: list[str | None], declared: Column | None) -> pa.Array:
    text = pa.array(values, pa.string())
    is_whole = all(value is None or re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values)
    with suppress(pa.ArrowInvalid):
        return text.cast(
            to_arrow(declared) if declared else pa.int64() if is_whole else pa.date32()
        )
    return text
