"""The manifest that results from a run's staged shards."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Commit, Manifest, Shard
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.schema.columns import VECTORS, Column, Path
from pyspark_tfrecords.schema.features import Feature, Layout, merge_observed, plan_layout
from pyspark_tfrecords.schema.widening import widen
from pyspark_tfrecords.writing.plan import Plan
from pyspark_tfrecords.writing.shard_writer import StagedShard


def manifest_after(
    plan: Plan, base: Manifest | None, token: str, staged: Sequence[StagedShard], rejected: int
) -> Manifest:
    """The manifest of `base` with the staged shards added at its end, named after `token`."""
    layout = plan.layout
    if base:
        layout = plan_layout(widen(base.columns, layout.columns), layout.record_type)
    kept = base.shards if base else ()
    added = _named(staged, kept, token, plan.options.compression)
    seen = [*(base.features if base else ()), *(f for s in staged for f in s.features)]
    rows, run = sum(shard.rows for shard in added), plan.staging.token
    commit = Commit(token, rows, plan.options.run_id, rejected, run, fingerprint_of(staged))
    return replace(
        _manifest(plan, layout, seen),
        token=token,
        columns=tuple(_with_sizes(column, (column.name,), staged) for column in layout.columns),
        commits=(*(base.commits if base else ()), commit),
        shards=(*kept, *added),
    )


def fingerprint_of(staged: Sequence[StagedShard]) -> str:
    return f"{sum(shard.fingerprint for shard in staged) % 2**64:016x}"


def overview(plan: Plan, manifests: Mapping[str, Manifest]) -> Manifest:
    """The dataset's manifest; for partitions, one that spans those that the run published."""
    if "" in manifests:
        return manifests[""]
    names = {feature.name for feature in plan.layout.features}
    seen = [f for manifest in manifests.values() for f in manifest.features if f.name in names]
    return replace(
        _manifest(plan, plan.layout, seen),
        shards=tuple(
            replace(s, path=f"{p}/{s.path}") for p, m in manifests.items() for s in m.shards
        ),
    )


def _manifest(plan: Plan, layout: Layout, seen: Sequence[Feature]) -> Manifest:
    features = {feature.name: feature for feature in layout.features}
    for feature in seen:
        if (planned := features[feature.name]).kind != feature.kind:
            raise SchemaError(
                f'cannot append: "{feature.name}" is {planned.kind} in the dataset, and has no '
                "type in the new rows. Cast it, or pin it with --input-schema."
            )
        features[feature.name] = merge_observed(planned, feature)
    return Manifest(
        token=plan.staging.token,
        record_type=layout.record_type,
        compression=plan.options.compression,
        columns=layout.columns,
        features=tuple(features.values()),
        split=plan.routing.split,
        partition_columns=plan.routing.partition_columns,
        commits=(),
        shards=(),
    )


def _named(
    staged: Sequence[StagedShard], kept: Sequence[Shard], token: str, compression: Compression
) -> list[Shard]:
    counts, named = Counter(shard.split or "" for shard in kept), []
    for one in staged:
        name = naming.shard_name(counts[one.split], token, compression)
        named.append(replace(one.shard, path=f"{one.split}/{name}".lstrip("/")))
        counts[one.split] += 1
    return named


def _with_sizes(column: Column, path: Path, staged: Sequence[StagedShard]) -> Column:
    if column.type in VECTORS:
        sizes = (shard.vector_sizes.get(path, 0) for shard in staged)
        return replace(column, size=max([column.size or 0, *sizes]))
    children = (
        _with_sizes(child, path if column.type == "array" else (*path, child.name), staged)
        for child in column.children
    )
    return replace(column, children=tuple(children))
