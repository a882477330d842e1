"""Opening an export's input: read by the tasks where that is sure to be right, else by Spark."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pyspark_tfrecords.dataset.folders import folder_columns
from pyspark_tfrecords.dataset.rejects import Reject
from pyspark_tfrecords.errors import InfrastructureError, UsageError
from pyspark_tfrecords.export.rows import Rows, SourceRows
from pyspark_tfrecords.inputs.files import TEXT_FORMATS, InputFiles, find_input, text_files_source
from pyspark_tfrecords.inputs.parquet import parquet_source
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source, project
from pyspark_tfrecords.inputs.tables import STREAM_LOG
from pyspark_tfrecords.options.base import Options
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.spark.session import Cluster, spark_url

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pyspark_tfrecords.spark.write import FrameRows

_GLOB = re.compile(r"([\\*?\[\]{}])")  # Spark reads every path as a glob


def open_rows(
    paths: Sequence[str],
    options: InputOptions,
    writing: WriteOptions,
    cluster: Cluster,
    stored: Sequence[Column],
) -> Rows:
    """`stored` are the columns of the dataset that is being appended to."""
    keys = (*writing.partition_by, *writing.split_by)
    selection, unexported = Selection.parse(options.select).including(keys)
    if options.table and (paths or options.sql):
        raise UsageError("--table is the whole input. Give no INPUT and no --sql with it.")
    if not paths:
        if not (options.table or options.sql):
            raise UsageError("give an INPUT and an OUTPUT, or --table or --sql and an OUTPUT.")
        options.for_reader(Options, "table")
        return replace(_query(None, options, writing, selection, cluster), unexported=unexported)
    found = find_input([cluster.locate(path) for path in paths], options)
    is_query = bool(options.where or options.sql)
    needs_spark = is_query or writing.shuffle or writing.engine == "jar"
    opened: Source | DataFrame
    if found.format in TEXT_FORMATS:
        wanted = Selection() if is_query else selection
        opened = text_files_source(found, options, stored, cluster.runner(), wanted)
    else:
        opened = _open_columnar(found, options, None if needs_spark else selection, cluster)
    picks = selection.resolve(opened.columns) if isinstance(opened, Source) else None
    if isinstance(opened, Source) and picks and not needs_spark:
        return SourceRows(project(opened, picks), cluster.runner(), found.roots, unexported)
    rows = _query(opened, options, writing, selection, cluster)
    return replace(rows, locations=found.roots, unexported=unexported)


def _open_columnar(
    found: InputFiles, options: InputOptions, picks_only: Selection | None, cluster: Cluster
) -> "Source | DataFrame":
    """`picks_only` is None if the rows have to pass through Spark anyway."""
    options.for_reader(Options, found.format)
    source = None
    if found.format == "parquet" and not options.input_option:
        source = _listed_parquet(found, picks_only, cluster)
    return source or _read_with_spark(found, options, cluster)


def _listed_parquet(
    found: InputFiles, picks_only: Selection | None, cluster: Cluster
) -> Source | None:
    """From our own list of the files, which needs no JVM."""
    if (found.roots[0] / STREAM_LOG).stat():
        return None
    files = [file for file, size in found.files if size]
    if not (cluster.is_embedded and found.roots[0].prefix):
        # Spark has rules of its own for which sub-folders count, and for the types of their names.
        return parquet_source(files, picks_only) if picks_only and found.is_flat else None
    folders = folder_columns(found.roots, files)  # that Spark cannot reach object stores
    picked = picks_only and parquet_source(files, picks_only, folders)
    return picked or parquet_source(files, Selection(), folders)


def _query(
    opened: "Source | DataFrame | None",
    options: InputOptions,
    writing: WriteOptions,
    selection: Selection,
    cluster: Cluster,
) -> "FrameRows | SourceRows":
    from pyspark_tfrecords.spark.frames import source_frame
    from pyspark_tfrecords.spark.query import apply_query, run_sql

    notes, rejected = opened.notes if isinstance(opened, Source) else (), list[Reject]()
    if isinstance(opened, Source):
        opened, rejected = source_frame(opened, cluster, writing.max_bad_rows)
    if options.sql:
        opened = run_sql(cluster.spark, options.sql, opened)
    elif opened is None:
        opened = cluster.spark.read.options(**options.input_option or {}).table(options.table or "")
    rows = frame_rows(apply_query(opened, selection, options.where), writing, cluster)
    return rows if isinstance(rows, SourceRows) else replace(rows, notes=notes, rejected=rejected)


def frame_rows(
    frame: "DataFrame", options: WriteOptions, cluster: Cluster
) -> "FrameRows | SourceRows":
    from pyspark_tfrecords.spark.jar import JarRows
    from pyspark_tfrecords.spark.scan import scanned_source
    from pyspark_tfrecords.spark.write import FrameRows, input_files

    if frame.isStreaming:
        raise UsageError("cannot write a streaming DataFrame. Write it from foreachBatch.")
    files = input_files(frame, cluster)
    if options.engine == "jar":
        return JarRows(frame, files)
    if not options.shuffle and (source := scanned_source(frame, files, cluster)):
        return SourceRows(source, cluster.runner(), files)
    return FrameRows(frame, files)


def _read_with_spark(found: InputFiles, options: InputOptions, cluster: Cluster) -> "DataFrame":
    reader = cluster.spark.read.format(found.format)
    if found.format in ("parquet", "orc"):
        # Otherwise Spark takes any one file's columns, and drops the others' without a word.
        reader = reader.option("mergeSchema", True)
    reader = reader.options(**options.input_option or {})
    urls = [_GLOB.sub(r"\\\1", spark_url(root, cluster.spark)) for root in found.roots]
    try:
        return reader.load(urls[0] if len(urls) == 1 else urls)
    except Exception as error:
        if "Failed to find" not in str(error):
            raise
        raise InfrastructureError(
            f"{found.roots[0]} is in the {found.format} format, and Spark has no reader for it. "
            "Run jobs/export.py through spark-submit, with that format's --packages."
        ) from None
