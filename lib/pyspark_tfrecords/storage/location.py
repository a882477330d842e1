"""A path on some store, and the contract that every store in `stores/` keeps.

The contract is to list, read a range, write a stream, move, delete, and replace a file if it is
unchanged. `tests/system/stores` holds each store to it. A store that has only the reading half
refuses the rest.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from pyspark_tfrecords.errors import UsageError


class Entry(NamedTuple):
    name: str
    size: int | None  # None for a folder


class Versioned(NamedTuple):
    data: bytes
    version: bytes | str


class StorageError(OSError):
    """A store has failed or refused. The message never holds a credential."""


def is_storage_fault(error: Exception) -> bool:
    """Whether the store failed. Arrow's OSError for bytes that it cannot decode has no errno."""
    has_errno = isinstance(error, OSError) and error.errno is not None
    return has_errno or isinstance(error, StorageError | FileNotFoundError)


class Stream(Protocol):
    """A file being written. It holds a bounded number of bytes, however slow the store."""

    def write(self, data: Any) -> None: ...

    def close(self) -> None:
        """Finish the file, so that it survives a power cut."""

    def discard(self) -> None:
        """Give the file up. This never raises."""


@dataclass(frozen=True)
class Location:
    """A file or folder. It can be pickled, and takes its store's settings along."""

    path: str
    prefix: str = ""  # what stands before `path` in a URL; never holds credentials
    moves_by_copying: ClassVar[bool] = False
    read_bytes: ClassVar[int] = 8 << 20  # each read of a remote file is a request

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.prefix + self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self | None:
        head, slash, tail = self.path.rpartition("/")
        return replace(self, path=head or "/") if slash and tail else None

    def ancestors(self) -> list[Self]:
        """The folders above this path, the nearest first."""
        return [parent, *parent.ancestors()] if (parent := self.parent) else []

    def canonical(self) -> str:
        return str(self)

    def is_within(self, other: "Location") -> bool:
        """Whether this is `other` or lies under it, by whatever links or spelling."""
        return f"{self.canonical()}/".startswith(other.canonical().rstrip("/") + "/")

    # Listing

    def stat(self) -> Entry | None:
        raise NotImplementedError

    def modified(self) -> float | None:
        """When the file was last written; None if it is absent."""
        raise NotImplementedError

    def entries(self) -> list[Entry]:
        """What the folder holds, by name. An absent folder holds nothing."""
        raise NotImplementedError

    def is_link(self) -> bool:
        return False

    def broken_links(self) -> list[str]:
        """The names in this folder that `entries` leaves out, since they lead nowhere."""
        return []

    # Reading

    def open(self) -> Any:
        """A seekable Arrow file. Raises FileNotFoundError."""
        raise NotImplementedError

    def chunks(self, start: int = 0, stop: int | None = None, size: int = 0) -> Iterator[bytes]:
        with self.open() as file:
            left = (file.size() if stop is None else min(stop, file.size())) - start
            if left > 0:
                file.seek(start)
            while left > 0 and (chunk := file.read(min(size or self.read_bytes, left))):
                left -= len(chunk)
                yield chunk

    def read(self, stop: int | None = None) -> bytes:
        return b"".join(self.chunks(0, stop))

    def read_versioned(self) -> Versioned | None:
        """The whole file as it was at one moment, for `replace_if`; None if it is absent."""
        try:
            data = self.read()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Versioned(data, data)

    @contextmanager
    def local_copy(self) -> Iterator[str]:
        with tempfile.NamedTemporaryFile(prefix="tfrecords-") as file:
            file.writelines(self.chunks())
            file.flush()
            yield file.name

    # Writing

    def _refusal(self) -> UsageError:
        return UsageError(
            f"cannot write to {self}: we have no safe way to publish on this kind of storage. "
            "Write to local disk, or to an s3://, gs://, abfss:// or hdfs:// path."
        )

    def make_folder(self) -> None:
        raise self._refusal()

    def create(self) -> Stream:
        """Begin a new file, in a folder that has been made."""
        raise self._refusal()

    def create_scratch(self) -> Stream:
        """Begin a file that is of no use once its run has ended, so a power cut may take it."""
        return self.create()

    def write(self, data: bytes) -> None:
        raise self._refusal()

    def move(self, target: Self) -> None:
        """Put the file at `target`. If `moves_by_copying`, it also stays where it is."""
        raise self._refusal()

    def copy(self, target: Self) -> None:
        if self.moves_by_copying:
            self.move(target)
            return
        with writing_to(target) as stream:
            for chunk in self.chunks():
                stream.write(chunk)

    def delete(self, names: Sequence[str]) -> None:
        """Delete files in this folder, if they are still there."""
        raise self._refusal()

    def delete_tree(self) -> None:
        raise self._refusal()

    def delete_if_empty(self) -> None:
        """Delete an empty folder, without losing one that has just been filled."""

    def sync(self) -> None:
        """Make a file, or the names in a folder, survive a power cut."""

    # Committing

    def replace_if(self, expected: Versioned | None, data: bytes) -> bool:
        """Replace the file, whole, unless it has changed. Of rival calls, at most one succeeds."""
        raise self._refusal()

    def cancel_replacement(self) -> bool:
        """After `replace_if` has raised, see that it cannot still take effect; False if it can."""
        return False

    def check_can_commit(self) -> None:
        """Raise unless the store honours `replace_if`. A file may be left in this folder."""

    # Locks, where a store has them, only spare work: nothing that is published relies on one.

    def lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def write_locked(self, data: bytes, until: ExitStack) -> None:
        """Write the file and, where the store can, lock it until `until` closes or we die."""
        self.write(data)

    def is_locked(self) -> bool | None:
        """Whether `write_locked` still holds this file, or None if there is no telling."""
        return None


@contextmanager
def writing_to(file: Location) -> Iterator[Stream]:
    """A new file, which is finished when the block ends, or given up if that fails."""
    stream = file.create()
    try:
        yield stream
        stream.close()
    except BaseException:
        stream.discard()
        raise
