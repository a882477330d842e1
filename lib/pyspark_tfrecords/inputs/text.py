"""Reading text in two passes over byte ranges: one surveys types and line numbers, one parses."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.dataset.folders import FolderColumns
from pyspark_tfrecords.dataset.rejects import MAX_ROW_CHARACTERS, Place, Rejects
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.decoding import MAX_LINE_BYTES, TextFile, not_text
from pyspark_tfrecords.inputs.lines import LINE, START, STOP, Splitter
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import (
    MAX_PARTS_PER_STREAM,
    TYPICAL_INFLATION,
    Part,
    Source,
    Span,
    part_count,
    share_out,
)
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.records.compiled import Bytes, Ints, IntTable
from pyspark_tfrecords.tasks import Runner, checkpoint, progress

_TO_THE_END = 2**62
_MOST_CELLS = 1 << 23
_MOST_ROWS = 1 << 15
_LINE_END = re.compile(rb"\r\n?|\n")


class LineError(Exception):
    """Text that cannot be read past. Its line is known once earlier segments have been counted."""

    def __init__(self, line: int, cause: str | None) -> None:
        super().__init__(line, cause)  # no cause: the bytes are not UTF-8


@dataclass(frozen=True)
class TextRows:
    file: TextFile
    data: Bytes
    table: IntTable  # as `lines` describes, but with line numbers

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Any) -> "TextRows":
        return TextRows(self.file, self.data, np.ascontiguousarray(self.table[rows]))

    @property
    def lines(self) -> Ints:
        return self.table[:, LINE]

    @property
    def bytes(self) -> Bytes:
        return self.data[self.table[0, START] : self.table[-1, STOP]]

    def row(self, row: int) -> Bytes:
        return self.data[self.table[row, START] : self.table[row, STOP]]

    def reject(self, row: int, cause: str, rejects: Rejects) -> None:
        text = self.row(row)[: 4 * MAX_ROW_CHARACTERS].tobytes().decode(errors="backslashreplace")
        rejects.add(_place(self.file, self.lines, row), cause, text)

    def check_utf8(self) -> None:
        try:
            str(self.bytes.data, "utf-8")
        except UnicodeDecodeError as error:
            row = np.searchsorted(self.table[:, START], self.table[0, START] + error.start, "right")
            raise LineError(int(self.lines[row - 1]), None) from None


def _place(file: TextFile, lines: Ints, row: int) -> Place:
    return Place(str(file.location), int(lines[row]))


class Tally(Protocol):
    """What the first pass learns of a format. It passes over bad rows; the second names them."""

    def add(self, rows: TextRows) -> None: ...

    def merge(self, later: Self) -> None: ...


AnyTally = TypeVar("AnyTally", bound=Tally)
Parser = Callable[[TextRows, Rejects], tuple[pa.RecordBatch, Ints]]  # with each row's line
SplitterFor = Callable[[TextFile], Splitter]


@dataclass
class Segment:
    """The rows that start from `start` up to `stop`. Reading them moves `end` and `lines` on."""

    file: TextFile
    start: int
    stop: int
    first_line: int = 0
    end: int = 0
    lines: int = 0
    rows: int = 0

    def read(self, split: Splitter) -> Iterator[TextRows]:
        self.end, self.lines, self.rows = self.start, 0, 0
        chunks, rest, at_end = self.file.chunks(self.start), b"", False
        while not at_end and self.end < self.stop:
            chunk = next(chunks, b"")
            data, at_end = np.frombuffer(rest + chunk, np.uint8), not chunk
            while len(data) and self.end < self.stop:
                table = np.empty((_MOST_ROWS, 4), np.int64)
                rows, used, lines = split(data, min(self.stop - self.end, len(data)), at_end, table)
                table[:rows, LINE] += self.first_line + self.lines
                self.end, self.lines, self.rows = (
                    self.end + used,
                    self.lines + lines,
                    self.rows + rows,
                )
                if rows:
                    yield TextRows(self.file, data, table[:rows])
                data = data[used:]
                if rows < _MOST_ROWS:
                    break
            rest = data.tobytes()
            if len(rest) > MAX_LINE_BYTES:
                cause = f"the row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                raise LineError(
                    self.lines, f"{cause}. Is a quote left open, or the format another?"
                )
        if rest and self.end < self.stop:
            raise LineError(
                self.lines, "the file ends inside this row, with a quote or bracket open."
            )


@dataclass
class _Surveyed(Generic[AnyTally]):
    segment: Segment
    tally: AnyTally
    error: LineError | None = None


@dataclass(frozen=True)
class TextInput:
    """What the reader of each format is given."""

    files: Sequence[TextFile]
    folders: FolderColumns
    stored: Sequence[Column]  # of the dataset that is being appended to
    selection: Selection
    runner: Runner

    def picks(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """The files' columns that are wanted, with the names that they will be written under."""
        taken = set(map(str.lower, names))
        more = [c.name for c in self.folders.columns if c.name.lower() not in taken]
        picks = self.selection.resolve_names([*names, *more]) or ()
        return [pick for pick in picks if pick[0] not in more] or [(n, n) for n in names]


