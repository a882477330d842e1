"""Staging the rows of a rewrite. Each goes to the partition and the split that it came from."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.codec.arrow.arrays import arrow_array, numbers
from pyspark_tfrecords.codec.framing import Frames
from pyspark_tfrecords.export.shuffle import shuffled
from pyspark_tfrecords.inputs.source import Part
from pyspark_tfrecords.jit.kernels import Ints
from pyspark_tfrecords.maintenance.rewriting.blocks import read_blocks
from pyspark_tfrecords.maintenance.rewriting.sharding import Lot, Stretch
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.writing.plan import Plan, Read, TaskReport
from pyspark_tfrecords.writing.rejects import Rejects
from pyspark_tfrecords.writing.routing import Routing
from pyspark_tfrecords.writing.shard_writer import StagedShard
from pyspark_tfrecords.writing.shuffle.steps import Sorted, sort_rows

PLACE = Column("tfrecords/place", "int64")  # the number of a row's lot

# Runs a task on the number and the rows of each stretch.
Deal = Callable[[Callable[[int, Read], Any]], list[Any]]
_Picks = Sequence[tuple[str, str]]  # the name of each column, and its new name


@dataclass(frozen=True)
class Placing(Routing):
    key_columns: tuple[Column, ...] = (PLACE,)
    places: Sequence[tuple[str, str]] = ()  # the partition and the split of each lot

    def partitions(self, batch: pa.RecordBatch) -> tuple[Ints, list[str]]:
        return self._part(batch, 0)

    def splits(self, batch: pa.RecordBatch, frames: Frames) -> tuple[Ints, list[str]]:
        return self._part(batch, 1)

    def _part(self, batch: pa.RecordBatch, side: int) -> tuple[Ints, list[str]]:
        lots, rows = np.unique(numbers(batch[PLACE.name]), return_inverse=True)
        names = [self.places[lot][side] for lot in lots.tolist()]
        distinct = list(dict.fromkeys(names))
        return np.array(list(map(distinct.index, names)))[rows], distinct


def parts_of(wanted: Projection, picks: _Picks, stretches: Sequence[Stretch]) -> list[Part]:
    """For each stretch, its rows with the picked columns and their place."""
    return [functools.partial(_read, wanted, picks, stretch) for stretch in stretches]


def _read(
    wanted: Projection, picks: _Picks, stretch: Stretch, _: Rejects
) -> Iterator[pa.RecordBatch]:
    for _number, batch in read_blocks(wanted, stretch.blocks):
        place = arrow_array(np.full(batch.num_rows, stretch.place))
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = {name: arrays[source] for source, name in picks}
        yield pa.RecordBatch.from_pydict(columns | {PLACE.name: place})


def dealt_directly(parts: Sequence[Part], runner: Runner) -> Deal:
    return lambda task: runner.map(functools.partial(_run, task), list(enumerate(parts)))


def _run(task: Callable[[int, Read], Any], item: tuple[int, Part]) -> Any:
    return task(*item)


def stage_rows(
    plan: Plan, lots: Sequence[Lot], stretches: Sequence[Stretch], deal: Deal, runner: Runner
) -> list[StagedShard]:
    plan = replace(plan, routing=Placing(places=[(lot.partition, lot.split) for lot in lots]))
    if plan.options.shuffle:
        shards = [lots[stretch.place].shards for stretch in stretches]
        reports = _shuffle(plan, deal(functools.partial(sort_rows, plan)), shards, runner)
    else:
        sizes = [stretch.shard_rows for stretch in stretches]
        reports = sorted(deal(functools.partial(_write, plan, sizes)), key=lambda one: one.task)
    return [shard for report in reports for shard in report.shards]


def _write(plan: Plan, sizes: Sequence[int], task: int, read: Read) -> TaskReport:
    # A window function in --select makes other tasks than there are stretches.
    options = replace(plan.options, shard_rows=sizes[task % len(sizes)])
    return replace(plan, options=options).write(task, read)


def _shuffle(
    plan: Plan, parts: Sequence[Sorted], shards: Sequence[int], runner: Runner
) -> list[TaskReport]:
    """One shuffle makes equally many shards of each lot, so there is one for each such number."""
    if plan.options.shard_rows:
        return shuffled(plan, parts, runner)
    by_count = defaultdict(list)
    for part in parts:
        by_count[shards[part.task % len(shards)]].append(part)
    plans = {
        count: replace(plan, options=replace(plan.options, shard_size=None, num_shards=count))
        for count in by_count
    }
    return [report for n, its in by_count.items() for report in shuffled(plans[n], its, runner)]
