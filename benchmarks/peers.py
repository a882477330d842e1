"""What we are timed beside: the connector jar, TensorFlow's own pipelines, and tfx-bsl."""

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyspark
from pyspark.sql import DataFrame, SparkSession

import pyspark_tfrecords as tfr
from benchmarks.harness import Measure, in_new_process
from pyspark_tfrecords.tf_support import tensorflow

GZIP = "org.apache.hadoop.io.compress.GzipCodec"
_SCALA = "2.12" if pyspark.__version__.startswith("3.") else "2.13"
_ROOT = Path(__file__).parent.parent
_JARS = _ROOT / "jars"
_FASTEST_FIRST = {
    f"spark-tfrecord_{_SCALA}-0.7.0.jar": "com.linkedin.spark.datasources.tfrecord",
    f"spark-tensorflow-connector_{_SCALA}-1.15.0.jar": "org.tensorflow.spark.datasources.tfrecords",
}
JAR, JAR_FORMAT = next((_JARS / n, p) for n, p in _FASTEST_FIRST.items() if (_JARS / n).exists())

SHUFFLE_ROWS = 10_000

_TENSORFLOW_HEAD = """
import sys, tensorflow as tf
message = getattr(tf.train, sys.argv[2])
for record in tf.data.TFRecordDataset(sys.argv[1], "GZIP").take(5):
    print(message.FromString(record.numpy()))
"""
_JAR_THEN_TENSORFLOW = """
import glob, sys
from benchmarks.peers import jar_write, new_session
jar_write(new_session().read.parquet(sys.argv[1]), sys.argv[2])
import tensorflow as tf
assert sum(1 for _ in tf.data.TFRecordDataset(glob.glob(sys.argv[2] + "/part-*"), "GZIP"))
"""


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


def jar_then_tensorflow(source: Path, out: Path) -> Measure:
    return in_new_process(sys.executable, "-c", _JAR_THEN_TENSORFLOW, source, out)


def tensorflow_head(file: str, record_type: str) -> Measure:
    return in_new_process(sys.executable, "-c", _TENSORFLOW_HEAD, file, record_type)


def records_of(tf: Any, files: Any, shuffle: bool) -> Any:
    records = tf.data.TFRecordDataset(files, "GZIP")
    return records.shuffle(SHUFFLE_ROWS) if shuffle else records


def hand_tuned(files: Sequence[str], spec: Any, batch: int, shuffle: bool = False) -> Any:
    """Batching inside a parallel interleave, parallel parsing, and prefetch."""
    tf = tensorflow()

    def parse(records: Any) -> Any:
        if isinstance(spec, dict):
            return tf.io.parse_example(records, spec)
        return tf.io.parse_sequence_example(records, *spec)[:2]

    names, auto = tf.data.Dataset.from_tensor_slices(files), tf.data.AUTOTUNE
    batches = (names.shuffle(len(files)) if shuffle else names).interleave(
        lambda name: records_of(tf, name, shuffle).batch(batch),
        num_parallel_calls=auto,
        deterministic=False,
    )
    return batches.map(parse, auto).prefetch(auto)


def tfx_seconds(files: Sequence[str], record_type: str, batch: int) -> float:
    """On one core, to inflate the files and decode their records."""
    script = Path(__file__).with_name("tfx_decode.py")
    command = [str(_ROOT / ".venv-tfx/bin/python"), str(script), record_type, str(batch), *files]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)
