"""The sequence of an export: plan, write, verify, gate, publish."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from pyspark_tfrecords.codec.arrow.rounding import check_rounding
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Origin, Root
from pyspark_tfrecords.dataset.publish import LostRaceError
from pyspark_tfrecords.errors import DataError, InfrastructureError, TFRecordsError, abridge
from pyspark_tfrecords.export.outputs.base import Output, PlainOutput
from pyspark_tfrecords.export.outputs.contract import root_of
from pyspark_tfrecords.export.outputs.manifests import fingerprint_of, manifest_after, overview
from pyspark_tfrecords.export.outputs.partitioned import PartitionedOutput
from pyspark_tfrecords.export.outputs.placement import check_apart
from pyspark_tfrecords.export.planning import check_fit, make_plan
from pyspark_tfrecords.export.rows import Rows
from pyspark_tfrecords.export.summary import Outcome, Summary, summarise
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.quality.gate import Gate
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.layouts import merge_features
from pyspark_tfrecords.storage.filesystem import Locate, PathLike
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, overlap_io, progress
from pyspark_tfrecords.verification.report import Report, VerificationError
from pyspark_tfrecords.verification.staged import Verifier
from pyspark_tfrecords.writing.plan import Plan, TaskReport
from pyspark_tfrecords.writing.rebalance import rebalanced
from pyspark_tfrecords.writing.rejects import Reject, check_limit
from pyspark_tfrecords.writing.shard_writer import StagedShard

_ByPartition = Mapping[str, Sequence[StagedShard]]


def run_export(
    open_rows: Callable[[tuple[Column, ...]], Rows],
    output: PathLike,
    options: WriteOptions,
    locate: Locate,
    runner: Runner,
) -> Outcome:
    """Write, verify and publish the rows that `open_rows` returns. Acknowledge the outcome last.

    `open_rows` is given the columns that the output has so far, and is called late, since it may
    survey all of the input. `runner` runs the verification.
    """
    job = Job.begin(output_at(locate(output), options, naming.new_token()), options, locate, runner)
    if isinstance(job, Outcome):
        return job
    verifier = Verifier(options, runner)
    with ExitStack() as running, cleaning_up(job.output), ExitStack() as verifying:
        job.open(runner, running)
        verifying.enter_context(verifier.meanwhile())
        rows = open_rows(job.output.stored_columns)
        check_apart(job.output.folder, rows.locations)
        plan = job.plan(rows.columns, rows.origin, rows.unexported)
        progress.get().stage("write")
        outcome = job.finish(plan, rows.write(plan), verifier)
    outcome.summary.notes += rows.notes
    outcome.summary.input = rows.input
    return outcome


def output_at(folder: Location, options: WriteOptions, token: str) -> Output:
    return (PartitionedOutput if options.partition_by else PlainOutput)(folder, options, token)


@dataclass(frozen=True)
class Job:
    """The driver's side of an export. Spark's data source calls these steps one by one."""

    output: Output
    options: WriteOptions
    gate: Gate

    @classmethod
    def begin(
        cls, output: Output, options: WriteOptions, locate: Locate, runner: Runner
    ) -> "Job | Outcome":
        """The job; or the outcome at once if it is skipped, as its baseline may be long gone."""
        output.start()
        if (transaction := output.transactions.get("")) and transaction.skip:
            transaction.leave()
            summary = Summary(status="skipped", path=str(output.folder), notes=[transaction.skip])
            return Outcome(summary, transaction.found.manifest)
        return cls(output, options, Gate.open(options, locate, runner))

    def open(self, runner: Runner, until: ExitStack | None = None) -> None:
        self.output.open(until)
        runner.probe(functools.partial(check_fit, self.output.staging, self.options))

    def plan(
        self, columns: Sequence[Column], origin: Origin, unexported: Sequence[str] = ()
    ) -> Plan:
        folder, staging, base = self.output.folder, self.output.staging, self.output.base_columns
        return replace(
            make_plan(folder, staging, columns, unexported, base, self.options), origin=origin
        )

    def finish(
        self, plan: Plan, reports: Sequence[TaskReport], verifier: Verifier | None
    ) -> Outcome:
        """Check and publish what the tasks wrote. With no verifier, they have verified it."""
        reports = sorted(reports, key=lambda report: report.task)
        written = [shard for report in reports for shard in report.shards]
        rejects = [reject for report in reports for reject in report.rejects]
        self._check_counts(written, rejects)
        check_rounding((shard.rounding for shard in written), plan.layout)
        everything = _by_partition(plan, written)
        self.output.begin({name: fingerprint_of(shards) for name, shards in everything.items()})
        changes, token = self.output.transactions, plan.staging.token
        wanted = {n: shards for n, shards in everything.items() if not changes[n].skip}
        drafts = {n: manifest_after(plan, changes[n].base, token, wanted[n], 0) for n in wanted}
        planned, report = root_of(overview(plan, drafts)), None
        if wanted or not everything:
            self.output.check(planned)
            written = [shard for shards in wanted.values() for shard in shards]
            overlap_io(confirm, written)
            if verifier:
                written = rebalanced(plan, written, verifier.runner)
                report = verify_staged(plan, written, verifier)
            self._check_gate(plan, wanted or {"": []})
            self._publish(plan, _by_partition(plan, written), rejects, planned)
        else:
            self.output.intents.declare()
        overlap_io(lambda one: one.leave(), [one for one in changes.values() if one.skip])
        self.output.after_publishing()
        summary = summarise(plan, changes, written, report, self.gate.rules if wanted else ())
        summary.notes += self.output.intents.notes
        published = {name: one.published for name, one in changes.items() if one.published}
        kept = changes[""].found.manifest if "" in changes else None
        manifest = kept if kept and not published else overview(plan, published)
        return Outcome(summary, manifest, self.output.acknowledge)

    def _check_counts(self, staged: Sequence[StagedShard], rejects: Sequence[Reject]) -> None:
        check_limit(rejects, self.options.max_bad_rows)
        if rejects and not staged:
            raise DataError(f"every row is bad, so nothing was published. One is {rejects[0]}")
        if not staged and not self.options.allow_empty:
            raise DataError(
                "the input has no rows, so nothing was published. If that is expected, set "
                "allow_empty (--allow-empty)."
            )

    def _check_gate(self, plan: Plan, partitions: _ByPartition) -> None:
        problems: list[Problem] = []
        for name, staged in partitions.items() if self.gate.rules else ():
            features = merge_features([plan.layout.features, *(s.features for s in staged)])
            problems += self.gate.problems(name, features, sum(s.shard.rows for s in staged))
        shards = sum(map(len, partitions.values()))
        report = Report(str(plan.folder), "none", (), shards, 0, 0, tuple(problems))
        report.raise_on_problems(_advice(plan))

    def _publish(
        self, plan: Plan, partitions: _ByPartition, rejects: Sequence[Reject], planned: Root
    ) -> None:
        progress.get().stage("publish")
        self.output.before_publishing(planned)
        first = next(iter(partitions), None)  # a bad row has no partition, so this keeps them all

        def commit(name: str) -> None:
            bad = rejects if name == first else ()
            self.output.transactions[name].commit(plan, partitions[name], bad)

        overlap_io(commit, list(partitions))


@contextmanager
def cleaning_up(output: Output) -> Iterator[None]:
    """Clear up after an error. Name the true cause, and any partitions that were published."""
    try:
        yield
    except BaseException as error:
        transactions, interrupted = output.transactions, not isinstance(error, Exception)
        beaten = (t for t in transactions.values() if not interrupted and t.was_beaten())
        cause = next((LostRaceError(one.found.folder) for one in beaten), error)
        if isinstance(cause, VerificationError):
            output.keep_for_inspection()
            raise
        output.abandon(interrupted=interrupted)
        done = [name for name, one in transactions.items() if name and one.published]
        if done and isinstance(cause, TFRecordsError | OSError):
            raise InfrastructureError(
                f"{cause}\nIt had published {len(done):,} of {len(transactions):,} partitions "
                f"({abridge(done, 3)}). Running it again adds no row twice."
            ) from None
        if cause is not error:
            raise cause from None
        raise


def _by_partition(plan: Plan, staged: Sequence[StagedShard]) -> _ByPartition:
    """The shards of each partition, in order of name. An output with none has the partition ""."""
    groups: dict[str, list[StagedShard]] = defaultdict(list)
    if not plan.options.partition_by:
        groups[""] = []
    for shard in staged:
        groups[shard.partition].append(shard)
    return dict(sorted(groups.items()))


def confirm(staged: StagedShard) -> None:
    entry = staged.location.stat()
    if entry is None or entry.size != staged.shard.bytes:
        seen = "no such file" if entry is None else f"{entry.size} bytes"
        raise InfrastructureError(
            f"a task wrote {staged.shard.bytes} bytes to {staged.location}, but the driver sees "
            f"{seen}. Either another run has published there, or the storage is not one that "
            "every machine shares."
        )


def verify_staged(plan: Plan, staged: Sequence[StagedShard], verifier: Verifier) -> Report | None:
    report = verifier.report(plan.folder, staged)
    return report and report.raise_on_problems(_advice(plan))


def _advice(plan: Plan) -> str:
    place = str(plan.staging.location)
    if plan.options.partition_by:
        place = f"{plan.staging.location.name} in each partition's folder"
    return f"Nothing was published. The shards stay in {place} until the next run there."
