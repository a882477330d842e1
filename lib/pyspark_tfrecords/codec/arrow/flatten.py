"""An Arrow batch to the values of each feature, refusing rows that a record cannot hold."""

import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyspark_tfrecords.codec.arrow import vectors
from pyspark_tfrecords.codec.arrow.arrays import numbers, present, spread, validity, without_views
from pyspark_tfrecords.codec.arrow.convert import BadValuesError, convert, refuse
from pyspark_tfrecords.codec.arrow.fills import fill_advice
from pyspark_tfrecords.codec.arrow.rounding import Rounding
from pyspark_tfrecords.codec.values import ABSENT, NO_COUNTS, Values, offsets_of
from pyspark_tfrecords.jit.kernels import Counts, CountTable
from pyspark_tfrecords.schema.columns import (
    VECTOR_VALUES,
    VECTORS,
    Column,
    Path,
    arrow_parts,
    leaf_columns,
    sql_name,
    to_arrow,
)
from pyspark_tfrecords.schema.features import Fill, Layout

_LONGS = Column("", "array", (Column("element", "int64"),))
_LARGEST_SHOWN = 1 << 20
_brief = reprlib.Repr()
_brief.maxlist = _brief.maxdict = 12
_brief.maxstring = _brief.maxother = 60


class BadRowsError(Exception):
    """Rows of a batch that cannot be written, all for one reason."""

    def __init__(self, rows: NDArray[Any], columns: Sequence[str], problem: str, remedy: str):
        self.rows, self.columns, self.problem, self.remedy = rows, columns, problem, remedy

    def explain(self, batch: pa.RecordBatch, row: int) -> str:
        shown = ", ".join(f"{name} = {_show(batch[name], row)}" for name in self.columns)
        problem = f"{self.problem} ({shown})" if shown else self.problem
        return f"{problem}. {self.remedy}"


def _cell(array: pa.Array, row: int) -> Any:
    size = array.slice(row, 1).nbytes  # for a dictionary, that of all its entries
    if size > _LARGEST_SHOWN and not any(map(pa.types.is_dictionary, arrow_parts(array.type))):
        return f"<{size:,} bytes>"
    try:
        return array[row].as_py()
    except (ValueError, OverflowError):  # Python cannot hold every Arrow value
        return f"<a value of type {array.type}>"


def _show(array: pa.Array, row: int) -> str:
    return _brief.repr(_cell(array, row))


def show_row(batch: pa.RecordBatch, row: int) -> str:
    cells = zip(batch.schema.names, batch.columns, strict=True)
    return json.dumps({name: _cell(array, row) for name, array in cells}, default=str)


@dataclass
class FlatBatch:
    values: list[Values] = field(default_factory=list)  # in the order of the layout's features
    vector_sizes: dict[Path, int] = field(default_factory=dict)
    rounding: Rounding = field(default_factory=Rounding)

    @cached_property
    def lengths(self) -> CountTable:
        return np.stack([values.lengths for values in self.values])


def flatten(batch: pa.RecordBatch, layout: Layout) -> FlatBatch:
    flat = FlatBatch()
    walker = _Walker(flat, layout.fills)
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for column in layout.columns:
        flat.values += walker.walk(column, arrays[column.name], (column.name,), ())
    _check_rows(flat, layout)
    return flat


