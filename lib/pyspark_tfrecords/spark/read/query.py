"""Applying `--where` and `--select` to a DataFrame."""

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from pyspark_tfrecords.errors import no_such_column
from pyspark_tfrecords.inputs.selection import Selection, quote


def apply_query(frame: DataFrame, selection: Selection, where: str | None) -> DataFrame:
    """The filter comes first, so it may use columns that are not exported."""
    names = frame.columns
    try:
        if where:
            frame = frame.where(where)
        if selection.items:
            frame = frame.select(*(_expression(item, names) for item in selection.items))
        frame.schema  # noqa: B018 - Spark Connect resolves names only when asked
    except AnalysisException as error:
        if not (name := (error.getMessageParameters() or {}).get("objectName")):
            raise
        raise no_such_column(name.replace("`", ""), names) from None
    return frame


def _expression(item: str, names: list[str]) -> Column:
    """A column's exact name needs no quoting, even if it has spaces or dots."""
    is_name = item.lower() in map(str.lower, names)
    return sql.expr(quote(item) if is_name else item)


def run_sql(spark: SparkSession, query: str, rows: DataFrame | None) -> DataFrame:
    if rows is None:
        return spark.sql(query)
    rows.createOrReplaceTempView("input")
    return spark.sql(query)
