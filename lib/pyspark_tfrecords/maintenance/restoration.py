"""Making one earlier version of a dataset or a partition the current one."""

import functools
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
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.export.outputs.manifests import named_shards, observed
from pyspark_tfrecords.schema.features import Feature, plan_layout
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.verification.shard import Claim
from pyspark_tfrecords.writing.connector_shards import read_through


@dataclass
class Restoration:
    """A version's shards stay where they are if all are in use. Otherwise they are copied.

    A name that has left the dataset never returns, since a slow run may yet delete it.
    """

    found: Contents
    version: Version
    undid: str | None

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
        if (self._shards, self.version.columns) != (manifest.shards, manifest.columns):
            layout = plan_layout(self.version.columns, manifest.record_type)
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
            lineage_now("rollback", now, version.rows),
            restored=version.commit.version,
            undid=self.undid,
        )
        manifest = replace(
            version.manifest,
            token=token,
            columns=version.columns,
            features=self._features,
            commits=(*commits, replace(commit, lineage=lineage)),
            shards=shards,
        )
        everything = len(now.kept) + 1 if now else 0
        return replace(keeping(manifest, now, everything), keep=now.keep if now else 0), files
