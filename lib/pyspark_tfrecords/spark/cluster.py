"""Where a job's Spark work runs. No JVM is started until something needs one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyspark_tfrecords.errors import InfrastructureError, UsageError
from pyspark_tfrecords.resources import embedded_spark_size, usable_threads
from pyspark_tfrecords.spark import jvm
from pyspark_tfrecords.spark.java import java_advice
from pyspark_tfrecords.storage.filesystem import PathLike, locate
from pyspark_tfrecords.storage.hadoop_settings import Settings, no_settings
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, Threads, progress

# For a Spark that we start. ORC's timestamps and legacy calendars follow the JVM's own zone.
_UTC = {
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.defaultJavaOptions": "-Duser.timezone=UTC",
    "spark.executor.defaultJavaOptions": "-Duser.timezone=UTC",
}

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ


class Cluster:
    """The caller's Spark if there is one; else this machine, with an embedded Spark on demand."""

    def __init__(self, spark: "SparkSession | None" = None) -> None:
        self._spark = spark
        self.is_embedded = spark is None
        self._master: str | None = None
        self._verbose = self._started = self._may_start = False

    @classmethod
    @contextmanager
    def for_command(cls, master: str | None, verbose: bool) -> Iterator["Cluster"]:
        cluster = cls(_running_session())
        cluster._master, cluster._verbose, cluster._may_start = master, verbose, True
        cluster.is_embedded &= not (master or is_submitted())
        try:
            yield cluster
        finally:
            if cluster._started:
                cluster.spark.stop()

    @property
    def spark(self) -> "SparkSession":
        if self._spark is None:
            if not self._may_start:  # a library must not configure its caller's JVM
                raise UsageError("a filter or an expression needs Spark. Pass spark=.")
            progress.get().stage("start Spark")
            self._spark = _start(self._master, self._verbose)
            self._started = True
        return self._spark

    def runner(self) -> Runner:
        """The runner for tasks that need no JVM themselves: the caller's Spark, else threads."""
        if self.is_embedded:
            # Once started, Spark and its workers hold memory that threads would have had.
            return Threads(
                lambda: embedded_spark_size().cores if self._started else usable_threads()
            )
        from pyspark_tfrecords.spark.runner import SparkRunner

        return SparkRunner(self.spark)

    def verifier(self) -> Runner:
        """The runner for verification: on one machine threads, which share one TensorFlow."""
        runner = self.runner()
        if not self.is_embedded and jvm.is_local(self.spark):
            return Threads(min(runner.slots, usable_threads()))
        return runner

    @cached_property
    def hadoop_settings(self) -> Settings:
        return no_settings if self.is_embedded else jvm.hadoop_settings(self.spark)

    def locate(self, path: PathLike) -> Location:
        """Resolve a path as Spark would, with its default filesystem and its access to S3."""
        return locate(path, self.hadoop_settings)

    def unused_connector(self) -> list[str]:
        """A note for the summary, if Spark is running with a connector jar."""
        with suppress(UsageError):  # the session would not allow the jar engine
            if self._spark is not None and (found := jvm.find_connector(self._spark)):
                return [f"{found} is on the classpath, unused; --engine jar would use it"]
        return []


def _running_session() -> "SparkSession | None":
    module = sys.modules.get("pyspark.sql")
    return module.SparkSession.getActiveSession() if module else None


def _start(master: str | None, verbose: bool) -> "SparkSession":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    settings: dict[str, Any] = {}
    if not is_submitted():  # else the log and the time zone are for whoever submitted it to set
        settings |= _UTC if verbose else _UTC | {"spark.log.level": "OFF"}
    if master or not is_submitted():
        settings |= {"spark.app.name": "tfrecords", "spark.ui.showConsoleProgress": "false"}
        settings |= {"spark.master": master} if master else _embedded_settings()
        if settings["spark.master"].startswith("local"):
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return SparkSession.builder.config(map=settings).getOrCreate()
    except PySparkRuntimeError as error:
        raise InfrastructureError(f"Spark did not start: {error} {java_advice()}") from None


def _embedded_settings() -> dict[str, str]:
    size = embedded_spark_size()
    return {
        "spark.master": f"local[{size.cores}]",
        "spark.driver.memory": f"{size.heap_bytes >> 20}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
