"""Finding the rows of a CSV file, with their line numbers, and handing their cells to Arrow."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pyspark_tfrecords.inputs.text.lines import (
    CR,
    FLAW,
    LF,
    NO_BYTE,
    SPACE,
    START,
    STOP,
    Splitter,
    ends_line,
    find_any,
    is_blank,
    next_line,
    put_row,
)
from pyspark_tfrecords.inputs.text.rows import TextRows
from pyspark_tfrecords.jit.intrinsics import copy, load8, store8
from pyspark_tfrecords.jit.kernels import Bytes, Ints, IntTable, OutBytes, helper, kernel
from pyspark_tfrecords.writing.rejects import Rejects

# The entries of `codes`. The separator's bytes come last.
_QUOTE, _ESCAPE, _COMMENT, _SKIP_SPACES, _DELIMITER, _DOUBTED_WIDTH, _SEPARATOR = range(7)
# What was seen of a row's quotes: the bits of its FLAW.
TEXT_AFTER_QUOTE, JOINS_ROWS, BACKSLASH_QUOTE, TWO_BACKSLASHES, LONE_BACKSLASH, TWO_QUOTES = (
    1 << bit for bit in range(6)
)
RAW_TEXT_SEPARATORS = ("\t", "\x01")  # in many files with these, a quote is just text
_BACKSLASH = ord("\\")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","  # empty for one column
    quote: str = '"'
    escape: str = ""  # a doubled quote always stands for one
    comment: str = ""
    skip_spaces: bool = False  # after a separator

    @property
    def delimiter(self) -> str:
        """What stands for the separator in parsers that take just one byte."""
        return self.separator if len(self.separator.encode()) == 1 else "\x1f"


@dataclass(frozen=True)
class Table:
    """How one file is laid out."""

    dialect: Dialect
    names: tuple[str, ...]
    has_header: bool
    repeated_header: bytes  # passed over, since joined files have it again
    doubt_quotes: bool  # whether to look for JOINS_ROWS

    @property
    def _codes(self) -> Ints:
        dialect = self.dialect
        marks = (ord(c) if c else NO_BYTE for c in (dialect.quote, dialect.escape, dialect.comment))
        width = len(self.names) if self.doubt_quotes else 0
        separator = (dialect.separator or dialect.delimiter).encode()
        return np.array([*marks, dialect.skip_spaces, ord(dialect.delimiter), width, *separator])

    @property
    def splitter(self) -> Splitter:
        return functools.partial(_split, self._codes, np.frombuffer(self.repeated_header, np.uint8))

    def cells(
        self, rows: TextRows, wanted: list[str], rejects: Rejects | None
    ) -> tuple[pa.Table, TextRows]:
        """The wanted columns as text, and the rows that they came from: those that are sound."""
        is_flawed = rows.table[:, FLAW] & TEXT_AFTER_QUOTE != 0
        flawed, sound = np.flatnonzero(is_flawed).tolist(), np.flatnonzero(~is_flawed)
        remedy = "Double the quotes inside quotes, or use --quote none or the option escape."
        causes = dict.fromkeys(flawed, f"text follows a closing quote. {remedy}")

        def ragged(row: arrow_csv.InvalidRow) -> str:
            causes[int(sound[row.number - 1])] = (
                f"it has {row.actual_columns} cells, and the table {row.expected_columns} columns. "
                "Mend it or the header, or check --separator and --quote."
            )
            return "skip"

        cells = pa.table(dict.fromkeys(wanted, pa.nulls(0, pa.string())))
        if len(sound):
            out = np.empty(len(rows.bytes) + 1, np.uint8)
            size = _tidy(self._codes, rows.data, rows.take(sound).table, out)
            cells = arrow_csv.read_csv(
                pa.BufferReader(out[:size]),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=size + 1, column_names=self.names
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=self.dialect.quote or False,
                    newlines_in_values=True,
                    invalid_row_handler=ragged,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        for row in sorted(causes) if rejects else ():
            rows.reject(row, causes[row], rejects)  # type: ignore[arg-type]
        return cells, rows.take(np.delete(np.arange(len(rows)), list(causes))) if causes else rows


@helper
def _separator_size(codes: Ints, data: Bytes, at: int, stop: int) -> int:
    """The bytes of the separator at `at`, or 0 if none is there."""
    size = len(codes) - _SEPARATOR
    if at + size > stop:
        return 0
    for offset in range(size):
        if load8(data, at + offset) != codes[_SEPARATOR + offset]:
            return 0
    return size


@helper
def _opens_cell(codes: Ints, data: Bytes, start: int, since: int, at: int) -> bool:
    """Whether the quote at `at` opens a cell. `since` is the row's start or its last quote."""
    while codes[_SKIP_SPACES] and at > start and load8(data, at - 1) == SPACE != codes[_SEPARATOR]:
        at -= 1
    if at == start or len(codes) == _SEPARATOR + 1:
        return bool(at == start or load8(data, at - 1) == codes[_SEPARATOR])
    size = 0
    while since < at:  # from the left, since ":::" ends with a cell's own colon
        size = _separator_size(codes, data, since, at)
        since += max(size, 1)
    return size > 0


