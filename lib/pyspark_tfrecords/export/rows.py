"""The rows that an export is handed, and how its plan is run over them."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyspark_tfrecords.dataset.manifest import Origin
from pyspark_tfrecords.dataset.versions import origin_of
from pyspark_tfrecords.export.shuffle import shuffled
from pyspark_tfrecords.inputs.source import InputSummary, Part, Source
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.spark_types import as_before, columns_from_spark
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.writing.plan import Plan, TaskReport
from pyspark_tfrecords.writing.rejects import Reject
from pyspark_tfrecords.writing.shuffle.steps import Sorted, sort_rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True, kw_only=True)
class Rows(ABC):
    input: InputSummary = InputSummary("memory", "direct")
    locations: Sequence[Location] = ()  # where the rows are stored, as far as that is known
    notes: Sequence[str] = ()  # what the user should know of how they were read
    unexported: Sequence[str] = ()  # columns that are there only to route rows by
    named: Sequence[Location] = ()  # the paths that were given for them, if not `locations`
    table: str | None = None

    @property
    def origin(self) -> Origin:
        return origin_of(self.input.format, self.named or self.locations, self.table)

    @property
    @abstractmethod
    def columns(self) -> tuple[Column, ...]: ...

    @abstractmethod
    def write(self, plan: Plan) -> list[TaskReport]: ...


@dataclass(frozen=True)
class SourceRows(Rows):
    """Rows that each task reads by itself."""

    source: Source
    runner: Runner

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.source.columns

    def write(self, plan: Plan) -> list[TaskReport]:
        if plan.options.shuffle:
            numbered = list(enumerate(self.source.parts_for(self.runner.slots)))
            sort = functools.partial(_sort_part, plan)
            return shuffled(plan, self.runner.map(sort, numbered), self.runner)
        if shards := plan.options.num_shards:
            # Each task writes as many shards as the next, so that they come out equal.
            counts = range(1, min(shards, self.source.max_parts) + 1)
            parts = self.source.cut(max(count for count in counts if shards % count == 0))
        else:
            parts = self.source.parts_for(self.runner.slots)
        ways, extra = divmod(shards or len(parts), max(len(parts), 1))
        tasks = [(task, part, ways + (task < extra)) for task, part in enumerate(parts)]
        return self.runner.map(functools.partial(_write_part, plan), tasks)


@dataclass(frozen=True)
class FrameRows(Rows):
    """Rows that Spark hands to the tasks, or to a connector."""

    frame: "DataFrame"
    rejected: Sequence[Reject] = ()  # before the rows became a DataFrame
    before: Sequence[Column] = ()  # what its columns were until then

    @property
    def columns(self) -> tuple[Column, ...]:
        return as_before(columns_from_spark(self.frame.schema.jsonValue()), self.before)

    def write(self, plan: Plan) -> list[TaskReport]:
        from pyspark_tfrecords.spark.jar import write_with_connector
        from pyspark_tfrecords.spark.runner import SparkRunner
        from pyspark_tfrecords.spark.write import hand_over

        frame, options = self.frame, plan.options
        if options.engine == "jar":
            reports = write_with_connector(frame, plan)
        elif options.shuffle:
            parts = hand_over(frame, functools.partial(sort_rows, plan))
            reports = shuffled(plan, parts, SparkRunner(frame.sparkSession))
        else:
            reports = hand_over(frame, plan.write, options.num_shards)
        return [TaskReport(-1, [], list(self.rejected)), *reports]


def _sort_part(plan: Plan, task: tuple[int, Part]) -> Sorted:
    return sort_rows(plan, *task)


def _write_part(plan: Plan, task: tuple[int, Part, int]) -> TaskReport:
    return plan.write(*task)
