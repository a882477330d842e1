"""Where a job's Spark work runs. No JVM is started until something needs one."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from pyspark_tfrecords.dataset.filesystem import PathLike, locate
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.resources import embedded_spark_size, usable_threads
from pyspark_tfrecords.spark.overrides import overriding
from pyspark_tfrecords.tasks import Runner, Threads, progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# For a Spark that we start. ORC's timestamps and legacy calendars follow the JVM's own zone.
_UTC = {
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.defaultJavaOptions": "-Duser.timezone=UTC",
    "spark.executor.defaultJavaOptions": "-Duser.timezone=UTC",
}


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


def storage_settings(options: dict[str, str]) -> Callable[[PathLike], Location]:
    """A data source cannot see the session's settings, so it takes `fs.*` out of its options."""
    settings = {name: options.pop(name) for name in list(options) if name.startswith("fs.")}
    return lambda path: locate(path, lambda name: settings.get(name.lower()))


def spark_url(location: Location, spark: "SparkSession") -> str:
    """Hadoop calls S3 `s3a`, except where a vendor has given it an `s3` of its own."""
    prefix, context = location.prefix or "file://", context_of(spark)
    if prefix == "s3://" and context and not context._jsc.hadoopConfiguration().get("fs.s3.impl"):
        prefix = "s3a://"
    return prefix + location.path


def context_of(spark: "SparkSession") -> Any:
    """The SparkContext, or None over Spark Connect."""
    return None if "connect" in type(spark).__module__ else spark.sparkContext


def sql_settings(
    spark: "SparkSession", settings: Mapping[str, object]
) -> AbstractContextManager[None]:
    # Several Python objects may stand for one session of the JVM.
    session = spark if context_of(spark) is None else spark._jsparkSession
    return overriding(session, spark.conf, settings)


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
