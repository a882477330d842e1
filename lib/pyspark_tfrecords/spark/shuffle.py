"""Shuffling a DataFrame so that neither retries nor the size of the cluster change the result."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from pyspark_tfrecords.schema.columns import Column


def shuffled(
    frame: DataFrame, columns: Sequence[Column], seed: int, parts: int | None
) -> DataFrame:
    """Order by a hash of the seed, the row, and which of its identical copies it is.

    With `rand()`, a retried task could deal its rows differently, losing some and doubling others.
    Without the copy's number, identical rows would end up side by side.
    """
    cells = [
        # Spark can neither hash nor order maps.
        sql.to_json(sql.struct(name))
        if any(p.type == "map" for p in column.walk())
        else sql.col(name)
        for name, column in zip(frame.columns, columns, strict=True)
    ]
    hashed = frame.withColumn("_hash", sql.xxhash64(sql.lit(seed), *cells))
    copy = sql.row_number().over(Window.partitionBy("_hash").orderBy(*cells))
    keyed = hashed.withColumn("_key", sql.xxhash64("_hash", copy))
    dealt = keyed.repartition(parts, "_key") if parts else keyed.repartition("_key")
    return dealt.sortWithinPartitions("_key").drop("_hash", "_key")
