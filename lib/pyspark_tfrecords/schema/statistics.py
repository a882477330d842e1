"""Statistics of a numeric feature's values, which merge across batches, shards and appends."""

from collections import Counter

import msgspec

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
