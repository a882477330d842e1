"""The first rows of a CSV file as Python's `csv` module reads them, and what their cells hold."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark_tfrecords.inputs.text.csv.cells import NULL_MARKERS
from pyspark_tfrecords.inputs.text.csv.rows import Dialect
from pyspark_tfrecords.inputs.text.decoding import MAX_LINE_BYTES

SAMPLE_ROWS = 200
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATA = re.compile(
    r"[\[(+-]*\.?\d[\d.,:/T|\s\]+eEZ)-]*|\[\]|true|false|(?=.*\d)[\da-f-]{8,}"
    rf"|(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, )\d[\d: .]+",
    re.I,
)


class Row(NamedTuple):
    line: int  # counted from 0
    end: int  # the line after it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def sample_rows(
    lines: Sequence[str], first: int, dialect: Dialect, strict: bool = False
) -> Iterator[Row]:
    """The rows that are not blank, from line `first` on."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    separator, delimiter = dialect.separator or dialect.delimiter, dialect.delimiter
    kept = ("\n" if line.startswith(dialect.comment or "\n") else line for line in lines[first:])
    if separator == " " and dialect.skip_spaces:  # any number of spaces separates cells
        kept = (line.rstrip(" \r\n") + "\n" for line in kept)
    reader = csv.reader(
        (line.replace(separator, delimiter) for line in kept),
        delimiter=delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.skip_spaces,
        strict=strict,
    )
    line = first
    for cells in itertools.islice(reader, SAMPLE_ROWS):
        stripped = [cell.replace(delimiter, separator).strip() for cell in cells]
        if (row := Row(line, first + reader.line_num, stripped)).filled:
            yield row
        line = row.end


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1), default=1)


def is_data(cell: str) -> bool:
    """Whether it looks like a number, a date, an id or a list, and so not like a name."""
    return bool(_DATA.fullmatch(cell[:100]))


def is_missing(cell: str) -> bool:
    return cell.lower() in ("", *NULL_MARKERS, "nan", "inf", "-inf")


def is_word(cell: str) -> bool:
    return not is_data(cell) and not is_missing(cell)


def numeric_columns(rows: Sequence[Row]) -> set[int]:
    """Columns that hold numbers, dates or the like more often than words."""
    votes: Counter[int] = Counter()
    for row in rows[:50]:
        for column, cell in enumerate(row.cells):
            votes[column] += is_data(cell) - is_word(cell)
    return {column for column, vote in votes.items() if vote > 0}
