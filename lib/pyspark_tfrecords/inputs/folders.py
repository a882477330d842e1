"""Columns that come from the names of the input's sub-folders, such as `dt=2027-01-02/`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.partitions import parse_folders
from pyspark_tfrecords.records.columns import Column, from_arrow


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

    def add_to(self, batch: pa.RecordBatch, file: Location) -> pa.RecordBatch:
        for column in self.columns:
            value = self.values[file.parent or file][column.name]
            batch = batch.append_column(column.name, pa.repeat(value, batch.num_rows))
        return batch


def folder_columns(roots: Sequence[Location], files: Sequence[Location]) -> FolderColumns:
    tops = set(roots)
    named = {
        folder: parse_folders(_below(folder, tops)) for folder in {f.parent or f for f in files}
    }
    names = list(dict.fromkeys(name for values in named.values() for name in values))
    arrays = {name: _typed([values.get(name) for values in named.values()]) for name in names}
    values = {folder: {name: arrays[name][i] for name in names} for i, folder in enumerate(named)}
    return FolderColumns(tuple(from_arrow(name, arrays[name].type) for name in names), values)


def _below(folder: Location, roots: set[Location]) -> str:
    above: Location | None = folder
    while above is not None and above not in roots:
        above = above.parent
    return folder.path[len(above.path) :] if above else ""


def _typed(values: list[str | None]) -> pa.Array:
    text = pa.array(values, pa.string())
    if all(value is None or re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values):
        return text.cast(pa.int64())
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.date32())
    return text
