"""The manifest that results from a run's staged shards, and publishing it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Commit, Manifest, Shard
from pyspark_tfrecords.dataset.publish import publish
from pyspark_tfrecords.dataset.rejects import Reject, encode_rejects
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.export.plan import Plan
from pyspark_tfrecords.export.target import Target
from pyspark_tfrecords.records.columns import VECTORS, Column
from pyspark_tfrecords.records.features import Feature, Layout, plan_layout
from pyspark_tfrecords.records.flatten import Path
from pyspark_tfrecords.records.tally import merge_observed
from pyspark_tfrecords.records.widen import widen


@dataclass(frozen=True)
class Commitment:
    """All that is needed to publish one dataset."""

    target: Target
    manifest: Manifest
    files: dict[str, Location]  # by path, the staged file that is to go there
    rejects: Sequence[Reject]

    @classmethod
    def of(
        cls, plan: Plan, target: Target, staged: Sequence[StagedShard], rejects: Sequence[Reject]
    ) -> "Commitment":
        base, token, layout = target.base, plan.staging.token, plan.layout
        if base:
            layout = plan_layout(widen(base.columns, layout.columns), plan.options)
        kept = base.shards if base else ()
        added = _named(staged, kept, plan)
        seen = [*(base.features if base else ()), *(f for s in staged for f in s.features)]
        commit = Commit(token, sum(s.rows for s in added), plan.options.run_id, len(rejects))
        manifest = replace(
            _manifest(plan, layout, seen),
            columns=tuple(_with_sizes(column, (column.name,), staged) for column in layout.columns),
            commits=(*(base.commits if base else ()), commit),
            shards=(*kept, *added),
        )
        files = {shard.path: s.location for shard, s in zip(added, staged, strict=True)}
        return cls(target, manifest, files, rejects)

    def publish(self) -> None:
        files, staging = dict(self.files), self.target.staging
        if self.rejects:
            name = naming.rejects_name(staging.token)
            files[name] = staging.location / name
            files[name].write(encode_rejects(self.rejects))
        publish(self.target.found, staging, self.manifest, files)


def overview(plan: Plan, commits: Mapping[str, Commitment]) -> Manifest:
    """The dataset's manifest; for partitions, one that spans those that the run published."""
    if "" in commits:
        return commits[""].manifest
    manifests = {partition: commit.manifest for partition, commit in commits.items()}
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


def _named(staged: Sequence[StagedShard], kept: Sequence[Shard], plan: Plan) -> list[Shard]:
    counts, named = Counter(shard.split or "" for shard in kept), []
    for one in staged:
        name = naming.shard_name(counts[one.split], plan.staging.token, plan.options.compression)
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
