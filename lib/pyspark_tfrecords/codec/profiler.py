"""What is seen of each feature, gathered batch by batch at one compiled call for all of a kind."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pyspark_tfrecords.codec.values import ABSENT, Values, pooled
from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.jit.kernels import CountTable, Floats, Ints, IntTable, OutDoubles, kernel
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.statistics import LABEL, MAX_CLASSES, Statistics

_COUNT, _LEAST, _MOST, _NAN, _INFINITE = range(5)  # the columns of the tables below
_LOW_HALF = 0xFFFFFFFF


class LengthProfiler:
    """Counts the presence of features, and finds their least and greatest lengths."""

    def __init__(self) -> None:
        self._seen = np.zeros((0, _MOST + 1), np.int64)

    def add(self, lengths: CountTable) -> None:
        """Take a table with a row for each feature so far, and a column for each record."""
        if new := len(lengths) - len(self._seen):
            self._seen = np.vstack([self._seen, np.tile([0, INT64_MAX, 0], (new, 1))])
        _observe(lengths, self._seen)

    def onto(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(
            replace(feature, present=present, min_length=least if present else 0, max_length=most)
            for feature, (present, least, most) in zip(features, self._seen.tolist(), strict=True)
        )


class ValueProfiler:
    """Statistics of the values of numeric features."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._ints = [place for place, feature in enumerate(features) if feature.kind == "int64"]
        self._floats = [place for place, feature in enumerate(features) if feature.kind == "float"]
        self._numeric = self._ints + self._floats
        self._seen = np.tile([0, INT64_MAX, -INT64_MAX - 1, 0, 0], (len(self._numeric), 1))
        self._totals = np.zeros(len(self._numeric))
        self._ranges = np.tile([math.inf, -math.inf], len(self._floats))
        self._label = next((p for p in self._numeric if features[p].name == LABEL), None)
        self._classes: Counter[int] | None = Counter()

    def add(self, values: Sequence[Values]) -> None:
        ints = pooled([values[place].data for place in self._ints], np.int64)
        floats = pooled([values[place].data for place in self._floats], np.float32)
        first_float = len(self._ints)
        _add_ints(*ints, self._seen, self._totals)
        _add_floats(*floats, self._seen[first_float:], self._totals[first_float:], self._ranges)
        if self._label is not None and self._classes is not None:
            self._classes = _with_classes(self._classes, values[self._label])

    def onto(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        """The features, in their first order, with their statistics."""
        ranges = self._seen[: len(self._ints), _LEAST : _MOST + 1].tolist()
        ranges += self._ranges.reshape(-1, 2).tolist()
        counts = self._seen[:, [_COUNT, _NAN, _INFINITE]].tolist()
        result = list(features)
        for place, (finite, nan, infinite), (least, most), total in zip(
            self._numeric, counts, ranges, self._totals.tolist(), strict=True
        ):
            seen = Statistics(nan=nan, infinite=infinite)
            if finite:
                seen = Statistics(finite, least, most, total / finite, nan, infinite)
            if place == self._label and self._classes:
                seen = replace(seen, counts=dict(sorted(self._classes.items())))
            result[place] = replace(features[place], statistics=seen)
        return tuple(result)


class FeatureProfiler:
    """Gathers all that a manifest says of its features: presence, lengths and statistics."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._lengths, self._values = LengthProfiler(), ValueProfiler(features)

    def add(self, values: Sequence[Values], lengths: CountTable) -> None:
        self._lengths.add(lengths)
        self._values.add(values)

    def features(self) -> tuple[Feature, ...]:
        return self._values.onto(self._lengths.onto(self._features))


def _with_classes(seen: Counter[int], labels: Values) -> Counter[int] | None:
    """Count these labels too. Returns None once they are not a few whole numbers."""
    classes, counts = np.unique(labels.data[np.isfinite(labels.data)], return_counts=True)
    if len(classes) > MAX_CLASSES or (classes % 1).any() or (abs(classes * 1.0) > 2**53).any():
        return None
    seen.update(dict(zip(map(int, classes), counts.tolist(), strict=True)))
    return seen if len(seen) <= MAX_CLASSES else None


@kernel
def _observe(lengths: CountTable, seen: IntTable) -> None:
    for feature in range(len(lengths)):
        present, least, most = 0, seen[feature, _LEAST], seen[feature, _MOST]
        for row in range(lengths.shape[1]):
            length = lengths[feature, row]
            present += length != ABSENT
            least = min(least, length & _LOW_HALF)  # unsigned, ABSENT is larger than any length
            most = max(most, length)
        seen[feature, _COUNT] += present
        seen[feature, _LEAST], seen[feature, _MOST] = least, most


@kernel
def _add_ints(values: Ints, edges: Ints, seen: IntTable, totals: OutDoubles) -> None:
    for feature in range(len(edges) - 1):
        least, most = seen[feature, _LEAST], seen[feature, _MOST]
        high = low = 0  # summed in halves, which cannot overflow
        for at in range(edges[feature], edges[feature + 1]):
            value = values[np.uintp(at)]
            least, most = min(least, value), max(most, value)
            high, low = high + (value >> 32), low + (value & _LOW_HALF)
        seen[feature, _COUNT] += edges[feature + 1] - edges[feature]
        seen[feature, _LEAST], seen[feature, _MOST] = least, most
        totals[feature] += high * 2.0**32 + low


@kernel
def _add_floats(
    values: Floats, edges: Ints, seen: IntTable, totals: OutDoubles, ranges: OutDoubles
) -> None:
    """Add to the statistics. `ranges` holds each feature's least value and then its largest."""
    for feature in range(len(edges) - 1):
        least, most = ranges[2 * feature], ranges[2 * feature + 1]
        total, finite = 0.0, 0
        for at in range(edges[feature], edges[feature + 1]):
            value = np.float64(values[np.uintp(at)])
            if not least <= value <= most:
                if not math.isfinite(value):
                    seen[feature, _NAN if math.isnan(value) else _INFINITE] += 1
                    continue
                least, most = min(least, value), max(most, value)
            total, finite = total + value, finite + 1
        seen[feature, _COUNT] += finite
        totals[feature] += total
        ranges[2 * feature], ranges[2 * feature + 1] = least, most
