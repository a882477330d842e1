"""A path on some storage, with the few operations that publishing and reading need."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa
from pyarrow import fs as arrow_fs

from pyspark_tfrecords.tasks import overlap_io

READ_BYTES = 1 << 20


class Entry(NamedTuple):
    name: str
    size: int | None  # None for a folder


class Versioned(NamedTuple):
    data: bytes
    version: bytes | str


@dataclass(frozen=True)
class Location:
    """On any filesystem that Arrow knows. With no conditional write: one writer at a time."""

    path: str
    prefix: str = ""  # what stands before `path` in a URL; never holds credentials
    filesystem: Any = field(default_factory=arrow_fs.LocalFileSystem, compare=False, repr=False)
    moves_by_copying: ClassVar[bool] = False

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

    def is_link(self) -> bool:
        return False

    def broken_links(self) -> list[str]:
        """The names in this folder that `entries` leaves out, since they lead nowhere."""
        return []

    def stat(self) -> Entry | None:
        return _entry(self.filesystem.get_file_info(self.path))

    def modified(self) -> float | None:
        changed = self.filesystem.get_file_info(self.path).mtime
        return changed.timestamp() if changed else None

    def entries(self) -> list[Entry]:
        """What the folder holds, by name. An absent folder holds nothing."""
        infos = self.filesystem.get_file_info(arrow_fs.FileSelector(self.path, True))
        return sorted(filter(None, map(_entry, infos)), key=lambda entry: entry.name)

    def open(self) -> Any:
        """A seekable Arrow file."""
        return self.filesystem.open_input_file(self.path)

    def chunks(self, start: int = 0, stop: int | None = None, size: int = 0) -> Iterator[bytes]:
        with self.open() as file:
            left = (file.size() if stop is None else min(stop, file.size())) - start
            if left > 0:
                file.seek(start)
            while left > 0 and (chunk := file.read(min(size or self.read_bytes, left))):
                left -= len(chunk)
                yield chunk

    @property
    def read_bytes(self) -> int:
        return 8 * READ_BYTES  # each read of a remote file is a request

    def read(self, stop: int | None = None) -> bytes:
        return b"".join(self.chunks(0, stop))

    def read_versioned(self) -> Versioned | None:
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

    def create(self) -> Any:
        # Left to itself, Arrow would compress whatever is named *.gz.
        return self.filesystem.open_output_stream(self.path, compression=None)

    def write(self, data: bytes) -> None:
        with self.create() as file:
            file.write(data)

    def replace_if(self, expected: Versioned | None, data: bytes, scratch: Self) -> bool:
        """Replace the file, whole, unless it has changed. Call it under the folder's `lock`."""
        scratch.write(data)
        scratch.sync()
        if self.read_versioned() != expected:
            return False
        scratch.move(self)
        return True

    def move(self, target: Self) -> None:
        self.filesystem.move(self.path, target.path)

    def make_folder(self) -> None:
        self.filesystem.create_dir(self.path)

    def delete(self, names: Sequence[str]) -> None:
        """Delete files in this folder, if they are still there."""

        def delete_one(name: str) -> None:
            with suppress(FileNotFoundError):
                self.filesystem.delete_file((self / name).path)

        overlap_io(delete_one, names)

    def delete_tree(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def delete_if_empty(self) -> None:
        """Delete an empty folder, on stores where one that has just been filled is not lost."""

    def sync(self) -> None:
        """Make a file, or the names in a folder, survive a power cut."""

    def start_sync(self, file: Any, offset: int) -> None:
        """Begin to write an open file out from `offset`, so that `sync` has little to wait for."""

    def lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def write_locked(self, data: bytes, until: ExitStack) -> None:
        """Write the file and, where the store can, lock it until `until` closes or we die."""
        self.write(data)

    def is_locked(self) -> bool | None:
        """Whether `write_locked` still holds this file, or None if there is no telling."""
        return None


def is_storage_fault(error: Exception) -> bool:
    """Whether the store failed. Arrow's OSError for bytes that it cannot decode has no errno."""
    from_service = any(word in str(error) for word in ("AWS Error", "google::cloud", "Azure"))
    return isinstance(error, OSError) and (error.errno is not None or from_service)


def _entry(info: Any) -> Entry | None:
    if info.type == arrow_fs.FileType.NotFound:
        return None
    return Entry(info.base_name, None if info.type == arrow_fs.FileType.Directory else info.size)


@dataclass(frozen=True)
class LocalLocation(Location):
    @property
    def read_bytes(self) -> int:
        return READ_BYTES

    def canonical(self) -> str:
        return os.path.realpath(self.path)

    def is_link(self) -> bool:
        return os.path.islink(self.path)  # noqa: PTH114 - a Path costs more than the call

    def broken_links(self) -> list[str]:
        with suppress(FileNotFoundError), os.scandir(self.path) as found:
            return [e.name for e in found if e.is_symlink() and not Path(e.path).exists()]
        return []

    @contextmanager
    def local_copy(self) -> Iterator[str]:
        yield self.path

    def delete_tree(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def delete_if_empty(self) -> None:
        with suppress(OSError):
            Path(self.path).rmdir()

    def sync(self) -> None:
        with self._descriptor() as descriptor:
            os.fsync(descriptor)

    def create(self) -> Any:
        return pa.OSFile(self.path, "wb")

    def start_sync(self, file: Any, offset: int) -> None:
        if hasattr(os, "posix_fadvise"):  # on dirty pages, this starts write-back and keeps them
            os.posix_fadvise(file.fileno(), offset, 0, os.POSIX_FADV_DONTNEED)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the folder itself, so there is no file to leave behind; death releases it."""
        with self._descriptor() as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def write_locked(self, data: bytes, until: ExitStack) -> None:
        file = until.enter_context(Path(self.path).open("wb", buffering=0))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(data)  # after locking, so that only an empty file leaves room for doubt

    def is_locked(self) -> bool | None:
        try:
            with self._descriptor() as descriptor:
                if not os.fstat(descriptor).st_size:
                    return None
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @contextmanager
    def _descriptor(self) -> Iterator[int]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
