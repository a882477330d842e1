"""The manifest that results from a run's staged shards."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Commit, Lineage, Manifest, Shard
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import Compression, WriteOptions
from pyspark_tfrecords.schema.columns import VECTORS, Column, Path
from pyspark_tfrecords.schema.features import Feature, Layout, merge_observed, plan_layout
from pyspark_tfrecords.schema.widening import widen
from pyspark_tfrecords.storage.location import Location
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
    added = named_shards(
        [(s.split, s.shard) for s in staged], kept, token, plan.options.compression
    )
    seen = [*(base.features if base else ()), *(f for s in staged for f in s.features)]
    commit = commit_of(staged, token, plan.staging.token, plan.options, rejected)
    columns = with_vector_sizes(layout.columns, staged)
    pairs = zip(base.columns if base else (), columns, strict=False)
    commit = replace(commit, widened=tuple(old for old, new in pairs if old != new))
    return replace(
        _manifest(plan, layout, seen),
        token=token,
        columns=columns,
        commits=(*(base.commits if base else ()), commit),
        shards=(*kept, *added),
    )


def commit_of(
    staged: Sequence[StagedShard], token: str, run: str, options: WriteOptions, rejected: int = 0
) -> Commit:
    rows, seed = sum(one.shard.rows for one in staged), options.seed if options.shuffle else None
    fingerprint = fingerprint_of(staged)
    return Commit(token, rows, options.run_id, rejected, run, fingerprint, options.level, seed)


def with_lineage(manifest: Manifest, lineage: Lineage) -> Manifest:
    """The manifest with the lineage of its latest commit."""
    *earlier, latest = manifest.commits
    return replace(manifest, commits=(*earlier, replace(latest, lineage=lineage)))


def staged_files(manifest: Manifest, staged: Sequence[StagedShard]) -> dict[str, Location]:
    """Where each of the manifest's last shards is staged, by its path."""
    added = manifest.shards[len(manifest.shards) - len(staged) :]
    return {shard.path: one.location for shard, one in zip(added, staged, strict=True)}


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


def observed(layout: Layout, seen: Sequence[Feature]) -> tuple[Feature, ...]:
    """The features of a layout that has no observations yet, with all that was `seen` of them."""
    features = {feature.name: feature for feature in layout.features}
    for feature in seen:
        if (planned := features[feature.name]).kind != feature.kind:
            raise SchemaError(
                f'cannot append: "{feature.name}" is {planned.kind} in the dataset, and has no '
                "type in the new rows. Cast it, or pin it with --input-schema."
            )
        features[feature.name] = merge_observed(planned, feature)
    return tuple(features.values())


def _manifest(plan: Plan, layout: Layout, seen: Sequence[Feature]) -> Manifest:
    return Manifest(
        token=plan.staging.token,
        record_type=layout.record_type,
        compression=plan.options.compression,
        columns=layout.columns,
        features=observed(layout, seen),
        split=plan.routing.split,
        partition_columns=plan.routing.partition_columns,
        commits=(),
        shards=(),
    )


def named_shards(
    added: Sequence[tuple[str, Shard]], kept: Sequence[Shard], token: str, compression: Compression
) -> list[Shard]:
    """The added shards, each given with its split, under the paths that they are published at."""
    counts, named = Counter(shard.split or "" for shard in kept), []
    for split, shard in added:
        name = naming.shard_name(counts[split], token, compression)
        named.append(replace(shard, path=f"{split}/{name}".lstrip("/")))
        counts[split] += 1
    return named


def with_vector_sizes(
    columns: Sequence[Column], staged: Sequence[StagedShard]
) -> tuple[Column, ...]:
    return tuple(_with_sizes(column, (column.name,), staged) for column in columns)


def _with_sizes(column: Column, path: Path, staged: Sequence[StagedShard]) -> Column:
    if column.type in VECTORS:
        sizes = (shard.vector_sizes.get(path, 0) for shard in staged)
        return replace(column, size=max([column.size or 0, *sizes]))
    children = (
        _with_sizes(child, path if column.type == "array" else (*path, child.name), staged)
        for child in column.children
    )
    return replace(column, children=tuple(children))
