"""A conditional commit for the stores that rename atomically: local disk and HDFS."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pyspark_tfrecords.storage.location import Location, StorageError, Versioned, writing_to
from pyspark_tfrecords.tasks import attempts

_MOST_ATTEMPTS = 50


@dataclass(frozen=True)
class RenamingLocation(Location):
    def replace_if(self, expected: Versioned | None, data: bytes) -> bool:
        """Write a candidate, delete all others, check the file, and rename the candidate onto it.

        Of two rivals, the one that wrote its candidate last finds the other's, or else the other's
        result. A deleted candidate cannot be renamed. So at most one succeeds, with no lock, and
        one that dies or stalls at any step holds nobody up.
        """
        for _ in attempts(_MOST_ATTEMPTS):
            candidate = self._new_candidate()
            try:
                candidate._write_new(data)
                self._delete_candidates(but=candidate.name)
                if self.read_versioned() != expected:
                    self._folder.delete([candidate.name])
                    return False
                candidate.move(self)
                return True
            except FileNotFoundError:  # a rival has deleted it, perhaps in vain
                if self._folder.stat() is None:
                    raise
        raise StorageError(f"{self} is being replaced by too many runs at once. Try again.")

    def cancel_replacement(self) -> bool:
        with suppress(OSError):
            self._delete_candidates()
            return True
        return False

    @property
    def _folder(self) -> Self:
        return self.parent or self

    def _new_candidate(self) -> Self:
        return self._folder / f".{self.name}.next-{secrets.token_hex(8)}"

    def _delete_candidates(self, but: str = "") -> None:
        names = (name for name, _ in self._folder.entries() if name != but)
        self._folder.delete([name for name in names if name.startswith(f".{self.name}.next-")])

    def _write_new(self, data: bytes) -> None:
        with writing_to(self) as stream:
            stream.write(data)
