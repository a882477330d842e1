"""The files of an export's input, and their format."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark_tfrecords.dataset.folders import folder_columns
from pyspark_tfrecords.dataset.listing import File, matches, walk
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.inputs.decoding import open_text
from pyspark_tfrecords.inputs.formats import detect_format
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.inputs.tables import enclosing_table
from pyspark_tfrecords.inputs.text import TextInput
from pyspark_tfrecords.options.inputs import (
    CsvOptions,
    InputFormat,
    InputOptions,
    JsonOptions,
    LibsvmOptions,
)
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.tasks import Runner, overlap_io

TEXT_FORMATS = ("libsvm", "csv", "json")


@dataclass(frozen=True)
class InputFiles:
    format: InputFormat
    roots: list[Location]  # the files and folders that were named, with globs expanded
    files: list[File]  # all that they hold; empty for a table format

    @property
    def is_flat(self) -> bool:
        """Whether no file is in a sub-folder, whose name may be a column."""
        roots = set(self.roots)
        return all(file in roots or file.parent in roots for file, _ in self.files)


def find_input(paths: Sequence[Location], options: InputOptions) -> InputFiles:
    found = dict(match for path in paths for match in matches(path))
    roots = list(found)
    if table := _table_format(found, options.format):
        return InputFiles(table, roots, [])
    files = list(dict(file for match in found.items() for file in walk(*match)).items())
    if not files:
        raise DataError(f"{paths[0]} holds no files. Check the path.")
    return InputFiles(options.format or detect_format(files, options.encoding), roots, files)


def text_files_source(
    found: InputFiles,
    options: InputOptions,
    stored: Sequence[Column],
    runner: Runner,
    selection: Selection,
) -> Source:
    """`stored` are the columns of the dataset that is being appended to."""

    def opened(encoding: str) -> TextInput:
        files = overlap_io(lambda file: open_text(*file, encoding), found.files)
        folders = folder_columns(found.roots, [file.location for file in files])
        return TextInput(files, folders, stored, selection, runner)

    if found.format == "libsvm":
        from pyspark_tfrecords.inputs.libsvm import libsvm_source

        libsvm = options.for_reader(LibsvmOptions, "libsvm")
        return libsvm_source(opened(libsvm.encoding), libsvm)
    if found.format == "csv":
        from pyspark_tfrecords.inputs.csv import csv_source

        csv = options.for_reader(CsvOptions, "CSV")
        return csv_source(opened(csv.encoding), csv)
    from pyspark_tfrecords.inputs.json import json_source

    json = options.for_reader(JsonOptions, "JSON")
    return json_source(opened(json.encoding), json)


def _table_format(
    found: dict[Location, int | None], stated: InputFormat | None
) -> InputFormat | None:
    seen: set[Location] = set()
    for root, size in found.items():
        if table := enclosing_table(root if size is None else root.parent or root, seen):
            name, folder = table
            if folder != root or len(found) > 1 or stated not in (None, name):
                raise UsageError(
                    f"{root} belongs to the {name} table {folder}, whose files may hold deleted "
                    f"rows. Give {folder} alone, with no --format, and filter with --where."
                )
            return name
    return None
