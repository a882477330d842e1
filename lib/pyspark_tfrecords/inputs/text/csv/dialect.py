"""Choosing a CSV file's separator and quoting from its first lines. A toss-up is refused."""

import csv
import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text.csv.rows import RAW_TEXT_SEPARATORS, Dialect
from pyspark_tfrecords.inputs.text.csv.sample import (
    SAMPLE_ROWS,
    Row,
    is_missing,
    is_word,
    numeric_columns,
    sample_rows,
    usual_width,
)
from pyspark_tfrecords.inputs.text.dates import formats_of
from pyspark_tfrecords.inputs.text.decoding import extension_of
from pyspark_tfrecords.options.inputs import SPACES, CsvOptions
from pyspark_tfrecords.storage.location import Location

_SEPARATORS = ("\t", ";", ",", "|", "\x01", "::")  # \x01 is Hive's
_BY_EXTENSION = {"csv": ",", "tsv": "\t", "tab": "\t", "psv": "|"}
_SPELLINGS = {"\t": "tab", " ": "space", "\x01": "$'\\x01'", "": "none"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.I)
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]+,\d+")
_SPACED_THOUSANDS = re.compile(r"-?\d{1,3}( \d{3})*(\.\d+)?")


@dataclass(frozen=True)
class _Candidate:
    """The table that one separator makes of the sample."""

    separator: str  # as the option has it
    dialect: Dialect
    rows: list[Row]
    width: int
    regularity: float  # the share of rows of that width, not counting titles
    quotes_hold: bool

    @property
    def title_rows(self) -> int:
        return [len(row.cells) for row in self.rows].index(self.width)

    @property
    def splits_first_line(self) -> bool:
        return self.title_rows == 0

    @property
    def has_numbers(self) -> bool:
        return any(_NUMBER.fullmatch(cell) for row in self.rows for cell in row.cells)


def choose_dialect(file: Location, lines: Sequence[str], options: CsvOptions) -> Dialect:
    if options.separator is not None:
        return _candidate(lines, options.separator, options).dialect
    named = _BY_EXTENSION.get(extension_of(file))
    present = [s for s in _SEPARATORS if any(s in line for line in lines[:SAMPLE_ROWS])]
    tables = [
        table
        for table in (_candidate(lines, separator, options) for separator in present)
        if table.regularity >= 0.5 and (table.separator != "::" or table.splits_first_line)
    ]
    if tables:
        best = _best(file, tables, named, options)
        if _could_be_one_column(best):
            _refuse(file, best.separator, "")
        return best.dialect
    spaced = _spaced_table(file, lines, options)
    return (spaced or _candidate(lines, named or ",", options)).dialect


def _refuse(file: Location, *separators: str) -> NoReturn:
    flags = (f"--separator {_SPELLINGS.get(s) or shlex.quote(s)}" for s in separators)
    raise DataError(
        f"{file}: its first lines do not tell what separates the cells. Say so with "
        f"{' or '.join(flags)}{' (for one column)' * ('' in separators)}."
    )


def _candidate(lines: Sequence[str], separator: str, options: CsvOptions) -> _Candidate:
    dialects = _dialects(lines, separator, options)
    sound = next((dialect for dialect in dialects if _quotes_hold(lines, dialect)), None)
    dialect = sound or dialects[0]
    rows = list(sample_rows(lines, 0, dialect))
    table = list(itertools.dropwhile(lambda row: len(row.cells) == 1, rows))
    width = usual_width(table)
    regular = sum(len(row.cells) == width > 1 for row in table)
    regularity = regular / len(table) if regular > (len(table) < len(rows)) else 0
    return _Candidate(separator, dialect, rows, width, regularity, sound is not None)


def _best(
    file: Location, tables: list[_Candidate], named: str | None, options: CsvOptions
) -> _Candidate:
    """The most regular table. `named` is the separator that the file's extension stands for."""
    tables = [t for t in tables if t.quotes_hold] or tables
    most = max(table.regularity for table in tables)
    tied = [table for table in tables if table.regularity == most]
    fewest = min(table.title_rows for table in tied)
    tied = [table for table in tied if table.title_rows == fewest]
    if fewest and (untitled := [table for table in tables if table.splits_first_line]):
        _refuse(file, *(table.separator for table in (*untitled, *tied)))  # a title, or ragged rows
    tied = [t for t in tied if t.separator != options.array_separator] or tied
    favoured = _favoured(tied, named) if len(tied) > 1 else tied
    if len(favoured) != 1:
        _refuse(file, *(table.separator for table in tied))
    return favoured[0]


