"""What an export did."""

import functools
from collections.abc import Sequence
from typing import Literal

import msgspec

from pyspark_tfrecords.checks.report import Report
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.naming import rejects_name
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.records.features import Kind
from pyspark_tfrecords.records.statistics import LABEL, merge_statistics

_INDEX = ("index", "int64")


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
    rejected_rows: int = 0
    rejects: str | None = None  # the file that holds them
    label_type: Kind | None = None
    index_range: tuple[int, int] | None = None
    verification: Report | None = None
    notes: list[str] = []


class Outcome(msgspec.Struct):
    summary: Summary
    manifest: Manifest | None


def summarise(
    folder: Location, manifest: Manifest, staged: Sequence[StagedShard], report: Report | None
) -> Summary:
    commit = manifest.commits[-1]
    indices = (f.statistics for s in staged for f in s.features if (f.name, f.kind) == _INDEX)
    index = functools.reduce(merge_statistics, indices, None)
    return Summary(
        status="published",
        path=str(folder),
        rows=commit.rows,
        shards=len(staged),
        bytes=sum(s.shard.bytes for s in staged),
        uncompressed_bytes=sum(s.shard.uncompressed_bytes for s in staged),
        compression=manifest.compression,
        rejected_rows=commit.rejected_rows,
        rejects=str(folder / rejects_name(commit.token)) if commit.rejected_rows else None,
        label_type=next((f.kind for f in manifest.features if f.name == LABEL), None),
        index_range=(int(index.min or 0), int(index.max or 0)) if index and index.finite else None,
        verification=report,
    )
