"""Rows of more partitions than can be open at once wait here, sorted, on local disk."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.jit.kernels import Ints

_BUFFER_BYTES = 32 << 20


class Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="tfrecords-")  # noqa: SIM115 - see discard()
        self._numbers: dict[str, int] = {}  # of partitions
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._held: list[tuple[pa.RecordBatch, Ints]] = []
        self._held_bytes = 0

    def __contains__(self, partition: str) -> bool:
        return partition in self._numbers

    def add(self, rows: pa.RecordBatch, places: Ints, partitions: Sequence[str]) -> None:
        """Hold these rows, of which row i belongs to `partitions[places[i]]`."""
        numbers = np.zeros(len(partitions), np.int64)
        for place in np.unique(places).tolist():
            numbers[place] = self._numbers.setdefault(partitions[place], len(self._numbers))
        if self._held and not self._held[0][0].schema.equals(rows.schema):
            self._flush()
        self._held.append((rows, numbers[places]))
        self._held_bytes += rows.nbytes
        if self._held_bytes > _BUFFER_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._held:
            return
        batches, numbers = zip(*self._held, strict=True)
        self._held, self._held_bytes = [], 0
        order = np.argsort(keys := np.concatenate(numbers), kind="stable")
        table, keys = pa.Table.from_batches(batches).take(order), keys[order]
        edges = [0, *(np.flatnonzero(np.diff(keys)) + 1).tolist(), len(keys)]
        for start, stop in itertools.pairwise(edges):
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
                stream.write_table(table.slice(start, stop - start))
            self._extents[int(keys[start])].append(
                (self._file.tell(), self._file.write(sink.getvalue()))
            )

    def partitions(self) -> Iterator[Iterator[pa.RecordBatch]]:
        """Each partition's rows, in the order in which they came."""
        self._flush()
        return map(self._read, self._extents.values())

    def _read(self, extents: list[tuple[int, int]]) -> Iterator[pa.RecordBatch]:
        for offset, size in extents:
            self._file.seek(offset)
            yield from pa.ipc.open_stream(self._file.read(size))

    def discard(self) -> None:
        self._file.close()
