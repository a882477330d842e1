"""From a CSV file's first lines: its dialect, its header, and any title above them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text.csv.dialect import choose_dialect
from pyspark_tfrecords.inputs.text.csv.rows import RAW_TEXT_SEPARATORS, Table
from pyspark_tfrecords.inputs.text.csv.sample import (
    Row,
    is_data,
    is_word,
    numeric_columns,
    sample_rows,
    usual_width,
)
from pyspark_tfrecords.inputs.text.decoding import MAX_LINE_BYTES, TextFile, not_text
from pyspark_tfrecords.options.inputs import CsvOptions


class Sniffed(NamedTuple):
    file: TextFile  # which now starts at its first row of data
    table: Table
    preamble: bytes  # all that stands before that
    notes: list[str]


def sniff(file: TextFile, options: CsvOptions) -> Sniffed | None:
    """Detect a file's dialect and header. None for a file with nothing in it."""
    raw = file.head(MAX_LINE_BYTES).splitlines(keepends=True)[:2000]
    lines = [_decode(file, number, line) for number, line in enumerate(raw)]
    first = options.skip_rows or 0
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.I)):  # Excel's hint
        options, first = replace(options, separator=options.separator or told[1]), max(first, 1)
    dialect = choose_dialect(file.location, lines[first:], options)
    if not (rows := list(sample_rows(lines, first, dialect))):
        return None
    width, header = usual_width(rows), _header(file, rows, options)
    if header is None:
        names, start, header_bytes = [f"_c{n}" for n in range(width)], first, b""
    else:
        names = [cell or f"_c{n}" for n, cell in enumerate(header.cells)]
        start, header_bytes = header.end, b"".join(raw[header.line : header.end]).rstrip(b"\r\n")
    notes = []
    if header and header is not rows[0]:
        notes.append(f"{file.location.name}: what stands above line {header.line + 1} is a title")
    has_numbers = header and numeric_columns(rows[rows.index(header) + 1 :])
    if header and options.header is None and not has_numbers:
        notes.append(
            f"line {header.line + 1} is taken as the header; if it is data, use --header no"
        )
    preamble = b"".join(raw[:start])
    file = replace(file, start=file.start + len(preamble), first_line=start + 1)
    table = Table(
        dialect,
        tuple(names),
        header is not None,
        header_bytes if has_numbers or len(names) > 1 else b"",  # a list of words may hold its name
        doubt_quotes=options.quote is None and dialect.separator in RAW_TEXT_SEPARATORS,
    )
    return Sniffed(file, table, preamble, notes)


def _decode(file: TextFile, number: int, line: bytes) -> str:
    place = f"{file.location}, line {number + 1}"
    if len(line) > MAX_LINE_BYTES:
        raise DataError(f"{place}: the row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
    if number == 0 and b"\0" in line[:2]:
        raise not_text(place, "utf-8")
    try:
        return line.decode()
    except UnicodeDecodeError:
        raise not_text(place, "utf-8") from None


def _header(file: TextFile, rows: Sequence[Row], options: CsvOptions) -> Row | None:
    """Find the header row, if any. `csv.Sniffer` goes by lengths, and misses "name,city"."""
    if options.header is not None and (not options.header or options.skip_rows is not None):
        return rows[0] if options.header else None
    width = usual_width(rows)
    body = list(itertools.dropwhile(lambda row: len(row.cells) != width, rows))
    wordy = list(itertools.takewhile(lambda r: not any(map(is_data, r.cells)), body))
    numeric = numeric_columns(body[len(wordy) :])
    if not numeric:
        return _header_over_text(rows, width, options)
    over_numbers = [row for row in body[:10] if _names_columns(row, numeric)]
    if not over_numbers:
        if _is_above_an_index(body):
            return body[0]
        if not options.header:
            _check_is_data(file, body, numeric)
        return rows[0] if options.header else None
    header = max(over_numbers, key=lambda row: row.filled)
    above = rows[: rows.index(header)]
    if not all(_could_be_title(row, width) for row in above):
        return rows[0] if options.header or rows[0] in over_numbers else None
    for row in body[body.index(header) + 1 :][:1]:
        words = sum(is_word(cell) for column, cell in enumerate(row.cells) if column in numeric)
        if words > 1 and row.cells != header.cells and not any(map(is_data, row.cells)):
            raise DataError(
                f"{file.location}, line {row.line + 1} is neither header nor data: it has words "
                "where the rows below have numbers. If it holds units or more names, delete it."
            )
    return header


def _header_over_text(rows: Sequence[Row], width: int, options: CsvOptions) -> Row | None:
    """Find the header above rows of words: the first row that is no title, unless it recurs."""
    untitled = (row for row in rows if row.filled > 1 or len(row.cells) == width < 3)
    header = next(untitled, rows[0])
    others = (row.cells for row in rows if row.cells != header.cells)
    recurs = any(
        a and a == b for cells in others for a, b in zip(header.cells, cells, strict=False)
    )
    return None if recurs and not options.header else header


def _could_be_title(row: Row, width: int) -> bool:
    """Whether a row may be a title, as "Clicks" or "Exported:,2027-01-02", but not "ann,1"."""
    if is_data(row.cells[0]) or row.filled > max(2, width // 2):
        return False
    fills_table = len(row.cells) == width and 2 * row.filled > width
    return row.cells[0].endswith(":") or not (fills_table and any(map(is_data, row.cells)))


def _names_columns(row: Row, numeric: set[int]) -> bool:
    cells = [row.cells[column] for column in numeric if column < len(row.cells)]
    return not any(map(is_data, row.cells)) and 2 * sum(map(is_word, cells)) >= len(numeric)


def _is_above_an_index(body: Sequence[Row]) -> bool:
    """Whether the first row is a header as pandas and R write it, with no name for row numbers."""
    first, *index = (row.cells[0] for row in body)
    counts = any(index == [str(start + n) for n in range(len(index))] for start in (0, 1))
    return not first and counts and all(map(is_word, body[0].cells[1:]))


def _check_is_data(file: TextFile, body: Sequence[Row], numeric: set[int]) -> None:
    """Refuse a first row whose numbers could be column names, such as 0,1,2 or years."""
    cells = body[0].cells
    unnamed_index = not cells[0] and numeric == {0} and all(map(is_word, cells[1:]))
    if not (unnamed_index or any(map(is_data, cells))):
        return
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,4}", cell)]
    counts_up = all(b == a + 1 for a, b in itertools.pairwise(numbers))
    is_range = counts_up and len(numbers) == sum(map(is_data, cells)) and len(numbers) > 1
    looks_named = is_range and (numbers[0] > 1900 or (numbers[0] == 0 and len(numbers) > 2))
    named = looks_named or unnamed_index
    if named or any(is_word(cells[column]) for column in numeric if column < len(cells)):
        raise DataError(
            f"{file.location}, line {body[0].line + 1} could be a header or a row of data. "
            "Say which with --header yes or --header no."
        )
