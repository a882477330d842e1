"""The commands that look after a dataset once it exists."""

from typing import TYPE_CHECKING, Any

import click

from pyspark_tfrecords.cli import render
from pyspark_tfrecords.cli.flags import (
    GroupedCommand,
    flags_of,
    json_flag,
    master_flag,
    take,
    verbose_flag,
)
from pyspark_tfrecords.cli.report_file import report_flag
from pyspark_tfrecords.cli.running import conclude, job, stopwatch, succeeded
from pyspark_tfrecords.errors import abridge
from pyspark_tfrecords.options.maintenance import (
    ConvertOptions,
    HistoryOptions,
    PruneOptions,
    RewriteOptions,
    RollbackOptions,
)
from pyspark_tfrecords.verification import oracle_process

if TYPE_CHECKING:
    from pyspark_tfrecords.maintenance.history import HistoryEntry
    from pyspark_tfrecords.maintenance.revision import Change

_EXAMPLES = """\
Examples:
  tfrecords rewrite out/ctr                            # merge small shards
  tfrecords rewrite out/ctr --where 'user_id != 42' --dry-run
  tfrecords rewrite out/ctr --partitions dt=..2026-12-01 --level small
"""


def _running(command: Any) -> Any:
    return master_flag(report_flag(json_flag(verbose_flag(command))))


@click.command(cls=GroupedCommand, epilog=_EXAMPLES)
@click.argument("dataset")
@flags_of(RewriteOptions)
@_running
def rewrite(dataset: str, master: str | None, as_json: bool, verbose: bool, **given: Any) -> None:
    """Write DATASET again in place: merge its shards, or remove rows or columns."""
    elapsed, options = stopwatch(), take(RewriteOptions, given)
    with job([dataset], master, verbose, as_json) as cluster:
        if cluster.is_embedded and options.verify != "none" and not options.dry_run:
            oracle_process.start()
        from pyspark_tfrecords.maintenance.rewriting import job as rewriting

        change, acknowledge = rewriting.rewrite(cluster.locate(dataset), options, cluster)
    _conclude(change, ("Rewrote", "rewrite"), elapsed(), as_json)
    acknowledge()


@click.command()
@click.argument("dataset")
@flags_of(RollbackOptions)
@_running
def rollback(dataset: str, master: str | None, as_json: bool, verbose: bool, **given: Any) -> None:
    """Undo the latest run on DATASET, or restore the version that --to names."""
    elapsed, options = stopwatch(), take(RollbackOptions, given)
    with job([dataset], master, verbose, as_json) as cluster:
        from pyspark_tfrecords.maintenance.rollback import roll_back

        change = roll_back(cluster.locate(dataset), options, cluster)
    _conclude(change, ("Rolled back", "roll back"), elapsed(), as_json)


@click.command()
@click.argument("dataset")
@flags_of(PruneOptions)
@_running
def prune(dataset: str, master: str | None, as_json: bool, verbose: bool, **given: Any) -> None:
    """Delete partitions of DATASET for good, with their earlier versions."""
    elapsed, options = stopwatch(), take(PruneOptions, given)
    with job([dataset], master, verbose, as_json) as cluster:
        from pyspark_tfrecords.maintenance import prune as pruning

        change = pruning.prune(cluster.locate(dataset), options)
    _conclude(change, ("Pruned", "prune"), elapsed(), as_json)


@click.command()
@click.argument("dataset")
@flags_of(HistoryOptions)
@master_flag
@json_flag
@verbose_flag
def history(dataset: str, master: str | None, as_json: bool, verbose: bool, **given: Any) -> None:
    """List the versions of DATASET, newest first, and where their rows came from."""
    options = take(HistoryOptions, given)
    with job([dataset], master, verbose, as_json) as cluster:
        from pyspark_tfrecords.maintenance.history import history_of

        entries = history_of(cluster.locate(dataset), options)
    headings = ("version", "time (UTC)", "operation", "state", "rows", "written", "removed")
    table = render.table((*headings, "release", "details"), list(map(_history_row, entries)))
    render.emit({"path": dataset, "versions": entries}, table, as_json)


@click.command()
@click.argument("dataset")
@click.argument("output", metavar="OUT")
@flags_of(ConvertOptions)
@_running
def convert(
    dataset: str, output: str, master: str | None, as_json: bool, verbose: bool, **given: Any
) -> None:
    """Write the rows of DATASET to the new folder OUT, as Parquet or JSON Lines."""
    elapsed, options = stopwatch(), take(ConvertOptions, given)
    with job([dataset, output], master, verbose, as_json) as cluster:
        from pyspark_tfrecords.conversion import job as conversion

        done = conversion.convert(dataset, cluster.locate(output), options, cluster)
    done.seconds = elapsed()
    pairs = [
        ("rows", f"{done.rows:,}"),
        ("files", f"{done.files:,} {done.format}, {render.size(done.bytes)}"),
        ("time", f"{done.seconds:.1f} s"),
        *([("folders", f"by {', '.join(done.folder_columns)}")] if done.folder_columns else []),
        *(("note", note) for note in done.notes),
    ]
    conclude(done, render.facts(f"Published {done.path}", pairs), as_json)
    succeeded.set()


COMMANDS = (rewrite, rollback, prune, history, convert)


def _conclude(change: "Change", verbs: tuple[str, str], seconds: float, as_json: bool) -> None:
    change.seconds = seconds
    heading = {"published": verbs[0], "dry_run": f"Would {verbs[1]}", "skipped": "Skipped"}
    pairs = [
        ("folders", abridge(change.partitions, 100 if change.status == "dry_run" else 4)),
        ("restored", abridge(change.restored, 4)),
        ("version", change.version or ""),
    ]
    if change.shards_before or change.shards:
        pairs.append(("rows", f"{change.rows_before:,} before, {change.rows:,} after"))
        pairs.append(("shards", f"{change.shards_before:,} before, {change.shards:,} after"))
    counts = {"kept version": change.deleted_versions, "rejects file": change.deleted_rejects}
    pairs.append(("deleted", ", ".join(render.plural(n, what) for what, n in counts.items() if n)))
    if change.status == "published":
        pairs.append(("time", f"{seconds:.1f} s"))
    if change.verification:
        pairs.append(("verified", render.verified(change.verification)))
    pairs += [("note", note) for note in change.notes]
    text = render.facts(f"{heading[change.status]} {change.path}", [p for p in pairs if p[1]])
    conclude(change, text, as_json)
    succeeded.set()


def _history_row(entry: "HistoryEntry") -> list[str]:
    details = [abridge(entry.partitions, 2)]
    if origin := entry.input:
        details.append(f"from {origin.table or abridge(origin.paths, 2) or origin.format}")
    details += [f"back to {entry.restored}"] if entry.restored else []
    details += [f"run id {entry.run_id}"] if entry.run_id else []
    details += [f"{entry.rejected_rows:,} rejected"] if entry.rejected_rows else []
    return [
        entry.version,
        (entry.time or "")[:19].replace("T", " "),
        entry.operation,
        entry.state,
        *(f"{count:,}" for count in (entry.rows, entry.written_rows, entry.removed_rows)),
        entry.release or "",
        render.one_line("; ".join(filter(None, details))),
    ]
