"""A dataset as Arrow batches."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.codec.arrow.arrays import arrow_array, bitmap
from pyspark_tfrecords.codec.decode import MisfitError
from pyspark_tfrecords.codec.values import ABSENT, Values
from pyspark_tfrecords.jit.kernels import Counts
from pyspark_tfrecords.options.reading import StreamOptions
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.opening import Weighted
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.training.forms import shaped_columns
from pyspark_tfrecords.training.sources import Batches, open_sources


def arrow_batches(paths: Weighted, options: StreamOptions) -> Iterator[pa.RecordBatch]:
    opened = open_sources(paths, options, options.features)
    stream = opened.stream(options)
    batches = stream.read(
        stream.first_pass(), batch_maker(opened.wanted, shaped_columns(opened.wanted.layout))
    )
    if size := options.batch_size:
        batches = (batch.slice(at, size) for batch in batches for at in range(0, len(batch), size))
    return Batches(batches, opened, options)


def batch_maker(
    wanted: Projection, shaped: Mapping[str, Column]
) -> Callable[[Chunk, list[Values]], pa.RecordBatch]:
    """A function that makes batches in which the `shaped` columns are tensors."""
    tensors = [
        (n, shaped[f.name]) for n, f in enumerate(wanted.layout.features) if f.name in shaped
    ]

    def finish(chunk: Chunk, values: list[Values]) -> pa.RecordBatch:
        batch = wanted.batch(chunk, values)
        if not tensors:
            return batch
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        for number, column in tensors:
            arrays[column.name] = _tensors(arrays[column.name], values[number].lengths, column)
        return pa.RecordBatch.from_pydict(arrays)

    return finish


def _tensors(lists: pa.Array, lengths: Counts, column: Column) -> pa.Array:
    items, size, valid = lists.values, math.prod(column.shape), lengths != ABSENT
    for row in np.flatnonzero(valid & (lengths != size))[:1].tolist():
        raise MisfitError(
            f'feature "{column.name}" holds {lengths[row]:,} values, not {size:,}', row
        )
    if not valid.all():  # a null tensor takes up room too
        filled = np.repeat(valid, size)
        items = items.take(arrow_array(np.cumsum(filled) - filled, filled))
    arrow = pa.fixed_shape_tensor(items.type, column.shape, permutation=column.permutation or None)
    storage = pa.Array.from_buffers(
        arrow.storage_type, len(valid), [bitmap(valid)], children=[items]
    )
    return pa.ExtensionArray.from_storage(arrow, storage)
