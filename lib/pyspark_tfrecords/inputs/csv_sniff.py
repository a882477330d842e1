"""From a CSV file's first lines: its dialect, its header, and any title above them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.csv_cells import NULL_MARKERS
from pyspark_tfrecords.inputs.csv_rows import Dialect, Table
from pyspark_tfrecords.inputs.decoding import MAX_LINE_BYTES, TextFile, not_text
from pyspark_tfrecords.options.inputs import CsvOptions

_SEPARATORS = "\t;,|\x01"  # rarer in ordinary text first; \x01 is Hive's
_SAMPLE_ROWS = 200
_SNIFFED_CHARACTERS = 4_000  # the sniffer's time grows with the square of this
_DATA = re.compile(r"[\[(+-]*\.?\d[\d.,:/T|\s\]+eEZ)-]*|\[\]|true|false|(?=.*\d)[\da-f-]{8,}", re.I)


class _Row(NamedTuple):
    line: int  # counted from 0
    end: int  # the line after it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Sniffed(NamedTuple):
    file: TextFile  # which now starts at its first row of data
    table: Table
    preamble: bytes  # all that stands before that
    notes: list[str]


def sniff(file: TextFile, options: CsvOptions) -> Sniffed | None:
    """None for a file with nothing in it."""
    raw = file.head(MAX_LINE_BYTES).splitlines(keepends=True)[:2000]
    lines = [_decode(file, number, line) for number, line in enumerate(raw)]
    first = options.skip_rows or 0
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.I)):  # Excel's hint
        options, first = replace(options, separator=options.separator or told[1]), max(first, 1)
    dialect = _dialect(lines[first:], options)
    if not (rows := list(_rows(lines, first, dialect))):
        return None
    width, header = _width(rows), _header(file, rows, options)
    if header is None:
        names, start, header_bytes = [f"_c{n}" for n in range(width)], first, b""
    else:
        names = [cell or f"_c{n}" for n, cell in enumerate(header.cells)]
        start, header_bytes = header.end, b"".join(raw[header.line : header.end]).rstrip(b"\r\n")
    notes = []
    if header and header is not rows[0]:
        notes.append(f"{file.location.name}: what stands above line {header.line + 1} is a title")
    if header and options.header is None and not _numeric_columns(rows[rows.index(header) + 1 :]):
        notes.append(
            f"line {header.line + 1} is taken as the header; if it is data, use --header no"
        )
    preamble = b"".join(raw[:start])
    file = replace(file, start=file.start + len(preamble), first_line=start + 1)
    return Sniffed(file, Table(dialect, tuple(names), header_bytes), preamble, notes)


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


def _rows(
    lines: Sequence[str], first: int, dialect: Dialect, strict: bool = False
) -> Iterator[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    comment = dialect.comment or "\n"
    reader = csv.reader(
        ("\n" if line.startswith(comment) else line for line in lines[first:]),
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.skip_spaces,
        strict=strict,
    )
    line = first
    for cells in itertools.islice(reader, _SAMPLE_ROWS):
        if (row := _Row(line, first + reader.line_num, [cell.strip() for cell in cells])).filled:
            yield row
        line = row.end


def _width(rows: Sequence[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1))


def _dialect(lines: Sequence[str], options: CsvOptions) -> Dialect:
    """The one that gives the most regular table: titles and ragged rows mislead the sniffer."""
    guess: type[csv.Dialect] = csv.excel
    sample = "".join(line[:1000].rstrip("\r\n") + "\n" for line in lines[:40])
    with suppress(csv.Error):
        guess = csv.Sniffer().sniff(sample[-_SNIFFED_CHARACTERS:], options.separator or _SEPARATORS)
    quote = '"' if options.quote is None else options.quote
    escape = "" if options.escape == quote else options.escape or ""
    base = Dialect(",", quote, escape, options.comment or "")
    candidates = [replace(base, separator=s) for s in options.separator or _SEPARATORS]
    if (
        options.quote is None
        and guess.quotechar == "'"
        and _all_text_quoted(lines, guess.delimiter)
    ):
        candidates.insert(0, replace(base, separator=guess.delimiter, quote="'"))
    candidates = [_with_spacing_and_quoting(lines, dialect, options) for dialect in candidates]
    best = max(candidates, key=lambda dialect: _regularity(lines, dialect))
    if options.separator or _regularity(lines, best) >= 0.5:
        return best
    return _with_spacing_and_quoting(lines, base, options)  # one column


def _all_text_quoted(lines: Sequence[str], separator: str) -> bool:
    """An apostrophe is a quote only if no line leaves one open."""
    cell = rf"(?:'(?:[^']|'')*+'|[^'\"{re.escape(separator)}\r\n]*+)"
    row = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+[\r\n]*")
    return all(map(row.fullmatch, lines[:_SAMPLE_ROWS]))


def _with_spacing_and_quoting(
    lines: Sequence[str], dialect: Dialect, options: CsvOptions
) -> Dialect:
    separator = dialect.separator
    used = [line.rstrip("\r\n") for line in lines[:_SAMPLE_ROWS] if separator in line]
    outside = [re.sub(r'"[^"]*"', '"', line).rstrip(separator) for line in used]
    tight = re.compile(rf'{re.escape(separator)}[^ "]')
    spaced = any(separator + " " in line for line in outside) and not any(
        map(tight.search, outside)
    )
    dialect = replace(dialect, skip_spaces=spaced and separator not in "\t ")
    choices = [dialect]
    if options.escape is None and dialect.quote and any(f"\\{dialect.quote}" in s for s in lines):
        choices.append(replace(dialect, escape="\\"))  # as Spark writes
    if options.quote is None and separator in "\t\x01":
        choices.append(replace(dialect, quote=""))  # in many such files, a quote is just text
    return next((choice for choice in choices if _quotes_hold(lines, choice)), dialect)


def _quotes_hold(lines: Sequence[str], dialect: Dialect) -> bool:
    try:
        list(_rows(lines, 0, dialect, strict=True))
    except csv.Error as error:
        return "end of data" in str(error) and not dialect.escape  # the sample may end in quotes
    return True


def _regularity(lines: Sequence[str], dialect: Dialect) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    rows = list(_rows(lines, 0, dialect))
    table = list(itertools.dropwhile(lambda row: len(row.cells) == 1, rows))
    if not table or (width := _width(table)) == 1:
        return 0
    regular = sum(len(row.cells) == width for row in table)
    return regular / len(table) if regular > 1 or len(table) == len(rows) else 0


def _is_data(cell: str) -> bool:
    return bool(_DATA.fullmatch(cell[:100]))


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_data(cell) and cell.lower() not in (*NULL_MARKERS, "nan", "inf")


def _numeric_columns(rows: Sequence[_Row]) -> set[int]:
    """Columns that hold numbers, dates or the like more often than words."""
    votes: Counter[int] = Counter()
    for row in rows[:50]:
        for column, cell in enumerate(row.cells):
            votes[column] += _is_data(cell) - _is_word(cell)
    return {column for column, vote in votes.items() if vote > 0}


def _header(file: TextFile, rows: Sequence[_Row], options: CsvOptions) -> _Row | None:
    """`csv.Sniffer.has_header` is not used: it goes by lengths, and says no to "name,city"."""
    if options.header is not None and (not options.header or options.skip_rows is not None):
        return rows[0] if options.header else None
    width = _width(rows)
    body = list(itertools.dropwhile(lambda row: len(row.cells) != width, rows))
    wordy = list(itertools.takewhile(lambda r: not any(map(_is_data, r.cells)), body))
    numeric = _numeric_columns(body[len(wordy) :])
    if not numeric:
        return _header_over_text(rows, width, options)
    over_numbers = [row for row in body[:10] if _names_columns(row, numeric)]
    if not over_numbers:
        if not options.header:
            _check_is_data(file, body, numeric)
        return rows[0] if options.header else None
    header = max(over_numbers, key=lambda row: row.filled)
    above = rows[: rows.index(header)]
    if not all(_could_be_title(row, width) for row in above):
        return rows[0] if options.header or rows[0] in over_numbers else None
    for row in body[body.index(header) + 1 :][:1]:
        words = sum(_is_word(cell) for column, cell in enumerate(row.cells) if column in numeric)
        if words > 1 and row.cells != header.cells and not any(map(_is_data, row.cells)):
            raise DataError(
                f"{file.location}, line {row.line + 1} is neither header nor data: it has words "
                "where the rows below have numbers. If it holds units or more names, delete it."
            )
    return header


def _header_over_text(rows: Sequence[_Row], width: int, options: CsvOptions) -> _Row | None:
    """With no numbers to go by, only a lone cell is a title, and a name does not recur below."""
    untitled = (row for row in rows if row.filled > 1 or len(row.cells) == width < 3)
    header = next(untitled, rows[0])
    others = (row.cells for row in rows if row.cells != header.cells)
    recurs = any(
        a and a == b for cells in others for a, b in zip(header.cells, cells, strict=False)
    )
    return None if recurs and not options.header else header


def _could_be_title(row: _Row, width: int) -> bool:
    """As "Clicks" and "Exported:,2027-01-02" could, but not "ann,1" above two columns."""
    if _is_data(row.cells[0]) or row.filled > max(2, width // 2):
        return False
    fills_table = len(row.cells) == width and 2 * row.filled > width
    return row.cells[0].endswith(":") or not (fills_table and any(map(_is_data, row.cells)))


def _names_columns(row: _Row, numeric: set[int]) -> bool:
    cells = [row.cells[column] for column in numeric if column < len(row.cells)]
    return not any(map(_is_data, row.cells)) and 2 * sum(map(_is_word, cells)) >= len(numeric)


def _check_is_data(file: TextFile, body: Sequence[_Row], numeric: set[int]) -> None:
    """A first row with numbers in it is data, unless those could be names: 0,1,2 or years."""
    cells = body[0].cells
    if not any(map(_is_data, cells)):
        return
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,4}", cell)]
    counts_up = all(b == a + 1 for a, b in itertools.pairwise(numbers))
    is_range = counts_up and len(numbers) == sum(map(_is_data, cells)) and len(numbers) > 1
    looks_named = is_range and (numbers[0] > 1900 or (numbers[0] == 0 and len(numbers) > 2))
    if looks_named or any(_is_word(cells[column]) for column in numeric if column < len(cells)):
        raise DataError(
            f"{file.location}, line {body[0].line + 1} could be a header or a row of data. "
            "Say which with --header yes or --header no."
        )
