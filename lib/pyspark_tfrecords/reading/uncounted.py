"""The stream of files that have no manifest and have not been scanned.

Workers get whole files, so the length of a worker's epoch is known only by reading it.
"""

import functools
from collections.abc import Iterator, Sequence

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.reading import StreamOptions
from pyspark_tfrecords.reading.blocks import RecordRange, plan_ranges, read_runs
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.feeds import Feed, Reader
from pyspark_tfrecords.reading.order import deal_whole, key_of
from pyspark_tfrecords.reading.prefetch import Pool
from pyspark_tfrecords.reading.schedule import WHOLE, Part, Pass, Schedule
from pyspark_tfrecords.reading.stored import StoredFile
from pyspark_tfrecords.reading.stream import SHUFFLE_BYTES, Stream
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.tasks import Threads

_EMPTY_FILE_BYTES = 64  # a compressed file may be this large and hold no record
_ALL = 2**62


def can_go_uncounted(files: Sequence[StoredFile], options: StreamOptions) -> bool:
    """Whether there is a file for each worker, and no need to even out their epochs.

    Files that are dealt afresh would give each epoch another length, and Keras cuts all epochs to
    the length of the first.
    """
    is_redealt = options.shuffle and not options.cache
    must_be_even = (options.drop_remainder or is_redealt) and options.epochs != -1
    return (workers := options.shard[1]) == 1 or (_with_rows(files) >= workers and not must_be_even)


def _with_rows(files: Sequence[StoredFile]) -> int:
    return sum(file.size > _EMPTY_FILE_BYTES for file in files)


class UncountedStream(Stream):
    def __init__(self, files: Sequence[StoredFile], layout: Layout, options: StreamOptions) -> None:
        super().__init__(layout, options)
        self._ranges = plan_ranges(files)
        self._most_parts = max(_with_rows(files) // options.shard[1], 1)
        self._counts: dict[int, int] = {}

    def _key(self, *numbers: int) -> int | None:
        return key_of(self._options.seed or 0, *numbers) if self._options.shuffle else None

    def _dealt(self, epoch: int, part: Part) -> list[int]:
        index, workers = self._options.shard
        index, workers = index * part.parts + part.number, workers * part.parts
        key = self._key(0 if self._options.cache and workers > 1 else epoch)
        return deal_whole([one.stored_bytes for one in self._ranges], key, index, workers)

    def _length(self, part: Part, epoch: int) -> int:
        dealt = self._dealt(epoch, part)
        new = [block for block in dealt if block not in self._counts]
        found = Threads().map(_count, [self._ranges[block] for block in new])
        self._counts.update(zip(new, found, strict=True))
        rows = sum(self._counts[block] for block in dealt)
        return Schedule(rows, self._batch, self._options.drop_remainder).steps

    def count_steps(self) -> None:
        if self._options.epochs != -1:
            self.steps = self._length(WHOLE, 0)

    def position(self, step: int) -> tuple[int, int]:
        return Pass(0, 0, None).after(step, functools.partial(self._length, WHOLE))[:2]

    def _chunks(self, pool: Pool, run: Pass, process: Part, done: int) -> Iterator[Chunk]:
        options = self._options
        if process.parts > 1 and options.step():
            raise UsageError(
                "start_step cannot be shared among DataLoader workers while the files' rows are "
                "not known. Resume with a StatefulDataLoader, or leave schema out from the start."
            )
        part = Part(process.number, min(process.parts, self._most_parts))
        if part.number >= part.parts:
            return
        run = run.after(done, functools.partial(self._length, part))
        reader = Reader(self._ranges, pool, self._cache)
        for epoch in run.epochs:
            key, dealt = self._key(epoch, options.shard[0], part.number), self._dealt(epoch, part)
            feed = Feed(reader.uncounted(dealt, key, options.shuffle_buffer, SHUFFLE_BYTES))
            skipped = run.step * self._batch if epoch == run.epoch else 0
            rows = sum(map(len, self._cut(feed, skipped)))
            for chunk in self._cut(feed, _ALL):
                rows += len(chunk)
                yield chunk
            if not rows and options.shard[1] * part.parts > 1:
                raise UsageError(
                    f"the files that worker {options.shard[0]} got in epoch {epoch} hold less than "
                    "a batch. Use fewer workers, or leave spec and schema out, so that rows are "
                    "counted and shared evenly."
                )
            if not rows:
                return


def _count(part: RecordRange) -> int:
    return sum(len(run.frames) for run in read_runs([part])) if part.rows is None else part.rows
