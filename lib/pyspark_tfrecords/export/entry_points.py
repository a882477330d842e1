"""The two ways into an export: the command's files, and `write`'s data."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.export.job import run_export
from pyspark_tfrecords.export.outputs.placement import check_apart
from pyspark_tfrecords.export.routes import frame_rows, open_rows
from pyspark_tfrecords.export.rows import SourceRows
from pyspark_tfrecords.export.summary import Outcome
from pyspark_tfrecords.inputs.memory import memory_source
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.filesystem import PathLike
from pyspark_tfrecords.tasks import Threads


def export_files(
    paths: Sequence[str],
    output: str,
    reading: InputOptions,
    writing: WriteOptions,
    cluster: Cluster,
) -> Outcome:
    check_apart(cluster.locate(output), [cluster.locate(path) for path in paths])
    opening = functools.partial(open_rows, paths, reading, writing, cluster)
    outcome = run_export(opening, output, writing, cluster.locate, cluster.verifier())
    if writing.engine == "native":
        outcome.summary.notes += cluster.unused_connector()
    return outcome


def export_data(data: Any, output: PathLike, options: WriteOptions) -> Outcome:
    is_frame = hasattr(type(data), "mapInArrow")
    cluster = Cluster(data.sparkSession if is_frame else None)
    if is_frame:
        from pyspark_tfrecords.spark.read.lineage import input_roots

        check_apart(cluster.locate(output), roots := input_roots(data, cluster))
        rows = replace(frame_rows(data, options, cluster), named=roots)
    elif options.engine == "jar":
        raise UsageError("the jar engine needs a Spark DataFrame. Use the native engine.")
    elif options.reader == "spark":
        raise UsageError('reader="spark" needs a Spark DataFrame. Leave it out.')
    else:
        roots = list(getattr(data, "roots", ()))  # of `tfr.batches`
        rows = SourceRows(memory_source(data), Threads(), locations=roots)
    check_apart(cluster.locate(output), rows.locations)
    return run_export(lambda _: rows, output, options, cluster.locate, cluster.verifier())
