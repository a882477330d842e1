"""The one listing of an export's input, which every format and every reader is held to."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.discovery.sinks import committed_files
from pyspark_tfrecords.inputs.discovery.tables import TableKind, table_kind
from pyspark_tfrecords.storage.folder_columns import folder_values
from pyspark_tfrecords.storage.links import Links, check_links
from pyspark_tfrecords.storage.listing import File, is_hidden
from pyspark_tfrecords.storage.location import Location


@dataclass(frozen=True)
class Listing:
    files: list[File]  # each once: in the order of the roots, then by name
    lost: frozenset[Location]  # those among them that a sink has committed, and that are gone
    uncommitted: list[Location]  # left out


def list_files(roots: Mapping[Location, int | None]) -> Listing:
    """`roots` are files with their sizes, and folders. Raises if any file is a table format's."""
    walk = _Walk()
    for root, size in roots.items():
        walk.add_path(root, size)
    tops = set(roots)
    paths = walk.links.preferred(walk.sizes, lambda file: folder_values(file.parent or file, tops))
    files = [(file, size) for file, size in walk.sizes.items() if paths[file] is file]
    return Listing(files, frozenset(walk.lost), list(walk.uncommitted))


def table_format(folder: Location) -> TableKind | None:
    """The kind of table that has its root here, without listing the folder."""

    def holds(name: str) -> bool:
        entry = (folder / name).stat()
        return entry is not None and entry.size is None

    with suppress(OSError):  # we may have no right to look above the input
        return table_kind(folder, holds)
    return None


def in_a_table(path: Location, kind: str, table: Location) -> UsageError:
    return UsageError(
        f"{path} belongs to the {kind} table {table}, whose files may hold deleted rows. "
        f"Give {table} alone, with no --format, and filter with --where."
    )


class _Walk:
    def __init__(self) -> None:
        self.links = Links()
        self.sizes: dict[Location, int] = {}
        self.lost: set[Location] = set()
        self.uncommitted: dict[Location, None] = {}
        self._table_around = functools.cache(self._find_table)
        self._committed = functools.cache(self._read_log)

    def add_path(self, path: Location, size: int | None) -> None:
        """Add a root or a link, either of which may lead into the middle of a table."""
        sink = None
        for spelling in dict.fromkeys([path, self.links.target(path)]):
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
        elif sink is None or self.links.resolve(path).canonical in self._committed(sink):
            self.sizes[path] = size
        else:
            self.uncommitted[path] = None

    def _add_folder(self, folder: Location, sink: Location | None) -> None:
        check_links(folder)
        entries = folder.entries()
        kind = table_kind(folder, {name for name, size in entries if size is None}.__contains__)
        if kind == "sink":
            # The log comes first: a running stream may commit files that this listing lacks.
            self._committed(sink := folder)
            entries = folder.entries()
        elif kind:
            raise in_a_table(folder, kind, folder)
        for name, size in entries:
            if is_hidden(name) or name.endswith("._COPYING_"):
                continue
            if not (path := folder / name).is_link():
                self._add(path, size, sink)
            elif size is not None or self.links.should_enter(path):
                self.add_path(path, size)
        if kind:
            self._add_lost(folder, folder)

    def _add_lost(self, folder: Location, sink: Location) -> None:
        """They stay in the listing, since a filter of partitions may yet leave them out."""
        top = self.links.resolve(folder).canonical + "/"
        for canonical in self._committed(sink):
            if canonical.startswith(top):
                file = folder / canonical.removeprefix(top)
                if file not in self.sizes and not file.stat():
                    self.sizes[file] = 0
                    self.lost.add(file)

    def _find_table(self, folder: Location | None) -> tuple[TableKind, Location] | None:
        if folder is None:
            return None
        kind = table_format(folder)
        return (kind, folder) if kind else self._table_around(folder.parent)

    def _read_log(self, sink: Location) -> dict[str, None]:
        return dict.fromkeys(self.links.resolve(file).canonical for file in committed_files(sink))
