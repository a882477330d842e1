"""Some of the rows of values or frames, as copies of whole runs of bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.codec.arrow.flatten import FlatBatch
from pyspark_tfrecords.codec.framing import Frames
from pyspark_tfrecords.codec.values import NO_COUNTS, Values, offsets_of
from pyspark_tfrecords.jit.intrinsics import copy
from pyspark_tfrecords.jit.kernels import Bytes, Ints, IntTable, OutBytes, kernel


@kernel
def _copy_runs(out: OutBytes, data: Bytes, edges: Ints, runs: IntTable, width: int) -> int:
    """Copy items `edges[runs[i, 0]]` to `edges[runs[i, 1]]` for each i. Returns their count."""
    size = 0
    for run in range(len(runs)):
        start, stop = edges[runs[run, 0]] * width, edges[runs[run, 1]] * width
        copy(out, size, data, start, stop - start)
        size += stop - start
    return size // width


class RowSubset:
    """Rising row numbers, held as runs of neighbours."""

    def __init__(self, numbers: Ints) -> None:
        self.numbers = numbers
        breaks = np.flatnonzero(np.diff(numbers) != 1)
        firsts, lasts = numbers[np.append(0, breaks + 1)], numbers[np.append(breaks, -1)]
        self._runs = np.stack([firsts, lasts + 1], axis=1)

    def _items(self, items: NDArray[Any], edges: Ints) -> NDArray[Any]:
        """The chosen rows' items. `edges` says where each row's items start."""
        out = np.empty(edges[self._runs[-1, 1]] - edges[self._runs[0, 0]], items.dtype)
        raw = out.view(np.uint8), items.view(np.uint8)
        return out[: _copy_runs(*raw, edges, self._runs, items.itemsize)]

    def of_frames(self, frames: Frames) -> Frames:
        sizes = frames.edges[self.numbers + 1] - frames.edges[self.numbers]
        return Frames(self._items(frames.data, frames.edges), offsets_of(sizes))

    def of_flat(self, flat: FlatBatch) -> FlatBatch:
        taken = FlatBatch(vector_sizes=flat.vector_sizes, rounding=flat.rounding)
        taken.lengths = flat.lengths.take(self.numbers, axis=1)
        one_each = np.arange(flat.lengths.shape[1] + 1)
        simple = (flat.lengths == 1).all(axis=1).tolist()
        for values, lengths, is_simple in zip(flat.values, taken.lengths, simple, strict=True):
            edges = one_each if is_simple else offsets_of(values.lengths)
            steps = sizes = NO_COUNTS
            if len(values.steps):
                steps, edges = self._items(values.steps, edges), offsets_of(values.steps)[edges]
            if len(values.sizes):
                sizes, edges = self._items(values.sizes, edges), offsets_of(values.sizes)[edges]
            taken.values.append(Values(lengths, self._items(values.data, edges), sizes, steps))
        return taken
