"""Staging and publishing. docs/format.md gives the protocol and what it guarantees."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest, encode_manifest
from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.tasks import overlap_io


class LostRaceError(InfrastructureError):
    def __init__(self, folder: object) -> None:
        super().__init__(folder)

    def __str__(self) -> str:
        return (
            f"another run published to {self.args[0]} while this one was working, so this one "
            "published nothing. Run it again if its rows are still wanted."
        )


@dataclass(frozen=True)
class Staging:
    """A run's hidden folder inside the dataset's folder."""

    folder: Location
    token: str

    @property
    def location(self) -> Location:
        return self.folder / naming.staging_name(self.token)

    def open(self) -> None:
        self.location.make_folder()
        (self.location / naming.RUN_MARKER).write(b"")

    def is_open(self) -> bool:
        return (self.location / naming.RUN_MARKER).stat() is not None

    def mark_failed(self) -> None:
        with suppress(OSError):
            (self.location / naming.FAILED_MARKER).write(b"")

    def has_failed(self) -> bool:
        return (self.location / naming.FAILED_MARKER).stat() is not None

    def remove(self) -> None:
        self.location.delete_tree()

    def abandon(self) -> None:
        """Leave no trace, unless the staging folder is what tells the next run our files apart."""
        with suppress(OSError):
            contents = inspect(self.folder)
            published = contents.manifest and contents.manifest.token == self.token
            if not published and self.token not in map(naming.token_of, contents.remains):
                self.remove()


def clear_failed_runs(found: Contents) -> None:
    """Runs that may be alive are left until this one has published, and so has beaten them."""
    for staging in (Staging(found.folder, token) for token in found.runs):
        if staging.has_failed():
            staging.remove()


def publish(
    found: Contents, staging: Staging, manifest: Manifest, files: Mapping[str, Location]
) -> None:
    """Move `files` to their paths and make `manifest` the dataset, if it is still as `found`."""
    folder = found.folder
    with folder.lock():
        before = inspect(folder)
        if before.stored != found.stored:
            raise LostRaceError(folder)
        try:
            folder.delete([naming.SUCCESS])
            _move_in(folder, files)
            scratch = staging.location / naming.MANIFEST
            data = encode_manifest(manifest)
            if not (folder / naming.MANIFEST).replace_if(found.stored, data, scratch):
                raise LostRaceError(folder)
        except BaseException as error:
            now = inspect(folder)
            if not (now.manifest and _descends_from(now.manifest, staging.token)):
                _roll_back(before, staging, files)
                if isinstance(error, OSError) and now.stored != found.stored:
                    raise LostRaceError(folder) from None
                raise
        _finish(found, before, staging, manifest)


def _move_in(folder: Location, files: Mapping[str, Location]) -> None:
    folders = {(folder / path).parent or folder for path in files}
    for target in folders:
        target.make_folder()
    overlap_io(lambda path: files[path].move(folder / path), list(files))
    for target in {folder, *folders}:
        target.sync()


def _descends_from(manifest: Manifest, token: str) -> bool:
    return token in (manifest.token, *(commit.token for commit in manifest.commits))


def _roll_back(before: Contents, staging: Staging, files: Mapping[str, Location]) -> None:
    _delete(before.folder, list(files))
    staging.remove()
    now = inspect(before.folder)
    untouched = now.manifest is None and not now.remains and now.unlisted == before.unlisted
    if now.matches_manifest or (before.sealed and untouched):
        _seal(before.folder)


def _finish(found: Contents, before: Contents, staging: Staging, manifest: Manifest) -> None:
    """Only what was listed before the manifest changed is deleted: all else is a later run's."""
    folder = before.folder
    folder.sync()
    beaten = before.runs - {staging.token}
    replaced = {*before.listed, *before.remains, *found.litter, *found.unlisted}
    _delete(folder, sorted(replaced - manifest.paths - {"_temporary"}))
    if "_temporary" in replaced:
        (folder / "_temporary").delete_tree()
    for token in beaten:
        Staging(folder, token).remove()
    now = inspect(folder)
    # With no lock, a beaten run may have moved more files in before it lost its staging folder.
    late = [path for path in (*now.remains, *now.unlisted) if naming.token_of(path) in beaten]
    _delete(folder, late)
    staging.remove()
    if (inspect(folder) if late else now).matches_manifest:
        _seal(folder)


def _delete(folder: Location, paths: list[str]) -> None:
    folder.delete(paths)
    for name in {path.partition("/")[0] for path in paths if "/" in path}:
        (folder / name).delete_if_empty()


def _seal(folder: Location) -> None:
    folder.sync()
    (folder / naming.SUCCESS).write(b"")
