"""`rollback`: making an earlier version the dataset again. The version that it undoes is kept."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Commit, Manifest, Shard
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.versions import (
    Version,
    emptied,
    keeping,
    lineage_now,
    stored_fingerprint,
    without_rejects,
)
from pyspark_tfrecords.errors import DataError, UsageError, abridge
from pyspark_tfrecords.export.outputs.manifests import named_shards, observed
from pyspark_tfrecords.maintenance.history import versions_by_partition
from pyspark_tfrecords.maintenance.revision import Change, revising
from pyspark_tfrecords.maintenance.target import Target, open_target
from pyspark_tfrecords.options.maintenance import RollbackOptions
from pyspark_tfrecords.schema.features import Feature, plan_layout
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, progress
from pyspark_tfrecords.verification.dataset import check_claims
from pyspark_tfrecords.verification.shard import Claim
from pyspark_tfrecords.writing.connector_shards import read_through

_Versions = Mapping[str, Sequence[Version]]  # by partition, oldest first


def roll_back(folder: Location, options: RollbackOptions, cluster: Cluster) -> Change:
    target = open_target(folder, options)
    is_named = bool(options.partitions) or folder != target.root
    chosen = _choose(target, options.to, is_named=is_named)
    if not chosen:
        why = "it has been rolled back already; to go further, name a version with --to"
        note = "that version is the current one" if options.to else why
        return Change(status="skipped", path=str(folder), notes=[note])
    restorations = [_Restoration(target.partitions[n], version) for n, version in chosen.items()]
    for one in restorations:
        one.check_whole()
    before = [one.found.manifest for one in restorations if one.found.manifest]
    change = Change(
        status="dry_run" if options.dry_run else "published",
        path=str(folder),
        restored=sorted({version.commit.version for version in chosen.values()}),
        partitions=sorted(filter(None, chosen)),
        rows_before=sum(manifest.rows for manifest in before),
        rows=sum(version.rows for version in chosen.values()),
        shards_before=sum(len(manifest.shards) for manifest in before),
        shards=sum(len(version.shards) for version in chosen.values()),
    )
    if options.dry_run:
        return change
    runner, by_name = cluster.verifier(), dict(zip(chosen, restorations, strict=True))
    with revising(target, chosen, options.verify, runner) as run:
        progress.get().stage("restore")
        copies = [
            pair for n, one in by_name.items() for pair in one.stage(run.revisions[n].staging)
        ]
        runner.map(_copy, copies)
        if options.verify != "none":
            claims = [claim for one in restorations for claim in one.claims()]
            report = check_claims(folder, claims, options.verify, runner)[0]
            change.verification = report.raise_on_problems("Nothing was published.")
        for one in restorations:
            one.observe(runner)
        run.publish({name: one.draft for name, one in by_name.items()})
    change.version = run.output.staging.token
    return change


def _choose(target: Target, to: str | None, *, is_named: bool) -> dict[str, Version]:
    """The version that each partition goes back to. Those that are there already are left out."""
    versions = {name: its for name, its in versions_by_partition(target).items() if its}
    if to:
        chosen = _named(target, versions, to, everywhere=is_named)
        return {
            name: version
            for name, version in chosen.items()
            if version.commit.version not in _names_of_current(versions[name][-1])
        }
    names = versions if is_named else _of_latest_run(target, versions)
    undone = (name for name in names if versions[name][-1].lineage.operation != "rollback")
    return {name: _previous(target.partitions[name].folder, versions[name]) for name in undone}


def _names_of_current(version: Version) -> tuple[str | None, ...]:
    return version.commit.version, version.lineage.restored


def _named(target: Target, versions: _Versions, to: str, *, everywhere: bool) -> dict[str, Version]:
    found = {n: v for n, its in versions.items() for v in its if v.commit.version.startswith(to)}
    names = {v.commit.version for its in versions.values() for v in its}
    if len(alike := sorted(name for name in names if name.startswith(to))) > 1:
        raise UsageError(f'"{to}" begins several versions: {abridge(alike, 3)}. Give more of it.')
    lacking = [name for name in versions if name not in found]
    if not found or (everywhere and lacking):
        place = target.partitions[lacking[0]].folder if found else target.root
        raise DataError(f'{place} has no version "{to}". `tfrecords history` lists its versions.')
    for name in (name for name, version in found.items() if not version.is_restorable):
        raise DataError(
            f"the version {alike[0]} of {target.partitions[name].folder} was not kept. "
            "`tfrecords history` shows which ones can be restored."
        )
    return found


def _of_latest_run(target: Target, versions: _Versions) -> list[str]:
    """The partitions in which the latest run is still current; for a rollback, the one it undid."""
    latest = {name: its[-1] for name, its in versions.items()}
    name = max(latest, key=lambda name: latest[name].lineage.time or "", default="")
    run = latest.get(name)
    if run and run.lineage.operation == "rollback":
        run = next((v for v in versions[name] if v.commit.token == run.lineage.previous), run)
    if len(latest) > 1 and not any(version.lineage.time for version in latest.values()):
        raise UsageError(f"{target.root} does not say which run was last. Give --partitions.")
    return [n for n, v in latest.items() if run and v.commit.version == run.commit.version]


def _previous(folder: Location, versions: Sequence[Version]) -> Version:
    token = versions[-1].lineage.previous
    if found := next((v for v in versions if v.commit.token == token and v.is_restorable), None):
        return found
    if older := [version.commit.version for version in versions[:-1] if version.is_restorable]:
        remedy = f"To restore an older one, name it, as in --to {older[-1]}."
    elif token is None and "=" in folder.name:
        remedy = "To delete the partition, use `tfrecords prune`; --partitions picks others."
    else:
        remedy = "An overwrite keeps what it replaces only with --keep."
    raise DataError(
        f"{folder} has not kept a version before its latest. Nothing was changed. {remedy}"
    )


def _copy(pair: tuple[Location, Location]) -> None:
    pair[0].copy(pair[1])


@dataclass
class _Restoration:
    """A version's shards stay where they are if all are in use. Otherwise they are copied.

    A name that has left the dataset never returns, since a slow run may yet delete it.
    """

    found: Contents
    version: Version

    def __post_init__(self) -> None:
        self._shards, self._run = self.version.shards, ""
        self._is_in_place = all(shard.path in self.found.listed for shard in self._shards)
        self._files = list(map(self._stored, self._shards))
        self._features: tuple[Feature, ...] = self.version.manifest.features

    def _stored(self, shard: Shard) -> Location:
        is_there = shard.path in self.found.listed or shard.path in self.found.leftovers
        return self.found.folder / (shard.path if is_there else naming.kept_shard(shard.path))

    def check_whole(self) -> None:
        for shard, file in zip(self._shards, self._files, strict=True):
            if (entry := file.stat()) is None or entry.size != shard.bytes:
                raise DataError(
                    f"the version {self.version.commit.version} of {self.found.folder} has lost "
                    f"{shard.path}, or a part of it. Nothing was changed. Choose another version."
                )

    def stage(self, staging: Staging) -> list[tuple[Location, Location]]:
        """The files to copy, each with its place in the staging folder."""
        self._run = staging.token
        if self._is_in_place:
            return []
        stored, self._files = (
            self._files,
            [staging.location / naming.staged_name(0) for _ in self._files],
        )
        return list(zip(stored, self._files, strict=True))

    def claims(self) -> list[Claim]:
        of = self.version.manifest
        return [
            Claim(
                file,
                str(self.found.folder / s.path),
                of.record_type,
                of.compression,
                s,
                of.features,
                of.rows,
            )
            for s, file in zip(self._shards, self._files, strict=True)
        ]

    def observe(self, runner: Runner) -> None:
        """Take the statistics anew, if those in the manifest cover later appends too."""
        manifest = self.version.manifest
        if self._shards != manifest.shards:
            layout = plan_layout(manifest.columns, manifest.record_type)
            seen = runner.map(functools.partial(read_through, layout), self._files)
            self._features = observed(layout, [f for features, *_ in seen for f in features])

    def draft(self, now: Manifest | None, token: str) -> tuple[Manifest, dict[str, Location]]:
        version, shards, files = self.version, self._shards, {}
        commits = tuple(
            c if naming.rejects_name(c.token) in self.found.listed else without_rejects([c])[0]
            for c in version.commits
        )
        commit = Commit(token, 0, run_token=self._run)
        if not self._is_in_place:
            placed = [(shard.split or "", shard) for shard in shards]
            shards = tuple(named_shards(placed, (), token, version.manifest.compression))
            files = {shard.path: file for shard, file in zip(shards, self._files, strict=True)}
            level = next((c.level for c in reversed(commits) if c.rows), None)
            commit = replace(
                commit, rows=version.rows, fingerprint=stored_fingerprint(commits), level=level
            )
            commits = emptied(replace(version.manifest, commits=commits), len(commits))
        lineage = replace(
            lineage_now("rollback", now, version.rows), restored=version.commit.version
        )
        manifest = replace(
            version.manifest,
            token=token,
            features=self._features,
            commits=(*commits, replace(commit, lineage=lineage)),
            shards=shards,
        )
        everything = len(now.kept) + 1 if now else 0
        return replace(keeping(manifest, now, everything), keep=now.keep if now else 0), files
