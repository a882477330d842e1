"""The manifest that results from a run's staged shards."""

from collections.abc import Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Commit, Manifest
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.export.plan import Plan
from pyspark_tfrecords.records.columns import VECTORS, Column
from pyspark_tfrecords.records.flatten import Path
from pyspark_tfrecords.records.values import merge_observed


def build_manifest(
    plan: Plan, base: Manifest | None, staged: Sequence[StagedShard], rejected: int
) -> tuple[Manifest, dict[str, Location]]:
    """`base` with the staged shards added; and by path, the staged file that is to go there."""
    token, layout, options = plan.staging.token, plan.layout, plan.options
    kept = base.shards if base else ()
    added = [
        replace(s.shard, path=naming.shard_name(len(kept) + number, token, options.compression))
        for number, s in enumerate(staged)
    ]
    features = {feature.name: feature for feature in layout.features}
    for seen in (*(base.features if base else ()), *(f for s in staged for f in s.features)):
        features[seen.name] = merge_observed(features[seen.name], seen)
    commit = Commit(token, sum(shard.rows for shard in added), rejected_rows=rejected)
    manifest = Manifest(
        token=token,
        record_type=layout.record_type,
        compression=options.compression,
        columns=tuple(_with_sizes(column, (column.name,), staged) for column in layout.columns),
        features=tuple(features.values()),
        commits=(*(base.commits if base else ()), commit),
        shards=(*kept, *added),
    )
    return manifest, {shard.path: s.location for shard, s in zip(added, staged, strict=True)}


def _with_sizes(column: Column, path: Path, staged: Sequence[StagedShard]) -> Column:
    if column.type in VECTORS:
        sizes = (shard.vector_sizes.get(path, 0) for shard in staged)
        return replace(column, size=max([column.size or 0, *sizes]))
    children = (
        _with_sizes(child, path if column.type == "array" else (*path, child.name), staged)
        for child in column.children
    )
    return replace(column, children=tuple(children))
