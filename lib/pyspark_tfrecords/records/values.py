"""One feature's values over many rows: what the encoder takes and the decoder gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace
from numpy.typing import NDArray

from pyspark_tfrecords.records.compiled import Counts
from pyspark_tfrecords.records.features import Feature
from pyspark_tfrecords.records.statistics import LABEL, Statistics, merge_statistics, summarise

ABSENT = -1
NO_COUNTS: Counts = np.empty(0, np.int32)


class Values(NamedTuple):
    lengths: Counts  # per row: values (steps, in a sequence), or ABSENT
    data: NDArray[Any]  # int64, float32, or the uint8 of all strings end to end
    sizes: Counts = NO_COUNTS  # per string: bytes
    steps: Counts = NO_COUNTS  # per step of a sequence: values


def offsets_of(lengths: NDArray[Any], dtype: Any = np.int64) -> NDArray[Any]:
    """Where each run starts, and the last one ends, when runs of these lengths lie end to end."""
    offsets = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(np.maximum(lengths, 0), out=offsets[1:])
    return offsets


class Observations:
    """Presence and lengths of each feature, gathered batch by batch."""

    def __init__(self) -> None:
        self._seen = np.zeros((3, 0), np.int64)  # present, least, most

    def add(self, lengths: NDArray[np.int32]) -> None:
        """Take a table with a row for each feature so far, and a column for each record."""
        if new := len(lengths) - self._seen.shape[1]:
            self._seen = np.hstack([self._seen, np.tile([[0], [2**32], [0]], new)])
        present, least, most = self._seen
        present += np.count_nonzero(lengths != ABSENT, axis=1)
        # Unsigned, ABSENT is larger than any length.
        np.minimum(least, lengths.view(np.uint32).min(axis=1), out=least)
        np.maximum(most, lengths.max(axis=1), out=most)

    def onto(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(
            replace(feature, present=present, min_length=least if present else 0, max_length=most)
            for feature, present, least, most in zip(features, *self._seen.tolist(), strict=True)
        )


def statistics_of(feature: Feature, values: Values) -> Statistics | None:
    return (
        None if feature.kind == "bytes" else summarise(values.data, is_label=feature.name == LABEL)
    )


def merge_observed(first: Feature, second: Feature) -> Feature:
    """`first`, with the observations of both."""
    return replace(
        first,
        present=first.present + second.present,
        min_length=min((f.min_length for f in (first, second) if f.present), default=0),
        max_length=max(first.max_length, second.max_length),
        statistics=merge_statistics(first.statistics, second.statistics),
    )


class Digest:
    """A hash of a feature's lengths and value bits, in order, however they were cut into batches.

    Absent counts as empty, because TensorFlow's parser cannot tell them apart; presence is
    checked by itself.
    """

    def __init__(self) -> None:
        self._parts = [xxhash.xxh3_64() for _ in Values._fields]

    def add(self, values: Values) -> None:
        arrays = (np.maximum(values.lengths, 0), *values[1:])
        for part, array in zip(self._parts, arrays, strict=True):
            if len(array):
                part.update(array.data)

    def hexdigest(self) -> str:
        return xxhash.xxh3_64_hexdigest(b"".join(part.digest() for part in self._parts))
