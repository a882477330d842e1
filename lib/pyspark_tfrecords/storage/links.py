"""Recognising one file under several paths: through symbolic links, or as s3:// and s3a://."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partitions import folder_name, parse_folders

FolderValues = Callable[[Location], Mapping[str, str | None]]


class Resolved(NamedTuple):
    canonical: str
    links: int  # how many of the path's names are symbolic links


class Links:
    """Resolves each folder once, so that a file costs only the question whether it is a link."""

    def __init__(self) -> None:
        self._folders: dict[tuple[str, str], Resolved] = {}
        self._followed: set[tuple[str, object]] = set()

    def resolve(self, location: Location) -> Resolved:
        head, _, name = location.path.rpartition("/")
        if (above := self._folders.get((location.prefix, head))) is None:
            if (parent := location.parent) is None:
                return Resolved(location.canonical().rstrip("/"), 0)
            above = self._folders[location.prefix, head] = self.resolve(parent)
        if location.is_link():
            return Resolved(location.canonical().rstrip("/"), above.links + 1)
        return Resolved(f"{above.canonical}/{name}", above.links)

    def target(self, location: Location) -> Location:
        """The same file or folder, by a path that has no link."""
        canonical, links = self.resolve(location)
        return replace(location, path=canonical or "/") if links else location

    def is_cycle(self, folder: Location) -> bool:
        """Whether it is a link to a folder that holds it."""
        above = self.resolve(folder.parent or folder).canonical
        return f"{above}/".startswith(f"{self.resolve(folder).canonical}/")

    def should_enter(self, folder: Location) -> bool:
        """Whether to list it: not if it is a link in a cycle, or to where a link has led before."""
        if not folder.is_link():
            return True
        # A path with other folder columns is entered again, for `preferred` to refuse.
        visit = self.resolve(folder).canonical, frozenset(parse_folders(folder.path).items())
        if visit in self._followed or self.is_cycle(folder):
            return False
        self._followed.add(visit)
        return True

    def preferred(
        self, paths: Iterable[Location], values: FolderValues
    ) -> dict[Location, Location]:
        """For each path, the one of them with the fewest links that leads to the same place.

        `values` gives a path's folder columns. Those of a path that is dropped may not be lost.
        """
        resolved = {path: self.resolve(path) for path in paths}
        best: dict[str, Location] = {}
        for path in sorted(resolved, key=lambda path: resolved[path].links):
            kept = best.setdefault(resolved[path].canonical, path)
            if kept is not path and not values(path).items() <= values(kept).items():
                raise DataError(
                    f"{kept} and {path} lead to the same rows, with different folder columns "
                    f"({_spelt(values(kept))}, and {_spelt(values(path))}). Remove the link, or "
                    "give paths that reach only one of them."
                )
        return {path: best[found.canonical] for path, found in resolved.items()}


def _spelt(values: Mapping[str, str | None]) -> str:
    return "/".join(folder_name(*pair) for pair in values.items()) or "none"


def check_links(folder: Location) -> None:
    """Refuse a folder with a link that leads nowhere: the rows behind it would be missed."""
    for name in (name for name in folder.broken_links() if not is_hidden(name)):
        raise DataError(f"{folder / name} is a link that leads nowhere. Mend it, or remove it.")
