"""What each task is told, and what it reports back."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Origin
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import CancelledError
from pyspark_tfrecords.writing.rejects import Reject, Rejects
from pyspark_tfrecords.writing.routing import Routing
from pyspark_tfrecords.writing.shard_writer import StagedShard
from pyspark_tfrecords.writing.task_writer import TaskWriter

Read = Callable[[Rejects], Iterator[pa.RecordBatch]]

_POLL_SECONDS = 2


@dataclass(frozen=True)
class TaskReport:
    """Only reported shards are published, so retried and speculative attempts add nothing."""

    task: int
    shards: list[StagedShard]
    rejects: list[Reject]


def check_shared(staging: Staging) -> None:
    if not staging.is_open():
        raise not_shared(staging.location)


def not_shared(made: Location) -> InfrastructureError:
    return InfrastructureError(
        f"an executor cannot see {made}, which the driver made. Write to storage that every "
        "machine shares, such as S3, HDFS or one network mount."
    )


@dataclass(frozen=True)
class Plan:
    folder: Location
    staging: Staging
    layout: Layout
    routing: Routing
    options: WriteOptions
    origin: Origin | None = None

    def write(self, task: int, read: Read, ways: int = 1) -> TaskReport:
        writer = TaskWriter(self.layout, self.routing, self.options, self.shard_namer(task), ways)
        with self.reading(read) as (batches, rejects):
            return TaskReport(task, writer.write(batches, rejects), rejects.rows)

    @contextmanager
    def reading(self, read: Read) -> Iterator[tuple[Iterator[pa.RecordBatch], Rejects]]:
        """A task's batches and its bad rows. Bad data in the block stops the other tasks too."""
        check_shared(self.staging)
        rejects = Rejects(self.options.max_bad_rows)
        try:
            yield self._until_failure(read(rejects)), rejects
        except DataError:
            self.staging.mark_failed()
            raise

    def shard_namer(self, task: int) -> Callable[[str], Location]:
        """A function that names a new file for a partition."""
        staging_for = functools.cache(self._staging_for)
        return lambda partition: staging_for(partition).location / naming.staged_name(task)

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
