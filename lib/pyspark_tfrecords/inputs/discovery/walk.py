"""The one listing of an export's input, which every format and every reader is held to."""

import functools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.discovery.sinks import SINK_LOG, committed_files
from pyspark_tfrecords.storage.folder_columns import folder_values
from pyspark_tfrecords.storage.links import Links, check_links
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.storage.partitions import parse_folders

TableKind = Literal["delta", "hudi", "iceberg", "sink"]
_LOGS: dict[str, TableKind] = {"_delta_log": "delta", ".hoodie": "hudi", SINK_LOG: "sink"}
_CATALOG_METADATA = re.compile(r"[0-9]+-.*\.metadata\.json")  # without a catalog, v1.metadata.json


def _table_kind(folder: Location, holds: Callable[[str], object]) -> TableKind | None:
    """The kind of table that has its root here. `holds` says whether a sub-folder exists."""
    for name, kind in _LOGS.items():
        if holds(name):
            return kind
    names = (folder / "metadata").entries() if holds("metadata") else ()
    return "iceberg" if any(".metadata.json" in name for name, _ in names) else None


def table_format(folder: Location) -> TableKind | None:
    """The kind of table that has its root here, without listing the folder."""

    def holds(name: str) -> bool:
        entry = (folder / name).stat()
        return entry is not None and entry.size is None

    with suppress(OSError):  # we may have no right to look above the input
        return _table_kind(folder, holds)
    return None


def check_opens_by_path(table: Location) -> None:
    """Refuse an Iceberg table that a catalog keeps: only that knows which version is current."""
    if any(_CATALOG_METADATA.match(name) for name, _ in (table / "metadata").entries()):
        raise UsageError(
            f"{table} is an Iceberg table whose current version only its catalog knows. "
            "Give its name with --table, in a Spark that is configured for that catalog."
        )


def in_a_table(path: Location, kind: str, table: Location) -> UsageError:
    return UsageError(
        f"{path} belongs to the {kind} table {table}, whose files may hold deleted rows. "
        f"Give {table} alone, with no --format, and filter with --where."
    )


class Listing:
    """The files under `roots`, which map to a size, or None if a folder. Refuses table formats."""

    def __init__(self, roots: Mapping[Location, int | None], choice: Choice) -> None:
        self._links, self._choice = Links(), choice
        self.skipped: list[Location] = []  # folders that the choice rules out, and are not listed
        self._sizes: dict[Location, int] = {}
        self.lost: set[Location] = set()  # files that a sink has committed, and that are gone
        self.uncommitted: dict[Location, None] = {}  # a sink's files that are left out
        self._table_around = functools.cache(self._find_table)
        self._committed = functools.cache(self._read_log)
        for root, size in roots.items():
            self._add_path(root, size)
        tops = set(roots)
        paths = self._links.preferred(self._sizes, lambda f: folder_values(f.parent or f, tops))
        # Each file once: in the order of the roots, then by name.
        self.files = [(file, size) for file, size in self._sizes.items() if paths[file] is file]

    def _add_path(self, path: Location, size: int | None) -> None:
        """Add a root or a link, either of which may lead into the middle of a table."""
        sink = None
        for spelling in dict.fromkeys([path, self._links.target(path)]):
            if table := self._table_around(spelling.parent):
                if table[0] != "sink":
                    raise in_a_table(path, *table)
                sink = table[1]
        self._add(path, size, sink)
        if sink and size is None:
            self._add_lost(path, sink)

    def _add(self, path: Location, size: int | None, sink: Location | None) -> None:
        if size is None:
            self._add_folder(path, sink)
        elif sink is None or self._links.resolve(path).canonical in self._committed(sink):
            self._sizes[path] = size
        else:
            self.uncommitted[path] = None

    def _add_folder(self, folder: Location, sink: Location | None) -> None:
        check_links(folder)
        entries = folder.entries()
        kind = _table_kind(folder, {name for name, size in entries if size is None}.__contains__)
        if kind == "sink":
            # The log comes first: a running stream may commit files that this listing lacks.
            self._committed(sink := folder)
            entries = folder.entries()
        elif kind:
            raise in_a_table(folder, kind, folder)
        for name, size in entries:
            if is_hidden(name) or name.endswith("._COPYING_"):
                continue
            if size is None and self._choice and self._choice.rules_out(parse_folders(name)):
                self.skipped.append(folder / name)
            elif not (path := folder / name).is_link():
                self._add(path, size, sink)
            elif size is not None or self._links.should_enter(path):
                self._add_path(path, size)
        if kind:
            self._add_lost(folder, folder)

    def _add_lost(self, folder: Location, sink: Location) -> None:
        """List committed files that are gone, since a partition filter may yet leave them out."""
        top = self._links.resolve(folder).canonical + "/"
        for canonical in self._committed(sink):
            if canonical.startswith(top):
                file = folder / (inside := canonical.removeprefix(top))
                if self._choice.rules_out(parse_folders(inside.rpartition("/")[0])):
                    continue
                if file not in self._sizes and not file.stat():
                    self._sizes[file] = 0
                    self.lost.add(file)

    def _find_table(self, folder: Location | None) -> tuple[TableKind, Location] | None:
        if folder is None:
            return None
        kind = table_format(folder)
        return (kind, folder) if kind else self._table_around(folder.parent)

    def _read_log(self, sink: Location) -> dict[str, None]:
        return dict.fromkeys(self._links.resolve(file).canonical for file in committed_files(sink))
