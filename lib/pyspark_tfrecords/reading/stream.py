"""A pass over a dataset in threads: read and inflate, shuffle, regroup, decode.

Rows are shuffled as whole records, before they are decoded, so that is a plain copy of bytes.
The order depends on the seed and the data alone, never on the number of threads.
"""

import functools
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pyspark_tfrecords.codec.arrow.rebatch import batch_bytes_for
from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.framing import DamagedError, Frames, copy_frames
from pyspark_tfrecords.codec.values import Values, most_rows, offsets_of
from pyspark_tfrecords.dataset.shard_file import located
from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.jit.kernels import Ints
from pyspark_tfrecords.options.reading import StreamOptions
from pyspark_tfrecords.reading.blocks import Run, plan_ranges, read_runs, share_of
from pyspark_tfrecords.reading.opening import StoredFile
from pyspark_tfrecords.reading.prefetch import interleave, map_ahead
from pyspark_tfrecords.schema.features import Layout

R = TypeVar("R")

SHUFFLE_BYTES = 128 << 20
_MIXED_FILES = 8
_MAX_CHUNK_BYTES = 2**32 - 1  # positions in a chunk are 32 bits
_LEAST_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Chunk:
    """Records in their final order: row i is record `records[i]` of `runs[sources[i]]`."""

    runs: Sequence[Run]
    sources: Ints
    records: Ints
    sizes: Ints

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: Any) -> "Chunk":
        return Chunk(self.runs, self.sources[rows], self.records[rows], self.sizes[rows])

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Chunk":
        counts = [len(run.frames) for run in runs]
        return cls(
            runs,
            np.repeat(np.arange(len(runs)), counts),
            np.concatenate([np.arange(count) for count in counts]),
            np.concatenate([np.diff(run.frames.edges) for run in runs]),
        )

    def gather(self) -> Frames:
        first, sources = int(self.records[0]), self.sources
        if (sources == sources[0]).all() and (np.diff(self.records) == 1).all():
            frames = self.runs[sources[0]].frames.slice(first, first + len(self))
            return Frames(frames.data, frames.edges)
        edges = offsets_of(self.sizes)
        if edges[-1] > _MAX_CHUNK_BYTES:
            raise UsageError("a batch takes more than 4 GiB. Use a smaller batch_size.")
        out = np.empty(edges[-1], np.uint8)
        order = np.argsort(sources.astype(np.min_scalar_type(len(self.runs))), kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1):
            source = self.runs[sources[rows[0]]].frames
            copy_frames(out, edges[rows], source.data, source.edges, self.records[rows])
        return Frames(out, edges)

    def decode(self, decoder: Decoder) -> list[Values]:
        try:
            return decoder.decode(self.gather())
        except DamagedError as error:
            raise self.blame(error, error.record or 0) from None

    def blame(self, error: DamagedError, row: int) -> Exception:
        run = self.runs[self.sources[row]]
        error.record = run.frames.first + int(self.records[row])
        return located(error, run.file)


class Stream:
    def __init__(
        self,
        files: Sequence[StoredFile],
        layout: Layout,
        options: StreamOptions,
        cache: bool = False,
    ) -> None:
        self._options, self._decoder = options, Decoder(layout)
        self._chunk_bytes = max(batch_bytes_for(layout), _LEAST_CHUNK_BYTES)
        self._chunk_rows = most_rows(len(layout.features))
        self._seed = secrets.randbits(63) if options.seed is None else options.seed
        self._cache: dict[int, list[Run]] | None = {} if cache else None
        self._ranges = plan_ranges(files)
        self.rows: int | None = None
        if all(file.rows is not None for file in files):
            total, count = sum(part.size for part in self._ranges), options.shard[1]
            self._ranges = share_of(self._ranges, *options.shard)
            self.rows = sum(part.size for part in self._ranges)
            if options.drop_remainder and options.batch_size:
                self.rows = total // count // options.batch_size * options.batch_size

    def read(self, epoch: int, finish: Callable[[Chunk, list[Values]], R]) -> Iterator[R]:
        """Yield `finish` of each decoded chunk, from threads. Only the last may split a batch."""
        return map_ahead(
            lambda chunk: finish(chunk, chunk.decode(self._decoder)), self._chunks(epoch)
        )

    def _runs(self, number: int) -> Iterator[Run]:
        if self._cache is None:
            yield from read_runs([self._ranges[number]])
        elif number in self._cache:
            yield from self._cache[number]
        else:
            runs, kept = itertools.tee(read_runs([self._ranges[number]]))
            yield from runs
            self._cache[number] = list(kept)

    def _chunks(self, epoch: int) -> Iterator[Chunk]:
        options, left = self._options, self.rows
        random = np.random.default_rng([self._seed, epoch, options.shard[0]])
        order = np.arange(len(self._ranges))
        if options.shuffle:
            random.shuffle(order)
        readers = (functools.partial(self._runs, number) for number in order.tolist())
        runs = interleave(readers, _MIXED_FILES if options.shuffle else 1)
        batch = options.batch_size or 1
        rest: Chunk | None = None
        for window in self._windows(runs):
            chunk = window[random.permutation(len(window))] if options.shuffle else window
            chunk = _joined(rest, chunk) if rest else chunk
            whole = len(chunk) // batch * batch
            if left is not None:
                whole = min(whole, left // batch * batch)
                left -= whole
            yield from self._cut(chunk[:whole], batch)
            rest = chunk[whole:]
        if rest and not options.drop_remainder:
            yield rest

    def _windows(self, runs: Iterable[Run]) -> Iterator[Chunk]:
        """The rows that are shuffled together, or with no shuffle just enough to be worth it."""
        options = self._options
        window_rows = options.shuffle_buffer or 2**62
        most_bytes = SHUFFLE_BYTES if options.shuffle else self._chunk_bytes // 2
        held: list[Run] = []
        rows = size = 0
        for file, frames in runs:
            while len(frames):
                taken = frames.slice(0, window_rows - rows)
                held.append(Run(file, taken))
                rows, size = rows + len(taken), size + len(taken.bytes)
                frames = frames.slice(len(taken), len(frames))
                if rows == window_rows or (size >= most_bytes and not options.shuffle_buffer):
                    yield Chunk.of(held)
                    held, rows, size = [], 0, 0
        if held:
            yield Chunk.of(held)

    def _cut(self, chunk: Chunk, batch: int) -> Iterator[Chunk]:
        """Cut a chunk into equal shares of whole batches, none too large in bytes or in rows."""
        batches = len(chunk) // batch
        by_size = round(int(chunk.sizes.sum()) / self._chunk_bytes)
        count = min(batches, max(1, by_size, -(-len(chunk) // self._chunk_rows)))
        for share in range(count):
            yield chunk[share * batches // count * batch : (share + 1) * batches // count * batch]


def _joined(first: Chunk, second: Chunk) -> Chunk:
    """Two chunks as one, keeping only those runs of `first` that it still uses."""
    used, sources = np.unique(first.sources, return_inverse=True)
    return Chunk(
        [*(first.runs[source] for source in used), *second.runs],
        np.concatenate([sources, second.sources + len(used)]),
        np.concatenate([first.records, second.records]),
        np.concatenate([first.sizes, second.sizes]),
    )
