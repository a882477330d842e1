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
from pyspark.sql import functions as sql

from pyspark_tfrecords.errors import InfrastructureError, abridge
from pyspark_tfrecords.spark import jvm
from pyspark_tfrecords.spark.failures import attempt, our_errors, unwrap
from pyspark_tfrecords.spark.session import sql_settings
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
        return jvm.task_slots(self._spark) or _UNKNOWN_SLOTS

    def probe(self, check: Callable[[], None]) -> None:
        """Run `check` in every slot, to find unfit executors before any heavy work."""
        progress.get().stage("probe executors")
        run = sql.udf(_probe_task(pickle.dumps(check)), "string", useArrow=False)
        results = numbered(self._spark, self.slots).select(run("id")).collect()
        if failures := dict.fromkeys(row[0] for row in results if row[0]):
            raise InfrastructureError(f"executors are not ready. {abridge(failures, 3)}")

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if not items:
            return []
        run = functools.partial(_run_item, task, items)
        return [result for _, result in sorted(run_on(numbered(self._spark, len(items)), run))]


def _probe_task(payload: bytes) -> Callable[[int], str | None]:
    # This travels as code and uses the standard library alone, since ours may be missing there.
    def run(_: int) -> str | None:
        import socket
        import sys
        import time

        time.sleep(0.2)  # so that one quick executor does not take every task
        try:
            import pandas  # noqa: F401 - mapInArrow needs it

            pickle.loads(payload)()
        except ImportError as error:
            return (
                f"{socket.gethostname()}: {sys.executable} cannot import {error.name}. Install "
                "pyspark-tfrecords there, or ship it with --archives (see `make dist`)."
            )
        except Exception as error:
            return f"{socket.gethostname()}: {error}"
        return None

    return run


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
    """Exempt the objects that are alive now from garbage collection. Call it after a task: Spark
    collects after each one, which takes longer than a small task once Numba is loaded."""
    gc.collect()
    gc.freeze()


@contextmanager
def running_job(spark: SparkSession) -> Iterator[None]:
    """Check Parquet's page checksums, show progress and restore our errors, around a Spark job."""
    listener, stop = progress.get(), threading.Event()

    def watch() -> None:
        while not stop.wait(0.5):
            if counts := jvm.stage_progress(spark):
                listener.tasks(*counts)

    if listener is not SILENT:
        threading.Thread(target=watch, daemon=True).start()
    try:
        with our_errors(), sql_settings(spark, _PAGE_CHECKSUMS):
            yield
    finally:
        stop.set()
