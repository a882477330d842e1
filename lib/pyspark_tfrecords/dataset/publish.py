"""Making staged files a dataset. docs/format.md gives the protocol and what it guarantees."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, Journal, inspect
from pyspark_tfrecords.dataset.manifest import Manifest, encode_manifest
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.versions import needed_files
from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.storage.location import Location, StorageError
from pyspark_tfrecords.tasks import overlap_io


class LostRaceError(InfrastructureError):
    def __str__(self) -> str:
        return (
            f"another run published to {self.args[0]} while this one was working, so this one "
            "did not publish there. Run it again if its rows are still wanted."
        )


def publish(
    before: Contents,
    staging: Staging,
    manifest: Manifest,
    files: Mapping[str, Location],
    replacing: Collection[str] | None = None,
) -> None:
    """Move `files` to their paths and make `manifest` the dataset, if it is still as `before`.

    Hold the folder's lock from before `before` was listed. A run that replaces the dataset gives
    `replacing`, the unlisted files that go with it, and also ends the other runs in the folder.
    """
    folder = before.folder
    # Only what was listed before the manifest changes is deleted: all else is a later run's.
    replaced = sorted({*before.listed, *before.leftovers, *(replacing or ())} - manifest.paths)
    if before.manifest and manifest.token in manifest.kept:
        copy = staging.location / naming.staged_name(0)
        copy.write(encode_manifest(before.manifest))
        copy.sync()
        files = {**files, naming.kept_manifest(manifest.token): copy}
    journal = staging.location / naming.JOURNAL
    journal.write(msgspec.json.encode(Journal(list(files), replaced)))
    _commit(before, staging, manifest, files)
    folder.sync()
    if replacing is None and not folder.moves_by_copying:
        _hand_back(before, staging)
    now = _retire(before, manifest, replaced)
    run_ids = [commit.run_id for commit in manifest.commits]
    for other in map(staging.of_run, before.runs - {staging.token, *now.leftovers.values()}):
        other.remove_if_dead(run_ids) if replacing is None else other.remove()
    staging.remove()
    if now.matches_manifest:
        _seal(folder)


def _commit(
    before: Contents, staging: Staging, manifest: Manifest, files: Mapping[str, Location]
) -> None:
    """Move the files in and replace the manifest, or else leave the folder as it was."""
    folder, data = before.folder, encode_manifest(manifest)
    file, is_sent, is_accepted = folder / naming.MANIFEST, False, False
    try:
        folder.delete([naming.SUCCESS])
        move_in(folder, files)
        is_sent = True
        if not (is_accepted := file.replace_if(before.stored, data)):
            raise LostRaceError(folder)
        if (stored := file.read_versioned()) is None or stored.data != data:
            raise StorageError(
                f"{file} was accepted, but does not read back. Nothing was deleted. Check the "
                "storage, and any cache in front of it."
            )
    except BaseException as error:
        is_unanswered = is_sent and not (is_accepted or isinstance(error, LostRaceError))
        may_land = is_accepted or (is_unanswered and not file.cancel_replacement())
        now = inspect(folder)
        if now.manifest and _descends_from(now.manifest, manifest.token):
            return
        is_beaten = now.stored != before.stored
        # A put that got no answer can land until the manifest changes, and then needs its files.
        if is_beaten or not may_land:
            _roll_back(before, staging, files)
        if is_beaten and isinstance(error, OSError):
            raise LostRaceError(folder) from None
        raise


def move_in(folder: Location, files: Mapping[str, Location]) -> None:
    folders = {(folder / path).parent or folder for path in files}
    for target in folders:
        target.make_folder()
    overlap_io(lambda path: files[path].move(folder / path), list(files))
    for target in {folder, *folders}:
        target.sync()


def _descends_from(manifest: Manifest, token: str) -> bool:
    return token in (manifest.token, *(commit.token for commit in manifest.commits))


def _retire(before: Contents, manifest: Manifest, replaced: list[str]) -> Contents:
    """Delete the replaced files, or move them to a kept version. Returns what is there then."""
    folder = before.folder
    needed = needed_files(folder, manifest)
    moved = {path: kept for path in replaced if (kept := naming.kept_shard(path)) in needed}

    def keep(path: str) -> None:
        with suppress(FileNotFoundError):  # a later run has seen to it
            (folder / path).move(folder / moved[path])

    if moved:
        (folder / naming.KEPT).make_folder()
        overlap_io(keep, list(moved))
        with suppress(FileNotFoundError):
            (folder / naming.KEPT).sync()
    _delete(folder, [*replaced, *sorted(before.kept - needed)])
    now = inspect(folder)
    if moved and now.manifest != manifest:  # that run could not know what was still to be moved
        _delete(folder, sorted({*moved.values()} - needed_files(folder, now.manifest)))
    return now


def _hand_back(before: Contents, staging: Staging) -> None:
    """Return the files that beaten runs have moved in: an append among them will try again."""

    def hand_back(path: str) -> None:
        owner = staging.of_run(before.leftovers[path])
        with suppress(FileNotFoundError):
            (before.folder / path).move(owner.location / naming.returned_name(path))

    published = before.published_runs
    overlap_io(hand_back, [path for path, run in before.leftovers.items() if run not in published])


def _roll_back(before: Contents, staging: Staging, files: Mapping[str, Location]) -> None:
    def take_back(path: str) -> None:
        for place in (before.folder / path, staging.location / naming.returned_name(path)):
            with suppress(OSError):
                place.move(files[path])
                break

    if not before.folder.moves_by_copying:
        overlap_io(take_back, list(files))
    _delete(before.folder, list(files))
    now = inspect(before.folder)
    untouched = now.manifest is None and not now.leftovers and now.unlisted == before.unlisted
    if now.matches_manifest or (before.sealed and untouched):
        _seal(before.folder)


def _delete(folder: Location, paths: list[str]) -> None:
    folder.delete([path for path in paths if path != "_temporary"])
    if "_temporary" in paths:
        (folder / "_temporary").delete_tree()
    for name in {path.partition("/")[0] for path in paths if "/" in path}:
        (folder / name).delete_if_empty()


def _seal(folder: Location) -> None:
    folder.sync()
    (folder / naming.SUCCESS).write(b"")
