"""The data source's writer. It has no SparkSession at commit, so tasks verify their own shards."""

from dataclasses import dataclass
from typing import Any

from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.dataset.filesystem import locate
from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.export.job import Job, verify_staged
from pyspark_tfrecords.export.plan import TaskReport
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.spark_types import columns_from_spark
from pyspark_tfrecords.spark.failures import attempt, unwrap
from pyspark_tfrecords.spark.runner import Batches
from pyspark_tfrecords.spark.write import write_partition
from pyspark_tfrecords.tasks import Threads
from pyspark_tfrecords.training.runtime import require_tensorflow

_CODECS = {
    "org.apache.hadoop.io.compress.gzipcodec": "gzip",
    "org.apache.hadoop.io.compress.defaultcodec": "zlib",
    "org.apache.hadoop.io.compress.deflatecodec": "zlib",
    "deflate": "zlib",
    "": "none",
}
_NEED_A_SESSION = ("num_shards",)


@dataclass
class _Message(WriterCommitMessage):
    result: TaskReport | Exception


class Writer(DataSourceArrowWriter):
    def __init__(self, given: dict[str, str], schema: StructType, overwrite: bool) -> None:
        if "path" not in given:
            raise UsageError("there is no path. Call .save(path).")
        output = locate(given.pop("path"))
        options = _options(given, overwrite)
        if options.verify != "none":
            require_tensorflow()
        self._names = schema.names
        self._job = Job.begin(inspect(output), columns_from_spark(schema.jsonValue()), options)

    def write(self, iterator: Batches) -> WriterCommitMessage:
        return _Message(attempt(self._write, iterator))

    def _write(self, batches: Batches) -> TaskReport:
        plan = self._job.plan
        if plan.options.verify != "none":
            require_tensorflow("on an executor")
        report = write_partition(plan, self._names, batches)
        verify_staged(plan, report.shards, Threads(1))
        return report

    def commit(self, messages: list[Any]) -> None:
        with self._job.cleaning_up():
            self._job.finish(unwrap([message.result for message in messages]), None)

    def abort(self, messages: list[Any]) -> None:
        if not self._job.plan.staging.has_failed():  # else it is kept for inspection
            self._job.plan.staging.abandon()


def _options(given: dict[str, str], overwrite: bool) -> WriteOptions:
    """Spark passes option names in lower case."""
    if "mode" in given:
        raise UsageError('mode is not an option here. Call .mode("overwrite") or .mode("append").')
    if given.pop("writelocality", "distributed").lower() != "distributed":
        raise UsageError("writeLocality can only be distributed. Write to shared storage.")
    if (codec := given.pop("codec", None)) is not None:
        compression = WriteOptions.parse(
            {"compression": _CODECS.get(codec.lower(), codec)}
        ).compression
        if given.setdefault("compression", compression).lower() != compression:
            raise UsageError("codec and compression contradict each other. Give one of them.")
    mode = "overwrite" if overwrite else "append"
    options = WriteOptions.parse({"compression": "none", "mode": mode, **given})
    for name in _NEED_A_SESSION:
        if getattr(options, name):
            raise UsageError(
                f"a Spark data source cannot honour {name}. Use tfr.write(df, path, {name}=...)."
            )
    return options