def survey(
    text: TextInput,
    splitter: SplitterFor,
    new_tally: Callable[[], AnyTally],
    *,
    divisible: Callable[[TextFile], bool] = lambda _: True,
) -> tuple[list[Segment], AnyTally]:
    """Cut the files into segments that begin at rows, and tally them all."""
    files, runner = text.files, text.runner
    progress.get().stage("survey")
    sizes = [file.size * (TYPICAL_INFLATION if file.magic else 1) for file in files]
    runs = share_out(
        sizes,
        part_count(sum(sizes), runner.slots),
        lambda item: files[item].is_seekable and divisible(files[item]),
    )
    task = functools.partial(_survey_run, splitter, new_tally)
    guesses = [[_segment(files[span.item], span, sizes[span.item]) for span in run] for run in runs]
    found = [one for run in runner.map(functools.partial(task, True), guesses) for one in run]
    # A segment guessed that its first line starts a row. If that line was inside quotes, the
    # segment before it ended further on, and it is read again from there.
    while wrong := _misplaced(found):
        again = [[replace(found[i].segment, start=found[i - 1].segment.end)] for i in wrong]
        for i, (one,) in zip(wrong, runner.map(functools.partial(task, False), again), strict=True):
            found[i] = one
    total, line = new_tally(), 0
    for number, one in enumerate(found):
        file = one.segment.file
        line = line if number and found[number - 1].segment.file == file else file.first_line
        if one.error:
            place = f"{file.location}, line {line + one.error.args[0]}"
            cause = one.error.args[1]
            raise DataError(f"{place}: {cause}") if cause else not_text(place, "utf-8")
        one.segment.first_line = line
        line += one.segment.lines
        total.merge(one.tally)
    return [one.segment for one in found], total


def _segment(file: TextFile, span: Span, size: int) -> Segment:
    return Segment(
        file, max(span.start, file.start), span.stop if span.stop < size else _TO_THE_END
    )


def _misplaced(found: Sequence[_Surveyed[Any]]) -> list[int]:
    return [
        number
        for number, (before, one) in enumerate(itertools.pairwise(found), 1)
        if before.segment.file == one.segment.file
        and before.error is None
        and before.segment.end != one.segment.start
    ]


def _survey_run(
    splitter: SplitterFor, new_tally: Callable[[], AnyTally], align: bool, run: list[Segment]
) -> list[_Surveyed[AnyTally]]:
    found = []
    for segment in run:
        if align and segment.start > segment.file.start:
            segment.start = _line_start(segment.file, segment.start)
        found.append(one := _Surveyed(segment, new_tally()))
        try:
            for rows in segment.read(splitter(segment.file)):
                checkpoint(len(rows))
                one.tally.add(rows)
        except LineError as error:
            one.error = error
    return found


def _line_start(file: TextFile, position: int) -> int:
    """A guess at the first line start at or after `position`."""
    line_end = _LINE_END.search(next(file.chunks(position - 1)))
    return position - 1 + line_end.end() if line_end else position


def text_source(
    text: TextInput,
    columns: Sequence[Column],
    segments: Sequence[Segment],
    splitter: SplitterFor,
    parse: Parser,
    notes: Sequence[str] = (),
) -> Source:
    folders = text.folders.without(columns)
    columns = (*columns, *folders.columns)
    # Short rows with many possible keys would otherwise make a vast table of nulls.
    step = max(_MOST_CELLS // max(sum(1 for column in columns for _ in column.walk()), 1), 1)

    def cut(parts: int) -> list[Part]:
        runs = share_out([segment.rows for segment in segments], parts, lambda _: True)
        spans = ([(segments[item], start, stop) for item, start, stop in run] for run in runs)
        return [functools.partial(_read, splitter, parse, folders, step, run) for run in spans]

    size = sum(segment.end - segment.start for segment in segments)
    return Source(tuple(columns), size, max(1, len(segments) * MAX_PARTS_PER_STREAM), cut, notes)


def _read(
    splitter: SplitterFor,
    parse: Parser,
    folders: FolderColumns,
    step: int,
    run: list[tuple[Segment, int, int]],
    rejects: Rejects,
) -> Iterator[pa.RecordBatch]:
    for surveyed, start, stop in run:
        segment = replace(surveyed)
        try:
            for rows in segment.read(splitter(segment.file)):
                first = segment.rows - len(rows)
                for at in range(max(start - first, 0), min(stop - first, len(rows)), step):
                    batch, lines = parse(
                        rows.take(slice(at, min(at + step, stop - first))), rejects
                    )
                    places = functools.partial(_place, segment.file, lines.copy())
                    rejects.came_from(len(lines), places)
                    yield folders.add_to(batch, segment.file.location)
                if segment.rows >= stop and stop < surveyed.rows:
                    break
            else:
                if (segment.rows, segment.end) != (surveyed.rows, surveyed.end):
                    raise LineError(0, None)
        except LineError:
            raise DataError(
                f"{segment.file.location} changed while it was read. Export it when it is whole."
            ) from None
