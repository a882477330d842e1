"""`--engine jar`: a JVM connector writes the shards, and we do all the rest.

The connectors scale decimals wrongly, turn null elements into 0, and refuse many types. So they
are handed only longs, floats and bytes, which the native engine's own rules have made and checked.
"""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.accumulators import AddingAccumulatorParam
from pyspark.sql import DataFrame

from pyspark_tfrecords.codec.arrow.flatten import BadRowsError, FlatBatch, flatten
from pyspark_tfrecords.codec.arrow.rebatch import batch_bytes_for, rebatch
from pyspark_tfrecords.codec.arrow.restore import restore
from pyspark_tfrecords.codec.arrow.rounding import Rounding, check_rounding
from pyspark_tfrecords.errors import DataError, InfrastructureError, UsageError
from pyspark_tfrecords.schema.columns import schema_of
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.schema.layouts import flat_layout
from pyspark_tfrecords.spark.connectors import SPARK_TFRECORD, find_connector
from pyspark_tfrecords.spark.overrides import overriding
from pyspark_tfrecords.spark.read.frames import spark_schema
from pyspark_tfrecords.spark.runner import Batches, SparkRunner, running_job
from pyspark_tfrecords.spark.session import spark_url
from pyspark_tfrecords.spark.write import FrameRows
from pyspark_tfrecords.write.connector_shards import stage_connector_file
from pyspark_tfrecords.write.plan import Plan, TaskReport

_CODECS = {
    "gzip": "org.apache.hadoop.io.compress.GzipCodec",
    "zlib": "org.apache.hadoop.io.compress.DefaultCodec",
}
_COMPRESS = "mapreduce.output.fileoutputformat.compress"


@dataclass(frozen=True)
class JarRows(FrameRows):
    def write(self, plan: Plan) -> list[TaskReport]:
        spark, options = self.frame.sparkSession, plan.options
        if (connector := find_connector(spark)) is None:
            raise UsageError(
                "no connector jar is on Spark's classpath. Fetch one with `make jars` and pass it "
                "to spark-submit with --jars, or use the native engine."
            )
        if options.record_type == "ByteArray" and connector != SPARK_TFRECORD:
            raise UsageError(f"{connector.name} cannot write ByteArray. Use the native engine.")
        # In the job's last stage, Spark counts each task's share of an accumulator exactly once.
        counted, folder = spark.sparkContext.accumulator(0), plan.staging.location / "jar"
        written = flat_layout(plan.layout.record_type, plan.layout.features)
        rounding = spark.sparkContext.accumulator(Rounding(), AddingAccumulatorParam(Rounding()))
        convert = functools.partial(
            _as_features, self.frame.columns, plan.layout, written, counted, rounding
        )
        with self.prepared(plan) as frame, _codec(frame, options.compression) as codec:
            writer = frame.mapInArrow(convert, spark_schema(written.columns)).write
            writer = writer.format(connector.source).options(
                recordType=options.record_type, **codec
            )
            with running_job(spark):
                writer.save(spark_url(folder, spark))
        check_rounding([rounding.value], plan.layout)
        files = [
            folder / name for name, size in folder.entries() if size and name.startswith("part-")
        ]
        staged = SparkRunner(spark).map(
            functools.partial(stage_connector_file, plan.layout, options.compression), files
        )
        shards = [shard for shard in staged if shard.shard.rows]
        if (rows := sum(shard.shard.rows for shard in shards)) != counted.value:
            raise InfrastructureError(
                f"{connector.name} was given {counted.value:,} rows, and the driver finds {rows:,} "
                "in its files. Write to storage that every machine shares."
            )
        return [TaskReport(0, shards, [])]


def _as_features(
    names: Sequence[str],
    layout: Layout,
    written: Layout,
    counted: Any,
    rounding: Any,
    batches: Any,
) -> Batches:
    renamed = (batch.rename_columns(names) for batch in batches)
    # Answering while Spark is still sending fills the socket both ways, and Linux can then stall
    # it for good. So the partition waits on disk until all of it has come.
    with tempfile.TemporaryFile(prefix="tfrecords-") as held:
        with pa.ipc.new_stream(held, schema_of(written.columns)) as stream:
            for batch in rebatch(renamed, layout, lambda: batch_bytes_for(layout)):
                flat = _flattened(batch, layout)
                stream.write_batch(restore(flat.values, batch.num_rows, written))
                rounding.add(flat.rounding)
                counted.add(batch.num_rows)
        held.seek(0)
        yield from pa.ipc.open_stream(held)


def _flattened(batch: pa.RecordBatch, layout: Layout) -> FlatBatch:
    try:
        return flatten(batch, layout)
    except BadRowsError as bad:
        raise DataError(bad.explain(batch, int(bad.rows[0]))) from None


@contextmanager
def _codec(frame: DataFrame, compression: str) -> Iterator[dict[str, str]]:
    """Given no codec, the connectors would obey the cluster's, which may be Snappy."""
    conf = frame.sparkSession.sparkContext._jsc.hadoopConfiguration()
    with overriding(conf, conf, {_COMPRESS: "false"}):
        yield {"codec": _CODECS[compression]} if compression in _CODECS else {}
