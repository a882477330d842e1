"""Results as text or as JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
import msgspec

from pyspark_tfrecords.errors import abridge

if TYPE_CHECKING:
    from pyspark_tfrecords.export.summary import Summary
    from pyspark_tfrecords.inputs.source import InputSummary
    from pyspark_tfrecords.verification.report import Report

_CONTROLS = {c: f"\\x{c:02x}" for c in (*range(0x20), *range(0x7F, 0xA0)) if chr(c) != "\n"}


def printable(text: str) -> str:
    """The text with control characters escaped, since a terminal would obey those in data."""
    return text.translate(_CONTROLS)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def emit(result: object, text: str, as_json: bool) -> None:
    click.echo(msgspec.json.encode(result).decode() if as_json else printable(text))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *rows))
    return "\n".join(lines)


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:,.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def facts(heading: str, pairs: Sequence[tuple[str, str]]) -> str:
    return "\n".join([heading, *(f"  {name:<9} {value}" for name, value in pairs)])


def verified(report: "Report | None") -> str:
    if report is None:
        return "no"
    share = f"{report.shards_read:,} of {plural(report.shards, 'shard')}"
    read = f"{plural(report.rows_read, 'record')} in {share} read through TFRecordDataset"
    return f"{', '.join(report.checks)} ({read})"


def report_text(report: "Report") -> str:
    return facts(f"{report.path} is sound", [("verified", verified(report))])


def _input(read: "InputSummary") -> str:
    what = read.format if read.files is None else plural(read.files, f"{read.format} file")
    parts = [what, "read directly" if read.reader == "direct" else "read through Spark"]
    if read.separator is not None:
        names = {"\t": "tab", " ": "space", "": "none"}
        parts.append("separator " + names.get(read.separator, f'"{read.separator}"'))
    if read.header is not None:
        parts.append("with a header" if read.header else "no header")
    return ", ".join(parts)


def summary_text(summary: "Summary") -> str:
    notes = [("note", note) for note in summary.notes]
    if summary.status == "skipped":
        return facts(f"Skipped {summary.path}", notes)
    stored = f"{size(summary.bytes)}, "
    if summary.compression == "none":
        stored += "uncompressed"
    else:
        ratio = summary.uncompressed_bytes / max(summary.bytes, 1)
        stored += f"{summary.compression}, compression ratio {ratio:.1f}"
    pairs = [("input", _input(summary.input))] if summary.input else []
    pairs += [
        ("rows", f"{summary.rows:,}"),
        ("shards", f"{summary.shards:,}"),
        ("size", stored),
        ("time", f"{summary.seconds:.1f} s"),
        ("engine", summary.engine),
        ("verified", verified(summary.verification)),
    ]
    if summary.gate:
        pairs.append(("gate", f"passed {', '.join(summary.gate)}"))
    if summary.splits:
        pairs.append(("splits", ", ".join(f"{name} {n:,}" for name, n in summary.splits.items())))
    if summary.partitions:
        pairs.append(("folders", abridge(summary.partitions, 4)))
    if summary.label_type:
        pairs.append(("label", summary.label_type))
    if summary.index_range:
        pairs.append(("index", "{:,} to {:,}".format(*summary.index_range)))
    if summary.rejects:
        pairs.append(("rejected", f"{plural(summary.rejected_rows, 'row')}, in {summary.rejects}"))
    return facts(f"Published {summary.path}", pairs + notes)
