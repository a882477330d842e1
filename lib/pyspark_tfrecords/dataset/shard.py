"""Writing one shard, and keeping account of what went into it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Block, Shard
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.compression import HEADER_BYTES, Compressor
from pyspark_tfrecords.records.crc import crc32c
from pyspark_tfrecords.records.features import Feature, Layout
from pyspark_tfrecords.records.flatten import FlatBatch, Path
from pyspark_tfrecords.records.framing import Frames
from pyspark_tfrecords.records.statistics import Statistics, merge_statistics
from pyspark_tfrecords.records.values import Digest, Observations, statistics_of

BLOCK_BYTES = 8 << 20
_STEP_BYTES = 1 << 20  # compressed, summed and written while still in cache


@dataclass(frozen=True)
class StagedShard:
    location: Location
    shard: Shard
    features: tuple[Feature, ...]  # with what was seen of them in this shard
    digests: tuple[str, ...] | None  # one for each feature
    vector_sizes: dict[Path, int]


class ShardWriter:
    def __init__(self, location: Location, layout: Layout, options: WriteOptions) -> None:
        self._location, self._layout = location, layout
        self._compressor = Compressor(options.compression, options.level)
        self._file = location.create()
        self._crc = self._block_rows = self._block_bytes = 0
        self._block_offset = HEADER_BYTES[options.compression]
        self._blocks: list[Block] = []
        self._observations = Observations()
        self._digests = [Digest() for _ in layout.features]
        self._statistics: list[Statistics | None] = [None] * len(layout.features)
        self._vector_sizes: dict[Path, int] = {}
        self.stored_bytes = self.uncompressed_bytes = 0

    def write(self, flat: FlatBatch, frames: Frames) -> None:
        self._observations.add(flat.lengths)
        for position, feature in enumerate(self._layout.features):
            self._digests[position].add(values := flat.values[position])
            seen = statistics_of(feature, values)
            self._statistics[position] = merge_statistics(self._statistics[position], seen)
        for path, size in flat.vector_sizes.items():
            self._vector_sizes[path] = max(size, self._vector_sizes.get(path, 0))
        while len(frames):
            if self._block_bytes >= BLOCK_BYTES:
                self._end_block(self._compressor.end_block())
            room = BLOCK_BYTES - self._block_bytes
            rows = min(int(np.searchsorted(frames.edges, frames.edges[0] + room)), len(frames))
            self._add(frames.slice(0, rows))
            frames = frames.slice(rows, len(frames))

    def _add(self, frames: Frames) -> None:
        data = frames.bytes.data
        for start in range(0, len(data), _STEP_BYTES):
            self._store(self._compressor.compress(data[start : start + _STEP_BYTES]))
        self._block_rows += len(frames)
        self._block_bytes += len(data)
        self.uncompressed_bytes += len(data)

    def _store(self, data: Any) -> None:
        self._file.write(data)
        self._crc = crc32c(data, self._crc)
        self.stored_bytes += len(data)

    def _end_block(self, tail: bytes) -> None:
        self._store(tail)
        self._location.start_sync(self._file, self._block_offset)
        self._blocks.append(Block(self._block_offset, self._block_rows))
        self._block_offset, self._block_rows, self._block_bytes = self.stored_bytes, 0, 0

    def close(self) -> StagedShard:
        self._end_block(self._compressor.finish())
        self._file.close()
        self._location.sync()
        rows = sum(block.rows for block in self._blocks)
        shard = Shard(
            self._location.name,
            *(rows, self.stored_bytes, self._crc, self.uncompressed_bytes, tuple(self._blocks)),
        )
        seen = zip(self._observations.onto(self._layout.features), self._statistics, strict=True)
        features = tuple(replace(feature, statistics=statistics) for feature, statistics in seen)
        digests = tuple(digest.hexdigest() for digest in self._digests)
        return StagedShard(self._location, shard, features, digests, self._vector_sizes)
