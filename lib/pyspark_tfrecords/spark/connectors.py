"""The JVM connectors that may be on Spark's classpath."""

from typing import NamedTuple

from pyspark.sql import SparkSession

from pyspark_tfrecords.spark.session import context_of


class Connector(NamedTuple):
    name: str
    source: str  # in full, since the short name `tfrecords` may be our own


SPARK_TFRECORD = Connector(
    "spark-tfrecord", "com.linkedin.spark.datasources.tfrecord.DefaultSource"
)
ORIGINAL = Connector(
    "spark-tensorflow-connector", "org.tensorflow.spark.datasources.tfrecords.DefaultSource"
)


def find_connector(spark: SparkSession) -> Connector | None:
    if (context := context_of(spark)) is None:
        return None
    # Jars given by --jars are known to the thread's loader, and not to Class.forName.
    loader = context._jvm.Thread.currentThread().getContextClassLoader()
    for connector in (SPARK_TFRECORD, ORIGINAL):
        if loader.getResource(connector.source.replace(".", "/") + ".class") is not None:
            return connector
    return None
