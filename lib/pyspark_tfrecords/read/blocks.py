"""The units in which every reader plans and reads: a block of our shards, or a foreign file."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark_tfrecords.codec.compression import BLOCK_BYTES, inflate_block
from pyspark_tfrecords.codec.framing import DamagedError, Frames, split_frames
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.dataset.shard_file import blaming, read_file
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.read.opening import StoredFile

_ALL = 2**62


class RecordRange(NamedTuple):
    """Records `start` to `stop` of a file, which lie in the block that begins at record `first`."""

    file: StoredFile
    span: tuple[int, int] | None  # in the stored bytes; None for the whole file
    first: int
    rows: int | None  # of the block
    start: int
    stop: int

    def narrowed(self, start: int, stop: int) -> "RecordRange":
        return self._replace(start=self.start + start, stop=self.start + stop)

    @property
    def size(self) -> int:
        return self.stop - self.start


def plan_ranges(files: Sequence[StoredFile]) -> list[RecordRange]:
    units = []
    for file in files:
        if file.shard is None:
            units.append(
                RecordRange(file, None, 0, file.rows, 0, _ALL if file.rows is None else file.rows)
            )
            continue
        edges = itertools.pairwise([*(block.offset for block in file.shard.blocks), file.size])
        first = 0
        for span, block in zip(edges, file.shard.blocks, strict=True):
            units.append(RecordRange(file, span, first, block.rows, first, first + block.rows))
            first += block.rows
    return units


def share_of(units: Sequence[RecordRange], index: int, count: int) -> list[RecordRange]:
    """Worker `index`'s rows. Shares differ by a row at most, however few the blocks are."""
    total = sum(unit.size for unit in units)
    start, stop = total * index // count, total * (index + 1) // count
    share = []
    for unit in units:
        if max(start, 0) < min(stop, unit.size):
            share.append(unit.narrowed(max(start, 0), min(stop, unit.size)))
        start, stop = start - unit.size, stop - unit.size
    return share


def read_range(unit: RecordRange, at_once: int = 2 * BLOCK_BYTES) -> Iterator[Frames]:
    """The unit's frames, about `at_once` bytes at a time. A cut or changed file is an error."""
    end = unit.first
    try:
        with blaming(unit.file.location):
            for frames in _read_block(unit, at_once):
                end = frames.first + len(frames)
                start, stop = max(unit.start, frames.first), min(unit.stop, end)
                if start < stop:
                    yield frames.slice(start - frames.first, stop - frames.first)
                if unit.stop <= end and unit.stop < unit.first + (unit.rows or 0):
                    return
            if unit.rows is not None and end != unit.first + unit.rows:
                raise DamagedError(
                    f"{unit.first + unit.rows:,} records were expected up to here", end
                )
    except OSError:
        _explain_loss(unit.file)
        raise


def _read_block(unit: RecordRange, at_once: int) -> Iterator[Frames]:
    file = unit.file
    if unit.span is None or file.origin is None:
        return read_file(file.location, at_once // 2)
    chunks = _stored_chunks(file, *unit.span)
    return split_frames(inflate_block(chunks, file.origin.compression), unit.first, at_once)


def _stored_chunks(file: StoredFile, start: int, stop: int) -> Iterator[bytes]:
    with file.location.open() as handle:
        if handle.size() != file.size:
            raise DamagedError(
                f"it has {handle.size():,} bytes, and its manifest says {file.size:,}"
            )
        for offset in range(start, stop, file.location.read_bytes):
            yield handle.read_at(min(file.location.read_bytes, stop - offset), offset)


def _explain_loss(file: StoredFile) -> None:
    if file.origin is None or file.location.stat() is not None:
        return
    now = read_manifest(file.origin.folder)
    if file.shard not in getattr(now, "shards", ()):
        raise InfrastructureError(
            f"the dataset was overwritten while it was being read: {file.location} is gone. "
            "Open it again."
        ) from None
    raise DataError(
        f"{file.location} is missing. Restore it, or export the dataset again."
    ) from None
