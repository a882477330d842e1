"""An Arrow batch to the values of each feature, refusing rows that a record cannot hold."""

import json
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyspark_tfrecords.records import vectors
from pyspark_tfrecords.records.arrays import numbers, present, validity
from pyspark_tfrecords.records.columns import VECTOR_VALUES, VECTORS, Column, arrow_parts, to_arrow
from pyspark_tfrecords.records.compiled import Counts, CountTable
from pyspark_tfrecords.records.features import Layout
from pyspark_tfrecords.records.leaves import BadValuesError, convert, refuse
from pyspark_tfrecords.records.values import ABSENT, NO_COUNTS, Values, offsets_of

Path = tuple[str, ...]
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
    lengths: CountTable = field(init=False)  # all `values[i].lengths`, stacked


def flatten(batch: pa.RecordBatch, layout: Layout) -> FlatBatch:
    flat = FlatBatch()
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for column in layout.columns:
        flat.values += _walk(column, arrays[column.name], (column.name,), (), flat)
    flat.lengths = np.stack([values.lengths for values in flat.values])
    _check_rows(flat, layout)
    return flat


def _walk(
    column: Column, array: pa.Array, path: Path, levels: tuple[Counts, ...], flat: FlatBatch
) -> Iterator[Values]:
    """`levels` holds the lengths of the lists that `array` lies in, outermost first."""
    array = _plain(array, column)
    try:
        if levels and array.null_count:
            problem = "holds a null inside an array; TFRecord lists cannot"
            remedy = f"Remove them with array_compact({path[0]}), or fill them in."
            refuse(~validity(array), problem, remedy)
        if column.children or column.type == "struct":
            yield from _walk_children(column, array, path, levels, flat)
        elif column.type in VECTORS:
            flat.vector_sizes[path] = int(vectors.vector_sizes(array).max(initial=0))
            if column.sparse:
                indices, values = vectors.to_sparse(array)
                yield from _walk(_LONGS, indices, path, levels, flat)
            else:
                values = vectors.to_dense(array, path[0])
            yield from _walk(VECTOR_VALUES, values, path, levels, flat)
        elif column.type != "null" or levels:
            yield _leaf(array, levels)
    except BadValuesError as bad:
        rows = bad.positions
        for lengths in reversed(levels):
            rows = np.searchsorted(offsets_of(lengths), rows, side="right") - 1
        problem = f'column "{".".join(path)}" {bad.problem}'
        raise BadRowsError(np.unique(rows), path[:1], problem, bad.remedy) from None


def _walk_children(
    column: Column, array: pa.Array, path: Path, levels: tuple[Counts, ...], flat: FlatBatch
) -> Iterator[Values]:
    if column.type != "struct":
        array = as_list(array)
        levels, array = (*levels, _list_lengths(array)), array.flatten()
    if column.type == "array":
        yield from _walk(column.children[0], array, path, levels, flat)
        return
    names = ("key", "value") if column.type == "map" else (part.name for part in array.type)
    arrays = dict(zip(names, array.flatten(), strict=True))
    for child in column.children:
        yield from _walk(child, arrays[child.name], (*path, child.name), levels, flat)


def as_list(array: pa.Array) -> pa.Array:
    """A map as the list of its entries: Arrow's list functions do not all take maps."""
    if not isinstance(array, pa.MapArray):
        return array
    return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))


def _plain(array: pa.Array, column: Column) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage, column)
    if isinstance(array, pa.DictionaryArray):
        entries = array.dictionary
        if column.type in ("string", "binary"):  # decoded, the text may need 64-bit offsets
            entries = entries.cast(pa.large_binary())
        return _plain(entries.take(array.indices), column)
    if isinstance(array, pa.NullArray):
        return pa.nulls(len(array), to_arrow(column))
    return array


def _list_lengths(array: pa.Array) -> Counts:
    lengths = numbers(pc.list_value_length(array))
    if array.null_count:
        lengths = np.where(validity(array), lengths, ABSENT)
    if lengths.dtype != np.int32:
        refuse(lengths >= 2**31, "holds a list over the record limit of 2 GiB", "Split the row.")
    return lengths.astype(np.int32, copy=False)


def _leaf(array: pa.Array, levels: tuple[Counts, ...]) -> Values:
    if levels:
        return Values(levels[0], *convert(array), levels[1] if len(levels) > 1 else NO_COUNTS)
    lengths, items = present(array)
    try:
        return Values(lengths, *convert(items))
    except BadValuesError as bad:
        bad.positions = np.flatnonzero(lengths != ABSENT)[bad.positions]
        raise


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
