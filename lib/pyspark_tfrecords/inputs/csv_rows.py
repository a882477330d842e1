"""Finding the rows of a CSV file, with their line numbers, and handing their cells to Arrow."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pyspark_tfrecords.dataset.rejects import Rejects
from pyspark_tfrecords.inputs.lines import (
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
from pyspark_tfrecords.inputs.text_rows import TextRows
from pyspark_tfrecords.records.compiled import Bytes, Ints, IntTable, OutBytes, helper, kernel
from pyspark_tfrecords.records.machine import copy, load8, store8

_SEPARATOR, _QUOTE, _ESCAPE, _COMMENT, _SKIP_SPACES = range(5)
_TEXT_AFTER_QUOTE = 1


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    quote: str = '"'
    escape: str = ""  # a doubled quote always stands for one
    comment: str = ""
    skip_spaces: bool = False  # after a separator

    @property
    def codes(self) -> Ints:
        characters = self.separator, self.quote, self.escape, self.comment
        return np.array([*(ord(c) if c else NO_BYTE for c in characters), self.skip_spaces])


@dataclass(frozen=True)
class Table:
    """How one file is laid out."""

    dialect: Dialect
    names: tuple[str, ...]
    header: bytes = b""  # joined files repeat it

    @property
    def splitter(self) -> Splitter:
        return functools.partial(_split, self.dialect.codes, np.frombuffer(self.header, np.uint8))

    def cells(
        self, rows: TextRows, wanted: list[str], rejects: Rejects | None
    ) -> tuple[pa.Table, TextRows]:
        """The wanted columns as text, and the rows that they came from: those that are sound."""
        flawed = np.flatnonzero(rows.table[:, FLAW]).tolist()
        remedy = "Double the quotes inside quotes, or use --quote none or the option escape."
        causes = dict.fromkeys(flawed, f"text follows a closing quote. {remedy}")
        sound = np.flatnonzero(rows.table[:, FLAW] == 0)

        def ragged(row: arrow_csv.InvalidRow) -> str:
            cause = (
                f"it has {row.actual_columns} cells, and the table {row.expected_columns} columns."
            )
            causes[int(sound[row.number - 1])] = f"{cause} Mend it, or check --separator."
            return "skip"

        cells = pa.table(dict.fromkeys(wanted, pa.nulls(0, pa.string())))
        if len(sound):
            out = np.empty(len(rows.bytes) + 1, np.uint8)
            size = _tidy(self.dialect.codes, rows.data, rows.take(sound).table, out)
            cells = arrow_csv.read_csv(
                pa.BufferReader(out[:size]),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=size + 1, column_names=self.names
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.separator,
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
def _opens_cell(codes: Ints, data: Bytes, start: int, at: int) -> bool:
    while codes[_SKIP_SPACES] and at > start and load8(data, at - 1) == SPACE:
        at -= 1
    return bool(at == start or load8(data, at - 1) == codes[_SEPARATOR])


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
def _closing_quote(codes: Ints, data: Bytes, at: int) -> tuple[int, int]:
    """Its position, or the end of the data; and the line ends passed on the way."""
    quote, lines = codes[_QUOTE], 0
    escape = quote if codes[_ESCAPE] == NO_BYTE else codes[_ESCAPE]
    while True:
        at = find_any(data, at, quote, escape, LF, CR)
        if at == len(data):
            break
        if _escapes(codes, data, at):
            at += 1
        elif load8(data, at) == quote:
            break
        else:
            lines += ends_line(data, at)
        at += 1
    return at, lines


@helper
def _is_data(codes: Ints, header: Bytes, data: Bytes, start: int, stop: int) -> bool:
    """Rows of bare separators, as spreadsheets leave, are not; nor is the header again."""
    at = start
    while at < stop and (load8(data, at) == codes[_SEPARATOR] or is_blank(load8(data, at))):
        at += 1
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
            at = find_any(data, at, quote, LF, CR, CR)
            if at == len(data) or load8(data, at) == LF or load8(data, at) == CR:
                break
            if _opens_cell(codes, data, start, at):
                at, inside = _closing_quote(codes, data, at + 1)
                if at == len(data):
                    return rows, start, line
                lines += inside
                after = load8(data, at + 1) if at + 1 < len(data) else LF
                if after != codes[_SEPARATOR] and after != LF and after != CR:
                    flaw = _TEXT_AFTER_QUOTE
            at += 1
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
    size = 0
    for row in range(len(table)):
        at, stop = table[row, START], table[row, STOP]
        if codes[_ESCAPE] == NO_BYTE and not codes[_SKIP_SPACES]:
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
            if not (fresh and byte == SPACE and codes[_SKIP_SPACES]):
                store8(out, size, byte)
                size += 1
                fresh = not quoted and byte == codes[_SEPARATOR]
            at += 1
        store8(out, size, LF)
        size += 1
    return size
