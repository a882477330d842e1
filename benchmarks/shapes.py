"""Generated tables, by shape. Each is made once, from a fixed seed, and kept in `data/`."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator
from numpy.typing import NDArray

DATA = Path(__file__).parent / "data"


def lists(values: NDArray[Any]) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, values.ravel())


def ctr(random: Generator, rows: int) -> pa.Table:
    """A label, 39 Zipf-distributed indices below 2^24, and 39 values of which 26 are 1.0."""
    ranks = random.zipf(1.3, (rows, 39)) % 2**24
    index = (ranks * 2_654_435_761 + np.arange(39) * 40_503) % 2**24
    value = np.ones((rows, 39), np.float32)
    value[:, :13] = random.random((rows, 13), np.float32)
    label = (random.random(rows) < 0.25).astype(np.int32)
    return pa.table({"label": label, "index": lists(index), "value": lists(value)})


def wide(random: Generator, rows: int) -> pa.Table:
    """80 integers, 80 floats and 40 short strings."""
    words = pa.array([f"w{word:x}" for word in random.integers(2**24, size=1000)])
    columns = {f"int_{i}": random.integers(1000, size=rows) for i in range(80)}
    columns |= {f"float_{i}": pa.array(random.random(rows, np.float32)) for i in range(80)}
    columns |= {f"text_{i}": words.take(random.integers(1000, size=rows)) for i in range(40)}
    return pa.table(columns)


def embedding(random: Generator, rows: int) -> pa.Table:
    """An id and 512 random floats."""
    vectors = random.standard_normal((rows, 512), np.float32)
    return pa.table({"id": random.integers(2**40, size=rows), "embedding": lists(vectors)})


def blobs(size: int) -> Callable[[Generator, int], pa.Table]:
    def make(random: Generator, rows: int) -> pa.Table:
        images = [random.bytes(size) for _ in range(rows)]
        return pa.table({"label": random.integers(1000, size=rows), "image": images})

    return make


@dataclass(frozen=True)
class Shape:
    name: str
    make: Callable[[Generator, int], pa.Table]
    rows: int
    files: int = 4
    group_rows: int = 250_000
    record_type: str = "Example"

    def parquet(self, scale: float = 1) -> Path:
        rows = max(int(self.rows * scale) // self.files, 1)

        def write(folder: Path) -> None:
            for number in range(self.files):
                random, writer = np.random.default_rng(number), None
                for start in range(0, rows, self.group_rows):
                    table = self.make(random, min(self.group_rows, rows - start))
                    path = folder / f"part-{number:04d}.parquet"
                    writer = writer or pq.ParquetWriter(path, table.schema, write_batch_size=64)
                    writer.write_table(table)
                assert writer
                writer.close()

        return cached(f"{self.name}-{rows * self.files}", write)


def cached(name: str, write: Callable[[Path], None]) -> Path:
    if not (folder := DATA / name).exists():
        shutil.rmtree(partial := DATA / "partial", ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


CTR = Shape("ctr", ctr, 3_000_000)
MAIN_SHAPES = (CTR, Shape("wide", wide, 200_000), Shape("embedding", embedding, 160_000))
MEGABYTE = Shape("1MB-records", blobs(1 << 20), 2_000, group_rows=25)
