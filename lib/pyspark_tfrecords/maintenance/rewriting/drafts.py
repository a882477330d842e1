"""The manifest of a partition after a rewrite."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import replace

from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Commit, Lineage, Manifest, Shard
from pyspark_tfrecords.dataset.versions import (
    emptied,
    keeping,
    lineage_now,
    needed_files,
    origin_of,
    without_rejects,
)
from pyspark_tfrecords.export.outputs.manifests import (
    commit_of,
    named_shards,
    observed,
    staged_files,
    with_lineage,
    with_vector_sizes,
)
from pyspark_tfrecords.maintenance.rewriting.holdings import Holding
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import plan_layout
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.writing.connector_shards import read_through
from pyspark_tfrecords.writing.shard_writer import StagedShard


@dataclass(frozen=True)
class Tidying:
    """What goes besides the partition's own rows. By itself, it leaves the shards as they are."""

    options: RewriteOptions
    tainted: Collection[str] = ()  # kept versions that hold rows which the filter removes
    finishes: str | None = None  # the version of an interrupted run
    follows_appends: ClassVar[bool] = True

    def lineage(self, before: Manifest | None, total: int, written: int = 0) -> Lineage:
        return replace(lineage_now("rewrite", before, total, written), finishes=self.finishes)

    def has_work(self, found: Contents) -> bool:
        if not (manifest := found.manifest):
            return False
        if self.applied(manifest) != manifest or (found.live and not found.sealed):
            return True
        stale = found.kept and found.kept - needed_files(found.folder, manifest)
        return bool(self.options.where and (found.leftovers or stale))

    def kept_of(self, manifest: Manifest) -> tuple[str, ...]:
        clean = tuple(token for token in manifest.kept if token not in self.tainted)
        return clean[: self.options.keep]

    def commits_of(self, commits: Sequence[Commit]) -> tuple[Commit, ...]:
        # Rejects are raw text, of which no filter can tell whose they are.
        return without_rejects(commits) if self.options.where else tuple(commits)

    def applied(self, manifest: Manifest) -> Manifest:
        keep = manifest.keep if self.options.keep is None else self.options.keep
        commits = self.commits_of(manifest.commits)
        return replace(manifest, keep=keep, kept=self.kept_of(manifest), commits=commits)

    def draft(
        self, run: str, now: Manifest | None, token: str
    ) -> tuple[Manifest, dict[str, Location]]:
        assert now
        tidy, commit = self.applied(now), Commit(token, 0, run_token=run)
        if now.is_deleted:  # and it stays so
            return replace(tidy, token=token), {}
        manifest = replace(tidy, token=token, commits=(*tidy.commits, commit))
        return with_lineage(manifest, self.lineage(now, now.rows)), {}


@dataclass(frozen=True)
class Rewritten:
    """A partition whose rows have been staged anew."""

    holding: Holding
    columns: tuple[Column, ...]
    partition_columns: tuple[Column, ...]
    writing: WriteOptions
    staged: Sequence[StagedShard]
    tidying: Tidying

    @property
    def follows_appends(self) -> bool:
        """Whether shards that were appended to the old rows fit in with the new ones."""
        was = self.holding.layout.columns, self.holding.compression
        return was == (self.columns, self.writing.compression) and not self.tidying.options.select

    def draft(
        self, run: str, now: Manifest | None, token: str
    ) -> tuple[Manifest, dict[str, Location]]:
        old, writing, staged = self.holding.manifest, self.writing, self.staged
        columns, carried, commits = self.columns, tuple[Shard, ...](), tuple[Commit, ...]()
        if old and now:
            carried, count = now.shards[len(old.shards) :], len(old.commits)
            commits = self.tidying.commits_of([*emptied(now, count), *now.commits[count:]])
            columns = now.columns if now.commits[count:] else columns
        layout = plan_layout(with_vector_sizes(columns, staged), writing.record_type)
        seen = [feature for shard in staged for feature in shard.features]
        for shard in carried:
            seen += read_through(layout, self.holding.found.folder / shard.path)[0]
        added = named_shards(
            [(s.split, s.shard) for s in staged], carried, token, writing.compression
        )
        manifest = Manifest(
            token=token,
            record_type=writing.record_type,
            compression=writing.compression,
            columns=layout.columns,
            features=observed(layout, seen),
            split=old.split if old else None,
            partition_columns=old.partition_columns if old else self.partition_columns,
            commits=(*commits, commit_of(staged, token, run, writing)),
            shards=(*carried, *added),
        )
        return self._as_successor(manifest, now), staged_files(manifest, staged)

    def _as_successor(self, manifest: Manifest, now: Manifest | None) -> Manifest:
        holding, removed = self.holding, self.holding.rows_before - self.holding.rows
        lineage = replace(
            self.tidying.lineage(now, manifest.rows, holding.rows),
            removed_rows=removed,
            input=None if now else origin_of("tfrecord", [holding.found.folder]),
        )
        dropped = [*self.tidying.tainted, *([manifest.token] if removed else [])]
        return keeping(with_lineage(manifest, lineage), now, self.tidying.options.keep, dropped)
