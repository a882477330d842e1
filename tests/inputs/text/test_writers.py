"""Random tables, as common programs write them, come back with equal values or are refused."""

import csv
import io
import json
import math
import os
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from helpers import examples, float32

SEEDS = range(int(os.environ.get("EXAMPLES", "100")) // 3)
SEPARATORS = ",,,;\t\t|"


def words(rng, marks):
    """Text that no reader could take for a number or a null, and that Spark would not trim."""
    inside = rng.choices(["x", "yz", "é", *marks], k=rng.randrange(4))
    return (
        rng.choice(["k", "m", *marks.strip(" \t\n")[:1]])
        + "w"
        + "".join(inside)
        + rng.choice(["q", *marks.strip(" \t\n")[-1:]])
    )


def random_column(rng, rows):
    marks = "".join(rng.sample(',;|\t\n ""\\\\\':', rng.randrange(4)))
    value = rng.choice(
        [
            lambda: rng.randrange(-9, 1000),
            lambda: rng.randrange(2**24, 2**50),
            lambda: rng.randrange(999) + rng.choice([0.5, 0.1, 1e-7]),
            lambda: rng.random() * 10.0 ** rng.randrange(-30, 9),
            *[lambda: words(rng, marks)] * 3,
        ]
    )
    gaps = rng.choice([0, 0, 0.3])
    return [None if rng.random() < gaps else value() for _ in range(rows)]


def random_table(rng):
    """Names and rows. One column numbers the rows, since words alone cannot show a header."""
    size = rng.choice([1, 2, 3, 5, 20, 250])
    columns = [random_column(rng, size) for _ in range(rng.randrange(1, 4))]
    columns.insert(rng.randrange(len(columns) + 1), list(range(7, 7 + size)))
    return ["id", "user name", "score", "tags"][: len(columns)], list(zip(*columns, strict=True))


def by_csv_module(rng, names, rows):
    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=rng.choice(SEPARATORS), quoting=quoting).writerows([*names, *rows])
    return text.getvalue()


def by_pandas(rng, names, rows):
    frame, gap = pd.DataFrame(rows, columns=names[0] if names else None), rng.choice(["", "NaN"])
    frame = frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), ""))
    return frame.to_csv(sep=rng.choice(SEPARATORS), index=False, header=bool(names), na_rep=gap)


def as_spark_does(rng, names, rows):
    separator = rng.choice(SEPARATORS)

    def cell(value):
        text = "" if value is None else str(value)
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(text) & {separator, '"', "\n"} else text

    return "".join(separator.join(map(cell, row)) + "\n" for row in [*names, *rows])


def by_json_module(rng, names, rows):
    gap = rng.choice([None, math.nan])
    is_text = [any(isinstance(v, str) for v in column) for column in zip(*rows, strict=True)]
    objects = [
        {
            n: gap if v is None and not t else v
            for n, v, t in zip(names[0], row, is_text, strict=True)
        }
        for row in rows
    ]
    if rng.random() < 0.3:
        return json.dumps(objects, indent=rng.choice([None, 1]))
    return "\n".join(json.dumps(row, ensure_ascii=rng.random() < 0.5) for row in objects)


def expected(names, rows):
    """Integers are equal to floats only where no digit was lost."""

    def feature(v):
        return [v.encode() if isinstance(v, str) else float32(v) if isinstance(v, float) else v]

    return [{n: feature(v) for n, v in zip(names, r, strict=True) if v is not None} for r in rows]


def without_nans(rows):
    return [{name: v for name, v in row.items() if v[0] == v[0]} for row in rows]


@pytest.mark.parametrize("write", [by_csv_module, by_pandas, as_spark_does, by_json_module])
def test_tables(export, out, write):
    read, is_json = 0, write is by_json_module
    for seed in SEEDS:
        names, rows = random_table(rng := random.Random(f"{write.__name__} {seed}"))
        has_header = is_json or rng.random() < 0.7
        text = write(rng, [names] if has_header else [], rows)
        result = export("a.json" if is_json else "a.txt", text)
        assert result.status in (0, 1), (seed, text)
        if result.status == 0:
            names = names if has_header else [f"_c{n}" for n in range(len(names))]
            assert without_nans(examples(out)) == expected(names, rows), (seed, text[:300])
            read += 1
    assert read > 0.85 * len(SEEDS)


def test_libsvm(export, out):
    for seed in SEEDS:
        rng, text = np.random.default_rng(seed), io.BytesIO()
        matrix = rng.normal(size=(4, 9)) * 10.0 ** rng.integers(-9, 9) * (rng.random((4, 9)) < 0.5)
        matrix[:, -1] = 1
        labels = rng.integers(-1, rng.choice([2, 9, 2**40]), 4)
        dump_svmlight_file(matrix, labels, text)
        has_labels, lines = seed % 4 > 0, text.getvalue().splitlines()
        lines = lines if has_labels else [line.partition(b" ")[2] for line in lines]
        result = export("a.txt", b"\n".join(lines))
        if not has_labels:
            assert result.status == 1 or {line[:2] for line in lines} == {b"0:", b"1:"}
            result = export("a.txt", b"\n".join(lines), "--input-option", "weights=no")
        assert result.status == 0
        assert examples(out) == [
            {"index": list(np.flatnonzero(row)), "value": list(map(float32, row[row != 0]))}
            | ({"label": [label]} if has_labels else {})
            for label, row in zip(labels, matrix, strict=True)
        ]
