"""`df.write.format("tfrecords")`, as a Spark 4 Python data source.

Every Spark application on the machine imports this module, so it imports next to nothing.
"""

from pyspark.sql.datasource import DataSource, DataSourceWriter
from pyspark.sql.types import StructType


class DefaultSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "tfrecords"

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceWriter:
        from pyspark_tfrecords.spark.source_writer import Writer

        return Writer(dict(self.options), schema, overwrite)


class ExplicitSource(DefaultSource):
    @classmethod
    def name(cls) -> str:
        return "pyspark_tfrecords"