def _favoured(tied: list[_Candidate], named: str | None) -> list[_Candidate]:
    """Break a tie between equally regular tables by the file's extension or by the cells."""
    by_name = [table for table in tied if table.separator == named]
    if by_name and named != ",":  # ".csv" is put on files with any separator
        return by_name
    raw = [table for table in tied if table.separator in RAW_TEXT_SEPARATORS]
    for table in (table for table in tied if table in raw or table.separator == ";"):
        if decimals := sum(map(bool, map(_DECIMAL_COMMA.fullmatch, table.rows[-1].cells))):
            return [table] if decimals > 1 or table in raw else []
    with_numbers = [table for table in tied if table.has_numbers]
    if raw:  # these are rare inside a cell, where lists with commas are common
        return raw + by_name
    if by_name and all(table.separator != ";" for table in with_numbers):
        return by_name if by_name[0].has_numbers or not with_numbers else []
    return [] if by_name else with_numbers


def _could_be_one_column(table: _Candidate) -> bool:
    """Whether it may be one column, as "review" above "good, cheap" or the address fe80::1."""
    numeric = numeric_columns(table.rows[1:] or table.rows)
    if table.separator == "::":
        return table.width == 2 and len(numeric) < 2
    if len((first := table.rows[0]).cells) > 1 or first.cells[0].startswith("#"):
        return False
    second = table.rows[1]
    return second.line == first.end and len(second.cells) > 1 and not numeric


def _spaced_table(file: Location, lines: Sequence[str], options: CsvOptions) -> _Candidate | None:
    """The table that spaces separate, if its rows hold only numbers: words have spaces too."""
    if options.array_separator == " ":
        return None
    table = max((_candidate(lines, s, options) for s in (SPACES, " ")), key=lambda t: t.regularity)
    if table.regularity < 0.5:
        return None
    body = table.rows[1:] or table.rows
    numbers = [[bool(_NUMBER.fullmatch(c)) or is_missing(c) for c in row.cells] for row in body]
    text = [" ".join(row.cells) for row in body]
    is_named_column = len(table.rows[0].cells) == 1 and not any(map(is_word, body[0].cells))
    if is_named_column or formats_of(text[-1]):
        return None
    if 2 * sum(map(all, numbers)) > len(body):
        # Under a name such as .csv, whole numbers may as well be phone numbers or tokens.
        is_plain = extension_of(file) not in _BY_EXTENSION or any("." in line for line in text)
        if is_plain and table.regularity >= 0.9 and not all(map(_SPACED_THOUSANDS.fullmatch, text)):
            return table
    elif not (
        table.splits_first_line
        and table.regularity >= 0.9
        and any(map(all, zip(*numbers, strict=False)))
    ):
        return None
    _refuse(file, table.separator, "")


def _dialects(lines: Sequence[str], separator: str, options: CsvOptions) -> list[Dialect]:
    """The ways of quoting that the options leave open, the likeliest first."""
    quote = '"' if options.quote is None else options.quote
    escape = "" if options.escape == quote else options.escape or ""
    sample, is_aligned = lines[:SAMPLE_ROWS], separator == SPACES
    separator = " " if is_aligned else separator
    if len(separator) == 1 and options.quote is None and _has_single_quotes(sample, separator):
        quote = "'"
    skip_spaces = is_aligned or _is_followed_by_spaces(sample, separator)
    dialects = [plain := Dialect(separator, quote, escape, options.comment or "", skip_spaces)]
    if options.escape is None and quote and any(f"\\{quote}" in line for line in lines):
        dialects.append(replace(plain, escape="\\"))  # as Spark writes
    if options.quote is None and separator in RAW_TEXT_SEPARATORS:
        dialects.append(replace(plain, quote=""))
    return dialects


def _has_single_quotes(lines: Sequence[str], separator: str) -> bool:
    """Whether apostrophes are quotes: none is left open, and they enclose all words or a cut."""
    if not any("'" in line for line in lines):
        return False
    quoted, bare = r"'(?:[^']|'')*+'", rf"[^'\"{re.escape(separator)}\r\n]*+"
    row = re.compile(rf"(?:{quoted}|{bare})(?:{re.escape(separator)}(?:{quoted}|{bare}))*+[\r\n]*")
    if not all(map(row.fullmatch, lines)):
        return False
    cells = (c.strip() for line in lines[1:] for c in re.sub(quoted, "", line).split(separator))
    enclosed = (cell for line in lines for cell in re.findall(quoted, line))
    return not any(map(is_word, cells)) or any(separator in cell for cell in enclosed)


def _is_followed_by_spaces(lines: Sequence[str], separator: str) -> bool:
    if len(separator) != 1 or separator.isspace():
        return False
    outside = [re.sub(r'"[^"]*"', '"', line).rstrip("\r\n").rstrip(separator) for line in lines]
    tight = re.compile(rf'{re.escape(separator)}[^ "]')
    return any(separator + " " in line for line in outside) and not any(map(tight.search, outside))


def _quotes_hold(lines: Sequence[str], dialect: Dialect) -> bool:
    try:
        list(sample_rows(lines, 0, dialect, strict=True))
    except csv.Error as error:
        return "end of data" in str(error) and not dialect.escape  # the sample may end in quotes
    return True
