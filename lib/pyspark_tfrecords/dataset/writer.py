"""The one way that rows become shards: Arrow batches in, rolled files out."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.rejects import Rejects
from pyspark_tfrecords.dataset.shard import ShardWriter, StagedShard
from pyspark_tfrecords.options.output import MAX_SHARD_BYTES, WriteOptions
from pyspark_tfrecords.records.encode import Encoder
from pyspark_tfrecords.records.features import Layout
from pyspark_tfrecords.records.flatten import BadRowsError, FlatBatch, flatten, show_row
from pyspark_tfrecords.records.framing import Frames
from pyspark_tfrecords.records.pieces import piece_bytes, pieces
from pyspark_tfrecords.tasks import checkpoint

_MOST_GROWTH = 1.15  # of bytes that do not compress
_COMPRESSOR_HOLDS = 1 << 20


class RollingWriter:
    """Writes pieces to one shard after another. A shard is opened only when it has a row."""

    def __init__(self, layout: Layout, options: WriteOptions, new: Callable[[], Location]) -> None:
        self._layout, self._options, self._new = layout, options, new
        self._open: ShardWriter | None = None
        self._done: list[StagedShard] = []

    def room(self) -> int:
        """About how many more encoded bytes fill the current shard."""
        limit = self._options.shard_limit
        if self._open is None:
            return limit
        ratio = self._open.uncompressed_bytes / max(self._open.stored_bytes, 1)
        return max(int((limit - self._open.stored_bytes) * min(ratio, 4) / 2), limit // 32)

    def write(self, flat: FlatBatch, frames: Frames) -> None:
        growth = len(frames.bytes) * _MOST_GROWTH + _COMPRESSOR_HOLDS
        if self._open and self._open.stored_bytes + growth > MAX_SHARD_BYTES:
            self.close()
        self._open = self._open or ShardWriter(self._new(), self._layout, self._options)
        self._open.write(flat, frames)
        if self._open.stored_bytes >= self._options.shard_limit:
            self.close()

    def close(self) -> list[StagedShard]:
        if self._open:
            self._done.append(self._open.close())
            self._open = None
        return self._done


def write_shards(
    batches: Iterable[pa.RecordBatch],
    layout: Layout,
    options: WriteOptions,
    new: Callable[[], Location],
    rejects: Rejects,
    ways: int = 1,
) -> list[StagedShard]:
    """Write the batches to files named by `new`, dealing rows evenly to `ways` shards at once."""
    encoder = Encoder(layout)
    writers = [RollingWriter(layout, options, new) for _ in range(ways)]
    dealt = 0
    for piece in pieces(batches, layout, lambda: min(piece_bytes(layout), writers[0].room())):
        checkpoint(piece.num_rows)
        share, extra = divmod(piece.num_rows, ways)
        start = 0
        for turn in range(min(ways, piece.num_rows)):
            rows = share + (turn < extra)
            if encoded := _encode_good_rows(piece.slice(start, rows), layout, encoder, rejects):
                writers[(dealt + turn) % ways].write(*encoded)
            rejects.advance(rows)
            start += rows
        dealt += extra
    return [shard for writer in writers for shard in writer.close()]


def _encode_good_rows(
    piece: pa.RecordBatch, layout: Layout, encoder: Encoder, rejects: Rejects
) -> tuple[FlatBatch, Frames] | None:
    numbers = np.arange(piece.num_rows)
    while piece.num_rows:
        try:
            flat = flatten(piece, layout)
            return flat, encoder.encode(flat)
        except BadRowsError as bad:
            for row in bad.rows.tolist():
                place = rejects.place_of(int(numbers[row]))
                rejects.add(place, bad.explain(piece, row), show_row(piece, row))
            good = np.delete(np.arange(piece.num_rows), bad.rows)
            piece, numbers = piece.take(good), numbers[good]
    return None
