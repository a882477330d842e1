"""Opening an export's input: read by the tasks where that is sure to be right, else by Spark."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import InfrastructureError, UsageError
from pyspark_tfrecords.export.modes import check_apart, stored_columns
from pyspark_tfrecords.export.rows import Rows, SourceRows
from pyspark_tfrecords.inputs.files import TEXT_FORMATS, InputFiles, find_input, text_files_source
from pyspark_tfrecords.inputs.parquet import parquet_source
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source, project
from pyspark_tfrecords.inputs.tables import STREAM_LOG
from pyspark_tfrecords.options.base import Options
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.spark.session import Cluster

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pyspark_tfrecords.spark.write import FrameRows


def open_rows(
    paths: Sequence[str],
    options: InputOptions,
    cluster: Cluster,
    output: Location,
    writing: WriteOptions,
) -> Rows:
    selection = Selection.parse(options.select)
    if options.table and (paths or options.sql):
        raise UsageError("--table is the whole input. Give no INPUT and no --sql with it.")
    if not paths:
        if not (options.table or options.sql):
            raise UsageError("give an INPUT and an OUTPUT, or --table or --sql and an OUTPUT.")
        options.for_reader(Options, "table")
        return _query(None, options, selection, cluster)
    found = find_input([cluster.locate(path) for path in paths], options)
    check_apart(output, found.roots)
    only_picks = not (options.where or options.sql)
    if found.format in TEXT_FORMATS:
        stored = stored_columns(output, writing)
        wanted = selection if only_picks else Selection()
        source = text_files_source(found, options, stored, cluster.runner(), wanted)
        if only_picks and (picks := selection.resolve(source.columns)):
            return SourceRows(project(source, picks), cluster.runner(), found.roots)
        from pyspark_tfrecords.spark.frames import source_frame

        frame, rejected = source_frame(source, cluster, writing.max_bad_rows)
        rows = _query(frame, options, selection, cluster)
        return replace(rows, locations=found.roots, notes=source.notes, rejected=rejected)
    options.for_reader(Options, found.format)
    plain_parquet = found.format == "parquet" and only_picks and not options.input_option
    listed_alike = found.is_flat and not (found.roots[0] / STREAM_LOG).stat()
    files = [file for file, size in found.files if size]
    if plain_parquet and listed_alike and (direct := parquet_source(files, selection)):
        return SourceRows(direct, cluster.runner(), found.roots)
    frame = _read_with_spark(found, options, cluster)
    if plain_parquet and not listed_alike and (direct := _direct(frame, selection, cluster)):
        return SourceRows(direct, cluster.runner(), found.roots)
    return replace(_query(frame, options, selection, cluster), locations=found.roots)


def _query(
    frame: "DataFrame | None", options: InputOptions, selection: Selection, cluster: Cluster
) -> "FrameRows":
    from pyspark_tfrecords.spark.query import apply_query, run_sql
    from pyspark_tfrecords.spark.write import FrameRows

    if options.sql:
        frame = run_sql(cluster.spark, options.sql, frame)
    elif frame is None:
        frame = cluster.spark.read.options(**options.input_option or {}).table(options.table or "")
    return FrameRows.of(apply_query(frame, selection, options.where), cluster)


def _direct(frame: "DataFrame", selection: Selection, cluster: Cluster) -> Source | None:
    """Spark's list of files, if no selected column comes from their folders' names."""
    from pyspark_tfrecords.spark.write import input_files

    files = input_files(frame, cluster)
    in_paths = {name.lower() for f in files for name in re.findall(r"/([^/=]+)=", f.path)}
    picks = selection.resolve_names(frame.columns)
    if picks is None or any(source.lower() in in_paths for source, _ in picks):
        return None
    return parquet_source(files, selection if selection.items else Selection(tuple(frame.columns)))


def _read_with_spark(found: InputFiles, options: InputOptions, cluster: Cluster) -> "DataFrame":
    reader = cluster.spark.read.format(found.format)
    if found.format in ("parquet", "orc"):
        # Otherwise Spark takes any one file's columns, and drops the others' without a word.
        reader = reader.option("mergeSchema", True)
    reader = reader.options(**options.input_option or {})
    urls = [_spark_url(root) for root in found.roots]
    try:
        return reader.load(urls[0] if len(urls) == 1 else urls)
    except Exception as error:
        if "Failed to find" not in str(error):
            raise
        raise InfrastructureError(
            f"{found.roots[0]} is in the {found.format} format, and Spark has no reader for it. "
            "Run jobs/export.py through spark-submit, with that format's --packages."
        ) from None


def _spark_url(location: Location) -> str:
    """Spark reads every path as a glob."""
    return (location.prefix or "file://") + re.sub(r"([\\*?\[\]{}])", r"\\\1", location.path)
