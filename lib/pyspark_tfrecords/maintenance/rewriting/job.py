"""The sequence of a rewrite: filter, find what changes, write, verify, publish."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pyspark_tfrecords.codec.arrow.rounding import check_rounding
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.versions import needed_files, stored_fingerprint
from pyspark_tfrecords.errors import UsageError, abridge
from pyspark_tfrecords.export.job import confirm, verify_staged
from pyspark_tfrecords.export.outputs.manifests import fingerprint_of
from pyspark_tfrecords.maintenance.revision import Change, Draft, Revising, joined, revising
from pyspark_tfrecords.maintenance.rewriting.drafts import Rewritten, Tidying
from pyspark_tfrecords.maintenance.rewriting.holdings import (
    Holding,
    open_holdings,
    partition_values,
)
from pyspark_tfrecords.maintenance.rewriting.reruns import Reruns
from pyspark_tfrecords.maintenance.rewriting.selecting import Computed, Route, routes_for
from pyspark_tfrecords.maintenance.rewriting.sharding import Lot, lots_of, size_limit, stretches_of
from pyspark_tfrecords.maintenance.rewriting.writing import stage_rows
from pyspark_tfrecords.maintenance.target import Target, open_target
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io, progress
from pyspark_tfrecords.verification.report import Report
from pyspark_tfrecords.verification.staged import Verifier
from pyspark_tfrecords.writing.plan import Plan
from pyspark_tfrecords.writing.routing import Routing
from pyspark_tfrecords.writing.shard_writer import StagedShard

_NO_CHANGE = "nothing would change"


def rewrite(
    folder: Location, options: RewriteOptions, cluster: Cluster
) -> tuple[Change, Callable[[], None]]:
    """What was changed, and a function to call last. Until then, the run counts as interrupted."""
    target = open_target(folder, options)
    reruns, folders = Reruns(target.root, options), partition_values(target)
    holdings = open_holdings(target, options, cluster.verifier())
    done = [holding.name for holding in holdings if reruns.has_done(holding.manifest)]
    holdings = [holding for holding in holdings if holding.name not in done]
    routes = (
        routes_for(options.select, [h.layout for h in holdings], folders, cluster)
        if holdings
        else []
    )
    tainted: dict[str, list[str]] = {}
    if options.where:
        from pyspark_tfrecords.maintenance.rewriting.removal import filtered, tainted_versions

        holdings = filtered(holdings, options, folders, cluster)
        tainted = tainted_versions(target, options.where, folders, cluster)
    tidyings = {name: Tidying(options, tainted.get(name, ())) for name in target.partitions}
    plans = (
        _Planned.of(h, route, tidyings[h.name]) for h, route in zip(holdings, routes, strict=True)
    )
    job = _Job(target, options, cluster, folders.columns, tidyings)
    change = job.run([plan for plan in plans if plan.may_change], reruns)
    change.path = str(folder)
    if done:
        places = abridge((name or str(folder) for name in done), 3)
        change.notes.append(f"an interrupted run has already rewritten {places}")
    return change, (lambda: None) if options.dry_run else reruns.withdraw


@dataclass(frozen=True)
class _Planned:
    """How one partition would be written."""

    holding: Holding
    route: Route
    writing: WriteOptions
    lots: list[Lot]
    tidying: Tidying

    @classmethod
    def of(cls, holding: Holding, route: Route, tidying: Tidying) -> "_Planned":
        options = tidying.options
        compression = options.compression or holding.compression or "gzip"
        writing = options.for_writing(
            record_type=route.record_type,
            compression=compression,
            level=options.level or (holding.level if compression != "none" else None),
            shard_size=size_limit(options),
            num_shards=None,
        )
        return cls(holding, route, writing, list(lots_of(holding, options)), tidying)

    @property
    def will_change(self) -> bool:
        holding, options, manifest = self.holding, self.tidying.options, self.holding.manifest
        seeds = [commit.seed for commit in manifest.commits if commit.rows] if manifest else []
        is_stored_so = not holding.rows or (
            options.level in (None, holding.level)
            and (not options.shuffle or seeds == [options.seed])
            and all(lot.is_sharded_so for lot in self.lots)
        )
        is_same = (holding.rows, self.route.columns, self.writing.compression) == (
            holding.rows_before,
            holding.layout.columns,
            holding.compression,
        )
        return not (manifest and is_stored_so and is_same)

    @property
    def may_change(self) -> bool:
        return self.will_change or isinstance(self.route, Computed)

    def has_changed(self, staged: Sequence[StagedShard]) -> bool:
        """Expressions may leave every record as it was."""
        commits = self.holding.manifest.commits if self.holding.manifest else ()
        return self.will_change or fingerprint_of(staged) != stored_fingerprint(commits)


@dataclass(frozen=True)
class _Job:
    target: Target
    options: RewriteOptions
    cluster: Cluster
    partition_columns: tuple[Column, ...]
    tidyings: dict[str, Tidying]

    def run(self, planned: list[_Planned], reruns: Reruns) -> Change:
        for one in planned:
            _ = one.route.layout  # refuses columns that no record can hold, also in a dry run
        untidy = self._untidy()
        names = list(dict.fromkeys([*(one.holding.name for one in planned), *untidy]))
        if self.options.dry_run:
            return self._foreseen(planned, names)
        notes = self._clear_staging() if self.options.where else []
        if not names:
            return Change(status="skipped", path="", notes=[_NO_CHANGE, *notes])
        with revising(self.target, names, self.options.verify, self.cluster.verifier()) as run:
            token, reports = run.output.staging.token, list[Report]()
            drafts: dict[str, Draft] = {
                n: functools.partial(self.tidyings[n].draft, token) for n in untidy
            }
            for name in untidy:
                run.revisions[name].follows_appends = True
            for group in _alike(planned):
                for name, new in self._stage(group, run, reports).items():
                    drafts[name] = functools.partial(new.draft, token)
                    run.revisions[name].follows_appends = new.is_alike
            run.publish(drafts, functools.partial(reruns.declare, token))
        return self._outcome(run, planned, reports, notes)

    def _untidy(self) -> list[str]:
        """The partitions with versions or rejects to lose, whether or not their rows change."""
        return [
            name
            for name, found in self.target.partitions.items()
            if (manifest := found.manifest)
            and (
                self.tidyings[name].applied(manifest) != manifest
                or (found.live and not found.sealed)
                or (self.options.where and (found.leftovers or _has_stale_files(found)))
            )
        ]

    def _clear_staging(self) -> list[str]:
        """Failed runs' staged shards may hold rows that the filter removes. Returns notes."""
        runs = self.target.root / naming.RUNS if self.target.columns else None
        stagings = [
            Staging(found.folder, token, runs)
            for found in self.target.partitions.values()
            for token in found.runs - set(found.leftovers.values())
        ]
        overlap_io(lambda staging: staging.remove_if_dead(), stagings)
        left = [str(staging.location) for staging in stagings if staging.is_open()]
        return [f"these stay unfiltered, as their runs may be alive: {abridge(left, 3)}"] * bool(
            left
        )

    def _stage(
        self, group: Sequence[_Planned], run: Revising, reports: list[Report]
    ) -> dict[str, Rewritten]:
        """Write and verify partitions that share a route and the writer's options."""
        route, writing, cluster = group[0].route, group[0].writing, self.cluster
        writing = replace(writing, partition_by=tuple(self.target.columns))
        plan = Plan(self.target.root, run.output.staging, route.layout, Routing(), writing)
        lots, staged = [lot for one in group for lot in one.lots], list[StagedShard]()
        stretches = stretches_of(lots, self.options, cluster.runner().slots)
        verifier = Verifier(writing, cluster.verifier())
        with verifier.meanwhile():
            if stretches:
                progress.get().stage("write")
                staged = stage_rows(
                    plan, lots, stretches, route.deal(stretches, cluster), cluster.runner()
                )
            _check_rows(lots, staged)
            check_rounding((shard.rounding for shard in staged), plan.layout)
            overlap_io(confirm, staged)
            reports += filter(None, [verify_staged(plan, staged, verifier)])
        by_name = defaultdict(list)
        for shard in staged:
            by_name[shard.partition].append(shard)
        return {
            name: Rewritten(
                one.holding,
                route.columns,
                self.partition_columns,
                writing,
                by_name[name],
                one.tidying,
            )
            for one in group
            if one.has_changed(by_name[name := one.holding.name])
        }

    def _foreseen(self, planned: Sequence[_Planned], names: Sequence[str]) -> Change:
        change, by_name = Change(status="dry_run", path=""), {p.holding.name: p for p in planned}
        for name in names:
            old, tidying, one = (
                self.target.partitions[name].manifest,
                self.tidyings[name],
                by_name.get(name),
            )
            if one:
                new = Rewritten(one.holding, one.route.columns, (), one.writing, [], tidying).draft(
                    "", old, ""
                )[0]
                rows, shards = one.holding.rows, sum(lot.shards for lot in one.lots)
            else:
                new = tidying.draft("", old, "")[0]
                rows, shards = new.rows, len(new.shards)
            _count(change, name, old, new, one)
            change.rows, change.shards = change.rows + rows, change.shards + shards
        change.notes += [] if names else [_NO_CHANGE]
        return change

    def _outcome(
        self,
        run: Revising,
        planned: Sequence[_Planned],
        reports: Sequence[Report],
        notes: list[str],
    ) -> Change:
        change = Change(status="skipped", path="", verification=joined(reports), notes=notes)
        by_name, appended = {one.holding.name: one for one in planned}, 0
        for name, revision in run.revisions.items():
            if new := revision.published:
                old = revision.found.manifest
                _count(change, name, old, new, by_name.get(name))
                appended += sum(
                    commit.rows for commit in new.commits[len(old.commits) if old else 0 : -1]
                )
                change.rows, change.shards = change.rows + new.rows, change.shards + len(new.shards)
                change.status, change.version = "published", run.output.staging.token
        if appended:
            change.notes.append(f"{appended:,} rows were appended meanwhile, and are as they came")
        change.notes += [] if change.version else [_NO_CHANGE]
        return change