@dataclass(frozen=True)
class _Walker:
    """Walks down columns to their features' values, noting in `flat` what it sees on the way."""

    flat: FlatBatch
    fills: Mapping[Path, Fill]

    def walk(
        self, column: Column, array: pa.Array, path: Path, levels: tuple[Counts, ...]
    ) -> Iterator[Values]:
        """Yield each feature's values. `levels` are the lengths of the lists around `array`."""
        array = _plain(array, column)
        try:
            if levels and array.null_count:
                self._check_filled(column, array, path, len(levels))
            if column.children or column.type == "struct":
                yield from self._walk_children(column, array, path, levels)
            elif column.type in VECTORS:
                self.flat.vector_sizes[path] = int(vectors.vector_sizes(array).max(initial=0))
                if column.sparse:
                    indices, values = vectors.to_sparse(array)
                    yield from self.walk(_LONGS, indices, path, levels)
                else:
                    values = vectors.to_dense(array, path[0])
                yield from self.walk(VECTOR_VALUES, values, path, levels)
            elif column.type != "null" or levels:
                yield self._leaf(column, array, path, levels)
        except BadValuesError as bad:
            rows = bad.positions
            for lengths in reversed(levels):
                rows = np.searchsorted(offsets_of(lengths), rows, side="right") - 1
            problem = f'column "{".".join(path)}" {bad.problem}'
            raise BadRowsError(np.unique(rows), path[:1], problem, bad.remedy) from None

    def _check_filled(self, column: Column, array: pa.Array, path: Path, depth: int) -> None:
        if all(leaf in self.fills for leaf, _ in leaf_columns(column, path)):
            return
        remedy = fill_advice(column, path)
        if len(path) == depth == 1:
            remedy += f" Or remove them with array_compact({sql_name(path[0])})."
        refuse(~validity(array), "holds a null inside an array; TFRecord lists cannot", remedy)

    def _walk_children(
        self, column: Column, array: pa.Array, path: Path, levels: tuple[Counts, ...]
    ) -> Iterator[Values]:
        if column.type != "struct":
            array = as_list(array)
            # Inside another list, a null one has got this far only to be filled: it is empty.
            lengths = _list_lengths(array, null=0 if levels else ABSENT)
            levels, array = (*levels, lengths), array.flatten()
        if column.type == "array":
            yield from self.walk(column.children[0], array, path, levels)
            return
        names = ("key", "value") if column.type == "map" else (part.name for part in array.type)
        arrays = dict(zip(names, array.flatten(), strict=True))
        for child in column.children:
            yield from self.walk(child, arrays[child.name], (*path, child.name), levels)

    def _leaf(
        self, column: Column, array: pa.Array, path: Path, levels: tuple[Counts, ...]
    ) -> Values:
        if not levels:
            lengths, items = present(array)
            return Values(lengths, *self._convert(column, items, path, array))
        steps = levels[1] if len(levels) > 1 else NO_COUNTS
        if not array.null_count:
            return Values(levels[0], *self._convert(column, array, path, array), steps)
        if isinstance(fill := self.fills[path], bytes):
            return Values(levels[0], *convert(array.cast(pa.large_binary()).fill_null(fill)), steps)
        data, _ = self._convert(column, present(array)[1], path, array)
        return Values(levels[0], spread(data, validity(array), fill), NO_COUNTS, steps)

    def _convert(
        self, column: Column, items: pa.Array, path: Path, whole: pa.Array
    ) -> tuple[NDArray[Any], Counts]:
        """Convert `items`, which is `whole` without its nulls, to a feature's values."""
        try:
            data, sizes = convert(items)
        except BadValuesError as bad:
            bad.positions = np.flatnonzero(validity(whole))[bad.positions]
            raise
        # By the column's type: text readers hand over doubles for one that is pinned to float.
        if column.type == "float64" or column.scale:
            self.flat.rounding.note(path, items, data)
        return data, sizes


def as_list(array: pa.Array) -> pa.Array:
    """A map as the list of its entries: Arrow's list functions do not all take maps."""
    if not isinstance(array, pa.MapArray):
        return array
    return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))


def _plain(array: pa.Array, column: Column) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage, column)
    if isinstance(array, pa.DictionaryArray):
        entries = without_views(array.dictionary)
        if column.type in ("string", "binary"):  # decoded, the text may need 64-bit offsets
            entries = entries.cast(pa.large_binary())
        return _plain(entries.take(array.indices), column)
    if isinstance(array, pa.NullArray):
        return pa.nulls(len(array), to_arrow(column))
    return array


def _list_lengths(array: pa.Array, null: int) -> Counts:
    lengths = numbers(pc.list_value_length(array))
    if array.null_count:
        lengths = np.where(validity(array), lengths, null)
    if lengths.dtype != np.int32:
        refuse(lengths >= 2**31, "holds a list over the record limit of 2 GiB", "Split the row.")
    return lengths.astype(np.int32, copy=False)


def _check_rows(flat: FlatBatch, layout: Layout) -> None:
    if layout.record_type == "ByteArray" and len(rows := np.flatnonzero(flat.lengths[0] == ABSENT)):
        problem = f'column "{layout.columns[0].name}" holds a null, which cannot be a record'
        raise BadRowsError(rows, (), problem, "Filter those rows out.")
    for pair in layout.equal_lengths:
        left, right = np.maximum(flat.lengths[list(pair)], 0)
        if len(rows := np.flatnonzero(left != right)):
            first, second = (layout.features[position] for position in pair)
            columns = list(dict.fromkeys((first.column[0], second.column[0])))
            problem = f'"{first.name}" and "{second.name}" differ in length'
            remedy = "Mend the row, or set equal_lengths to none if they need not match."
            raise BadRowsError(rows, columns, problem, remedy)


def leaf_arrays(array: pa.Array) -> list[pa.Array]:
    if isinstance(array, pa.ExtensionArray):
        return leaf_arrays(array.storage)
    if isinstance(array, pa.StructArray):
        return [leaf for field in array.flatten() for leaf in leaf_arrays(field)]
    return leaf_arrays(as_list(array).flatten()) if array.type.num_fields else [array]
