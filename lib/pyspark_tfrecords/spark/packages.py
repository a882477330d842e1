"""Telling the user which Spark package an input needs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark_tfrecords.errors import DataError

_MISSING = re.compile(
    r"Failed to find (?:the )?data source: (\w+)|"
    r'(?:ClassNotFoundException: Class \S*\.|No FileSystem for scheme:? "?)(\w+)'
)
_DELTA_SETTINGS = (
    " --conf spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension"
    " --conf spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog"
)


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    """A retry cannot supply a package, so its absence is no fault of the infrastructure."""
    try:
        yield
    except Exception as error:
        if not (found := _MISSING.search(str(error))):
            raise
        name = found[1] or found[2]
        flags = f"--packages {_package(name)}{_DELTA_SETTINGS if name == 'delta' else ''}"
        version = " VERSION is the one made for your Spark." if "VERSION" in flags else ""
        raise DataError(
            f'Spark has no reader for {name}. Set PYSPARK_SUBMIT_ARGS="{flags} pyspark-shell", or '
            f"give those flags to spark-submit.{version}"
        ) from None


def _package(name: str) -> str:
    from pyspark import __version__ as version

    scala, series = "2.12" if version < "4" else "2.13", ".".join(version.split(".")[:2])
    return {
        "avro": f"org.apache.spark:spark-avro_{scala}:{version}",
        "delta": f"io.delta:delta-spark_{scala}:VERSION",
        "hudi": f"org.apache.hudi:hudi-spark{series}-bundle_{scala}:VERSION",
        "iceberg": f"org.apache.iceberg:iceberg-spark-runtime-{series}_{scala}:VERSION",
        "S3AFileSystem": "org.apache.hadoop:hadoop-aws:VERSION",
    }.get(name, "GROUP:NAME:VERSION")
