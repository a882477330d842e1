"""Blocks of records, of which only some rows may stay."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.values import most_rows
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.blocks import RecordRange, read_runs
from pyspark_tfrecords.reading.chunks import Chunk

Mask = NDArray[np.bool_]


def packed(mask: Mask) -> bytes:
    return zlib.compress(np.packbits(mask).data, 1)


def unpacked(bits: bytes, rows: int) -> Mask:
    return np.unpackbits(np.frombuffer(zlib.decompress(bits), np.uint8), count=rows).view(np.bool_)


class Block(NamedTuple):
    part: RecordRange
    rows: int  # that stay
    bits: bytes | None = None  # which rows of the whole block those are, unless all

    @property
    def share(self) -> float:
        return self.rows / (self.part.rows or 1)

    def mask(self) -> Mask | None:
        return None if self.bits is None else unpacked(self.bits, self.part.rows or 0)

    def cut(self, start: int, stop: int) -> "Block":
        """Of the rows that stay in a whole block, those from `start` up to `stop`."""
        first, end = start, stop
        if (mask := self.mask()) is not None:
            first, last = np.flatnonzero(mask)[[start, stop - 1]].tolist()
            end = last + 1
        part = self.part._replace(start=self.part.first + first, stop=self.part.first + end)
        return Block(part, stop - start, self.bits)


def read_blocks(
    wanted: Projection, blocks: Sequence[Block]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The rows that stay, each batch with the number of its block."""
    decoder, step = Decoder(wanted.layout), most_rows(len(wanted.layout.features))
    for number, block in enumerate(blocks):
        mask = block.mask()
        for run in read_runs([block.part], run_rows=step):
            chunk, start = Chunk.of([run]), run.frames.first - block.part.first
            if mask is not None:
                chunk = Chunk(chunk.runs, chunk.addresses[mask[start : start + len(chunk)]])
            if len(chunk):
                yield number, wanted.batch(chunk, chunk.decode(decoder))
