"""What an export is handed: rows, and a way to run the plan's tasks over them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pyspark_tfrecords.inputs.source import InputSummary, Part, Source
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.write.plan import Plan, TaskReport


class Rows(Protocol):
    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def locations(self) -> Sequence[Location]:
        """Where the rows are stored, as far as that is known."""

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know of how the rows were read."""

    @property
    def unexported(self) -> Sequence[str]:
        """Columns that are there only to route rows by."""

    @property
    def input(self) -> InputSummary: ...

    def write(self, plan: Plan) -> list[TaskReport]: ...


@dataclass(frozen=True)
class SourceRows:
    """Rows that each task reads by itself."""

    source: Source
    runner: Runner
    locations: Sequence[Location] = ()
    unexported: Sequence[str] = ()
    notes: Sequence[str] = ()
    input: InputSummary = InputSummary("memory", "direct")

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.source.columns

    def write(self, plan: Plan) -> list[TaskReport]:
        if shards := plan.options.num_shards:
            # Each task writes as many shards as the next, so that they come out equal.
            counts = range(1, min(shards, self.source.max_parts) + 1)
            parts = self.source.cut(max(count for count in counts if shards % count == 0))
        else:
            parts = self.source.parts_for(self.runner.slots)
        ways, extra = divmod(shards or len(parts), max(len(parts), 1))
        tasks = [(task, part, ways + (task < extra)) for task, part in enumerate(parts)]
        return self.runner.map(functools.partial(_write_part, plan), tasks)


def _write_part(plan: Plan, task: tuple[int, Part, int]) -> TaskReport:
    return plan.write(*task)
