"""Spark with the connector jars that `make jars` fetched."""

import functools
import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import DataFrame, SparkSession

import pyspark_tfrecords as tfr

GZIP = "org.apache.hadoop.io.compress.GzipCodec"
_SCALA = "2.12" if pyspark.__version__.startswith("3.") else "2.13"
_JARS = Path(__file__).parent.parent / "jars"
_FASTEST_FIRST = {
    f"spark-tfrecord_{_SCALA}-0.7.0.jar": "com.linkedin.spark.datasources.tfrecord",
    f"spark-tensorflow-connector_{_SCALA}-1.15.0.jar": "org.tensorflow.spark.datasources.tfrecords",
}
JAR, JAR_FORMAT = next((_JARS / n, p) for n, p in _FASTEST_FIRST.items() if (_JARS / n).exists())


def new_session() -> SparkSession:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.master": "local[*]",
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.jars": str(JAR),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


@functools.cache
def spark() -> SparkSession:
    session = new_session()
    if not session.version.startswith("3."):
        tfr.register(session)
    return session


def jar_write(frame: DataFrame, path: str, record_type: str = "Example") -> None:
    frame.write.format(JAR_FORMAT).options(codec=GZIP, recordType=record_type).save(path)
