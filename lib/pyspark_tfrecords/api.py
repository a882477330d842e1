"""The public functions. Each imports what it needs, so that none pays for the others."""

from typing import TYPE_CHECKING, Any, Unpack

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.extras import require
from pyspark_tfrecords.options import keywords, maintenance, reading
from pyspark_tfrecords.options.output import Mode, WriteOptions
from pyspark_tfrecords.reading.opening import Paths, Weighted, open_dataset
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.filesystem import PathLike, locate
from pyspark_tfrecords.tasks import Threads

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

    from pyspark_tfrecords.conversion.job import Conversion
    from pyspark_tfrecords.dataset.manifest import Manifest
    from pyspark_tfrecords.maintenance.history import HistoryEntry
    from pyspark_tfrecords.maintenance.revision import Change
    from pyspark_tfrecords.verification.report import Report


def write(
    data: Any, path: PathLike, mode: Mode = "error", **options: Unpack[keywords.Write]
) -> "Manifest | None":
    """Write a Spark or pandas DataFrame, or Arrow data, to the folder `path`.

    The options are those of `tfrecords export` in snake_case (docs/commands.md), except that
    `verify` is "none" unless given. Returns the dataset's manifest; None only when the mode
    "ignore" finds a folder that has none.
    """
    from pyspark_tfrecords.export.entry_points import export_data

    outcome = export_data(data, path, WriteOptions.parse({"mode": mode, **options}))
    outcome.acknowledge()
    return outcome.manifest


def verify(
    path: Paths, *, spark: "SparkSession | None" = None, **options: Unpack[keywords.Verify]
) -> "Report":
    """Check the files at `path`, on the executors of `spark` if given.

    Raises VerificationError if anything is wrong. The options are those of `tfrecords verify`.
    """
    from pyspark_tfrecords.verification.paths import check_paths

    cluster = Cluster(spark)
    return check_paths(
        path, reading.VerifyOptions.parse(options), cluster.locate, cluster.verifier()
    )


def rewrite(
    path: PathLike, *, spark: "SparkSession | None" = None, **options: Unpack[keywords.Rewrite]
) -> "Change":
    """Write a dataset again in place, on the executors of `spark` if given. SQL needs `spark`.

    This function and the next four take the options of their commands (docs/maintenance.md).
    """
    from pyspark_tfrecords.maintenance.rewriting import job

    cluster, parsed = Cluster(spark), maintenance.RewriteOptions.parse(options)
    change, acknowledge = job.rewrite(cluster.locate(path), parsed, cluster)
    acknowledge()
    return change


def rollback(
    path: PathLike, *, spark: "SparkSession | None" = None, **options: Unpack[keywords.Rollback]
) -> "Change":
    """Undo the latest run on a dataset, or restore the version `to`."""
    from pyspark_tfrecords.maintenance.rollback import roll_back

    cluster = Cluster(spark)
    return roll_back(cluster.locate(path), maintenance.RollbackOptions.parse(options), cluster)


def prune(
    path: PathLike, *, spark: "SparkSession | None" = None, **options: Unpack[keywords.Prune]
) -> "Change":
    """Delete `partitions` for good. Of `spark`, only the storage settings are used."""
    from pyspark_tfrecords.maintenance import prune as pruning

    return pruning.prune(Cluster(spark).locate(path), maintenance.PruneOptions.parse(options))


def history(
    path: PathLike, *, spark: "SparkSession | None" = None, **options: Unpack[keywords.History]
) -> "list[HistoryEntry]":
    """A dataset's versions, newest first. Of `spark`, only the storage settings are used."""
    from pyspark_tfrecords.maintenance.history import history_of

    return history_of(Cluster(spark).locate(path), maintenance.HistoryOptions.parse(options))


