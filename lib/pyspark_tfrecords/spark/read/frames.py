"""A source whose parts are read by Python tasks, as a DataFrame."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from pyspark_tfrecords.inputs.narrowing import rows_that_fit
from pyspark_tfrecords.inputs.source import Part, Source
from pyspark_tfrecords.schema.arrow_compat import cast_batch, concat_batches
from pyspark_tfrecords.schema.columns import Column, schema_of
from pyspark_tfrecords.schema.spark_types import (
    as_spark_holds,
    columns_from_spark,
    columns_to_spark,
)
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.runner import Batches, SparkRunner, freeze_gc, numbered
from pyspark_tfrecords.writing.rejects import Reject, Rejects


def spark_schema(columns: Sequence[Column]) -> StructType:
    return StructType.fromJson(columns_to_spark([as_spark_holds(column) for column in columns]))


def columns_of_schema(spark: SparkSession, schema: StructType | str) -> tuple[Column, ...]:
    parsed = spark.createDataFrame([], schema).schema if isinstance(schema, str) else schema
    return columns_from_spark(parsed.jsonValue())


def _arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    return schema_of(tuple(map(as_spark_holds, columns)))


def read_for_spark(part: Part, columns: Sequence[Column], rejects: Rejects) -> Batches:
    schema = _arrow_schema(columns)
    for batch in _batches(part, schema, rejects):
        # Spark misreads the offsets of a sliced array, and joining copies them from zero.
        yield concat_batches([cast_batch(batch, schema)])
    freeze_gc()


def _batches(part: Part, schema: pa.Schema, rejects: Rejects) -> Batches:
    for batch in part(rejects):
        fitting = rows_that_fit(batch, schema, rejects)
        rejects.advance(batch.num_rows)
        yield fitting


def frame_of(spark: SparkSession, source: Source, bad_rows: int = 0) -> DataFrame:
    parts = source.parts_for(SparkRunner(spark).slots)
    return frame_of_parts(spark, parts, source.columns, bad_rows)


def frame_of_parts(
    spark: SparkSession, parts: Sequence[Part], columns: Sequence[Column], bad_rows: int = 0
) -> DataFrame:
    """A DataFrame whose partition i holds the rows of part i."""

    def read(batches: Any) -> Batches:
        for number in (number for batch in batches for number in batch[0].to_pylist()):
            yield from read_for_spark(parts[number], columns, Rejects(bad_rows))

    return numbered(spark, len(parts)).mapInArrow(read, spark_schema(columns))


def source_frame(source: Source, cluster: Cluster, bad_rows: int) -> tuple[DataFrame, list[Reject]]:
    """The source as a DataFrame, and the bad rows that it leaves out.

    Tasks in the middle of a query cannot report back, so bad rows take a pass of their own.
    """
    if not bad_rows:
        return frame_of(cluster.spark, source), []
    runner = cluster.runner()
    parts = source.parts_for(runner.slots)
    found = runner.map(functools.partial(_bad_rows, source.columns, bad_rows), parts)
    return frame_of(cluster.spark, source, sys.maxsize), [row for rows in found for row in rows]


def _bad_rows(columns: Sequence[Column], limit: int, part: Part) -> list[Reject]:
    rejects = Rejects(limit)
    for _ in _batches(part, _arrow_schema(columns), rejects):
        pass
    return rejects.rows
