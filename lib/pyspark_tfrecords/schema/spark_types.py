"""Columns to and from Spark's JSON schema, which DataFrames and Parquet footers both carry."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from pyspark_tfrecords.schema.columns import VECTOR_STRUCT, Column, check_depth, from_arrow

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
_TO_SPARK = {ours: spark for spark, ours in _FROM_SPARK.items()}
_WIDER = {
    "uint8": "int16",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
    "float16": "float32",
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


def columns_to_spark(columns: Sequence[Column]) -> Any:
    return _to_spark(Column("", "struct", tuple(columns)))


def _to_spark(column: Column) -> Any:
    children = [_to_spark(child) for child in column.children]
    match column.type:
        case "array":
            return {"type": "array", "elementType": children[0], "containsNull": True}
        case "map":
            key, value = children
            return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
        case "struct":
            fields = [
                {"name": child.name, "type": spark, "nullable": True, "metadata": {}}
                for child, spark in zip(column.children, children, strict=True)
            ]
            return {"type": "struct", "fields": fields}
        case "vector" | "mllib_vector":
            package = "ml" if column.type == "vector" else "mllib"
            return {
                "type": "udt",
                "class": f"org.apache.spark.{package}.linalg.VectorUDT",
                "pyClass": f"pyspark.{package}.linalg.VectorUDT",
                "sqlType": _to_spark(from_arrow("", VECTOR_STRUCT)),
            }
    return _TO_SPARK.get(column.type) or column.describe()


def as_spark_holds(column: Column) -> Column:
    """The column in types that Spark has."""
    if column.type == "decimal" and (column.precision or 0) > 38:
        return Column(column.name, "float32" if column.scale else "int64")
    children = tuple(map(as_spark_holds, column.children))
    return replace(column, type=_WIDER.get(column.type, column.type), children=children)


def as_before(columns: Sequence[Column], before: Sequence[Column]) -> tuple[Column, ...]:
    """Columns that have been through Spark, with what its types cannot say of those that stayed."""
    earlier = {column.name.lower(): column for column in before}

    def restored(column: Column) -> Column:
        old = earlier.get(column.name.lower(), column)
        if _to_spark(as_spark_holds(old)) != _to_spark(column):
            return column
        return as_spark_holds(old).named(column.name)

    return tuple(map(restored, columns))
