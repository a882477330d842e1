"""The files of an export's input, and their format."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.errors import DataError, UsageError, abridge, suggest
from pyspark_tfrecords.inputs.discovery.formats import detect_format
from pyspark_tfrecords.inputs.discovery.walk import (
    Listing,
    check_opens_by_path,
    in_a_table,
    table_format,
)
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.inputs.text.decoding import open_text
from pyspark_tfrecords.inputs.text.parts import TextInput
from pyspark_tfrecords.options.inputs import (
    CsvOptions,
    InputFormat,
    InputOptions,
    JsonOptions,
    LibsvmOptions,
)
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.folder_columns import (
    NO_FOLDERS,
    FolderColumns,
    folder_columns,
    folder_values,
)
from pyspark_tfrecords.storage.listing import File, matches
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.tasks import Runner, overlap_io

TEXT_FORMATS = ("libsvm", "csv", "json")
FILE_FILTERS = {"pathglobfilter", "modifiedafter", "modifiedbefore"}  # settings of Spark's readers
_FILE_SETTINGS = (
    *("basePath", "ignoreCorruptFiles", "ignoreMissingFiles", "mergeSchema", "modifiedAfter"),
    *("modifiedBefore", "pathGlobFilter", "recursiveFileLookup", "timeZone"),
)
_SPARK_SETTINGS = {
    "orc": _FILE_SETTINGS,
    "parquet": (*_FILE_SETTINGS, "datetimeRebaseMode", "int96RebaseMode"),
}


@dataclass(frozen=True)
class InputFiles:
    format: InputFormat
    roots: list[Location]  # the files and folders that were named, with globs expanded
    files: Sequence[File] = ()  # what is read, each once; none for a table format or TFRecord
    folders: FolderColumns = NO_FOLDERS
    lost: frozenset[Location] = frozenset()  # files that a sink has committed, and that are gone
    notes: Sequence[str] = ()

    @property
    def locations(self) -> list[Location]:
        return [location for location, _ in self.files]

    def check_present(self) -> None:
        if self.lost and (lost := self.lost.intersection(self.locations)):
            raise _gone(lost)


def _gone(lost: frozenset[Location]) -> DataError:
    return DataError(
        f"{min(lost, key=str)} is gone, though its streaming sink has committed it. Restore it, "
        "or give only the folders that are whole."
    )


def find_input(paths: Sequence[Location], options: InputOptions) -> InputFiles:
    found = dict(match for path in paths for match in matches(path))
    roots = list(found)
    is_one_folder = list(found.values()) == [None]
    if is_one_folder and (kind := table_format(roots[0])) and kind != "sink":
        if options.format not in (None, kind):
            raise in_a_table(roots[0], kind, roots[0])
        if kind == "iceberg":
            check_opens_by_path(roots[0])
        return InputFiles(kind, roots)
    if options.format == "tfrecord" or (
        not options.format and _is_our_dataset(*next(iter(found.items())))
    ):
        return InputFiles("tfrecord", roots)
    listing = Listing(found, choice := Choice(options.partitions))
    files = _chosen(listing, choice, roots) if choice else listing.files
    lost, notes = frozenset(listing.lost.intersection(file for file, _ in files)), []
    if left := listing.uncommitted:
        notes = [f"a streaming sink's uncommitted files are left out: {abridge(map(str, left), 1)}"]
    if not files:
        cause = " that a streaming sink has committed" if left else ""
        raise DataError(f"{paths[0]} holds no files{cause}. Check the path.")
    if len(lost) == len(files):
        raise _gone(lost)
    name = options.format or detect_format(files, options.encoding)
    if name in ("delta", "hudi", "iceberg", "tfrecord"):
        return InputFiles(name, roots)
    if name not in TEXT_FORMATS:  # as in Spark, a file of no bytes has no rows
        files = [(file, size) for file, size in files if size or file in lost]
        if not files:
            raise DataError(f"{paths[0]} holds only empty files. Check the path.")
    # Folders that are left out count for the types, or those could differ from day to day.
    left_out = [folder / "_" for folder in listing.skipped]
    folders = folder_columns(roots, [*(file for file, _ in files), *left_out])
    return InputFiles(name, roots, files, folders, lost, notes)


def _is_our_dataset(path: Location, size: int | None) -> bool:
    with suppress(DataError):  # another tool's manifest, or one that its readers will complain of
        return size is None and read_manifest(path) is not None
    return False


def _chosen(listing: Listing, choice: Choice, roots: Sequence[Location]) -> list[File]:
    tops = set(roots)
    folders = dict.fromkeys([*(file.parent or file for file, _ in listing.files), *listing.skipped])
    seen = {folder: folder_values(folder, tops) for folder in folders}
    filled = {file.parent or file for file, size in listing.files if size or file in listing.lost}
    picked = set(choice.pick(seen, filled.__contains__))
    names = list(dict.fromkeys(name for values in seen.values() for name in values))
    unknown = [w.column for w in choice.wanted if w.column.lower() not in map(str.lower, names)]
    # A column may lie below the folders that another one has ruled out.
    if unknown and not any(map(choice.rules_out, seen.values())):
        advice = suggest(unknown[0], names) if names else "For other columns, use --where."
        raise UsageError(f'{roots[0]} has no sub-folders named "{unknown[0]}=...". {advice}')
    if missing := choice.missing([seen[folder] for folder in picked & filled]):
        raise DataError(f"{roots[0]} has no files in the partition {missing}. Check --partitions.")
    return [file for file in listing.files if (file[0].parent or file[0]) in picked]


def spark_reader_settings(
    found: InputFiles, options: InputOptions, locate: Callable[[str], Location]
) -> tuple[InputFiles, dict[str, str]]:
    """`--input-option` for Spark's reader, with those about folder columns already applied."""
    given = options.input_option or {}
    if known := _SPARK_SETTINGS.get(found.format):
        # Spark ignores what it does not know. A name with a dot is one of Hadoop's settings.
        for name in (n for n in given if "." not in n and n.lower() not in map(str.lower, known)):
            raise UsageError(f'{found.format} has no input option "{name}". {suggest(name, known)}')
    if not found.files:
        return found, given
    settings = {name.lower(): value for name, value in given.items()}
    if base := settings.pop("basepath", None):
        top = locate(base)
        for root in (r for r in found.roots if not f"{r.path}/".startswith((top / "").path)):
            raise UsageError(f"basePath {top} does not hold {root}. Give a folder above it.")
        found = replace(found, folders=folder_columns([top], found.locations))
    if settings.pop("recursivefilelookup", "").lower() == "true":
        found = replace(found, folders=NO_FOLDERS)
    return found, settings


def text_files_source(
    found: InputFiles,
    options: InputOptions,
    stored: Sequence[Column],
    add_missing: bool,
    runner: Runner,
    selection: Selection,
) -> Source:
    """Survey text files and return their rows. See `TextInput` for the use of `stored`."""
    by_name = {column.name: column for column in stored}

    def opened(encoding: str) -> TextInput:
        files = overlap_io(lambda file: open_text(*file, encoding), found.files)
        return TextInput(
            files, found.folders, by_name, list(by_name) if add_missing else [], selection, runner
        )

    if found.format == "libsvm":
        from pyspark_tfrecords.inputs.text.libsvm.reader import libsvm_source

        libsvm = options.for_reader(LibsvmOptions, "libsvm")
        return libsvm_source(opened(libsvm.encoding), libsvm)
    if found.format == "csv":
        from pyspark_tfrecords.inputs.text.csv.reader import csv_source

        csv = options.for_reader(CsvOptions, "CSV")
        return csv_source(opened(csv.encoding), csv)
    from pyspark_tfrecords.inputs.text.json.reader import json_source

    json = options.for_reader(JsonOptions, "JSON")
    return json_source(opened(json.encoding), json)
