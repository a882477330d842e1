"""Summaries of a numeric feature's values, which merge across batches, shards and appends."""

import math
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

LABEL = "label"
MAX_CLASSES = 100


class Statistics(msgspec.Struct, frozen=True, omit_defaults=True):
    """`min`, `max` and `mean` are those of the `finite` values."""

    finite: int = 0
    min: int | float | None = None
    max: int | float | None = None
    mean: float | None = None
    nan: int = 0
    infinite: int = 0
    counts: dict[int, int] | None = None  # of each class, for whole labels with few classes


def summarise(values: NDArray[Any], *, is_label: bool) -> Statistics:
    nan = infinite = 0
    with np.errstate(invalid="ignore"):
        total = float(np.add.reduce(values, dtype=np.float64))
    if not math.isfinite(total):
        finite = np.isfinite(values)
        nan = int(np.isnan(values).sum())
        infinite = len(values) - int(finite.sum()) - nan
        values = values[finite]
        total = float(np.add.reduce(values, dtype=np.float64))
    if not len(values):
        return Statistics(nan=nan, infinite=infinite)
    least, most = np.minimum.reduce(values).item(), np.maximum.reduce(values).item()
    counts = _class_counts(values) if is_label else None
    return Statistics(len(values), least, most, total / len(values), nan, infinite, counts)


def _class_counts(values: NDArray[Any]) -> dict[int, int] | None:
    classes, counts = np.unique(values, return_counts=True)
    if (
        len(classes) > MAX_CLASSES
        or (classes % 1).any()
        or abs(classes.astype(float)).max() > 2**53
    ):
        return None
    return dict(zip(map(int, classes), counts.tolist(), strict=True))


def merge_statistics(a: Statistics | None, b: Statistics | None) -> Statistics | None:
    if a is None or b is None:
        return a or b
    nan, infinite = a.nan + b.nan, a.infinite + b.infinite
    if a.min is None or a.max is None or b.min is None or b.max is None:
        return msgspec.structs.replace(a if a.finite else b, nan=nan, infinite=infinite)
    finite = a.finite + b.finite
    mean = ((a.mean or 0) * a.finite + (b.mean or 0) * b.finite) / finite
    counts = None
    if a.counts and b.counts and len(a.counts | b.counts) <= MAX_CLASSES:
        counts = dict(sorted((Counter(a.counts) + Counter(b.counts)).items()))
    return Statistics(finite, min(a.min, b.min), max(a.max, b.max), mean, nan, infinite, counts)
