"""A DataFrame that only picks columns and partitions of Parquet files, as a source for our tasks.

That skips Spark's hand-over, which costs more than all of our own work. Spark's plan says which
files are meant. Whatever in it is not known to be harmless leaves the rows to Spark.
"""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from pyspark_tfrecords.errors import TFRecordsError
from pyspark_tfrecords.inputs.parquet.reader import parquet_source
from pyspark_tfrecords.inputs.selection import Pick, Selection
from pyspark_tfrecords.inputs.source import Source, project
from pyspark_tfrecords.schema.columns import Column, to_arrow
from pyspark_tfrecords.schema.spark_types import columns_from_spark
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.folder_columns import NO_FOLDERS, FolderColumns
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Location

_SQL = "org.apache.spark.sql"
_PARQUET = f"{_SQL}.execution.datasources.parquet.ParquetFileFormat"
_SCHEMES = ("file:", "s3:", "s3a:")  # others need native libraries that executors may lack
_FOLDER_TYPES = ("int8", "int16", "int32", "int64", "bool", "date", "string")
_LISTING_OPTIONS = {
    "basepath",
    "mergeschema",
    "modifiedafter",
    "modifiedbefore",
    "path",
    "pathglobfilter",
    "paths",
    "recursivefilelookup",
    "serialization.format",
}
_SETTINGS_THAT_CHANGE_READING = {
    "spark.sql.files.ignoreCorruptFiles": "true",
    "spark.sql.files.ignoreMissingFiles": "true",
    "spark.sql.parquet.fieldId.read.enabled": "true",
    "spark.sql.parquet.int96TimestampConversion": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
}


class _LeaveToSparkError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _LeaveToSparkError


def scanned_source(
    frame: DataFrame, files: list[Location], cluster: Cluster
) -> tuple[Source, int] | None:
    """The source, and how many of `files`, which are all that the frame may read, it does read.

    If a file is at fault, Spark's reader will say so.
    """
    try:
        return _source(frame, files, cluster)
    except (_LeaveToSparkError, Py4JError, PySparkException, TFRecordsError, OSError):
        return None  # also over Spark Connect, and where a vendor's plans differ from Apache's


def _source(frame: DataFrame, files: list[Location], cluster: Cluster) -> tuple[Source, int]:
    scan, names = _scan_of(frame)
    relation = scan.relation()
    _require(_class_of(relation.fileFormat()) == _PARQUET)
    _require(scan.subqueries().isEmpty())
    _require(set(map(str.lower, _strings(relation.options().keys()))) <= _LISTING_OPTIONS)
    _require(not has_reading_settings(cluster))
    _require(all(root.startswith(_SCHEMES) for root in _strings(relation.location().rootPaths())))
    files, folders = _listed(scan, files, cluster)
    if (source := parquet_source(files, Selection(tuple(names)), folders)) is None:
        raise _LeaveToSparkError
    stored = {column.name: column for column in source.columns}
    picks = list(map(Pick, names, columns_from_spark(frame.schema.jsonValue())))
    # A schema that the caller or the catalog states may differ from the files'.
    _require(all(stored.get(name) == column.named(name) for name, column in picks))
    return project(source, picks), len(files)


def has_reading_settings(cluster: Cluster) -> bool:
    """Whether the session tells Spark's Parquet reader to do something that ours does not."""
    conf = cluster.spark.conf
    return bool(cluster.setting("parquet.crypto.factory.class")) or any(
        str(conf.get(name)).lower() == value
        for name, value in _SETTINGS_THAT_CHANGE_READING.items()
    )


def _class_of(thing: Any) -> str:
    return str(thing.getClass().getName())


def _strings(collection: Any) -> list[str]:
    """In one call to the JVM, where iterating takes two for each item."""
    return list(filter(None, collection.mkString("\0").split("\0")))


def _items(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))


def _scan_of(frame: DataFrame) -> tuple[Any, list[str]]:
    """The plan's one file scan, and the column of it that each of the frame's columns is."""
    plan, names = frame._jdf.queryExecution().sparkPlan(), frame.columns
    if _class_of(plan) == f"{_SQL}.execution.ProjectExec":
        names, plan = list(map(_name_of, _items(plan.projectList()))), plan.child()
    _require(_class_of(plan) == f"{_SQL}.execution.FileSourceScanExec")
    # A reference keeps the letter case that it was typed in.
    spellings = {column.name.lower(): column.name for column in _columns_of(plan.schema())}
    _require(len(spellings) == plan.schema().size())
    return plan, [spellings[name.lower()] for name in names]


def _columns_of(schema: Any) -> tuple[Column, ...]:
    return columns_from_spark(json.loads(schema.json()))


def _name_of(expression: Any) -> str:
    if (kind := expression.nodeName()) == "Alias":
        return _name_of(expression.child())
    _require(kind == "AttributeReference")
    return str(expression.name())


def _listed(
    scan: Any, files: list[Location], cluster: Cluster
) -> tuple[list[Location], FolderColumns]:
    """The files of the partitions that the plan keeps, and the values of those partitions."""
    index = scan.relation().location()
    partitions = list(_items(index.listFiles(scan.partitionFilters(), scan.dataFilters())))
    schema, folders = index.partitionSchema(), NO_FOLDERS
    files = [file for file in files if not is_hidden(file.name)]
    if columns := _columns_of(schema):
        types = [field.dataType() for field in schema.fields()]
        values = {
            _folder_of(partition, cluster): dict(_values(partition.values(), columns, types))
            for partition in partitions
            if partition.files().nonEmpty()
        }
        files = [file for file in files if file.parent in values]
        folders = FolderColumns(columns, values)
    _require(len(files) == sum(partition.files().size() for partition in partitions))
    return files, folders


def _folder_of(partition: Any, cluster: Cluster) -> Location:
    return cluster.locate(partition.files().head().getPath().getParent().toString())


def _values(
    row: Any, columns: tuple[Column, ...], types: list[Any]
) -> Iterator[tuple[str, pa.Scalar]]:
    for position, column in enumerate(columns):
        _require(column.type in _FOLDER_TYPES)
        value = row.get(position, types[position])  # a date is its number of days
        if column.type == "string" and value is not None:
            value = value.toString()
        yield column.name, pa.scalar(value, to_arrow(column))
