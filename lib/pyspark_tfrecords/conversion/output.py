"""The folder that a conversion goes to. Its files are moved in together, and `_SUCCESS` comes last.

A run first claims the folder with a list of its files. If it dies, the next run deletes those.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.publish import LostRaceError, move_in
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import OutputExistsError
from pyspark_tfrecords.export.outputs.deletion import delete_empty_folders
from pyspark_tfrecords.export.outputs.placement import check_place
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Location

_CLAIM = "_publishing-conversion"
_OURS = re.compile(r"([^/]*=[^/]*/)*part-\d+-[0-9a-f]{16}\.(parquet|jsonl)")


class ConvertedFolder:
    def __init__(self, folder: Location) -> None:
        check_place(folder)
        self._folder, self._claim = folder, folder / _CLAIM
        self._is_new, self._claimed = folder.stat() is None, self._claim.read_versioned()
        self._left: list[str] = []  # by runs that died
        with suppress(msgspec.DecodeError):
            listed = msgspec.json.decode(
                self._claimed.data if self._claimed else b"", type=list[str]
            )
            self._left = list(filter(_OURS.fullmatch, listed))
        self._check_is_free()
        self.staging = Staging(folder, naming.new_token())

    def _check_is_free(self) -> None:
        left = {path.partition("/")[0] for path in self._left}
        marks = (naming.SUCCESS, naming.MANIFEST, *naming.TABLE_LOGS)
        if any(n in marks or not (is_hidden(n) or n in left) for n, _ in self._folder.entries()):
            raise OutputExistsError(f"{self._folder} already exists. Choose a new folder.")

    def publish(self, files: Mapping[str, Location]) -> None:
        claim = msgspec.json.encode([*self._left, *files])
        with self._folder.lock():
            self._check_is_free()
            if not self._claim.replace_if(self._claimed, claim):
                raise LostRaceError(self._folder)
            try:
                self._delete(self._left)
                move_in(self._folder, files)
                if (now := self._claim.read_versioned()) is None or now.data != claim:
                    raise LostRaceError(self._folder)
            except BaseException:
                self._delete(list(files))
                raise
            (self._folder / naming.SUCCESS).write(b"")
        self._folder.delete([_CLAIM])
        for token in filter(
            None, (naming.staging_token(name) for name, _ in self._folder.entries())
        ):
            self.staging.of_run(token).remove()

    def _delete(self, paths: list[str]) -> None:
        self._folder.delete(paths)
        for inner in {(self._folder / path).parent for path in paths}:
            delete_empty_folders(self._folder, inner)

    def abandon(self) -> None:
        with suppress(OSError):
            self.staging.remove()
            if self._is_new:
                self._folder.delete_if_empty()
