"""What an export did."""

from typing import Literal

import msgspec

from pyspark_tfrecords.checks.report import Report
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.options import Compression


class Summary(msgspec.Struct, kw_only=True):
    """The counts are this run's, also when it appends."""

    status: Literal["published", "skipped"]
    path: str
    rows: int = 0
    shards: int = 0
    bytes: int = 0
    uncompressed_bytes: int = 0
    compression: Compression | None = None
    engine: str = "native"
    seconds: float = 0
    verification: Report | None = None
    notes: list[str] = []


class Outcome(msgspec.Struct):
    summary: Summary
    manifest: Manifest | None
