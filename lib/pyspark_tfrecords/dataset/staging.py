"""The hidden folder in which a run writes, and telling whether that run is still alive."""

import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.storage.location import Location

_LONGEST_RUN_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Staging:
    """A run's hidden folder inside `folder`."""

    folder: Location
    token: str
    runs: Location | None = None  # for a partition: the folder above it that holds runs' markers

    @property
    def location(self) -> Location:
        return self.folder / naming.staging_name(self.token)

    def of_run(self, token: str) -> "Staging":
        return replace(self, token=token)

    def open(self, until: ExitStack | None = None, run_id: str | None = None) -> None:
        """Make the folder. With `until`, other runs can tell when this process has died."""
        marker = self.location / naming.RUN_MARKER
        while True:
            with suppress(FileNotFoundError):  # a run that ended has just removed empty folders
                self.location.make_folder()
                self.location.check_can_commit()
                return marker.write_locked(_mark(run_id), until) if until else marker.write(b"")
            self.folder.make_folder()

    def is_open(self) -> bool:
        return (self.location / naming.RUN_MARKER).stat() is not None

    def mark_failed(self) -> None:
        with suppress(OSError):
            (self.location / naming.FAILED_MARKER).write(b"")

    def has_failed(self) -> bool:
        return (self.location / naming.FAILED_MARKER).stat() is not None

    def remove(self) -> None:
        self.location.delete_tree()

    def is_dead(self, published: Collection[str | None] = ()) -> bool:
        """Whether its run has ended. With no lock to go by, so has one of a `published` run id."""
        markers = Staging(self.runs or self.folder, self.token)
        marker = markers.location / naming.RUN_MARKER
        stored = marker.read_versioned() if marker.is_locked() is None else None
        is_published = stored and stored.data in map(_mark, filter(None, published))
        return bool(is_published) or markers.has_failed() or not may_be_alive(marker)

    def remove_if_dead(self, published: Collection[str | None] = ()) -> None:
        if not self.location.entries():  # it may be about to get its marker
            self.location.delete_if_empty()
        elif self.is_dead(published):
            self.remove()

    def abandon(self) -> None:
        """Leave no trace, unless the journal is what tells the next run which files to delete."""
        with suppress(OSError):
            if self.token not in inspect(self.folder).leftovers.values():
                self.remove()


def _mark(run_id: str | None) -> bytes:
    return f"run {run_id or ''}".encode(errors="surrogateescape")


def may_be_alive(marker: Location) -> bool:
    """Whether the run that wrote this file may still be running: by its lock, else by its age."""
    if (locked := marker.is_locked()) is not None:
        return locked
    modified = marker.modified()
    return modified is not None and time.time() - modified < _LONGEST_RUN_SECONDS
