"""Applying `--where` and `--select` to rows, and `--where` to folders before files are opened."""

import functools
import json
from collections.abc import Sequence
from dataclasses import replace
from operator import and_

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType

from pyspark_tfrecords.errors import no_such_column
from pyspark_tfrecords.inputs.discovery.files import InputFiles
from pyspark_tfrecords.inputs.parquet.schemas import own_columns_first
from pyspark_tfrecords.inputs.selection import Selection, conjuncts, quote
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.spark import jvm
from pyspark_tfrecords.spark.read.frames import spark_schema
from pyspark_tfrecords.storage.folder_columns import FolderColumns

_NUMBER = "folder/number"


def apply_query(
    frame: DataFrame, selection: Selection, where: str | None, known: Sequence[str] = ()
) -> DataFrame:
    """Filter and then select, so that the filter may use columns that are not exported.

    A mistyped name is compared with the `known` ones, if the frame has only some of those.
    """
    names = frame.columns
    try:
        if where:
            frame = frame.where(where)
        if selection.items:
            frame = frame.select(*(sql.expr(_quoted(item, names)) for item in selection.items))
        frame.schema  # noqa: B018 - Spark Connect resolves names only when asked
    except AnalysisException as error:
        if not (name := (error.getMessageParameters() or {}).get("objectName")):
            raise
        raise no_such_column(name.replace("`", ""), known or names) from None
    return frame


def _quoted(item: str, names: list[str]) -> str:
    """Quote an item of `--select` if it is a column's name, which may have spaces or dots."""
    return quote(item) if item.lower() in map(str.lower, names) else item


def prune(
    found: InputFiles, where: str, spark: SparkSession
) -> tuple[InputFiles, str | None] | None:
    """The files that can match, and the filter that their rows still need; None if all can.

    What is not recognised here, Spark's own reader may still prune by.
    """
    if not found.folders.columns:
        return None
    names, parts = {column.name.lower() for column in found.folders.columns}, conjuncts(where)
    kept = None
    with jvm.unless_spark_fails():  # if the filter is at fault, applying it will say so
        if not (tests := [part for part in parts if jvm.uses_only(spark, part, names)]):
            return None
        condition = functools.reduce(and_, map(sql.expr, tests))
        if jvm.is_deterministic(matching := _folder_rows(found.folders, spark).where(condition)):
            folders = list(found.folders.values)
            kept = {folders[row[0]] for row in matching.select(f"`{_NUMBER}`").collect()}
    if kept is None:
        return None
    files = [file for file in found.files if file[0].parent in kept]
    # With no match, one file still has to give the columns.
    some = files or found.files[-1:]
    values = {folder: found.folders.values[folder] for file, _ in some if (folder := file.parent)}
    pruned = replace(found, files=some, folders=replace(found.folders, values=values))
    pruned.check_present()
    if own_columns_first(pruned).folders.columns != found.folders.columns:
        return None  # the filter may mean a column of the files
    return pruned, None if files and tests == parts else where


def _folder_rows(folders: FolderColumns, spark: SparkSession) -> DataFrame:
    """A row for each folder. As one literal, they need no Python worker to be started."""
    rows = [
        {_NUMBER: number} | {name: value.as_py() for name, value in values.items()}
        for number, values in enumerate(folders.values.values())
    ]
    schema = ArrayType(spark_schema([Column(_NUMBER, "int64"), *folders.columns]))
    parsed = sql.from_json(sql.lit(json.dumps(rows, default=str)), schema, {"mode": "FAILFAST"})
    return spark.range(0, 1, 1, 1).select(sql.inline(parsed))
