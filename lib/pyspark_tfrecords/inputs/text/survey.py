"""The first pass over text, by byte ranges: it learns types, and where rows and lines begin."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.source import TYPICAL_INFLATION, part_count, share_out
from pyspark_tfrecords.inputs.text.decoding import TextFile, not_text
from pyspark_tfrecords.inputs.text.parts import TextInput
from pyspark_tfrecords.inputs.text.rows import LineError, Segment, SplitterFor, TextRows
from pyspark_tfrecords.tasks import checkpoint, progress

_TO_THE_END = 2**62
_LINE_END = re.compile(rb"\r\n?|\n")


class TypeSurvey(Protocol):
    """What the first pass learns of a format. It passes over bad rows; the second names them."""

    def add(self, rows: TextRows) -> None: ...

    def merge(self, later: Self) -> None: ...


AnySurvey = TypeVar("AnySurvey", bound=TypeSurvey)


@dataclass
class _Surveyed(Generic[AnySurvey]):
    segment: Segment
    seen: AnySurvey
    error: LineError | None = None


def survey(
    text: TextInput,
    splitter: SplitterFor,
    new_survey: Callable[[], AnySurvey],
    divisible: Callable[[TextFile], bool] = lambda _: True,
) -> tuple[list[Segment], AnySurvey]:
    """Cut the files into segments that begin at rows, and survey them all."""
    files, runner = text.files, text.runner
    progress.get().stage("survey")
    sizes = [file.size * (TYPICAL_INFLATION if file.magic else 1) for file in files]
    runs = share_out(
        sizes,
        part_count(sum(sizes), runner.slots),
        lambda item: files[item].is_seekable and divisible(files[item]),
    )

    def segment(item: int, start: int, stop: int) -> Segment:
        file = files[item]
        return Segment(file, max(start, file.start), stop if stop < sizes[item] else _TO_THE_END)

    task = functools.partial(_survey_run, splitter, new_survey)
    guesses = [[segment(*span) for span in run] for run in runs]
    found = [one for run in runner.map(functools.partial(task, True), guesses) for one in run]
    # A segment guessed that its first line starts a row. If that line was inside quotes, the
    # segment before it ended further on, and it is read again from there.
    while wrong := _misplaced(found):
        again = [[replace(found[i].segment, start=found[i - 1].segment.end)] for i in wrong]
        for i, (one,) in zip(wrong, runner.map(functools.partial(task, False), again), strict=True):
            found[i] = one
    total, line = new_survey(), 0
    for number, one in enumerate(found):
        file = one.segment.file
        line = line if number and found[number - 1].segment.file == file else file.first_line
        if one.error:
            place = f"{file.location}, line {line + one.error.args[0]}"
            cause = one.error.args[1]
            raise DataError(f"{place}: {cause}") if cause else not_text(place, "utf-8")
        one.segment.first_line = line
        line += one.segment.lines
        total.merge(one.seen)
    return [one.segment for one in found], total


def _misplaced(found: Sequence[_Surveyed[Any]]) -> list[int]:
    return [
        number
        for number, (before, one) in enumerate(itertools.pairwise(found), 1)
        if before.segment.file == one.segment.file
        and before.error is None
        and before.segment.end != one.segment.start
    ]


def _survey_run(
    splitter: SplitterFor, new_survey: Callable[[], AnySurvey], align: bool, run: list[Segment]
) -> list[_Surveyed[AnySurvey]]:
    found = []
    for segment in run:
        if align and segment.start > segment.file.start:
            segment.start = _line_start(segment.file, segment.start)
        found.append(one := _Surveyed(segment, new_survey()))
        try:
            for rows in segment.read(splitter(segment.file)):
                checkpoint(len(rows))
                one.seen.add(rows)
        except LineError as error:
            one.error = error
    return found


def _line_start(file: TextFile, position: int) -> int:
    """A guess at the first line start at or after `position`."""
    line_end = _LINE_END.search(next(file.chunks(position - 1)))
    return position - 1 + line_end.end() if line_end else position
