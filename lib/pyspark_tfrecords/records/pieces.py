"""Regrouping Arrow batches, tiny or huge, into pieces of a size that encodes well."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.records.columns import VECTORS, Column
from pyspark_tfrecords.records.features import Layout
from pyspark_tfrecords.records.flatten import as_list
from pyspark_tfrecords.records.leaves import numbers
from pyspark_tfrecords.records.vectors import MAX_DENSE_SIZE, vector_sizes

_KEY_OVERHEAD = 10  # tags and sizes around one feature
_VIEWS = (pa.string_view(), pa.binary_view())


def piece_bytes(layout: Layout) -> int:
    """Small enough to stay in the CPU's cache, large enough to outweigh Python's cost a feature."""
    return min(max(2 << 20, len(layout.features) << 17), 32 << 20)


def pieces(
    batches: Iterable[pa.RecordBatch], layout: Layout, wanted: Callable[[], int]
) -> Iterator[pa.RecordBatch]:
    """The same rows in pieces of about `wanted()` encoded bytes. No piece is empty."""
    keys = sum(len(feature.name) + _KEY_OVERHEAD for feature in layout.features)
    columns = {column.name: column for column in layout.columns}
    schema, positions = None, list[int]()

    def weigh(batch: pa.RecordBatch) -> int:
        nonlocal schema, positions
        if schema is None or not batch.schema.equals(schema):
            schema = batch.schema
            positions = [i for i, f in enumerate(schema) if _expands(columns[f.name], f.type)]
        weight = keys * batch.num_rows + int(batch.nbytes)
        for array, name in ((batch.column(i), schema.field(i).name) for i in positions):
            weight += _expanded_bytes(columns[name], array) - array.nbytes
        return int(weight)

    def cut(batch: pa.RecordBatch, weight: int) -> Iterator[pa.RecordBatch]:
        done = 0
        while done < batch.num_rows:
            target = wanted()
            piece = batch.slice(done, max(1, batch.num_rows * target // weight))
            done += piece.num_rows
            # Rows may differ greatly in size, so a piece cut by the average can still be too large.
            if 1 < piece.num_rows < batch.num_rows and (actual := weigh(piece)) > 2 * target:
                yield from cut(piece, actual)
            else:
                yield piece

    held: list[pa.RecordBatch] = []
    held_weight = 0
    for batch in batches:
        if not batch.num_rows:
            continue
        weight = weigh(batch)
        if held and (held_weight + weight > wanted() or not batch.schema.equals(held[0].schema)):
            yield from cut(_join(held), held_weight)
            held, held_weight = [], 0
        held.append(batch)
        held_weight += weight
        # Dictionaries are left apart: joined, they may outgrow the type of their indices.
        if 2 * held_weight > wanted() or "dictionary" in _types(batch, positions):
            yield from cut(_join(held), held_weight)
            held, held_weight = [], 0
    if held:
        yield from cut(_join(held), held_weight)


def _types(batch: pa.RecordBatch, positions: list[int]) -> str:
    return " ".join(str(batch.schema.field(position).type) for position in positions)


def _join(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _expands(column: Column, arrow: pa.DataType) -> bool:
    """Whether Arrow's `nbytes` of a slice says little about the size of its records."""
    if any(part.type in VECTORS for part in column.walk()):
        return True
    return any(word in str(arrow) for word in ("dictionary<", "_view", "extension<"))


def _expanded_bytes(column: Column, array: pa.Array) -> int:
    if isinstance(array, pa.NullArray) or not len(array):
        return 0
    if isinstance(array, pa.ExtensionArray):
        return _expanded_bytes(column, array.storage)
    if isinstance(array, pa.DictionaryArray):
        if column.type not in ("string", "binary"):
            return (
                len(array)
                * _expanded_bytes(column, array.dictionary)
                // max(len(array.dictionary), 1)
            )
        sizes = pc.binary_length(array.dictionary.cast(pa.large_binary())).take(array.indices)
        return int(pc.sum(sizes, min_count=0).as_py())
    if column.type in VECTORS and not column.sparse:
        return int(np.minimum(vector_sizes(array), MAX_DENSE_SIZE).sum()) * 8 + int(array.nbytes)
    if array.type in _VIEWS:  # a view is four int32s, and the first is its size
        return int(np.maximum(numbers(array, (np.int32, 4))[:, 0], 0).sum())
    if column.type == "struct":
        children = {child.name: child for child in column.children}
        parts = zip(array.type, array.flatten(), strict=True)
        return sum(_expanded_bytes(children[field.name], part) for field, part in parts)
    if column.type == "map":
        parts = zip(column.children, as_list(array).flatten().flatten(), strict=True)
        return sum(_expanded_bytes(*part) for part in parts)
    if column.type == "array":
        return _expanded_bytes(column.children[0], array.flatten())
    return int(array.nbytes)