def convert(
    path: Paths,
    output: PathLike,
    to: maintenance.Target,
    *,
    spark: "SparkSession | None" = None,
    **options: Unpack[keywords.Read],
) -> "Conversion":
    """Write a dataset's rows to the new folder `output`, as Parquet or JSON Lines."""
    from pyspark_tfrecords.conversion import job

    cluster, parsed = Cluster(spark), maintenance.ConvertOptions.parse({"to": to, **options})
    return job.convert(path, cluster.locate(output), parsed, cluster)


def load(path: Weighted, batch_size: int, **options: Unpack[keywords.Load]) -> Any:
    """A `tf.data.Dataset` of batches: dicts of tensors, or with `label=`, (features, label) pairs.

    docs/loading.md describes the options of this and the other readers.
    """
    from pyspark_tfrecords.training.load import load_dataset

    return load_dataset(path, reading.LoadOptions.parse({"batch_size": batch_size, **options}))


def arrays(path: Weighted, batch_size: int, **options: Unpack[keywords.Arrays]) -> "Iterator[Any]":
    """The batches of `load` as NumPy arrays. Needs no TensorFlow and no JVM."""
    from pyspark_tfrecords.training.arrays import array_batches

    return array_batches(path, reading.ArrayOptions.parse({"batch_size": batch_size, **options}))


def batches(
    path: Weighted, *, batch_size: int | None = None, **options: Unpack[keywords.Stream]
) -> "Iterator[pa.RecordBatch]":
    """Arrow batches, in the column types that were written. Needs no TensorFlow and no JVM."""
    from pyspark_tfrecords.training.arrow import arrow_batches

    return arrow_batches(path, reading.StreamOptions.parse({"batch_size": batch_size, **options}))


def read(
    spark: "SparkSession",
    path: Paths,
    schema: "StructType | str | None" = None,
    **options: Unpack[keywords.Read],
) -> "DataFrame":
    """A DataFrame, in the column types that were written, or in those of `schema`."""
    require("spark", "tfr.read")
    from pyspark_tfrecords.inputs.tfrecords import dataset_source
    from pyspark_tfrecords.spark.read.frames import columns_of_schema, frame_of
    from pyspark_tfrecords.spark.read.lineage import labelled, leaving_notes

    cluster, parsed = Cluster(spark), reading.ReadOptions.parse(options)
    dataset = open_dataset(path, parsed, cluster.locate, one_split=True)
    columns = None if schema is None else columns_of_schema(spark, schema)
    source = dataset_source(dataset, parsed, columns, cluster.verifier())
    return labelled(frame_of(spark, leaving_notes(source, dataset.roots)), dataset.roots)


def files(path: Paths, **options: Unpack[keywords.Pick]) -> list[str]:
    """The paths of the shards, for a pipeline of your own."""
    dataset = open_dataset(path, reading.PickOptions.parse(options), locate, one_split=True)
    return [str(file.location) for file in dataset.files]


def feature_spec(path: Paths, **options: Unpack[keywords.Spec]) -> Any:
    """A spec for `tf.io.parse_example`; for SequenceExample, the pair (context, sequences)."""
    from pyspark_tfrecords.reading.profile import profile
    from pyspark_tfrecords.schema.layouts import select
    from pyspark_tfrecords.training.forms import forms_of
    from pyspark_tfrecords.training.spec import build_spec

    parsed = reading.SpecOptions.parse(options)
    found = profile(open_dataset(path, parsed, locate, one_split=False), parsed, Threads())
    layout = select(found.layout, parsed.features)
    return build_spec(forms_of(layout, found.observed_rows, parsed), layout.record_type)


def register(spark: "SparkSession") -> None:
    """Give the data source the session's storage settings, as they are now.

    Also adds the format name `pyspark_tfrecords`, which no JVM connector can take over.
    """
    require("spark", "tfr.register")
    try:
        from pyspark_tfrecords.datasource.registration import register_formats
    except ImportError:
        raise UsageError("Python data sources need Spark 4. Use tfr.write and tfr.read.") from None
    register_formats(spark)
