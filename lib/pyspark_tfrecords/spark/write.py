"""Writing a DataFrame: Spark hands each partition to the shard writer as Arrow batches."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark import TaskContext
from pyspark.sql import DataFrame

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.source import InputSummary
from pyspark_tfrecords.schema.columns import VECTORS, Column
from pyspark_tfrecords.schema.spark_types import columns_from_spark
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.runner import Batches, run_on
from pyspark_tfrecords.spark.session import context_of, sql_settings
from pyspark_tfrecords.spark.shuffle import shuffled
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.write.plan import Plan, TaskReport
from pyspark_tfrecords.write.rejects import Reject

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_BATCH_LIMIT = "spark.sql.execution.arrow.maxBytesPerBatch"
_UNBOUNDED = ("string", "binary", "array", "map", *VECTORS)


@dataclass(frozen=True)
class FrameRows:
    frame: DataFrame
    locations: Sequence[Location]
    notes: Sequence[str] = ()
    unexported: Sequence[str] = ()
    rejected: Sequence[Reject] = ()  # before the rows became a DataFrame
    input: InputSummary = InputSummary("dataframe", "spark")

    @property
    def columns(self) -> tuple[Column, ...]:
        return columns_from_spark(self.frame.schema.jsonValue())

    def write(self, plan: Plan) -> list[TaskReport]:
        with self.prepared(plan) as frame:
            reports = run_on(frame, functools.partial(write_partition, plan, self.frame.columns))
        return [TaskReport(-1, [], list(self.rejected)), *reports]

    @contextmanager
    def prepared(self, plan: Plan) -> Iterator[DataFrame]:
        """The frame in its final partitions, with Spark set to hand it over in modest batches."""
        # By position: Spark reads dots in a name as fields, and names that differ in case as one.
        frame = self.frame.toDF(*(f"c{position}" for position in range(len(self.frame.columns))))
        if plan.options.shuffle:
            frame = shuffled(frame, self.columns, plan.options.seed, plan.options.num_shards)
        elif plan.options.num_shards:
            frame = frame.repartition(plan.options.num_shards)
        with sql_settings(frame.sparkSession, batch_limits(self.frame)):
            yield frame


def batch_limits(frame: DataFrame) -> dict[str, int]:
    """Settings under which Spark hands this frame to Python in modest batches."""
    spark, columns = frame.sparkSession, columns_from_spark(frame.schema.jsonValue())
    parts = [part for column in columns for part in column.walk()]
    current = int(spark.conf.get(_BATCH_ROWS) or 0)
    if not any(part.type in _UNBOUNDED for part in parts):
        rows = max(_BATCH_BYTES // (8 * len(parts)), 1)
    elif spark.version.startswith("3."):
        # Spark 3.5 counts only rows, so leave room for rows of a megabyte.
        rows = 64 if any(part.type == "binary" for part in parts) else max(128, 4 * len(parts))
    else:
        return {_BATCH_LIMIT: _BATCH_BYTES}
    # To keep to any other limit in bytes, Spark sizes every column after every row.
    return {_BATCH_ROWS: min(rows, current) if current > 0 else rows, _BATCH_LIMIT: 2**31 - 1}


def write_partition(plan: Plan, names: list[str], batches: Batches) -> TaskReport:
    context = TaskContext.get()
    task = context.partitionId() if context else 0
    return plan.write(task, lambda _: (batch.rename_columns(names) for batch in batches))


def input_files(frame: DataFrame, cluster: Cluster) -> list[Location]:
    """The files that a DataFrame reads, on the filesystems that we can reach too."""

    @functools.cache
    def top(url: str) -> Location | None:
        try:
            return cluster.locate(url)
        except (UsageError, OSError):
            return None

    parts = (re.fullmatch(r"(\w+:(?://[^/]*)?/)(.*)", url, re.S) for url in _input_urls(frame))
    files = (root / unquote(part[2]) for part in parts if part and (root := top(part[1])))
    return sorted(files, key=str)


def _input_urls(frame: DataFrame) -> list[str]:
    if (context := context_of(frame.sparkSession)) is None:
        return frame.inputFiles()
    # `inputFiles` would take two calls to the JVM for each file.
    urls = context._jvm.scala.Predef.genericWrapArray(frame._jdf.inputFiles())
    return str(urls.mkString("\n")).split("\n")