def _count(
    change: Change, name: str, old: Manifest | None, new: Manifest, planned: _Planned | None
) -> None:
    """Add what a partition held, and what it loses besides rows."""
    change.partitions += [name] if name else []
    if planned:
        change.rows_before += planned.holding.rows_before
        change.shards_before += len(planned.holding.files)
    elif old:
        change.rows_before += old.rows
        change.shards_before += len(old.shards)
    if old:
        change.deleted_versions += len(set(old.kept) - set(new.kept))
        rejects = {naming.rejects_name(c.token) for c in old.commits if c.has_rejects_file}
        change.deleted_rejects += len(rejects - new.paths)


def _has_stale_files(found: Contents) -> bool:
    return bool(found.kept and set(found.kept) - needed_files(found.folder, found.manifest))


def _alike(planned: Sequence[_Planned]) -> list[list[_Planned]]:
    groups = defaultdict(list)
    for one in planned:
        groups[one.route, one.writing].append(one)
    return list(groups.values())


def _check_rows(lots: Sequence[Lot], staged: Sequence[StagedShard]) -> None:
    written: Counter[tuple[str, str]] = Counter()
    for shard in staged:
        written[shard.partition, shard.split] += shard.shard.rows
    if written != Counter({(lot.partition, lot.split): lot.rows for lot in lots}):
        raise UsageError(
            f"{sum(lot.rows for lot in lots):,} rows were read and {written.total():,} written, so "
            "nothing was published. --select must give one row for each, as explode() does not."
        )
