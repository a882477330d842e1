"""Publishing a dataset in each partition folder."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest, Root, encode_manifest, read_manifest
from pyspark_tfrecords.dataset.partitions import folder_name, partition_folders
from pyspark_tfrecords.dataset.publish import Staging, publish
from pyspark_tfrecords.errors import OutputExistsError, abridge
from pyspark_tfrecords.export.target import Target
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.tasks import overlap_io

_FORGET_AFTER_SECONDS = 7 * 24 * 3600


class Partitioned:
    """Partitions are noted once the run knows which it has, so it never looks at any other.

    Each is staged in its own folder. `staging`, under `_runs/`, holds only the run's markers.
    """

    def __init__(self, folder: Location, options: WriteOptions) -> None:
        self.folder, self._options = folder, options
        self.staging = Staging(folder / naming.RUNS, naming.new_token())
        self.noted: dict[str, Target] = {}
        self._columns = tuple(Column(name, "string") for name in options.partition_by)
        self._replaced: list[Contents] = []
        self._root = self._check_root()

    def _check_root(self) -> Root | None:
        names = [name.lower() for name in self._options.partition_by]
        root = read_manifest(self.folder)
        if isinstance(root, Root) and [c.name.lower() for c in root.partition_columns] == names:
            return root
        if root:
            state = "a dataset with no partitions"
            if isinstance(root, Root):
                state = f"partitioned by {','.join(c.name for c in root.partition_columns)}"
            raise OutputExistsError(f"{self.folder} is {state}. Write to another folder.")
        prefix = folder_name(names[0], "x")[:-1].lower()
        visible = (name for name, _ in self.folder.entries() if not naming.is_hidden(name))
        if others := [name for name in visible if not name.lower().startswith(prefix)]:
            raise OutputExistsError(
                f"{self.folder} holds more than partitions: {abridge(others, 5)}. Nothing was "
                "changed. Check the path, or move them away."
            )
        return None

    def open(self) -> None:
        try:
            self.staging.open()
        except FileNotFoundError:  # a run that has just ended took the empty `_runs` with it
            self.staging.open()

    def note(self, partitions: Sequence[str], columns: tuple[Column, ...]) -> dict[str, Target]:
        self._columns, token = columns, self.staging.token
        names = [
            column.name for column in (self._root.partition_columns if self._root else columns)
        ]
        if names != [column.name for column in columns]:
            raise OutputExistsError(
                f"{self.folder} is partitioned by {','.join(names)}. Spell it so."
            )
        targets = overlap_io(
            lambda p: Target.note(self.folder / p, token, self._options), partitions
        )
        self.noted = dict(zip(partitions, targets, strict=True))
        if self._options.all_partitions:
            ours = {target.found.folder for target in targets}
            others = [folder for folder in self._all_folders() if folder not in ours]
            self._replaced = [
                t.found for t in overlap_io(lambda f: Target.note(f, token, self._options), others)
            ]
        return self.noted

    def _all_folders(self) -> list[Location]:
        return partition_folders(self.folder, self._columns, {})

    def before_publishing(self) -> None:
        if self._root is None:
            data = encode_manifest(Root(partition_columns=self._columns))
            with self.folder.lock():
                scratch = self.staging.location / naming.MANIFEST
                if not (self.folder / naming.MANIFEST).replace_if(None, data, scratch):
                    self._check_root()  # another run was first

    def after_publishing(self, model: Manifest) -> None:
        overlap_io(lambda found: self._remove(found, model), self._replaced)
        beaten = {token for target in self.noted.values() for token in target.found.runs}
        for name, _ in self.staging.folder.entries():
            run = Staging(self.staging.folder, naming.staging_token(name) or self.staging.token)
            if run.token in beaten or run.has_failed() or _is_old(run):
                run.remove()
        self._end()

    def _remove(self, found: Contents, model: Manifest) -> None:
        """By way of an empty dataset, so that no reader finds a part of one."""
        staging = Staging(found.folder, self.staging.token)
        staging.open()
        publish(found, staging, replace(model, shards=(), commits=()), {})
        found.folder.delete([naming.SUCCESS, naming.MANIFEST])
        self._prune(found.folder)

    def _prune(self, folder: Location | None) -> None:
        while folder is not None and folder != self.folder:
            folder.delete_if_empty()
            folder = folder.parent

    def _end(self) -> None:
        self.staging.remove()
        self.staging.folder.delete_if_empty()

    def keep_for_inspection(self) -> None:
        self._end()

    def abandon(self) -> None:
        """Tasks that failed have not said where they wrote, so this alone looks everywhere."""

        def clear(folder: Location) -> None:
            if (staging := Staging(folder, self.staging.token)).location.stat():
                staging.abandon()
                self._prune(folder)

        with suppress(OSError):
            overlap_io(clear, self._all_folders())
            self._end()
            self.folder.delete_if_empty()


def _is_old(run: Staging) -> bool:
    modified = (run.location / naming.RUN_MARKER).modified()
    return modified is not None and time.time() - modified > _FORGET_AFTER_SECONDS
