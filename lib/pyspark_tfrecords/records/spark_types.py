"""Columns to and from Spark's JSON schema, which DataFrames and Parquet footers both carry."""

import re
from typing import Any

from pyspark_tfrecords.records.columns import Column, check_depth

_FROM_SPARK = {
    "boolean": "bool",
    "byte": "int8",
    "short": "int16",
    "integer": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "void": "null",
}
_VECTOR_CLASSES = {
    "org.apache.spark.ml.linalg.VectorUDT": "vector",
    "org.apache.spark.mllib.linalg.VectorUDT": "mllib_vector",
}


def columns_from_spark(schema: dict[str, Any]) -> tuple[Column, ...]:
    return _from_spark("", schema, -1).children


def _from_spark(name: str, spark: Any, depth: int) -> Column:
    check_depth(name, depth)
    if isinstance(spark, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(-?\d+)\)", spark):
            return Column(name, "decimal", precision=int(decimal[1]), scale=int(decimal[2]))
        is_text = spark.startswith(("string", "char(", "varchar("))
        return Column(name, "string" if is_text else _FROM_SPARK.get(spark, spark))
    match spark["type"]:
        case "udt" if spark.get("class") in _VECTOR_CLASSES:
            return Column(name, _VECTOR_CLASSES[spark["class"]])
        case "udt":
            return _from_spark(name, spark["sqlType"], depth)
        case "array":
            parts = [("element", spark["elementType"])]
        case "map":
            parts = [("key", spark["keyType"]), ("value", spark["valueType"])]
        case _:
            parts = [(field["name"], field["type"]) for field in spark.get("fields", ())]
    return Column(name, spark["type"], tuple(_from_spark(*part, depth + 1) for part in parts))
