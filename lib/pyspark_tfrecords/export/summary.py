"""What an export did."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec

from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.naming import rejects_name
from pyspark_tfrecords.export.outputs.transaction import Transaction
from pyspark_tfrecords.inputs.source import InputSummary
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.schema.features import Kind
from pyspark_tfrecords.schema.statistics import LABEL, merge_statistics
from pyspark_tfrecords.verification.report import Report
from pyspark_tfrecords.writing.plan import Plan
from pyspark_tfrecords.writing.shard_writer import StagedShard

_INDEX = ("index", "int64")


class Summary(msgspec.Struct, kw_only=True):
    """What a run did. The counts are its own, also when it appends."""

    status: Literal["published", "skipped"]
    path: str
    input: InputSummary | None = None
    rows: int = 0
    shards: int = 0
    bytes: int = 0
    uncompressed_bytes: int = 0
    compression: Compression | None = None
    engine: str = "native"
    seconds: float = 0
    run_id: str | None = None
    splits: dict[str, int] = {}  # rows
    partitions: list[str] = []
    rejected_rows: int = 0
    rejects: str | None = None  # the file that holds them
    label_type: Kind | None = None
    index_range: tuple[int, int] | None = None
    verification: Report | None = None
    gate: tuple[str, ...] = ()  # the rules that the rows passed
    notes: list[str] = []


class Outcome(msgspec.Struct):
    summary: Summary
    manifest: Manifest | None
    # Call this last. Until then the run counts as interrupted, and a rerun adds nothing.
    acknowledge: Callable[[], None] = lambda: None


def summarise(
    plan: Plan,
    transactions: Mapping[str, Transaction],
    written: Sequence[StagedShard],
    report: Report | None,
    gate: tuple[str, ...],
) -> Summary:
    published = [
        (t.found.folder, t.published.commits[-1]) for t in transactions.values() if t.published
    ]
    skips = {name: t.skip for name, t in transactions.items() if t.skip}
    staged = [shard for shard in written if shard.partition not in skips]
    indices = (f.statistics for s in staged for f in s.features if (f.name, f.kind) == _INDEX)
    index = functools.reduce(merge_statistics, indices, None)
    splits = dict.fromkeys(plan.options.split or (), 0)
    for shard in staged if splits else ():
        splits[shard.split] += shard.shard.rows
    rejects = (folder / rejects_name(c.token) for folder, c in published if c.has_rejects_file)
    return Summary(
        status="skipped" if skips and not published else "published",
        path=str(plan.folder),
        rows=sum(s.shard.rows for s in staged),
        shards=len(staged),
        bytes=sum(s.shard.bytes for s in staged),
        uncompressed_bytes=sum(s.shard.uncompressed_bytes for s in staged),
        compression=plan.options.compression,
        engine=plan.options.engine,
        run_id=plan.options.run_id,
        splits=splits,
        partitions=sorted({s.partition for s in staged} - {""}),
        rejected_rows=sum(commit.rejected_rows for _, commit in published),
        rejects=next(map(str, rejects), None),
        label_type=next((f.kind for f in plan.layout.features if f.name == LABEL), None),
        index_range=(int(index.min or 0), int(index.max or 0)) if index and index.finite else None,
        verification=report,
        gate=gate,
        notes=[f"{name} is left as it is: {why}" if name else why for name, why in skips.items()],
    )
