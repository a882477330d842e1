"""The stream of datasets whose blocks have known row counts, alone or in a mix."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyspark_tfrecords.codec.compression import BLOCK_BYTES
from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.reading import StreamOptions
from pyspark_tfrecords.reading.blocks import Run, plan_ranges
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.feeds import Feed, Reader
from pyspark_tfrecords.reading.order import Order, Share, Span
from pyspark_tfrecords.reading.prefetch import Pool
from pyspark_tfrecords.reading.schedule import Mix, Part, Pass, Schedule, Stretch
from pyspark_tfrecords.reading.stored import StoredFile
from pyspark_tfrecords.reading.stream import SHUFFLE_BYTES, Stream
from pyspark_tfrecords.schema.features import Layout


class Source(NamedTuple):
    """A dataset, or one of a mix."""

    files: Sequence[StoredFile]
    weight: float = 1
    name: str = ""

    @property
    def inflated_size(self) -> int:
        return sum(file.inflated_size for file in self.files)


class CountedStream(Stream):
    steps: int

    def __init__(self, sources: Sequence[Source], layout: Layout, options: StreamOptions) -> None:
        super().__init__(layout, options)
        self._sources, self._mix = sources, Mix([source.weight for source in sources])
        self._ranges = [plan_ranges(source.files) for source in sources]
        self._orders = [self._order(number) for number in range(len(sources))]
        self._rows = [int(order.blocks.sum()) for order in self._orders]
        rows = sum(self._rows)
        self._schedule = Schedule(rows, self._batch, options.drop_remainder, *options.shard)
        self.steps = self._schedule.steps
        if len(sources) > 1:
            self._check_mix(options.shard[1])

    def _order(self, number: int) -> Order:
        options, share = self._options, self._mix.shares[number]
        blocks = np.array([part.size for part in self._ranges[number]], np.int64)
        size = max(self._sources[number].inflated_size, 1)
        rows = int(blocks.sum())
        window = options.shuffle_buffer or SHUFFLE_BYTES * rows // size
        return Order(
            blocks,
            (options.seed or 0, number) if options.shuffle else None,
            window_rows=max(round(window * share), 1),
            span_rows=max(round(BLOCK_BYTES * rows // size * share), 1),
            shares_blocks=size <= 2 * BLOCK_BYTES * len(blocks),
            redeals=not options.cache,  # or each worker would come to hold the whole dataset
        )

    def _check_mix(self, workers: int) -> None:
        for source, rows in zip(self._sources, self._rows, strict=True):
            if rows < workers:
                raise UsageError(
                    f"{source.name} has {rows:,} rows, so not each of {workers:,} workers can mix "
                    "it in. Leave it out, or use fewer workers."
                )

    def position(self, step: int) -> tuple[int, int]:
        return divmod(step, self.steps) if self.steps else (0, 0)

    def _chunks(self, pool: Pool, run: Pass, process: Part, done: int) -> Iterator[Chunk]:
        stretches = self._schedule.stretches(run, process, done)
        if len(self._sources) > 1:
            return self._mixed(pool, stretches)
        stretches, ahead = itertools.tee(stretches)
        spans = (
            span
            for epoch, part, start, stop in ahead
            for span in self._orders[0].spans(epoch, self._schedule.share(part), start, stop)
        )
        feed = self._feed(pool, 0, spans)
        return (chunk for s in stretches for chunk in self._cut(feed, s.stop - s.start))

    def _feed(self, pool: Pool, number: int, spans: Iterator[Span]) -> Feed:
        cache = self._cache
        if cache is None and self._sources[number].inflated_size <= BLOCK_BYTES:
            cache = {}  # a small dataset in a mix may go round many times a second
        reader = Reader(self._ranges[number], pool, cache)
        return Feed(reader.spans(spans, self._orders[number].span_rows))

    def _mixed(self, pool: Pool, stretches: Iterator[Stretch]) -> Iterator[Chunk]:
        """Each dataset goes round at its own pace, and carries on from one epoch to the next."""
        schedule, feed, last_part = self._schedule, None, None
        for epoch, part, start, stop in stretches:
            if feed is None or part != last_part:
                self._check_mix(schedule.workers * schedule.busy_parts(part.parts))
                row, feeds = epoch * stop + start, []
                for number, taken in enumerate(self._mix.taken(row)):
                    share = schedule.share_of(self._rows[number], part)
                    spans = _endless(self._orders[number], share, taken)
                    feeds.append(self._feed(pool, number, spans))
                feed, last_part = _MixedFeed(self._mix, feeds, row), part
            yield from self._cut(feed, stop - start)


def _endless(order: Order, share: Share, taken: int) -> Iterator[Span]:
    first, start = divmod(taken, share.rows)
    for epoch in itertools.count(first):
        yield from order.spans(epoch, share, start if epoch == first else 0, share.rows)


class _MixedFeed:
    def __init__(self, mix: Mix, feeds: Sequence[Feed], row: int) -> None:
        self._mix, self._feeds, self._row = mix, feeds, row

    def row_bytes(self) -> float:
        pairs = zip(self._feeds, self._mix.shares, strict=True)
        return sum(feed.row_bytes() * share for feed, share in pairs)

    def take(self, rows: int) -> Chunk:
        addresses, runs = np.empty(rows, np.int64), list[Run]()
        places = self._mix.places(self._row, self._row + rows)
        for feed, where in zip(self._feeds, places, strict=True):
            chunk = feed.take(len(where))
            addresses[where] = chunk.addresses
            runs += chunk.runs
        self._row += rows
        return Chunk(runs, addresses)
