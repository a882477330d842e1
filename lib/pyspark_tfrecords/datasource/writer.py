"""The data source's writer.

Only tasks are told the session's settings, so only they know where the output is. They check it
and open the staging folder, and their messages lead the commit there. There is no SparkSession at
commit, so they also verify their own shards.
"""

import functools
import itertools
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.dataset.publish import LostRaceError
from pyspark_tfrecords.dataset.versions import origin_of
from pyspark_tfrecords.datasource.driver_disk import DriverDisk
from pyspark_tfrecords.datasource.settings import Snapshot, StorageSettings, session_setting
from pyspark_tfrecords.datasource.write_options import MAX_RECORDS, parse_options, row_limit
from pyspark_tfrecords.errors import TFRecordsError, UsageError
from pyspark_tfrecords.export.job import Job, cleaning_up, output_at, verify_staged
from pyspark_tfrecords.export.outputs.base import Output
from pyspark_tfrecords.export.outputs.modes import reason_to_skip
from pyspark_tfrecords.export.outputs.placement import check_apart
from pyspark_tfrecords.export.planning import make_plan
from pyspark_tfrecords.schema.spark_types import columns_from_spark
from pyspark_tfrecords.spark.failures import attempt, unwrap
from pyspark_tfrecords.spark.packing import Packing
from pyspark_tfrecords.spark.read.lineage import noted_roots
from pyspark_tfrecords.spark.runner import Batches, freeze_gc
from pyspark_tfrecords.spark.write import run_partition
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Threads
from pyspark_tfrecords.tf_support import require_tensorflow
from pyspark_tfrecords.verification.staged import Verifier
from pyspark_tfrecords.writing.plan import Plan, TaskReport

# A task that reports a refusal lets the others run, each to be refused in turn. One that raises it
# ends the job, but tells the abort nothing. So the first tasks report, and later ones raise.
_REPORTING_TASKS = 64


@dataclass
class _Message(WriterCommitMessage):
    """What a task tells the driver. It is filled in as the task goes, so a failed one tells too."""

    task: int
    from_session: dict[str, str] = field(default_factory=dict, repr=False)
    last_commit: str | None = None  # of the dataset as the task found it
    made_folder: bool = False
    has_staged: bool = False
    read: Sequence[Location] = ()  # the TFRecord inputs of its query; Spark tells of no others
    result: TaskReport | Exception | None = None  # None if the run id was published already


