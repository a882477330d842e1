"""The `tfrecords` command. Commands import what they need, so that each starts quickly."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from pyspark_tfrecords.cli import maintenance, render
from pyspark_tfrecords.cli.failure import describe_failure
from pyspark_tfrecords.cli.flags import (
    GroupedCommand,
    flags_of,
    json_flag,
    master_flag,
    paths_argument,
    take,
    verbose_flag,
)
from pyspark_tfrecords.cli.report_file import ReportFile, report_flag
from pyspark_tfrecords.cli.running import conclude, job, stopwatch, succeeded
from pyspark_tfrecords.cli.side_files import check_not_among
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.options.reading import DiffOptions, ReadOptions, VerifyOptions
from pyspark_tfrecords.spark.cluster import is_submitted
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.verification import oracle_process
from pyspark_tfrecords.version import VERSION


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION)
def commands() -> None:
    """Export tables to TFRecord files that are proved readable before they are published.

    Exit status: 0 done; 1 the data is at fault; 2 wrong usage, or the output exists; 3 storage or
    the cluster is at fault, so a retry may help.
    """


_EXAMPLES = """\
Examples:
  tfrecords export clicks.parquet out/clicks --select label,index,value
  tfrecords export 'day_*.svm.gz' out/all --mode append --run-id 2027-01-02
  tfrecords export clicks/ out/ctr --partitions dt=2027-01-02 --partition-by dt \\
      --split train=0.9,eval=0.1 --split-by user_id --shuffle --mode overwrite
"""


@commands.command(cls=GroupedCommand, epilog=_EXAMPLES)
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.argument("output")
@flags_of(InputOptions)
@flags_of(WriteOptions, verify="full")
@master_flag
@report_flag
@json_flag
@verbose_flag
def export(
    inputs: Sequence[str],
    output: str,
    master: str | None,
    as_json: bool,
    verbose: bool,
    **given: Any,
) -> None:
    """Write INPUT (files, folders or globs) to the folder OUTPUT, verify it, and publish it."""
    elapsed = stopwatch()
    reading, writing = take(InputOptions, given), take(WriteOptions, given)
    with job([*inputs, output], master, verbose, as_json) as cluster:
        if cluster.is_embedded and writing.verify != "none":
            oracle_process.start()
        from pyspark_tfrecords.export.entry_points import export_files

        outcome = export_files(inputs, output, reading, writing, cluster)
    outcome.summary.seconds = elapsed()
    conclude(outcome.summary, render.summary_text(outcome.summary), as_json)
    succeeded.set()
    outcome.acknowledge()


@commands.command()
@paths_argument
@flags_of(VerifyOptions)
@master_flag
@report_flag
@json_flag
@verbose_flag
def verify(
    paths: Sequence[str], master: str | None, as_json: bool, verbose: bool, **given: Any
) -> None:
    """Check the compression, completeness and schema of PATH, reading it through TensorFlow."""
    options = take(VerifyOptions, given)
    with job(paths, master, verbose, as_json) as cluster:
        if cluster.is_embedded:
            oracle_process.start()
        from pyspark_tfrecords.verification.paths import check_paths

        report = check_paths(paths, options, cluster.locate, cluster.verifier())
    conclude(report, render.report_text(report), as_json)


@commands.command()
@paths_argument
@click.option("-n", "count", type=click.IntRange(1), metavar="N", help="Records to show (5).")
@click.option("--record", type=click.IntRange(0), metavar="N", help="Start at this one, from 0.")
@flags_of(ReadOptions)
@json_flag
def head(
    paths: Sequence[str], count: int | None, record: int | None, as_json: bool, **given: Any
) -> None:
    """Show the first records of PATH, or the one that an error named."""
    from pyspark_tfrecords.cli.head import show_records

    count = count or (5 if record is None else 1)
    show_records(paths, take(ReadOptions, given), record or 0, count, as_json)


@commands.command()
@paths_argument
@flags_of(ReadOptions)
@click.option("--write-schema", metavar="FILE", help="Also save a schema file for --schema.")
@json_flag
def describe(paths: Sequence[str], write_schema: str | None, as_json: bool, **given: Any) -> None:
    """Show the features, rows and shards of PATH, and a spec to parse it with."""
    from pyspark_tfrecords.cli.describe import show_description

    if write_schema:
        check_not_among(locate(write_schema), paths, locate)
    show_description(paths, take(ReadOptions, given), write_schema, as_json)


@commands.command()
@click.argument("old")
@click.argument("new")
@flags_of(DiffOptions)
@json_flag
def diff(old: str, new: str, as_json: bool, **given: Any) -> int:
    """Show how NEW differs from OLD, and exit 1 if by too much."""
    from pyspark_tfrecords.cli.diff import difference_text, find_difference

    found = find_difference(old, new, take(DiffOptions, given))
    render.emit(found, difference_text(found), as_json)
    return 0 if found.passed else DataError.exit_code


for _command in maintenance.COMMANDS:
    commands.add_command(_command)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    report = ReportFile(arguments)
    try:
        status = commands.main(
            arguments or ["--help"], "tfrecords", standalone_mode=False, obj=report
        )
        return int(status or 0)
    except (Exception, KeyboardInterrupt) as error:
        report.write(failure := describe_failure(error))
        if "--json" in arguments:
            render.emit(failure, "", as_json=True)
        if not ("--json" in arguments and is_submitted()):
            click.echo(render.printable(f"error: {failure['error']}"), err=True)
        return int(failure["exit_code"])


def _interrupt(*_: object) -> None:
    if not succeeded.is_set():
        raise KeyboardInterrupt  # so that staged files are removed


def _open_closed_streams() -> None:
    """Or the next file that is opened would take a closed stream's number, and its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 - for good


def main(*command: str) -> NoReturn:
    _open_closed_streams()
    signal.signal(signal.SIGTERM, _interrupt)
    signal.signal(signal.SIGINT, _interrupt)
    status = run([*command, *sys.argv[1:]])
    for number in (signal.SIGTERM, signal.SIGINT):  # Python drops handlers as it shuts down
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # collecting Numba's objects would only delay the exit
    sys.exit(status)
