"""What each task is told, and what it reports back."""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.rejects import Reject, Rejects
from pyspark_tfrecords.dataset.routing import Routing
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.writer import TaskWriter
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.export.modes import split_rule
from pyspark_tfrecords.inputs.selection import no_such_column
from pyspark_tfrecords.inputs.source import Part
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.records.features import Layout, mark_sparse, plan_layout
from pyspark_tfrecords.records.widen import widen
from pyspark_tfrecords.tasks import CancelledError
from pyspark_tfrecords.training.runtime import require_tensorflow

_POLL_SECONDS = 2


@dataclass(frozen=True)
class TaskReport:
    """Only reported shards are published, so retried and speculative attempts add nothing."""

    task: int
    shards: list[StagedShard]
    rejects: list[Reject]


def check_shared(staging: Staging) -> None:
    if not staging.is_open():
        raise InfrastructureError(
            f"an executor cannot see {staging.location}, which the driver made. Write to "
            "storage that every machine shares, such as S3, HDFS or one network mount."
        )


def check_fit(staging: Staging, options: WriteOptions) -> None:
    """Whether this machine can do a task's share of the run."""
    if options.verify != "none":
        require_tensorflow()
    check_shared(staging)
    (staging.location / f"probe-{naming.new_token()}").write(b"")


@dataclass(frozen=True)
class Plan:
    folder: Location
    staging: Staging
    layout: Layout
    routing: Routing
    options: WriteOptions

    def write(self, task: int, read: Part, ways: int = 1) -> TaskReport:
        check_shared(self.staging)
        staging_for = functools.cache(self._staging_for)

        def new(partition: str) -> Location:
            return staging_for(partition).location / naming.staged_name(task)

        writer = TaskWriter(self.layout, self.routing, self.options, new, ways)
        rejects = Rejects(self.options.max_bad_rows)
        try:
            shards = writer.write(self._until_failure(read(rejects)), rejects)
        except DataError:
            self.staging.mark_failed()
            raise
        return TaskReport(task, shards, rejects.rows)

    def _staging_for(self, partition: str) -> Staging:
        if not partition:
            return self.staging
        staging = Staging(self.folder / partition, self.staging.token)
        staging.open()
        return staging

    def _until_failure(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Stop soon after any task has met bad data, wherever that task runs."""
        next_look = 0.0
        for batch in batches:
            if time.monotonic() > next_look:
                if self.staging.has_failed():
                    raise CancelledError
                next_look = time.monotonic() + _POLL_SECONDS
            yield batch


def make_plan(
    folder: Location,
    staging: Staging,
    columns: Sequence[Column],
    unexported: Sequence[str],
    stored: Sequence[Column],
    options: WriteOptions,
) -> Plan:
    """`unexported` columns only route rows. `stored` are those of the dataset appended to."""

    def named(name: str) -> Column:
        found = [c for c in columns if c.name == name] or [
            c for c in columns if c.name.lower() == name.lower()
        ]
        if not found:
            raise no_such_column(name, [column.name for column in columns])
        return found[0]

    routing = Routing(
        tuple(map(named, options.partition_by)),
        split_rule(options),
        tuple(map(named, options.split_by)),
    )
    exported = [
        c for c in columns if c not in routing.partition_columns and c.name not in unexported
    ]
    layout = plan_layout(mark_sparse(exported, options.sparse), options)
    if stored:
        layout = plan_layout(widen(stored, layout.columns), options)
    return Plan(folder, staging, layout, routing, options)
