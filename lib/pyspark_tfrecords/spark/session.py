"""A Spark session's settings, and its spelling of paths."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from pyspark_tfrecords.spark.overrides import overriding
from pyspark_tfrecords.storage.filesystem import PathLike, locate
from pyspark_tfrecords.storage.location import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# For a Spark that we start. ORC's timestamps and legacy calendars follow the JVM's own zone.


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
