"""The type of each CSV column, from all of its cells."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.text import dates, number_types, numerals
from pyspark_tfrecords.inputs.text.csv import cells as bits
from pyspark_tfrecords.inputs.text.csv.convert import Reading, cleaned, quoted_lists
from pyspark_tfrecords.inputs.text.ddl import pin_flag
from pyspark_tfrecords.options.inputs import CsvOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import kind_of
from pyspark_tfrecords.schema.widening import Observed, choose_type

_SHIFTS = {".": 0, ",": bits.WITH_COMMA}
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]")
_FORMATTED_NUMBER = re.compile(
    r"[\u2212(]\d[\d.,]*\)?|\d[\d.,]*-|-?\d{1,3}(\s\d{3})+([.,]\d+)?|[\uff10-\uff19.\uff0e]+"
)


@dataclass
class CellSurvey:
    """What some cells, or the elements of their lists, can be read as."""

    readings: int = -1
    traits: int = 0
    values: int = 0
    numbers: int = 0
    word: str | None = None  # the first that is no number

    def add(self, cells: pa.Array) -> None:
        readings, traits, values, numbers, first_word = bits.classify(cells)
        word = cells[first_word].as_py().strip()[:80] if first_word >= 0 else None
        self.merge(CellSurvey(readings, traits, values, numbers, word))

    def merge(self, later: "CellSurvey") -> None:
        self.readings &= later.readings
        self.traits |= later.traits
        self.values += later.values
        self.numbers += later.numbers
        self.word = self.word or later.word

    def traits_with(self, decimal: str) -> int:
        return self.traits >> _SHIFTS[decimal]

    def is_numeric(self, decimal: str) -> bool:
        return self.values > 0 and bool(self.readings >> _SHIFTS[decimal] & numerals.NUMBER)

    def observed(self, decimal: str) -> Observed:
        traits = self.traits_with(decimal)
        if not self.values:
            return Observed("string" if self.traits & bits.MARKER else "null", has_values=False)
        if not self.is_numeric(decimal):
            return Observed("bool" if self.readings & bits.BOOLEAN else "string", is_text=True)
        if traits & bits.LIKE_ID and not traits & numerals.DECIMALS:
            return Observed("string", is_text=True)
        return replace(number_types.observed_numbers(traits), is_text=True)


@dataclass
class ColumnSurvey:
    cells: CellSurvey = field(default_factory=CellSurvey)
    elements: CellSurvey = field(default_factory=CellSurvey)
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
        self.date_formats = [
            f for f in self.date_formats if _parses(dates.parse_dates, cleaned(cells), f)
        ]

    def _add_lists(self, cells: pa.Array, separator: str | None) -> None:
        lists, bare = bits.split_lists(cells, separator)
        self.all_bracketed &= not bare
        self.delimited |= bool(separator and pc.any(pc.match_substring(cells, separator)).as_py())
        self.elements.add(lists.values)
        if self.all_quoted and self.all_bracketed:
            self.all_quoted = _parses(quoted_lists, cells)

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
        """Whether the cells are lists. Text in brackets, such as [deleted], is not one."""
        typed = self.elements.readings != 0 or self.all_quoted
        return self.delimited or (self.cells.values > 0 and self.all_bracketed and typed)


def _parses(parse: Callable[..., object], *arguments: object) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


def choose_readings(
    surveys: Mapping[str, ColumnSurvey],
    pinned: Mapping[str, Column],
    stored: Mapping[str, Column],
    separator: str,
    options: CsvOptions,
) -> tuple[list[Reading], list[str]]:
    """Decide how to read each column. Also returns the notes for the summary."""
    numeric = {
        name: survey.cells
        for name, survey in surveys.items()
        if (kind_of(pinned[name]) in ("int64", "float") if name in pinned else not survey.is_list)
    }
    decimal = options.decimal or _decimal_mark(numeric, pinned, separator)
    readings, notes = [], list[str]()
    for name, survey in surveys.items():
        column = pinned.get(name) or choose_type(
            name, _observed(name, survey, decimal), stored.get(name)
        )
        is_list = column.type == "array"
        seen, mark = (survey.elements, ".") if is_list else (survey.cells, decimal)
        leaf, traits = column.children[0] if is_list else column, seen.traits_with(mark)
        if name not in pinned and kind_of(leaf) == "float" and number_types.fits_no_type(traits):
            raise number_types.neither_int_nor_float(column)
        is_time = column.type in ("date", "timestamp")
        date_format = _date_format(name, survey, options.date_format) if is_time else None
        # A thousands mark is dropped only where every cell bears it out; else its row is bad.
        grouped = seen.is_numeric(mark) and bool(traits & numerals.GROUPED)
        quoted = is_list and survey.all_bracketed and survey.all_quoted
        readings.append(
            Reading(column, mark, grouped, date_format, quoted, options.array_separator)
        )
        notes += _notes(column, seen, mark, name in pinned)
    return readings, notes


def _decimal_mark(columns: Mapping[str, CellSurvey], pinned: Container[str], separator: str) -> str:
    """Choose the one decimal mark of the input. 1,234 alone is ambiguous, and is refused."""
    points, commas = ({n: s for n, s in columns.items() if s.is_numeric(mark)} for mark in ".,")
    only_points, only_commas = points.keys() - commas, [n for n in commas if n not in points]
    if only_commas and not only_points and separator == ";":
        return ","
    either = [name for name, seen in points.items() if seen.traits & numerals.GROUPED]
    # In 307,412,518 the commas are no decimal marks, but they may part a list of three ids.
    not_in_lists = numerals.DECIMALS | numerals.SHORT_GROUP
    lists = [n for n in either if n not in pinned and not columns[n].traits & not_in_lists]
    if doubtful := only_commas or lists or (not only_points and either):
        raise DataError(
            f'column "{doubtful[0]}" has commas in its numbers, which could be decimal marks, '
            "thousands or lists. Say which with --input-option decimal=, or decimal=. or "
            "--array-separator , (or keep them as text with --input-schema)."
        )
    return "."


def _observed(name: str, survey: ColumnSurvey, decimal: str) -> Observed:
    cells, word = survey.cells.observed(decimal), survey.cells.word
    if survey.is_list or survey.elements.values:
        cells = replace(cells, element=survey.elements.observed("."))
    if survey.is_list:
        return replace(cells, type="array", small_integers=False)
    if survey.date_formats:
        kind = "timestamp" if dates.has_time(survey.date_formats[0]) else "date"
        return replace(cells, type=kind, small_integers=False)
    if (
        cells.type == "string"
        and word
        and survey.cells.numbers
        and _FORMATTED_NUMBER.fullmatch(word)
    ):
        raise DataError(
            f'column "{name}" holds numbers, and "{word}", which is not written as a plain one. '
            f"Rewrite such cells, or keep them as text with {pin_flag(Column(name, 'string'))}."
        )
    return cells


def _date_format(name: str, survey: ColumnSurvey, given: str | None) -> str:
    formats = survey.date_formats or [given or dates.ISO_TIME]
    # The order of day, month and year holds for every column, whatever time of day follows.
    for fitting in (f for f in formats if given and _day_part(f) == _day_part(given)):
        return fitting
    if "%y" in formats[0]:
        choices = " or ".join(f"--input-option 'dateFormat={f}'" for f in formats)
        raise DataError(
            f'column "{name}" holds dates such as "{survey.cells.word}", whose year has two '
            f"digits, so they are ambiguous. Use {choices}, for years from 1969 to 2068, "
            f"or keep them as text with {pin_flag(Column(name, 'string'))}."
        )
    day_first = [f for f in formats if f.startswith(("%d/%m", "%d-%m"))]
    month_first = [f for f in formats if f.startswith("%m")]
    if day_first and month_first:
        raise DataError(
            f'column "{name}" holds dates such as "{survey.cells.word}", where day and month could '
            f"be either way round. Use --input-option 'dateFormat={day_first[0]}' or "
            f"'dateFormat={month_first[0]}'."
        )
    return formats[0]


def _day_part(date_format: str) -> str:
    return re.split(" %[HI]", date_format)[0]


def _notes(column: Column, seen: CellSurvey, decimal: str, is_pinned: bool) -> Iterator[str]:
    leaf: Sequence[Column] = column.children or [column]
    if leaf[0].type not in ("string", "binary"):
        traits, is_integer = seen.traits_with(decimal), kind_of(leaf[0]) == "int64"
        if seen.traits & bits.MARKER:
            yield f'column "{column.name}": cells such as NA, NULL or #N/A are read as null'
        if is_integer and traits & numerals.NAN:
            yield f'column "{column.name}" holds integers, so NaN is read as null'
        if not is_pinned and leaf[0].type == "int64" and traits & numerals.DECIMALS:
            yield f'column "{column.name}" is int64: its numbers are whole, though written with .0'
        if not is_pinned and not is_integer and traits & numerals.LARGE_INTEGER:
            yield number_types.rounding_note(column.name)
    elif not is_pinned and seen.word and _WITH_UNIT.fullmatch(seen.word):
        yield f'column "{column.name}" is kept as text, since "{seen.word}" has a unit'
    elif not is_pinned and 2 * seen.numbers >= seen.values > 0:
        reason = f'"{seen.word}"' if seen.word else "numbers that look like ids"
        yield f'column "{column.name}" is mostly numbers, but is kept as text because of {reason}'
