"""Where a job's Spark work runs. No JVM is started until something needs one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.resources import embedded_spark_size, usable_threads
from pyspark_tfrecords.spark.session import context_of
from pyspark_tfrecords.storage.filesystem import PathLike, locate
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, Threads, progress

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
        self._given = spark is not None
        self._master: str | None = None
        self._verbose = self._started = False

    @classmethod
    @contextmanager
    def for_command(cls, master: str | None, verbose: bool) -> Iterator["Cluster"]:
        cluster = cls(_running_session())
        cluster._master, cluster._verbose = master, verbose
        cluster._given |= bool(master) or is_submitted()
        try:
            yield cluster
        finally:
            if cluster._started:
                cluster.spark.stop()

    @property
    def spark(self) -> "SparkSession":
        if self._spark is None:
            progress.get().stage("start Spark")
            self._spark = _start(self._master, self._verbose)
            self._started = True
        return self._spark

    def runner(self) -> Runner:
        """Runs tasks that need no JVM themselves."""
        if not self._given:
            # Once started, Spark and its workers hold memory that threads would have had.
            return Threads(
                lambda: embedded_spark_size().cores if self._started else usable_threads()
            )
        from pyspark_tfrecords.spark.runner import SparkRunner

        return SparkRunner(self.spark)

    def verifier(self) -> Runner:
        """On one machine, threads share one TensorFlow where each worker would load its own."""
        runner = self.runner()
        if self._given and self.is_local:
            return Threads(min(runner.slots, usable_threads()))
        return runner

    @property
    def is_embedded(self) -> bool:
        return not self._given

    @property
    def is_local(self) -> bool:
        context = context_of(self.spark)
        return context is not None and context.master.partition("[")[0] == "local"

    @cached_property
    def _hadoop(self) -> Any:
        return self.spark._jsparkSession.sessionState().newHadoopConf()

    def setting(self, name: str) -> str | None:
        """One of Hadoop's."""
        if not self._given:
            return None
        if context_of(self.spark) is None:
            conf = self.spark.conf
            return conf.get(name, None) or conf.get(f"spark.hadoop.{name}", None)
        if name.endswith(("key", "token")):  # these may be in a credential store
            secret = self._hadoop.getPassword(name)
            return None if secret is None else "".join(secret)
        return cast(str | None, self._hadoop.get(name))

    def locate(self, path: PathLike) -> Location:
        """With Spark's storage settings: its default filesystem, and its access to S3."""
        return locate(path, self.setting)

    def unused_connector(self) -> list[str]:
        """A note for the summary, if Spark is running with a connector jar."""
        if self._spark is None:
            return []
        from pyspark_tfrecords.spark.connectors import find_connector

        if not (found := find_connector(self._spark)):
            return []
        return [f"{found.name} is on the classpath, unused; --engine jar would use it"]


def _running_session() -> "SparkSession | None":
    module = sys.modules.get("pyspark.sql")
    return module.SparkSession.getActiveSession() if module else None


def _start(master: str | None, verbose: bool) -> "SparkSession":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    settings: dict[str, Any] = {} if verbose else {"spark.log.level": "OFF"}
    if not is_submitted():
        settings |= _UTC
    if master or not is_submitted():
        settings |= {"spark.app.name": "tfrecords", "spark.ui.showConsoleProgress": "false"}
        settings |= {"spark.master": master} if master else _embedded_settings()
        if settings["spark.master"].startswith("local"):
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return SparkSession.builder.config(map=settings).getOrCreate()
    except PySparkRuntimeError as error:
        raise InfrastructureError(
            f"Spark did not start: {error} It needs Java 17 or later, on PATH or in JAVA_HOME."
        ) from None


def _embedded_settings() -> dict[str, str]:
    size = embedded_spark_size()
    return {
        "spark.master": f"local[{size.cores}]",
        "spark.driver.memory": f"{size.heap_bytes >> 20}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
