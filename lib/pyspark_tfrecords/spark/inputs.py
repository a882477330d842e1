"""Opening an export's input: read by the tasks where that is sure to be right, else by Spark."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.export.rows import Rows, SourceRows
from pyspark_tfrecords.inputs.files import InputFiles, find_input
from pyspark_tfrecords.inputs.parquet import parquet_source
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.inputs.tables import STREAM_LOG
from pyspark_tfrecords.options import InputOptions
from pyspark_tfrecords.spark.session import Cluster

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def open_rows(paths: Sequence[str], options: InputOptions, cluster: Cluster) -> Rows:
    found = find_input([cluster.locate(path) for path in paths], options.format)
    selection = Selection.parse(options.select)
    plain_parquet = found.format == "parquet" and not options.where
    listed_alike = found.is_flat and not (found.roots[0] / STREAM_LOG).stat()
    files = [file for file, size in found.files if size]
    if plain_parquet and listed_alike and (source := parquet_source(files, selection)):
        return SourceRows(source, cluster.runner(), found.roots)
    from pyspark_tfrecords.spark.query import apply_query
    from pyspark_tfrecords.spark.write import FrameRows

    frame = _read_with_spark(found, cluster)
    if plain_parquet and not listed_alike and (source := _direct(frame, selection, cluster)):
        return SourceRows(source, cluster.runner(), found.roots)
    return FrameRows(apply_query(frame, selection, options.where), found.roots)


def _direct(frame: "DataFrame", selection: Selection, cluster: Cluster) -> Source | None:
    """Spark's list of files, if no selected column comes from their folders' names."""
    from pyspark_tfrecords.spark.write import input_files

    files = input_files(frame, cluster)
    in_paths = {name.lower() for f in files for name in re.findall(r"/([^/=]+)=", f.path)}
    picks = selection.resolve_names(frame.columns)
    if picks is None or any(source.lower() in in_paths for source, _ in picks):
        return None
    return parquet_source(files, selection if selection.items else Selection(tuple(frame.columns)))


def _read_with_spark(found: InputFiles, cluster: Cluster) -> "DataFrame":
    reader = cluster.spark.read.format(found.format)
    if found.format == "csv":
        reader = reader.options(header=True, inferSchema=True)
    if found.format in ("parquet", "orc"):
        # Otherwise Spark takes any one file's columns, and drops the others' without a word.
        reader = reader.option("mergeSchema", True)
    urls = [_spark_url(root) for root in found.roots]
    try:
        return reader.load(urls[0] if len(urls) == 1 else urls)
    except Exception as error:
        if "DATA_SOURCE_NOT_FOUND" not in str(error):
            raise
        raise InfrastructureError(
            f"{found.roots[0]} is in the {found.format} format, and Spark has no reader for it. "
            "Run jobs/export.py through spark-submit, with that format's --packages."
        ) from None


def _spark_url(location: Location) -> str:
    """Spark reads every path as a glob."""
    return (location.prefix or "file://") + re.sub(r"([\\*?\[\]{}])", r"\\\1", location.path)
