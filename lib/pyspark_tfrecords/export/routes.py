"""Opening an export's input: read by the tasks where that is sure to be right, else by Spark."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.export.rows import FrameRows, Rows, SourceRows
from pyspark_tfrecords.export.tfrecord_input import open_tfrecords
from pyspark_tfrecords.inputs.discovery.files import (
    TEXT_FORMATS,
    InputFiles,
    find_input,
    spark_reader_settings,
    text_files_source,
)
from pyspark_tfrecords.inputs.parquet.reader import parquet_source, spark_can_read
from pyspark_tfrecords.inputs.parquet.schemas import own_columns_first, sources_by_schema
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import InputSummary, Reader, Source, project
from pyspark_tfrecords.options.base import Options
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.failures import naming_missing_packages
from pyspark_tfrecords.storage.listing import is_hidden

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_NAMES_ITS_COLUMNS = re.compile(
    r"\s*select\b(?!.*(\*|\|>|\b(table|natural|pivot|unpivot)\b)).*", re.I | re.S
)


def open_rows(
    paths: Sequence[str],
    options: InputOptions,
    writing: WriteOptions,
    cluster: Cluster,
    stored: Sequence[Column],
) -> Rows:
    """Open the command's input. `stored` are the columns of the dataset that is appended to."""
    keys = (*writing.partition_by, *writing.split_by)
    selection, unexported = Selection.parse(options.select).including(keys)
    _check_usage(paths, options)
    query = _Query(selection, options.where, options, writing, cluster)
    with naming_missing_packages():
        if not paths:
            return replace(query.of_catalog(), unexported=unexported, table=options.table)
        found = find_input(named := [cluster.locate(path) for path in paths], options)
        if found.format == "tfrecord":
            rows = query.of_tfrecords(paths, stored)
            return replace(rows, locations=found.roots, unexported=unexported, named=named)
        if options.partitions and not found.files:
            raise UsageError(f"--partitions does not apply to {found.format} tables. Use --where.")
        found = replace(found, folders=found.folders.like(stored))
        is_text = found.format in TEXT_FORMATS
        rows = query.of_text(found, stored) if is_text else query.of_columnar(found)
    notes = [*found.notes, *rows.notes]
    return replace(rows, locations=found.roots, notes=notes, unexported=unexported, named=named)


def _check_usage(paths: Sequence[str], options: InputOptions) -> None:
    if options.table and (paths or options.sql):
        raise UsageError("--table is the whole input. Give no INPUT and no --sql with it.")
    if paths:
        if options.sql and not re.search(r"(?i)\binput\b", options.sql):
            raise UsageError("--sql does not read INPUT. Select FROM input, or give no INPUT.")
        return
    if not (options.table or options.sql):
        raise UsageError("give an INPUT and an OUTPUT, or --table or --sql and an OUTPUT.")
    options.for_reader(Options, "table")
    if options.format:
        raise UsageError("--format applies only to an INPUT. Leave it out.")
    if options.partitions:
        raise UsageError("--partitions applies only to the folders of an INPUT. Use --where.")
    if options.sql and options.input_option:
        raise UsageError(
            "--input-option has no reader to go to. Give the files as INPUT and select FROM "
            "input, or use --table."
        )


