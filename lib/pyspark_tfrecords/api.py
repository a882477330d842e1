"""The public functions. Each imports what it needs, so that none pays for the others."""

from typing import TYPE_CHECKING, Any

from pyspark_tfrecords.dataset.filesystem import PathLike
from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.output import VerifyOptions, WriteOptions
from pyspark_tfrecords.spark.session import Cluster
from pyspark_tfrecords.tasks import Threads

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from pyspark_tfrecords.checks.report import Report
    from pyspark_tfrecords.dataset.manifest import Manifest


def write(data: Any, path: PathLike, mode: str = "error", **options: Any) -> "Manifest | None":
    """Write a Spark or pandas DataFrame, or Arrow data, to the folder `path`.

    The options are those of `tfrecords export` in snake_case (docs/options.md), except that
    `verify` is "none" unless given. Returns the dataset's manifest; None only when the mode
    "ignore" finds a folder that has none.
    """
    from pyspark_tfrecords.export.job import run_export
    from pyspark_tfrecords.export.rows import Rows, SourceRows
    from pyspark_tfrecords.inputs.memory import memory_source

    parsed = WriteOptions.parse({"mode": mode, **options})
    rows: Rows
    if hasattr(type(data), "mapInArrow"):
        from pyspark_tfrecords.spark.write import FrameRows

        cluster = Cluster(data.sparkSession)
        rows = FrameRows.of(data, cluster)
    else:
        cluster = Cluster()
        rows = SourceRows(memory_source(data), Threads())
    return run_export(rows, cluster.locate(path), parsed, cluster.verifier()).manifest


def verify(path: PathLike, *, spark: "SparkSession | None" = None, **options: Any) -> "Report":
    """Check the dataset at `path`, on the executors of `spark` if given.

    Raises VerificationError if anything is wrong. The options are those of `tfrecords verify`.
    """
    from pyspark_tfrecords.checks.paths import check_path

    cluster = Cluster(spark)
    return check_path(cluster.locate(path), VerifyOptions.parse(options), cluster.verifier())


def register(spark: "SparkSession") -> None:
    """Add the format name `pyspark_tfrecords`, which no JVM connector can take over."""
    try:
        from pyspark_tfrecords.spark.source import ExplicitSource
    except ImportError:
        raise UsageError("Python data sources need Spark 4. Use tfr.write and tfr.read.") from None
    spark.dataSource.register(ExplicitSource)
