"""Exporting libsvm, CSV and JSON, beside Spark's readers with the jar."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from pyspark.sql import functions as sql

from benchmarks.harness import OUT, Settings, command, heading, race, row, versus
from benchmarks.peers import jar_write, spark
from benchmarks.shapes import cached, ctr
from benchmarks.writing import export

ROWS = 1_000_000
_STEP = 50_000
_COUNTS, _CATEGORIES = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]


def _joined(items: pa.Array, rows: int, separator: str) -> pa.Array:
    offsets = np.arange(rows + 1, dtype=np.int32) * (len(items) // rows)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, items), separator)


def _ctr_text(random: Generator, rows: int) -> list[pa.Array]:
    table = ctr(random, rows)
    # Spark's libsvm reader wants indices from 1, ascending and distinct.
    index = np.sort(pc.list_flatten(table["index"]).to_numpy().reshape(rows, -1)) + np.arange(1, 40)
    parts = table["label"].chunk(0), pa.array(index.ravel()), table["value"].chunk(0).values
    return [part.cast(pa.string()) for part in parts]


def _libsvm(random: Generator, rows: int) -> pa.Array:
    label, index, value = _ctr_text(random, rows)
    pairs = _joined(pc.binary_join_element_wise(index, value, ":"), rows, " ")
    return pc.binary_join_element_wise(label, pairs, " ")


def _json(random: Generator, rows: int) -> pa.Array:
    label, index, value = _ctr_text(random, rows)
    index, value = _joined(index, rows, ", "), _joined(value, rows, ", ")
    parts = '{"label": ', label, ', "index": [', index, '], "value": [', value, "]}"
    return pc.binary_join_element_wise(*parts, "")


def _csv(random: Generator, rows: int) -> pa.Array:
    """Like Criteo's: a label, 13 counts of which a fifth are missing, and 26 hexadecimal ids."""
    ids = pa.array([f"{number:08x}" for number in random.integers(2**32, size=10_000)])
    columns = [pa.array(random.integers(2, size=rows))]
    columns += [
        pa.array(random.zipf(1.5, rows) % 10**6, mask=random.random(rows) < 0.2) for _ in _COUNTS
    ]
    columns += [ids.take(random.zipf(1.3, rows) % len(ids)) for _ in _CATEGORIES]
    cells = (column.cast(pa.string()) for column in columns)
    return pc.binary_join_element_wise(*cells, ",", null_handling="replace")


def text_file(name: str, rows: int) -> Path:
    def write(folder: Path) -> None:
        with (folder / f"data.{name}").open("w") as file:
            file.write(",".join(["label", *_COUNTS, *_CATEGORIES]) + "\n" if name == "csv" else "")
            for start in range(0, rows, _STEP):
                lines = _MAKERS[name](np.random.default_rng(start), min(_STEP, rows - start))
                file.writelines(line + "\n" for line in lines.to_pylist())

    return cached(f"{name}-{rows}", write) / f"data.{name}"


_MAKERS: dict[str, Callable[[Generator, int], pa.Array]] = {
    "libsvm": _libsvm,
    "csv": _csv,
    "json": _json,
}
_SCHEMAS = {
    "csv": ", ".join(
        ["label long", *(f"{c} long" for c in _COUNTS), *(f"{c} string" for c in _CATEGORIES)]
    ),
    "json": "label long, index array<long>, value array<float>",
}


def _with_jar(name: str, path: Path, told: bool, out: str) -> None:
    """If `told` the schema, Spark makes one pass where it would make two."""
    reader: Any = spark().read.format(name)
    if name == "libsvm":
        frame = reader.options(**{"numFeatures": 2**25} if told else {}).load(str(path))
        vector = sql.unwrap_udt("features")
        frame = frame.select(
            "label", vector["indices"].alias("index"), vector["values"].alias("value")
        )
    else:
        reader = reader.schema(_SCHEMAS[name]) if told else reader.option("inferSchema", True)
        frame = reader.load(str(path), header=True)
    jar_write(frame, out)


def speed(settings: Settings) -> None:
    heading(
        "Text to gzip",
        *("Input", "Size", "Spark's reader and the jar", "The same, told the schema"),
        *("Ours (against the first)", "Peak memory at a tenth of the rows", "At all rows"),
    )
    for name in (name for name in _MAKERS if name in settings.shapes or not settings.shapes):
        path, tenth = (text_file(name, int(ROWS * settings.scale) // part) for part in (1, 10))
        contenders = {
            "jar": functools.partial(_with_jar, name, path, False),
            "told": functools.partial(_with_jar, name, path, True),
            "ours": functools.partial(export, path),
        }
        t = race(contenders, settings.rounds)
        flags = ("--verify", "none", "--mode", "overwrite")
        row(
            *(name, f"{path.stat().st_size // 10**6} MB"),
            *(
                f"{t['jar'].seconds:.1f} s",
                f"{t['told'].seconds:.1f} s",
                versus(t["ours"], t["jar"]),
            ),
            *(f"{command('export', file, OUT, *flags)[1]} MB" for file in (tenth, path)),
        )
