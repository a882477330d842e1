"""TFRecord framing. A file is a run of frames, with no header or trailer of its own:

| size: 8 bytes | masked CRC of size: 4 | record: size bytes | masked CRC of record: 4 |
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.jit.crc32c import masked_crc
from pyspark_tfrecords.jit.intrinsics import (
    copy,
    load32,
    load64,
    plus,
    shift_right,
    store32,
    store64,
    times,
)
from pyspark_tfrecords.jit.kernels import Bytes, Ints, OutBytes, OutInts, kernel

HEADER, FOOTER = 12, 4
OVERHEAD = HEADER + FOOTER
MAX_RECORD_BYTES = 2**31 - 1  # protobuf's limit

_MIX_1, _MIX_2 = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)
SOUND, _BAD_SIZE_CRC, BAD_RECORD_CRC, _TOO_LARGE = range(4)
_CAUSES = {
    _BAD_SIZE_CRC: "its length fails its checksum",
    BAD_RECORD_CRC: "its bytes fail their checksum",
    _TOO_LARGE: "it is larger than the limit of 2 GiB",
}


class DamagedError(DataError):
    """Stored bytes that cannot be read. `record` counts from 0 within what was being read."""

    remedy = "Copy or export the file again. `export --max-bad-rows N` saves its other records."

    def __init__(self, cause: str, record: int | None = None) -> None:
        super().__init__(cause, record)
        self.cause, self.record = cause, record

    def __str__(self) -> str:
        return self.cause if self.record is None else f"record {self.record}: {self.cause}"


@dataclass(frozen=True)
class Frames:
    """Consecutive frames: frame i is `data[edges[i]:edges[i + 1]]`, and record `first + i`."""

    data: Bytes
    edges: Ints
    first: int = 0

    def __len__(self) -> int:
        return len(self.edges) - 1

    def slice(self, start: int, stop: int) -> "Frames":
        return Frames(self.data, self.edges[start : stop + 1], self.first + start)

    @property
    def bytes(self) -> Bytes:
        return self.data[self.edges[0] : self.edges[-1]]


@kernel
def seal(out: OutBytes, edges: Ints) -> None:
    """Write the header and footer around records that are already in place."""
    for frame in range(len(edges) - 1):
        start, end = edges[frame], edges[frame + 1] - FOOTER
        store64(out, start, end - start - HEADER)
        store32(out, start + 8, masked_crc(out, start, start + 8))
        store32(out, end, masked_crc(out, start + HEADER, end))


@kernel
def find_frames(data: Bytes, edges: OutInts) -> tuple[int, int, int]:
    """Check whole frames. Returns their count, a status, and the size of the frame after them."""
    count = at = edges[0] = 0
    while at + HEADER <= len(data):
        if load32(data, at + 8) != masked_crc(data, at, at + 8):
            return count, _BAD_SIZE_CRC, 0
        size = load64(data, at)
        if size < 0 or size > MAX_RECORD_BYTES:
            return count, _TOO_LARGE, 0
        end = at + HEADER + size
        if end + FOOTER > len(data):
            return count, SOUND, size + OVERHEAD
        if load32(data, end) != masked_crc(data, at + HEADER, end):
            return count, BAD_RECORD_CRC, 0
        count += 1
        at = edges[count] = end + FOOTER
    return count, SOUND, HEADER


@kernel
def copy_frames(out: OutBytes, targets: Ints, data: Bytes, edges: Ints, frames: Ints) -> None:
    for number in range(len(frames)):
        start = edges[frames[number]]
        copy(out, targets[number], data, start, edges[frames[number] + 1] - start)


def fingerprint(frames: Frames) -> int:
    """A sum over the records' checksums and sizes, so it is the same in any order and grouping.

    Manifests store it, modulo 2^64. The mixing is SplitMix64's, without which sums would collide.
    """
    return _sum_codes(frames.data, frames.edges) % 2**64


@kernel
def _sum_codes(data: Bytes, edges: Ints) -> int:
    total = 0
    for frame in range(len(edges) - 1):
        code = load32(data, edges[frame + 1] - FOOTER) | (edges[frame + 1] - edges[frame]) << 32
        code = times(code ^ shift_right(code, 30), _MIX_1)
        code = times(code ^ shift_right(code, 27), _MIX_2)
        total = plus(total, code ^ shift_right(code, 31))
    return total


def starts_with_frame(head: bytes) -> bool:
    header = np.frombuffer(head[:HEADER], np.uint8)
    return len(header) == HEADER and find_frames(header, np.empty(1, np.int64))[1] != _BAD_SIZE_CRC


def split_frames(chunks: Iterable[bytes], first: int = 0, at_once: int = 0) -> Iterator[Frames]:
    """Regroup a stream of bytes into checked frames, waiting for `at_once` bytes where it can.

    Memory is taken only for bytes that exist, whatever a header claims.
    """
    pending: list[bytes] = []
    held, needed = 0, HEADER
    for chunk in _then_the_end(chunks):
        if isinstance(chunk, bytes):
            pending.append(chunk)
            held += len(chunk)
            if held < max(needed, at_once):
                continue
        # Unlike bytes, NumPy's large arrays get huge pages.
        data = np.concatenate([np.frombuffer(piece, np.uint8) for piece in pending or [b""]])
        edges = np.empty(len(data) // OVERHEAD + 1, np.int64)
        count, status, needed = find_frames(data, edges)
        rest = data[edges[count] :].tobytes()
        pending, held = [rest] if rest else [], len(rest)
        if count:
            yield Frames(data, edges[: count + 1].copy(), first)
        first += count
        if status != SOUND:
            raise DamagedError(_CAUSES[status], first)
        if isinstance(chunk, DamagedError):
            raise type(chunk)(chunk.cause, first)
    if held:
        raise DamagedError("the file ends in the middle of it", first)


def _then_the_end(chunks: Iterable[bytes]) -> Iterator[bytes | DamagedError | None]:
    """The chunks and then why they ended, so that the records before any damage are counted."""
    try:
        yield from chunks
        yield None
    except DamagedError as error:
        yield error