@helper
def _escapes(codes: Ints, data: Bytes, at: int) -> bool:
    """Whether the byte at `at`, inside quotes, makes the next one stand for itself."""
    if at + 1 == len(data):
        return False
    byte, following = load8(data, at), load8(data, at + 1)
    if byte == codes[_ESCAPE] and following == byte:
        return True
    return bool(following == codes[_QUOTE] and (byte == following or byte == codes[_ESCAPE]))


@helper
def _closing_quote(codes: Ints, data: Bytes, at: int) -> tuple[int, int, int]:
    """Find the closing quote or the data's end. Also returns the lines and escapes passed."""
    quote, lines, seen = codes[_QUOTE], 0, 0
    escape = _BACKSLASH if codes[_ESCAPE] == NO_BYTE else codes[_ESCAPE]
    while True:
        at = find_any(data, at, quote, escape, LF, CR)
        if at == len(data):
            break
        byte = load8(data, at)
        if _escapes(codes, data, at):
            seen |= TWO_QUOTES if byte == quote else 0
            at += 1
        elif byte == quote:
            break
        elif byte != escape:
            lines += ends_line(data, at)
        elif at + 1 < len(data) and load8(data, at + 1) == escape:
            seen |= TWO_BACKSLASHES
            at += 1
        else:
            before_quote = at + 1 < len(data) and load8(data, at + 1) == quote
            seen |= BACKSLASH_QUOTE if before_quote else LONE_BACKSLASH
        at += 1
    return at, lines, seen


@helper
def _joins_rows(codes: Ints, data: Bytes, start: int, stop: int) -> bool:
    """Whether the first and last line of a row would each be a whole row, but for the quotes."""
    first, cells = 0, 1
    for at in range(start, stop):
        cells += load8(data, at) == codes[_SEPARATOR]
        if ends_line(data, at):
            first, cells = first or cells, 1
    return bool(first == cells == codes[_DOUBTED_WIDTH])


@helper
def _is_data(codes: Ints, header: Bytes, data: Bytes, start: int, stop: int) -> bool:
    """Whether a row is data: neither bare separators, as spreadsheets leave, nor the header."""
    at = start
    while at < stop:
        size = _separator_size(codes, data, at, stop)
        if not size and not is_blank(load8(data, at)):
            break
        at += max(size, 1)
    if at == stop:
        return False
    if stop - start != len(header):
        return True
    for at in range(len(header)):  # noqa: SIM110 - no generators in compiled code
        if load8(header, at) != load8(data, start + at):
            return True
    return False


@kernel
def _split(
    codes: Ints, header: Bytes, data: Bytes, limit: int, at_end: bool, table: IntTable
) -> tuple[int, int, int]:
    rows = start = line = 0
    while start < limit and rows < len(table):
        is_comment = load8(data, start) == codes[_COMMENT]
        quote = LF if is_comment or codes[_QUOTE] == NO_BYTE else codes[_QUOTE]
        at, lines, flaw = start, 1, 0
        while True:
            since, at = at, find_any(data, at, quote, LF, CR, CR)
            if at == len(data) or load8(data, at) == LF or load8(data, at) == CR:
                break
            if _opens_cell(codes, data, start, since, at):
                at, inside, seen = _closing_quote(codes, data, at + 1)
                if at == len(data):
                    return rows, start, line
                lines, flaw = lines + inside, flaw | seen
                after = load8(data, at + 1) if at + 1 < len(data) else LF
                if (
                    after != LF
                    and after != CR
                    and not _separator_size(codes, data, at + 1, len(data))
                ):
                    flaw |= TEXT_AFTER_QUOTE
            at += 1
        if lines > 1 and codes[_DOUBTED_WIDTH] and _joins_rows(codes, data, start, at):
            flaw |= JOINS_ROWS
        following = next_line(data, at, at_end)
        if following == NO_BYTE:
            break
        if not is_comment and _is_data(codes, header, data, start, at):
            rows = put_row(table, rows, start, at, line, flaw)
        start, line = following, line + lines
    return rows, start, line


@kernel
def _tidy(codes: Ints, data: Bytes, table: IntTable, out: OutBytes) -> int:
    """Copy rows as plain RFC 4180, the one dialect that Arrow reads exactly. Returns the size."""
    size, is_long = 0, codes[_DELIMITER] != codes[_SEPARATOR]
    for row in range(len(table)):
        at, stop = table[row, START], table[row, STOP]
        while codes[_SKIP_SPACES] and load8(data, stop - 1) == SPACE == codes[_SEPARATOR]:
            stop -= 1
        if codes[_ESCAPE] == NO_BYTE and not codes[_SKIP_SPACES] and not is_long:
            copy(out, size, data, at, stop - at)
            size, at = size + stop - at, stop
        quoted, fresh = False, True
        while at < stop:
            byte = load8(data, at)
            if quoted and _escapes(codes, data, at):
                at += 1
                byte = load8(data, at)
                if byte == codes[_QUOTE]:
                    store8(out, size, byte)
                    size += 1
            elif byte == codes[_QUOTE] and (quoted or fresh):
                quoted = not quoted
            elif is_long and not quoted and _separator_size(codes, data, at, stop):
                byte, at = codes[_DELIMITER], at + len(codes) - _SEPARATOR - 1
            if not (fresh and byte == SPACE and codes[_SKIP_SPACES]):
                store8(out, size, byte)
                size += 1
                fresh = not quoted and byte == codes[_DELIMITER]
            at += 1
        store8(out, size, LF)
        size += 1
    return size
