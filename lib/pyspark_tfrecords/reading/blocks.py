"""The one loop that reads records. It goes by blocks of our shards, and by whole foreign files."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyspark_tfrecords.codec.compression import BLOCK_BYTES, inflate_block
from pyspark_tfrecords.codec.framing import DamagedError, Frames, split_frames
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.dataset.shard_file import blaming, read_file
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.reading.stored import StoredFile
from pyspark_tfrecords.storage.location import Location

_ALL = 2**62


class RecordRange(NamedTuple):
    """Records `start` to `stop` of a file, which lie in the block that begins at record `first`."""

    file: StoredFile
    span: tuple[int, int] | None  # in the stored bytes; None for the whole file
    first: int
    rows: int | None  # of the block
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def stored_bytes(self) -> int:
        """Of the whole block."""
        return self.span[1] - self.span[0] if self.span else self.file.size


class Run(NamedTuple):
    """Consecutive records of a file."""

    file: Location
    frames: Frames


def plan_ranges(files: Sequence[StoredFile]) -> list[RecordRange]:
    """A range for each block of our shards, and for each other file."""
    ranges = []
    for file in files:
        if file.shard is None:
            stop = _ALL if file.rows is None else file.rows
            ranges.append(RecordRange(file, None, 0, file.rows, 0, stop))
            continue
        edges = itertools.pairwise([*(block.offset for block in file.shard.blocks), file.size])
        first = 0
        for span, block in zip(edges, file.shard.blocks, strict=True):
            ranges.append(RecordRange(file, span, first, block.rows, first, first + block.rows))
            first += block.rows
    return ranges


def read_runs(
    ranges: Iterable[RecordRange],
    *,
    skip: int = 0,
    limit: int = _ALL,
    run_rows: int = _ALL,
    run_bytes: int = 2 * BLOCK_BYTES,
) -> Iterator[Run]:
    """Read up to `limit` records after the first `skip`, touching no block outside those."""
    for part in ranges:
        if part.rows is not None and 0 < part.size <= skip:
            skip -= part.size
            continue
        for frames in _read_range(part, run_bytes):
            stop = min(len(frames), skip + limit)
            for start in range(skip, stop, run_rows):
                yield Run(part.file.location, frames.slice(start, min(start + run_rows, stop)))
            skip, limit = max(skip - len(frames), 0), limit - max(stop - skip, 0)
            if not limit:
                return


def _read_range(part: RecordRange, at_once: int) -> Iterator[Frames]:
    """The range's frames, about `at_once` bytes at a time. A cut or changed file is an error."""
    end, expected = part.first, part.first + (part.rows or 0)
    try:
        with blaming(part.file.location):
            for frames in _read_block(part, at_once):
                end = frames.first + len(frames)
                start, stop = max(part.start, frames.first), min(part.stop, end)
                if start < stop:
                    yield frames.slice(start - frames.first, stop - frames.first)
                if part.stop <= end and part.stop < expected:
                    return
            if part.rows is not None and end != expected:
                raise DamagedError(f"{expected:,} records were expected up to here", end)
    except OSError:
        _explain_loss(part.file)
        raise


def _read_block(part: RecordRange, at_once: int) -> Iterator[Frames]:
    file = part.file
    if part.span is None or file.origin is None:
        return read_file(file.location, at_once // 2)
    chunks = _stored_chunks(file, *part.span)
    return split_frames(inflate_block(chunks, file.origin.compression), part.first, at_once)


def _stored_chunks(file: StoredFile, start: int, stop: int) -> Iterator[bytes]:
    """The shard's bytes. If an overwrite moves it to a kept version meanwhile, they go on there."""
    try:
        for chunk in _chunks_at(file.location, file.size, start, stop):
            start += len(chunk)
            yield chunk
    except OSError:
        if not (file.kept_location and file.kept_location.stat()):
            raise
        yield from _chunks_at(file.kept_location, file.size, start, stop)


def _chunks_at(location: Location, size: int, start: int, stop: int) -> Iterator[bytes]:
    with location.open() as handle:
        if handle.size() != size:
            raise DamagedError(f"it has {handle.size():,} bytes, and its manifest says {size:,}")
        for offset in range(start, stop, location.read_bytes):
            yield handle.read_at(min(location.read_bytes, stop - offset), offset)


def _explain_loss(file: StoredFile) -> None:
    if file.origin is None or file.location.stat() is not None:
        return
    now = read_manifest(file.origin.folder)
    if file.shard not in getattr(now, "shards", ()):
        raise InfrastructureError(
            f"the dataset was overwritten while it was being read: {file.location} is gone. "
            "Open it again. An overwrite with --keep 1 lets readers finish."
        ) from None
    raise DataError(
        f"{file.location} is missing. Restore it, or export the dataset again."
    ) from None
