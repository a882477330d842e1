"""What each task is told, and what it reports back."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.publish import Staging
from pyspark_tfrecords.dataset.rejects import Reject, Rejects
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.dataset.writer import write_shards
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.inputs.source import Part
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.features import Layout
from pyspark_tfrecords.tasks import CancelledError

_POLL_SECONDS = 2


@dataclass(frozen=True)
class TaskReport:
    """Only reported shards are published, so retried and speculative attempts add nothing."""

    task: int
    shards: list[StagedShard]
    rejects: list[Reject]


@dataclass(frozen=True)
class Plan:
    staging: Staging
    layout: Layout
    options: WriteOptions

    def check_shared(self) -> None:
        if not self.staging.is_open():
            raise InfrastructureError(
                f"an executor cannot see {self.staging.location}, which the driver made. Write to "
                "storage that every machine shares, such as S3, HDFS or one network mount."
            )

    def write(self, task: int, read: Part, ways: int = 1) -> TaskReport:
        self.check_shared()
        rejects = Rejects(self.options.max_bad_rows)
        try:
            shards = write_shards(
                self._until_failure(read(rejects)),
                *(self.layout, self.options),
                lambda: self.staging.location / naming.staged_name(task),
                *(rejects, ways),
            )
        except DataError:
            self.staging.mark_failed()
            raise
        return TaskReport(task, shards, rejects.rows)

    def _until_failure(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Stop soon after any task has met bad data, wherever that task runs."""
        next_look = 0.0
        for batch in batches:
            if time.monotonic() > next_look:
                if self.staging.has_failed():
                    raise CancelledError
                next_look = time.monotonic() + _POLL_SECONDS
            yield batch
