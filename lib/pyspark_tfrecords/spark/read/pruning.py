"""Applying `--where` to folder columns, so that the files it rules out are never opened."""

import functools
import json
import operator
from dataclasses import replace

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType

from pyspark_tfrecords.inputs.discovery.files import InputFiles
from pyspark_tfrecords.inputs.parquet.schemas import own_columns_first
from pyspark_tfrecords.inputs.selection import conjuncts
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.spark.read.frames import spark_schema
from pyspark_tfrecords.spark.session import context_of
from pyspark_tfrecords.storage.folder_columns import FolderColumns

_NUMBER = "folder/number"


def prune(
    found: InputFiles, where: str, spark: SparkSession
) -> tuple[InputFiles, str | None] | None:
    """The files that can match, and the filter that their rows still need; None if all can.

    What is not recognised here, Spark's own reader may still prune by.
    """
    if not found.folders.columns or context_of(spark) is None:
        return None
    names, parts = {column.name.lower() for column in found.folders.columns}, conjuncts(where)
    try:
        if not (tests := [part for part in parts if _uses_only(names, part, spark)]):
            return None
        matching = _folder_rows(found.folders, spark).where(
            functools.reduce(operator.and_, map(sql.expr, tests))
        )
        if not matching._jdf.queryExecution().analyzed().deterministic():
            return None
        numbers = [row[0] for row in matching.select(f"`{_NUMBER}`").collect()]
    except (Py4JError, PySparkException):  # if the filter is at fault, applying it will say so
        return None
    folders = list(found.folders.values)
    kept = {folders[number] for number in numbers}
    files = [file for file in found.files if file[0].parent in kept]
    # With no match, one file still has to give the columns.
    some = files or found.files[-1:]
    values = {folder: found.folders.values[folder] for file, _ in some if (folder := file.parent)}
    pruned = replace(found, files=some, folders=replace(found.folders, values=values))
    pruned.check_present()
    if own_columns_first(pruned).folders.columns != found.folders.columns:
        return None  # the filter may mean a column of the files
    return pruned, None if files and tests == parts else where


def _uses_only(names: set[str], condition: str, spark: SparkSession) -> bool:
    parser = spark._jsparkSession.sessionState().sqlParser()
    leaves = parser.parseExpression(condition).collectLeaves()
    return all(
        leaf.name().lower() in names
        if leaf.nodeName() == "UnresolvedAttribute"
        else leaf.nodeName() in ("Literal", "UnresolvedFunction", "CurrentDate")
        for leaf in map(leaves.apply, range(leaves.size()))
    )


def _folder_rows(folders: FolderColumns, spark: SparkSession) -> DataFrame:
    """A row for each folder. As one literal, they need no Python worker to be started."""
    rows = [
        {_NUMBER: number} | {name: value.as_py() for name, value in values.items()}
        for number, values in enumerate(folders.values.values())
    ]
    schema = ArrayType(spark_schema([Column(_NUMBER, "int64"), *folders.columns]))
    parsed = sql.from_json(sql.lit(json.dumps(rows, default=str)), schema, {"mode": "FAILFAST"})
    return spark.range(0, 1, 1, 1).select(sql.inline(parsed))
