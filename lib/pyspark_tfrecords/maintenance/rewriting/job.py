"""The sequence of a rewrite: filter, find what changes, write, verify, publish."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark_tfrecords.codec.arrow.rounding import check_rounding
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import UsageError, abridge
from pyspark_tfrecords.export.job import confirm, verify_staged
from pyspark_tfrecords.maintenance.revision import Change, Revising, joined, revising
from pyspark_tfrecords.maintenance.rewriting.drafts import Rewritten, Tidying
from pyspark_tfrecords.maintenance.rewriting.holdings import (
    Holding,
    open_holdings,
    partition_values,
)
from pyspark_tfrecords.maintenance.rewriting.planning import Planned
from pyspark_tfrecords.maintenance.rewriting.reruns import Reruns
from pyspark_tfrecords.maintenance.rewriting.selecting import routes_for
from pyspark_tfrecords.maintenance.rewriting.sharding import Lot, stretches_of
from pyspark_tfrecords.maintenance.rewriting.summary import foreseen, outcome
from pyspark_tfrecords.maintenance.rewriting.writing import stage_rows
from pyspark_tfrecords.maintenance.target import Target, open_target
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.folder_columns import FolderColumns
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io, progress
from pyspark_tfrecords.verification.report import Report
from pyspark_tfrecords.verification.staged import Verifier
from pyspark_tfrecords.writing.plan import Plan
from pyspark_tfrecords.writing.routing import Routing
from pyspark_tfrecords.writing.shard_writer import StagedShard


def rewrite(
    folder: Location, options: RewriteOptions, cluster: Cluster
) -> tuple[Change, Callable[[], None]]:
    """What was changed, and a function to call last. Until then, the run counts as interrupted."""
    target = open_target(folder, options)
    reruns = Reruns(target.root, options)
    job = _Job(target, options, cluster, partition_values(target))
    holdings = open_holdings(target, options, cluster.verifier())
    done = {h.name: version for h in holdings if (version := reruns.version_in(h.manifest))}
    left = [holding for holding in holdings if holding.name not in done]
    planned, untidy = job.plan(left, finishes=next(iter(done.values()), None))
    change = (
        foreseen(target, planned, untidy) if options.dry_run else job.run(planned, untidy, reruns)
    )
    if done:
        places = abridge((name or str(folder) for name in sorted(done)), 3)
        since = "; to filter what has come there since, give --where alone" if options.where else ""
        change.notes.append(f"an interrupted run has already rewritten {places}{since}")
    elif change.status == "skipped" or not (planned or untidy):
        change.notes.append("nothing would change")
    if any(one.loses_its_version for one in planned.values()):
        change.notes.append("no version that holds the removed rows is kept")
    covered = target.partitions if options.partitions or folder != target.root else None
    return change, lambda: None if options.dry_run else reruns.withdraw(covered)


@dataclass(frozen=True)
class _Job:
    target: Target
    options: RewriteOptions
    cluster: Cluster
    folders: FolderColumns

    def plan(
        self, holdings: list[Holding], finishes: str | None
    ) -> tuple[dict[str, Planned], dict[str, Tidying]]:
        """The partitions whose rows may change, and those with versions or rejects to lose."""
        options, partitions = self.options, self.target.partitions
        routes = routes_for(
            options.select, [h.layout for h in holdings], self.folders, self.cluster
        )
        for route in set(routes):
            _ = route.layout  # refuses columns that no record can hold, also in a dry run
        tainted: dict[str, list[str]] = {}
        if options.where:
            from pyspark_tfrecords.maintenance.rewriting.removal import filtered, tainted_versions

            holdings = filtered(holdings, options, self.folders, self.cluster)
            tainted = tainted_versions(self.target, options, self.folders, self.cluster)
        tidyings = {name: Tidying(options, tainted.get(name, ()), finishes) for name in partitions}
        plans = map(Planned.of, holdings, routes, (tidyings[h.name] for h in holdings))
        untidy = {name: one for name, one in tidyings.items() if one.has_work(partitions[name])}
        return {one.holding.name: one for one in plans if one.may_change}, untidy

    def run(
        self, planned: Mapping[str, Planned], untidy: Mapping[str, Tidying], reruns: Reruns
    ) -> Change:
        notes = self._clear_staging() if self.options.where else []
        if not (names := sorted({*planned, *untidy})):
            return Change(status="skipped", path=str(self.target.root), notes=notes)
        groups, reports = defaultdict(list), list[Report]()
        for one in planned.values():
            groups[one.route, one.writing].append(one)
        with revising(self.target, names, self.options.verify, self.cluster.verifier()) as run:
            changes: dict[str, Tidying | Rewritten] = dict(untidy)
            for group in groups.values():
                changes |= self._stage(group, run, reports)
            for name, new in changes.items():
                run.revisions[name].follows_appends = new.follows_appends
            token = run.output.staging.token
            drafts = {name: functools.partial(new.draft, token) for name, new in changes.items()}
            run.publish(drafts, functools.partial(reruns.declare, token, names))
        change = outcome(run, planned)
        change.verification, change.notes = joined(reports), notes + change.notes
        return change

    def _clear_staging(self) -> list[str]:
        """Failed runs' staged shards may hold rows that the filter removes. Returns notes."""
        runs = self.target.root / naming.RUNS if self.target.columns else None

        def clear(found: Contents) -> list[str]:
            for staging in (stagings := [Staging(found.folder, run, runs) for run in found.runs]):
                moved_in = [path for path, run in found.leftovers.items() if run == staging.token]
                # Where there is a manifest, publishing sees to the files that a run has moved in.
                if staging.is_dead() and not (moved_in and inspect(found.folder).manifest):
                    found.folder.delete(moved_in)
                    staging.remove_if_dead()
            return [str(one.location) for one in stagings if not one.is_dead()]

        alive = overlap_io(clear, [*self.target.partitions.values()])
        left = abridge((name for names in alive for name in names), 3)
        return [f"these stay unfiltered, as their runs may be alive: {left}"] if left else []

    def _stage(
        self, group: Sequence[Planned], run: Revising, reports: list[Report]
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
            name: one.as_written(by_name[name], self.folders.columns)
            for one in group
            if one.has_changed(by_name[name := one.holding.name])
        }


def _check_rows(lots: Sequence[Lot], staged: Sequence[StagedShard]) -> None:
    written: Counter[tuple[str, str]] = Counter()
    for shard in staged:
        written[shard.partition, shard.split] += shard.shard.rows
    if written != Counter({(lot.partition, lot.split): lot.rows for lot in lots}):
        raise UsageError(
            f"{sum(lot.rows for lot in lots):,} rows were read and {written.total():,} written, so "
            "nothing was published. --select must give one row for each, as explode() does not."
        )
