"""Finding the sound frames again in bytes that are damaged here and there."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pyspark_tfrecords.codec.framing import (
    BAD_RECORD_CRC,
    HEADER,
    OVERHEAD,
    SOUND,
    Frames,
    find_frames,
)
from pyspark_tfrecords.jit.crc32c import masked_crc
from pyspark_tfrecords.jit.intrinsics import load32
from pyspark_tfrecords.jit.kernels import Bytes, kernel

_LEAST_BYTES = 1 << 20  # that are searched at a time


class Gap(NamedTuple):
    """Bytes that were passed over."""

    size: int
    is_one_record: bool = False


@kernel
def _next_header(data: Bytes, at: int) -> int:
    """The first place from `at` on that has a sound header, or too few bytes to tell."""
    while at + HEADER <= len(data):
        if load32(data, at + 4) == 0 and load32(data, at + 8) == masked_crc(data, at, at + 8):
            break
        at += 1
    return at


def salvage_frames(chunks: Iterable[bytes]) -> Iterator[Frames | Gap]:
    """The sound frames in a stream of bytes, and the gaps between them.

    A damaged record's length is not trusted: it may have been cut, with others written behind it.
    """
    pending: list[bytes] = []
    held, needed = 0, HEADER
    skipped = claimed = 0  # the gap so far, and the size of the record that it began with
    for chunk in itertools.chain(chunks, [None]):
        pending.append(chunk or b"")
        held += len(pending[-1])
        if chunk is not None and held < max(needed, _LEAST_BYTES):
            continue
        data = np.frombuffer(bytearray().join(pending), np.uint8)
        edges = np.empty(len(data) // OVERHEAD + 1, np.int64)
        while True:
            count, status, needed = find_frames(data, edges)
            data, sound = data[edges[count] :], data
            has_header = status == BAD_RECORD_CRC or needed > HEADER
            if skipped and (count or (has_header and skipped >= claimed)):
                yield Gap(skipped, skipped <= claimed)
                skipped = 0
            if count:
                yield Frames(sound, edges[: count + 1].copy())
            if status == SOUND and (chunk is not None or len(data) < HEADER):
                break
            if not skipped:
                claimed = int(data[:8].view("<i8")[0]) + OVERHEAD if has_header else 0
            skipped += (step := _next_header(data, 1))
            data = data[step:]
        pending, held = [data.tobytes()], len(data)
    if skipped + held:
        yield Gap(skipped + held, skipped + held <= claimed)