class Writer(DataSourceArrowWriter):
    def __init__(
        self, given: dict[str, str], schema: StructType, overwrite: bool, snapshot: Snapshot | None
    ) -> None:
        if "path" not in given:
            raise UsageError("there is no path. Call .save(path).")
        self._path = given.pop("path")
        self._settings = StorageSettings.take(given, snapshot, [self._path])
        self._has_max_records = MAX_RECORDS in given
        self._options, self._token = parse_options(given, overwrite), naming.new_token()
        self._names, self._columns = schema.names, columns_from_spark(schema.jsonValue())
        self._disk = DriverDisk(self._path, self._options, self._token)

    def _output(self, settings: StorageSettings) -> Output:
        return output_at(self._disk.output(settings.locate(self._path)), self._options, self._token)

    # In tasks

    def write(self, iterator: Batches) -> WriterCommitMessage:
        message = _Message(context.partitionId() if (context := TaskContext.get()) else 0)
        message.result = attempt(functools.partial(self._write, message), iterator)
        if message.task >= _REPORTING_TASKS and not message.has_staged:
            unwrap([message.result])
        return message

    def _write(self, message: _Message, batches: Batches) -> TaskReport | None:
        settings = replace(self._settings, from_session=message.from_session)
        output = self._output(settings)
        self._disk.check_shared(output.folder)
        found = None if self._options.partition_by else _manifest_for(self._token, output.folder)
        message.last_commit = _commits(found)[-1]
        if reason_to_skip(Contents(output.folder, None, found), self._options):
            return None
        plan, report = self._plan(output, found), TaskReport(message.task, [], [])
        if message.task == 0:
            self._disk.check_gate_paths(settings.locate)  # which notes their settings for commit
        # Staging waits for a row, since a query that fails at once tells the abort nothing.
        if (first := next(batches, None)) is not None:
            self._open(output, settings, message)
            report = run_partition(
                plan.write, Packing(self._names), itertools.chain([first], batches)
            )
        message.read = noted_roots()
        check_apart(plan.folder, message.read)
        verify_staged(plan, report.shards, Verifier(plan.options, Threads(1)))
        freeze_gc()
        return report

    def _plan(self, output: Output, found: Manifest | None) -> Plan:
        options = self._options
        if options.verify != "none":
            require_tensorflow()
        if not (options.shard_rows or self._has_max_records):
            limit = session_setting("spark.sql.files.maxRecordsPerFile") or "0"
            options = replace(options, shard_rows=row_limit(limit))
        stored = found.columns if found and options.mode == "append" else ()
        return make_plan(output.folder, output.staging, self._columns, (), stored, options)

    def _open(self, output: Output, settings: StorageSettings, message: _Message) -> None:
        """Check the output and make the staging folder, unless an earlier task has done so."""
        if is_first := not output.staging.is_open():
            output.start()
            self._disk.check_gate_paths(settings.locate)
        message.made_folder, message.has_staged = output.is_new, True
        if is_first:
            output.open(None)

    # On the driver

    def commit(self, messages: list[Any]) -> None:
        settings, output = self._take_up(messages)
        has_staged = any(message.has_staged for message in messages)
        with cleaning_up(output) if has_staged else nullcontext():
            reports = unwrap([message.result for message in messages])
            job = Job.begin(output, self._options, settings.locate, Threads())
        if isinstance(job, Job):
            with cleaning_up(output):
                self._check_not_beaten(output, messages)
                if not has_staged:
                    job.open(Threads())
                origin = origin_of("dataframe", [root for one in messages for root in one.read])
                job.finish(job.plan(self._columns, origin), reports, None).acknowledge()

    def abort(self, messages: list[Any]) -> None:
        """Clear up after a failed task. If every task has reported, `commit` has done so."""
        if not all(messages):
            with suppress(TFRecordsError, OSError):  # the task's failure is the one to show
                _, output = self._take_up(reported := list(filter(None, messages)))
                if any(message.has_staged for message in reported) or output.staging.is_open():
                    output.abandon()

    def _take_up(self, messages: Sequence[_Message]) -> tuple[StorageSettings, Output]:
        """The run as its tasks saw it. Raises their refusal, if it came before any row."""
        self._disk.clear()
        if not any(message.has_staged for message in messages):
            unwrap([message.result for message in messages])
        seen = {name: value for m in messages for name, value in m.from_session.items()}
        settings = replace(self._settings, from_session=seen)
        output = self._output(settings)
        output.is_new = self._disk.lacked(output.folder) or any(m.made_folder for m in messages)
        return settings, output

    def _check_not_beaten(self, output: Output, messages: Sequence[_Message]) -> None:
        """Raise if another run has published since the first task, and this one cannot follow."""
        if self._options.partition_by:
            return
        commits = _commits(output.transactions[""].found.live)
        seen = {message.last_commit for message in messages}
        if self._options.mode == "overwrite":
            is_beaten = seen != {commits[-1]}
        else:  # an append can follow other appends, but an overwrite deletes its staging folder
            is_gone = any(m.has_staged for m in messages) and not output.staging.is_open()
            is_beaten = not seen <= set(commits) or (is_gone and seen != {commits[-1]})
        if is_beaten or any(message.result is None for message in messages):
            raise LostRaceError(output.folder)


@functools.lru_cache(maxsize=1)
def _manifest_for(token: str, folder: Location) -> Manifest | None:
    """The dataset as this worker first found it in the run `token`."""
    found = read_manifest(folder)
    return found if isinstance(found, Manifest) and not found.is_deleted else None


def _commits(manifest: Manifest | None) -> list[str | None]:
    """Each state that the dataset has been in since it was last replaced; None is its absence."""
    return [None, *(commit.token for commit in (manifest.commits if manifest else ()))]
