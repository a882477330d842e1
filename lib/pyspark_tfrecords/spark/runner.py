"""Running our tasks on Spark's executors, through `mapInArrow` so that Spark Connect works too."""

import functools
import gc
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from pyspark_tfrecords.spark.failures import attempt, our_errors, unwrap
from pyspark_tfrecords.spark.probe import probe
from pyspark_tfrecords.spark.session import context_of, sql_settings
from pyspark_tfrecords.tasks import SILENT, progress

T = TypeVar("T")
R = TypeVar("R")
Batches = Iterator[pa.RecordBatch]

_UNKNOWN_SLOTS = 16
_PAGE_CHECKSUMS = {"parquet.page.verify-checksum.enabled": "true"}


class SparkRunner:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    @functools.cached_property
    def slots(self) -> int:
        if (context := context_of(self._spark)) is None:
            return _UNKNOWN_SLOTS
        # Executors that were asked for may not have registered yet.
        conf = context.getConf()
        asked = int(conf.get("spark.executor.instances", "0"))
        cores = int(conf.get("spark.executor.cores", "1"))
        return max(int(context.defaultParallelism), asked * cores)

    def probe(self, check: Callable[[], None]) -> None:
        progress.get().stage("probe executors")
        probe(numbered(self._spark, self.slots), check)

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if not items:
            return []
        run = functools.partial(_run_item, task, items)
        return [result for _, result in sorted(run_on(numbered(self._spark, len(items)), run))]


def numbered(spark: SparkSession, count: int) -> DataFrame:
    """A DataFrame whose partition i holds the one number i."""
    return spark.range(0, count, 1, max(count, 1))


def _run_item(task: Callable[[T], R], items: Sequence[T], batches: Batches) -> tuple[int, R]:
    (number,) = (number for batch in batches for number in batch[0].to_pylist())
    return number, task(items[number])


def run_on(frame: DataFrame, task: Callable[[Batches], R]) -> list[R]:
    """Run `task` over the batches of each partition, and collect what it returns."""

    def run(batches: Any) -> Batches:
        result = pickle.dumps(attempt(task, batches))
        freeze_gc()
        yield pa.record_batch([pa.array([result], pa.binary())], ["result"])

    with running_job(frame.sparkSession):
        rows = frame.mapInArrow(run, "result binary").collect()
    return unwrap([pickle.loads(row.result) for row in rows])


@functools.cache
def freeze_gc() -> None:
    """Call after a task. Spark collects all garbage after each one, which takes longer than a
    small task once Numba is loaded, so what has lived until now is left out of that."""
    gc.collect()
    gc.freeze()


@contextmanager
def running_job(spark: SparkSession) -> Iterator[None]:
    """Around a Spark job: check Parquet's page checksums, show progress, and restore our errors."""
    with our_errors(), sql_settings(spark, _PAGE_CHECKSUMS), _watching(spark):
        yield


@contextmanager
def _watching(spark: SparkSession) -> Iterator[None]:
    """Pass Spark's count of finished tasks on to whoever shows progress."""
    listener, context, stop = progress.get(), context_of(spark), threading.Event()
    if listener is SILENT or context is None:
        yield
        return

    def watch() -> None:
        tracker = context.statusTracker()
        while not stop.wait(0.5):
            if stages := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
                listener.tasks(stages[-1].numCompletedTasks, stages[-1].numTasks)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