@dataclass(frozen=True)
class _Query:
    """What the command asks of its input, and the choice of who reads that."""

    selection: Selection
    where: str | None
    options: InputOptions
    writing: WriteOptions
    cluster: Cluster

    @property
    def _needs_spark(self) -> bool:
        return bool(self.where or self.options.sql or self.writing.engine == "jar")

    def of_catalog(self) -> Rows:
        if not self.options.table:
            return self._apply(None, InputSummary("query", "spark"))
        reader = self.cluster.spark.read.options(**self.options.input_option or {})
        return self._apply(reader.table(self.options.table), InputSummary("table", "spark"))

    def of_text(self, found: InputFiles, stored: Sequence[Column]) -> Rows:
        if self.writing.reader == "spark":
            raise UsageError(
                f"--reader spark does not apply to {found.format} input. Leave it out."
            )
        found.check_present()
        wanted = Selection() if self.where or self.options.sql else self.selection
        add_missing = not self.writing.partition_by  # partitions may differ in their columns
        runner = self.cluster.runner()
        source = text_files_source(found, self.options, stored, add_missing, runner, wanted)
        return self._direct(source, found) or self._fed_to_spark([source], found)

    def of_tfrecords(self, paths: Sequence[str], stored: Sequence[Column]) -> Rows:
        if self.writing.reader == "spark":
            raise UsageError("--reader spark does not apply to TFRecord input. Leave it out.")
        wanted = Selection() if self.options.sql else self.selection
        source, files = open_tfrecords(
            paths, self.options, self.writing, wanted, stored, self.cluster
        )
        found = InputFiles("tfrecord", [], files)
        rows = self._direct(source, found) or self._fed_to_spark([source], found)
        return replace(rows, before=source.columns) if isinstance(rows, FrameRows) else rows

    def of_columnar(self, found: InputFiles) -> Rows:
        self.options.for_reader(Options, found.format)
        found, settings = spark_reader_settings(found, self.options, self.cluster.locate)
        if self.where and not self.options.sql and found.format in ("parquet", "orc"):
            from pyspark.errors import AnalysisException

            from pyspark_tfrecords.spark.read.query import prune

            if pruned := prune(found, self.where, self.cluster.spark):
                # The query may name a column that only other partitions have.
                with suppress(UsageError, AnalysisException):
                    return replace(self, where=pruned[1])._of_files(pruned[0], settings)
        return self._of_files(found, settings)

    def _of_files(self, found: InputFiles, settings: dict[str, str]) -> Rows:
        found.check_present()
        if found.format == "parquet" and (settings or self._must_use_sparks_reader(found)):
            _check_spark_can_read(found)
        elif found.format == "parquet" and (rows := self._of_parquet(found)):
            return rows
        from pyspark_tfrecords.spark.read.listed_files import read_listed

        frame, files = read_listed(found, settings, self.cluster)
        return self._apply(frame, InputSummary(found.format, "spark", files))

    def _must_use_sparks_reader(self, found: InputFiles) -> bool:
        if self.writing.reader == "spark" or self.cluster.is_embedded:
            return self.writing.reader == "spark"
        from pyspark_tfrecords.spark.read.parquet_scan import has_reading_settings

        # viewfs needs libhdfs, which executors may lack.
        return found.roots[0].prefix.startswith("viewfs:") or has_reading_settings(self.cluster)

    def _of_parquet(self, found: InputFiles) -> Rows | None:
        """Read Parquet files with our reader; None if Spark's should read them."""
        files = found.locations
        if not self._needs_spark:
            source = parquet_source(files, self.selection, own_columns_first(found).folders)
            if source and (rows := self._direct(source, found)):
                return rows
        # The embedded Spark has no access to object stores, and Hadoop has rules for names.
        if not (
            (self.cluster.is_embedded and any(root.prefix for root in found.roots))
            or any(is_hidden(file.name) or ":" in file.path for file in files)
            or not spark_can_read(files)
        ):
            return None
        wanted = self.selection
        if sql := self.options.sql:
            wanted = Selection((sql,) if _NAMES_ITS_COLUMNS.fullmatch(sql) else ())
        if sources := sources_by_schema(found, wanted, self.where):
            return self._fed_to_spark(sources, found)
        _check_spark_can_read(found)
        return None

    def _direct(self, source: Source, found: InputFiles) -> SourceRows | None:
        picks = self.selection.resolve(source.columns)
        if self._needs_spark or not picks:
            return None
        read = _summary(found, source, "direct")
        runner = self.cluster.runner()
        return SourceRows(project(source, picks), runner, notes=source.notes, input=read)

    def _fed_to_spark(self, sources: Sequence[Source], found: InputFiles) -> Rows:
        from pyspark_tfrecords.spark.read.frames import source_frame

        fed = [source_frame(source, self.cluster, self.writing.max_bad_rows) for source in sources]
        frame = functools.reduce(lambda a, b: a.unionByName(b, True), (frame for frame, _ in fed))
        rows = self._apply(frame, _summary(found, sources[0], "spark"))
        if not isinstance(rows, FrameRows):
            return rows
        return replace(rows, notes=sources[0].notes, rejected=[r for _, bad in fed for r in bad])

    def _apply(self, frame: "DataFrame | None", read: InputSummary) -> Rows:
        from pyspark_tfrecords.spark.read.query import apply_query

        if self.options.sql or frame is None:
            if frame is not None:
                frame.createOrReplaceTempView("input")
            frame = self.cluster.spark.sql(self.options.sql or "")
        frame = apply_query(frame, self.selection, self.where)
        rows = frame_rows(frame, self.writing, self.cluster)
        return rows if isinstance(rows, SourceRows) else replace(rows, input=read)


def _summary(found: InputFiles, source: Source, reader: Reader) -> InputSummary:
    return InputSummary(found.format, reader, len(found.files), source.separator, source.header)


def _check_spark_can_read(found: InputFiles) -> None:
    try:
        if spark_can_read(found.locations):
            return
    except DataError:  # Spark may have been told to skip such a file, or been given its key
        return
    raise UsageError(
        f"{found.roots[0]} has a type that Spark's reader rejects, such as nanosecond timestamps "
        "or float16. Leave out --reader, --input-option and Spark's settings for Parquet, and "
        "name the columns that you need with --select."
    )


def frame_rows(frame: "DataFrame", options: WriteOptions, cluster: Cluster) -> Rows:
    """Open a DataFrame's rows, past Spark if it only scans Parquet files."""
    from pyspark_tfrecords.spark.read.parquet_scan import scanned_source
    from pyspark_tfrecords.spark.write import input_files

    if frame.isStreaming:
        raise UsageError("cannot write a streaming DataFrame. Write it from foreachBatch.")
    # A DataFrame keeps the plan that it first made, with the partitions that there were then.
    frame = frame.select("*")
    files = input_files(frame, cluster)
    may_be_direct = options.engine == "native" and options.reader == "auto"
    if may_be_direct and (scan := scanned_source(frame, files, cluster)):
        read = InputSummary("parquet", "direct", scan[1])
        return SourceRows(scan[0], cluster.runner(), locations=files, input=read)
    return FrameRows(frame, locations=files, input=InputSummary("dataframe", "spark"))
