"""The files of an export's input, and their format."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark_tfrecords.dataset.listing import File, matches, walk
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.inputs.tables import enclosing_table
from pyspark_tfrecords.options import InputFormat

_EXTENSIONS: dict[str, InputFormat] = {"csv": "csv", "json": "json", "orc": "orc"}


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


def find_input(paths: Sequence[Location], stated: InputFormat | None) -> InputFiles:
    found = dict(match for path in paths for match in matches(path))
    roots = list(found)
    if table := _table_format(found, stated):
        return InputFiles(table, roots, [])
    files = list(dict(file for match in found.items() for file in walk(*match)).items())
    if not files:
        raise DataError(f"{paths[0]} holds no files. Check the path.")
    name = files[0][0].name
    return InputFiles(stated or _EXTENSIONS.get(name.rpartition(".")[2], "parquet"), roots, files)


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
