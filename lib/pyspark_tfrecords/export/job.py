"""The sequence of an export: plan, write, verify, publish."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from pyspark_tfrecords.checks.dataset import check_staged
from pyspark_tfrecords.checks.report import Report, VerificationError
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.publish import LostRaceError, Staging, clear_failed_runs, publish
from pyspark_tfrecords.dataset.rejects import check_limit, encode_rejects
from pyspark_tfrecords.dataset.shard import StagedShard
from pyspark_tfrecords.errors import DataError, InfrastructureError
from pyspark_tfrecords.export import modes
from pyspark_tfrecords.export.commit import build_manifest
from pyspark_tfrecords.export.plan import Plan, TaskReport
from pyspark_tfrecords.export.rows import Rows
from pyspark_tfrecords.export.summary import Outcome, Summary, summarise
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.records.features import mark_sparse, plan_layout
from pyspark_tfrecords.records.widen import widen
from pyspark_tfrecords.tasks import Runner, Threads, overlap_io, progress
from pyspark_tfrecords.training.runtime import require_tensorflow


def run_export(rows: Rows, output: Location, options: WriteOptions, runner: Runner) -> Outcome:
    """`runner` is where verification runs."""
    modes.check_apart(output, rows.locations)
    found = inspect(output)
    if reason := modes.reason_to_skip(found, options):
        return _skip(found, reason)
    if options.verify != "none" and isinstance(runner, Threads):
        require_tensorflow()
    job = Job.begin(found, rows.columns, options)
    with job.cleaning_up():
        progress.get().stage("write")
        outcome = job.finish(rows.write(job.plan), runner)
    outcome.summary.notes += rows.notes
    return outcome


def _skip(found: Contents, reason: str) -> Outcome:
    if found.manifest and not found.sealed and not found.unlisted:
        # The run that made the dataset died while publishing. Publishing the same dataset again
        # clears up after it, and fences off any run that is still moving files in.
        staging = Staging(found.folder, naming.new_token())
        staging.open()
        publish(found, staging, replace(found.manifest, token=staging.token), {})
    summary = Summary(status="skipped", path=str(found.folder), notes=[reason])
    return Outcome(summary, found.manifest)


@dataclass(frozen=True)
class Job:
    """The driver's side of an export. Spark's data source API calls these steps one by one."""

    plan: Plan
    found: Contents
    base: Manifest | None

    @classmethod
    def begin(cls, found: Contents, columns: Sequence[Column], options: WriteOptions) -> "Job":
        base = modes.base_manifest(found, options)
        layout = plan_layout(mark_sparse(columns, options.sparse), options)
        if base:
            layout = plan_layout(widen(base.columns, layout.columns), options)
        if options.mode == "append":
            found.litter.clear()  # it may be a running job's, and appending deletes nothing
        clear_failed_runs(found)
        job = cls(Plan(Staging(found.folder, naming.new_token()), layout, options), found, base)
        with job.cleaning_up():
            job.plan.staging.open()
        return job

    def finish(self, reports: Sequence[TaskReport], verifier: Runner | None) -> Outcome:
        """Without a verifier, the tasks have verified their own shards."""
        options = self.plan.options
        reports = sorted(reports, key=lambda report: report.task)
        staged = [shard for report in reports for shard in report.shards]
        rejects = [reject for report in reports for reject in report.rejects]
        check_limit(rejects, options.max_bad_rows)
        if rejects and not staged and not options.allow_empty:
            raise DataError(f"every row is bad, so nothing was published. One is {rejects[0]}")
        if not staged and not options.allow_empty:
            raise DataError(
                "the input has no rows, so nothing was published. If that is expected, set "
                "allow_empty (--allow-empty)."
            )
        overlap_io(_confirm, staged)
        report = verify_staged(self.plan, staged, verifier) if verifier else None
        progress.get().stage("publish")
        manifest, files = build_manifest(self.plan, self.base, staged, len(rejects))
        if rejects:
            name = naming.rejects_name(manifest.token)
            files[name] = self.plan.staging.location / name
            files[name].write(encode_rejects(rejects))
        publish(self.found, self.plan.staging, manifest, files)
        return Outcome(summarise(self.found.folder, manifest, staged, report), manifest)

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """Clear up after an error, and name the true cause if that was another run."""
        staging = self.plan.staging
        try:
            yield
        except BaseException as error:
            beaten = isinstance(error, Exception) and self._was_beaten()
            if isinstance(error, VerificationError) and not beaten:
                staging.mark_failed()  # the shards stay for inspection until the next run
                raise
            staging.abandon()
            if beaten:
                raise LostRaceError(staging.folder) from None
            raise

    def _was_beaten(self) -> bool:
        """The winner deletes our staging folder, which makes tasks and checks fail in many ways."""
        try:
            now = inspect(self.found.folder)
        except OSError:
            return False
        ours = now.manifest is not None and now.manifest.token == self.plan.staging.token
        return now.stored != self.found.stored and not ours and not self.plan.staging.is_open()


def _confirm(staged: StagedShard) -> None:
    entry = staged.location.stat()
    if entry is None or entry.size != staged.shard.bytes:
        seen = "no such file" if entry is None else f"{entry.size} bytes"
        raise InfrastructureError(
            f"a task wrote {staged.shard.bytes} bytes to {staged.location}, but the driver sees "
            f"{seen}. Write to storage that every machine shares."
        )


def verify_staged(plan: Plan, staged: Sequence[StagedShard], runner: Runner) -> Report | None:
    options, staging = plan.options, plan.staging
    if options.verify == "none":
        return None
    report = check_staged(
        staging.folder, staged, options.record_type, options.compression, options.verify, runner
    )
    advice = f"Nothing was published. The shards stay in {staging.location} until the next run."
    return report.raise_on_problems(advice)
