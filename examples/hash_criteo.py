"""Raw Criteo columns to label / index / value, with Spark's FeatureHasher.

spark-submit examples/hash_criteo.py day_0.tsv out/day_0
"""

import sys

from pyspark.ml.feature import FeatureHasher
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import pyspark_tfrecords as tfr

COUNTS = [f"I{number}" for number in range(1, 14)]
CATEGORIES = [f"C{number}" for number in range(1, 27)]
SCHEMA = ", ".join(
    ["label int", *(f"{c} double" for c in COUNTS), *(f"{c} string" for c in CATEGORIES)]
)


def export(spark: SparkSession, source: str, output: str) -> None:
    raw = spark.read.csv(source, schema=SCHEMA, sep="\t", mode="FAILFAST")
    # A count keeps one index and carries its size in the value; a category gets an index of its
    # own and the value 1.
    scaled = raw.withColumns({c: sql.signum(c) * sql.log1p(sql.abs(c)) for c in COUNTS})
    hasher = FeatureHasher(inputCols=COUNTS + CATEGORIES, outputCol="features", numFeatures=2**24)
    rows = hasher.transform(scaled).select("label", "features")
    print(tfr.write(rows, output, mode="overwrite", sparse="features", verify="full"))


if __name__ == "__main__":
    export(SparkSession.builder.getOrCreate(), sys.argv[1], sys.argv[2])
