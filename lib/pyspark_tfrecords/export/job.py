"""The sequence of an export: plan, write, verify, gate, publish."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pyspark_tfrecords.checks.dataset import check_staged
from pyspark_tfrecords.checks.report import Report, VerificationError
from pyspark_tfrecords.dataset.catalog import Locate
from pyspark_tfrecords.dataset.filesystem import PathLike
from pyspark_tfrecords.dataset.rejects import Reject, check_limit
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.export.commit import Commitment, overview
from pyspark_tfrecords.export.destination import Destination, lost_race, open_destination
from pyspark_tfrecords.export.gate import Gate
from pyspark_tfrecords.export.modes import check_apart
from pyspark_tfrecords.export.plan import Plan, TaskReport, check_fit, make_plan
from pyspark_tfrecords.export.rows import Rows
from pyspark_tfrecords.export.summary import Outcome, Summary, summarise
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.records.views import merge_features
from pyspark_tfrecords.tasks import Runner, overlap_io, progress


def run_export(
    open_rows: Callable[[tuple[Column, ...]], Rows],
    output: PathLike,
    options: WriteOptions,
    locate: Locate,
    runner: Runner,
) -> Outcome:
    """`runner` verifies. `open_rows` is given the columns of the dataset that is appended to.

    It is called last, since it may survey all of the input.
    """
    job = Job.begin(output, options, locate, runner)
    if isinstance(job, Outcome):
        return job
    with job.cleaning_up():
        job.open(runner)
        rows = open_rows(job.stored_columns)
        check_apart(job.destination.folder, rows.locations)
        plan = job.plan(rows.columns, rows.unexported)
        progress.get().stage("write")
        outcome = job.finish(plan, rows.write(plan), runner)
    outcome.summary.notes += rows.notes
    return outcome


@dataclass(frozen=True)
class Job:
    """The driver's side of an export. Spark's data source API calls these steps one by one."""

    destination: Destination
    options: WriteOptions
    gate: Gate

    @classmethod
    def begin(
        cls, output: PathLike, options: WriteOptions, locate: Locate, runner: Runner
    ) -> "Job | Outcome":
        """The outcome at once, if the run is skipped. Its schema or baseline may be long gone."""
        destination = open_destination(locate(output), options)
        if (target := destination.noted.get("")) and target.skip:
            target.leave()
            summary = Summary(status="skipped", path=str(target.found.folder), notes=[target.skip])
            return Outcome(summary, target.found.manifest)
        return cls(destination, options, Gate.open(options, locate, runner))

    def open(self, runner: Runner) -> None:
        self.destination.open()
        runner.probe(functools.partial(check_fit, self.destination.staging, self.options))

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        target = self.destination.noted.get("")
        return target.base.columns if target and target.base else ()

    def plan(self, columns: Sequence[Column], unexported: Sequence[str] = ()) -> Plan:
        folder, staging = self.destination.folder, self.destination.staging
        return make_plan(folder, staging, columns, unexported, self.stored_columns, self.options)

    def finish(self, plan: Plan, reports: Sequence[TaskReport], verifier: Runner | None) -> Outcome:
        """Without a verifier, the tasks have verified their own shards."""
        reports = sorted(reports, key=lambda report: report.task)
        written = [shard for report in reports for shard in report.shards]
        rejects = [reject for report in reports for reject in report.rejects]
        self._check_counts(written, rejects)
        by_partition = defaultdict(list)
        for shard in written:
            by_partition[shard.partition].append(shard)
        targets = self.destination.note(sorted(by_partition), plan.routing.partition_columns)
        taken = [name for name, target in targets.items() if not target.skip]
        # A bad row has no partition, so the first one keeps them all.
        commits = [
            Commitment.of(plan, targets[name], by_partition[name], [] if number else rejects)
            for number, name in enumerate(taken)
        ]
        staged = [shard for name in taken for shard in by_partition[name]]
        overlap_io(_confirm, staged)
        report = verify_staged(plan, staged, verifier) if verifier else None
        self._check_gate(plan, written)
        progress.get().stage("publish")
        self.destination.before_publishing()
        overlap_io(Commitment.publish, commits)
        overlap_io(lambda target: target.leave(), [t for t in targets.values() if t.skip])
        manifest = overview(plan, dict(zip(taken, commits, strict=True)))
        self.destination.after_publishing(manifest)
        skips = {name: target.skip for name, target in targets.items() if target.skip}
        return Outcome(summarise(plan, commits, staged, skips, report, self.gate.rules), manifest)

    def _check_counts(self, staged: Sequence[StagedShard], rejects: Sequence[Reject]) -> None:
        check_limit(rejects, self.options.max_bad_rows)
        if rejects and not staged:
            raise DataError(f"every row is bad, so nothing was published. One is {rejects[0]}")
        if not staged and not self.options.allow_empty:
            raise DataError(
                "the input has no rows, so nothing was published. If that is expected, set "
                "allow_empty (--allow-empty)."
            )

    def _check_gate(self, plan: Plan, staged: Sequence[StagedShard]) -> None:
        if self.gate.rules:
            features = merge_features([plan.layout.features, *(s.features for s in staged)])
            problems = self.gate.problems(features, sum(s.shard.rows for s in staged))
            report = Report(str(plan.folder), "none", (), len(staged), 0, 0, tuple(problems))
            report.raise_on_problems(_advice(plan))

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """Clear up after an error, and name the true cause if that was another run."""
        try:
            yield
        except BaseException as error:
            lost = lost_race(self.destination) if isinstance(error, Exception) else None
            if isinstance(error, VerificationError) and not lost:
                self.destination.keep_for_inspection()
                raise
            self.destination.abandon()
            if lost:
                raise lost from None
            raise


def _confirm(staged: StagedShard) -> None:
    entry = staged.location.stat()
    if entry is None or entry.size != staged.shard.bytes:
        seen = "no such file" if entry is None else f"{entry.size} bytes"
        raise InfrastructureError(
            f"a task wrote {staged.shard.bytes} bytes to {staged.location}, but the driver sees "
            f"{seen}. Either another run has published there, or the storage is not one that "
            "every machine shares."
        )


def verify_staged(plan: Plan, staged: Sequence[StagedShard], runner: Runner) -> Report | None:
    options = plan.options
    if options.verify == "none":
        return None
    report = check_staged(
        plan.folder, staged, options.record_type, options.compression, options.verify, runner
    )
    return report.raise_on_problems(_advice(plan))


def _advice(plan: Plan) -> str:
    place = str(plan.staging.location)
    if plan.options.partition_by:
        place = f"{plan.staging.location.name} in each partition's folder"
    return f"Nothing was published. The shards stay in {place} until the next run."
