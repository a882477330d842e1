"""The type of each CSV column, from all of its cells."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text import dates
from pyspark_tfrecords.inputs.text.csv import cells as bits
from pyspark_tfrecords.inputs.text.csv.convert import Reading, cleaned, quoted_lists
from pyspark_tfrecords.inputs.text.ddl import pin_flag
from pyspark_tfrecords.inputs.text.numbers import neither_int_nor_float, rounding_note
from pyspark_tfrecords.options.inputs import CsvOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import kind_of
from pyspark_tfrecords.schema.widening import Observed, choose_type

_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]")
_DRESSED_UP = re.compile(
    r"[\u2212(]\d[\d.,]*\)?|\d[\d.,]*-|-?\d{1,3}(\s\d{3})+([.,]\d+)?|[\uff10-\uff19.\uff0e]+"
)


@dataclass
class Seen:
    """What some cells, or the elements of their lists, can be read as."""

    readings: int = -1
    traits: int = 0
    values: int = 0
    numbers: int = 0
    word: str | None = None  # the first that is no number

    def add(self, cells: pa.Array) -> None:
        readings, traits, values, numbers, first_word = bits.classify(cells)
        word = cells[first_word].as_py().strip()[:80] if first_word >= 0 else None
        self.merge(Seen(readings, traits, values, numbers, word))

    def merge(self, later: "Seen") -> None:
        self.readings &= later.readings
        self.traits |= later.traits
        self.values += later.values
        self.numbers += later.numbers
        self.word = self.word or later.word

    def with_mark(self, decimal: str) -> tuple[int, int]:
        shift = bits.WITH_COMMA if decimal == "," else 0
        return self.readings >> shift, self.traits >> shift

    def is_numeric(self, decimal: str) -> bool:
        return self.values > 0 and bool(self.with_mark(decimal)[0] & bits.NUMBER)


@dataclass
class ColumnSurvey:
    cells: Seen = field(default_factory=Seen)
    elements: Seen = field(default_factory=Seen)
    all_bracketed: bool = True
    all_quoted: bool = True  # as in ["a", "b"]
    delimited: bool = False  # some cell holds the array separator
    date_formats: list[str] | None = None  # that fit every cell so far

    def add(self, cells: pa.Array, options: CsvOptions) -> None:
        before = self.cells.values
        self.cells.add(cells)
        if self.cells.values == before:
            return
        first = cleaned(cells.slice(0, 100)).drop_null() or cleaned(cells).drop_null()
        example = first[0].as_py() if len(first) else ""
        if options.array_separator or (self.all_bracketed and example.startswith("[")):
            self._add_lists(cleaned(cells), options.array_separator)
        else:
            self.all_bracketed = False
        if self.date_formats is None:
            self.date_formats = [options.date_format] if options.date_format else []
            self.date_formats += dates.formats_of(example)
        self.date_formats = [f for f in self.date_formats if _fits(cells, f)]

    def _add_lists(self, cells: pa.Array, separator: str | None) -> None:
        lists, bare = bits.split_lists(cells, separator)
        self.all_bracketed &= not bare
        self.delimited |= bool(separator and pc.any(pc.match_substring(cells, separator)).as_py())
        self.elements.add(lists.values)
        if self.all_quoted and self.all_bracketed:
            try:
                quoted_lists(cells)
            except ValueError:
                self.all_quoted = False

    def merge(self, later: Self) -> None:
        self.cells.merge(later.cells)
        self.elements.merge(later.elements)
        self.all_bracketed &= later.all_bracketed
        self.all_quoted &= later.all_quoted
        self.delimited |= later.delimited
        if self.date_formats is None:
            self.date_formats = later.date_formats
        elif later.date_formats is not None:
            self.date_formats = [f for f in self.date_formats if f in later.date_formats]

    @property
    def is_list(self) -> bool:
        """Text in brackets, such as [deleted], is not a list."""
        typed = self.elements.readings != 0 or self.all_quoted
        return self.delimited or (self.cells.values > 0 and self.all_bracketed and typed)


def _fits(cells: pa.Array, date_format: str) -> bool:
    try:
        dates.parse_dates(cleaned(cells), date_format)
    except ValueError:
        return False
    return True


def decide(
    tallies: Mapping[str, ColumnSurvey],
    pinned: Mapping[str, Column],
    stored: Mapping[str, Column],
    separator: str,
    options: CsvOptions,
) -> tuple[list[Reading], list[str]]:
    """How to read each column, and what the user should hear of it."""
    numeric = {
        name: tally.cells
        for name, tally in tallies.items()
        if (kind_of(pinned[name]) in ("int64", "float") if name in pinned else not tally.is_list)
    }
    decimal = options.decimal or _decimal_mark(numeric, pinned, separator)
    readings, notes = [], list[str]()
    for name, tally in tallies.items():
        column = pinned.get(name) or choose_type(
            name, _observed(name, tally, decimal), stored.get(name), add_missing=False
        )
        is_list = column.type == "array"
        seen, mark = (tally.elements, ".") if is_list else (tally.cells, decimal)
        if name not in pinned:
            _check_whole_numbers(column, seen.with_mark(mark)[1])
        date_format = (
            _date_format(name, tally, options.date_format)
            if column.type in ("date", "timestamp")
            else None
        )
        # A thousands mark is dropped only where every cell bears it out; else its row is bad.
        grouped = seen.is_numeric(mark) and bool(seen.with_mark(mark)[1] & bits.GROUPED)
        quoted = is_list and tally.all_bracketed and tally.all_quoted
        readings.append(
            Reading(column, mark, grouped, date_format, quoted, options.array_separator)
        )
        notes += _notes(column, seen, mark, name in pinned)
    return readings, notes


def _check_whole_numbers(column: Column, traits: int) -> None:
    leaf = column.children[0] if column.children else column
    if kind_of(leaf) == "float" and traits & bits.LARGE and not traits & bits.FRACTIONAL:
        floats = Column(column.name, "float32")
        raise neither_int_nor_float(
            Column(column.name, "array", (floats,)) if column.children else floats
        )


def _decimal_mark(columns: Mapping[str, Seen], pinned: Container[str], separator: str) -> str:
    """One mark serves the whole file. 1,234 alone cannot tell which it is."""
    only = {
        mark: [
            n for n, seen in columns.items() if seen.is_numeric(mark) and not seen.is_numeric(other)
        ]
        for mark, other in (".,", ",.")
    }
    if only[","] and not only["."] and separator == ";":
        return ","
    either = [
        n for n, seen in columns.items() if seen.is_numeric(".") and seen.traits & bits.GROUPED
    ]
    # In 307,412,518 the commas are no decimal marks, but they may part a list of three ids.
    not_in_lists = bits.DECIMALS | bits.SHORT_GROUP
    lists = [n for n in either if n not in pinned and not columns[n].traits & not_in_lists]
    if doubtful := only[","] or lists or (not only["."] and either):
        raise DataError(
            f'column "{doubtful[0]}" has commas in its numbers, which could be decimal marks, '
            "thousands or lists. Say which with --input-option decimal=, or decimal=. or "
            "--array-separator , (or keep them as text with --input-schema)."
        )
    return "."


def _observed(name: str, tally: ColumnSurvey, decimal: str) -> Observed:
    cells, word = _observed_scalars(tally.cells, decimal), tally.cells.word
    if tally.is_list or tally.elements.values:
        cells = replace(cells, element=_observed_scalars(tally.elements, "."))
    if tally.is_list:
        return replace(cells, type="array", small_integers=False)
    if tally.date_formats:
        kind = "timestamp" if dates.has_time(tally.date_formats[0]) else "date"
        return replace(cells, type=kind, small_integers=False)
    if cells.type == "string" and word and tally.cells.numbers and _DRESSED_UP.fullmatch(word):
        raise DataError(
            f'column "{name}" holds numbers, and "{word}", which is not written as a plain one. '
            f"Rewrite such cells, or keep them as text with {pin_flag(Column(name, 'string'))}."
        )
    return cells


def _observed_scalars(seen: Seen, decimal: str) -> Observed:
    kind, (readings, traits) = _scalar_type(seen, decimal), seen.with_mark(decimal)
    small = kind in ("int64", "float64") and readings & bits.WHOLE and not traits & bits.LARGE
    return Observed(kind, seen.values > 0, bool(small), is_text=True)


def _scalar_type(seen: Seen, decimal: str) -> str:
    readings, traits = seen.with_mark(decimal)
    if not seen.values:
        return "string" if seen.traits & bits.MARKER else "null"
    if not readings & bits.NUMBER:
        return "bool" if seen.readings & bits.BOOLEAN else "string"
    if traits & bits.LIKE_ID and not traits & bits.DECIMALS:
        return "string"
    # pandas writes ids as 123456789.0 when some are missing, and float32 would change them.
    like_floats = traits & (bits.DECIMALS | bits.NAN)
    is_integer = readings & bits.WHOLE and (traits & bits.LARGE or not like_floats)
    return "int64" if is_integer else "float64"


def _date_format(name: str, tally: ColumnSurvey, given: str | None) -> str:
    formats = tally.date_formats or [given or dates.ISO_TIME]
    if given in formats:
        return formats[0]
    if "%y" in formats[0]:
        choices = " or ".join(f"--input-option 'dateFormat={f}'" for f in formats)
        raise DataError(
            f'column "{name}" holds dates such as "{tally.cells.word}", whose year has two digits, '
            f"so they are ambiguous. Use {choices}, for years from 1969 to "
            f"2068, or keep them as text with {pin_flag(Column(name, 'string'))}."
        )
    day_first = [f for f in formats if f.startswith(("%d/%m", "%d-%m"))]
    month_first = [f for f in formats if f.startswith("%m")]
    if day_first and month_first:
        raise DataError(
            f'column "{name}" holds dates such as "{tally.cells.word}", where day and month could '
            f"be either way round. Use --input-option 'dateFormat={day_first[0]}' or "
            f"'dateFormat={month_first[0]}'."
        )
    return formats[0]


def _notes(column: Column, seen: Seen, decimal: str, is_pinned: bool) -> Iterator[str]:
    leaf: Sequence[Column] = column.children or [column]
    if leaf[0].type not in ("string", "binary"):
        traits, is_integer = seen.with_mark(decimal)[1], kind_of(leaf[0]) == "int64"
        if seen.traits & bits.MARKER:
            yield f'column "{column.name}": cells such as NA, NULL or #N/A are read as null'
        if is_integer and traits & bits.NAN:
            yield f'column "{column.name}" holds integers, so NaN is read as null'
        if not is_pinned and leaf[0].type == "int64" and traits & bits.DECIMALS:
            yield f'column "{column.name}" is int64: its numbers are whole, though written with .0'
        if not is_pinned and not is_integer and traits & bits.LARGE_INTEGER:
            yield rounding_note(column.name)
    elif not is_pinned and seen.word and _WITH_UNIT.fullmatch(seen.word):
        yield f'column "{column.name}" is kept as text, since "{seen.word}" has a unit'
    elif not is_pinned and 2 * seen.numbers >= seen.values > 0:
        reason = f'"{seen.word}"' if seen.word else "numbers that look like ids"
        yield f'column "{column.name}" is mostly numbers, but is kept as text because of {reason}'
