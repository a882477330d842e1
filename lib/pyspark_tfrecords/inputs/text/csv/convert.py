"""Turning a column of text cells into values."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.codec.arrow.arrays import arrow_array
from pyspark_tfrecords.inputs.text.csv.cells import NULL_MARKERS, split_lists
from pyspark_tfrecords.inputs.text.dates import parse_dates
from pyspark_tfrecords.inputs.text.number_types import TooLargeError, too_large, whole_numbers
from pyspark_tfrecords.schema.columns import Column, to_arrow

_LONGEST_MARKER = max(map(len, NULL_MARKERS))
_text_list = msgspec.json.Decoder(list[str | None])


def cleaned(cells: pa.Array) -> pa.Array:
    """The cells trimmed of spaces, with null for blanks and for words such as NA."""
    cells = pc.ascii_trim_whitespace(cells)
    if (pc.min(pc.binary_length(cells)).as_py() or 0) > _LONGEST_MARKER:
        return cells
    is_null = pc.is_in(pc.ascii_lower(cells), pa.array(["", *NULL_MARKERS]))
    return null_where(is_null, cells)


def null_where(mask: pa.Array, cells: pa.Array) -> pa.Array:
    """Set the masked cells to null and drop their bytes, which kernels would take for text."""
    if not pc.any(mask).as_py():
        return cells
    return cells.take(pc.if_else(mask, None, arrow_array(np.arange(len(cells)))))


def quoted_lists(cells: pa.Array) -> pa.Array:
    """Lists of text as JSON or Python writes them. Raises ValueError for anything else."""

    def parse(cell: str) -> list[str | None]:
        with suppress(msgspec.DecodeError):
            return _text_list.decode(cell)
        # NumPy prints ['a' 'b'], which Python would read as ['ab'].
        if "' '" not in cell and cell.lstrip("[ ").startswith(("'", '"', "None")):
            with suppress(SyntaxError, RecursionError, MemoryError, TypeError):
                return msgspec.convert(ast.literal_eval(cell), list[str | None])
        raise ValueError(cell)

    for first in cells.drop_null()[:1].to_pylist():
        parse(first)  # most columns fail here, before they are turned into Python strings
    lists = [None if cell is None else parse(cell) for cell in cells.to_pylist()]
    return pa.array(lists, pa.list_(pa.string()))


@dataclass(frozen=True)
class Reading:
    column: Column
    decimal: str
    grouped: bool  # thousands are marked
    date_format: str | None
    quoted_lists: bool
    array_separator: str | None

    def convert(self, cells: pa.Array) -> pa.Array:
        """Convert cells to the column's type. Raises ValueError if one does not fit."""
        if self.column.type != "array":
            return self._scalars(cells, self.column)
        cells = cleaned(cells)
        if self.quoted_lists:
            lists = quoted_lists(cells)
        else:
            lists = split_lists(cells, self.array_separator)[0]
        values = self._scalars(lists.values, self.column.children[0])
        return pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())

    def _scalars(self, cells: pa.Array, column: Column) -> pa.Array:
        arrow = to_arrow(column)
        if column.type in ("string", "binary"):
            return cells
        if column.type == "null" or cells.null_count == len(cells):
            return pa.nulls(len(cells), arrow)
        if column.type in ("date", "timestamp"):
            return parse_dates(cleaned(cells), self.date_format or "ISO8601").cast(arrow)
        if not pa.types.is_floating(arrow):
            return self._numbers(cells, arrow)
        values = self._numbers(cells, pa.float64()).cast(arrow)
        infinite = cells.filter(pc.is_inf(values)) if pc.any(pc.is_inf(values)).as_py() else None
        if infinite and not pc.all(pc.match_substring(infinite, "inf", ignore_case=True)).as_py():
            raise TooLargeError
        return values

    def _numbers(self, cells: pa.Array, arrow: pa.DataType) -> pa.Array:
        if self.decimal == "." and not self.grouped:
            with suppress(pa.ArrowInvalid):
                return cells.cast(arrow)
        cells = cleaned(cells)
        if self.grouped:
            cells = pc.replace_substring(cells, "." if self.decimal == "," else ",", "")
        if self.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return _integers(cells, arrow) if pa.types.is_integer(arrow) else cells.cast(arrow)

    def misfits(self, cells: pa.Array, first: int = 0) -> Iterator[tuple[int, str]]:
        """The positions of the cells that do not fit, found by halving, each with the cause."""
        name, described = self.column.name, self.column.describe()
        try:
            self.convert(cells)
        except ValueError as error:
            if half := len(cells) // 2:
                yield from self.misfits(cells[:half], first)
                yield from self.misfits(cells[half:], first + half)
            elif isinstance(error, TooLargeError):
                yield first, too_large(name)
            else:
                cell = cells[0].as_py()[:80]
                yield first, f'"{cell}" in column "{name}" is not of type {described}.'


def _integers(cells: pa.Array, arrow: pa.DataType) -> pa.Array:
    """Parse integers, also when written as +1, 1.0 or 1.5e10. NaN is null."""
    digits = pc.replace_substring_regex(cells, r"^\+?([^.]*)(\.0*)?$", r"\1")
    with suppress(pa.ArrowInvalid):
        return digits.cast(arrow)
    is_float = pc.match_substring_regex(cells, "[eEnN]")
    doubles = null_where(pc.invert(is_float), cells).cast(pa.float64())
    return pc.coalesce(null_where(is_float, digits).cast(arrow), whole_numbers(doubles, arrow))
