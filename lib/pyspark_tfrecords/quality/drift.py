"""How a dataset differs from an earlier one, and whether by too much."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from pyspark_tfrecords.options.output import Thresholds
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.statistics import LABEL, Statistics

_RARE_CLASS = 0.001


class DatasetStats(NamedTuple):
    rows: int
    features: Sequence[Feature]
    observed_rows: int  # what the features' observations are of


class Change(msgspec.Struct, frozen=True):
    measure: str
    feature: str | None
    old: str
    new: str
    change: float | None = None  # None for a change of schema, which is always too much
    limit: float | None = None
    too_much: bool = True

    def as_problem(self) -> Problem:
        within = "" if self.limit is None else f", to within {self.limit:.0%}"
        expected = f"{self.measure} {self.old}, as in the baseline{within}"
        return Problem("drift", expected, self.new, feature=self.feature)


def changes(old: DatasetStats, new: DatasetStats, limits: Thresholds) -> list[Change]:
    found = [_measured("rows", None, old.rows, new.rows, old.rows, limits.max_row_change, ",")]
    before, after = ({f.name: f for f in side.features} for side in (old, new))
    for name in before | after:
        a, b = before.get(name), after.get(name)
        if a is None or b is None or _kind(a) != _kind(b):
            found.append(Change("kind", name, _kind(a), _kind(b)))
            continue
        shares = a.present / max(old.observed_rows, 1), b.present / max(new.observed_rows, 1)
        found.append(_measured("presence", name, *shares, 1, limits.max_presence_change, ".2%"))
        if a.statistics and b.statistics:
            found += _value_changes(name, a.statistics, b.statistics, limits)
    return [change for change in found if change.too_much or change.old != change.new]


def _kind(feature: Feature | None) -> str:
    """The kind to compare. Files with no manifest cannot tell a scalar from a list."""
    if feature is None:
        return "absent"
    return f"{feature.kind} sequence" if feature.shape == "sequence" else feature.kind


def _value_changes(name: str, a: Statistics, b: Statistics, limits: Thresholds) -> Iterator[Change]:
    shares = ((s.nan + s.infinite) / max(s.finite + s.nan + s.infinite, 1) for s in (a, b))
    yield _measured(
        "not finite", name, next(shares), next(shares), 1, limits.max_presence_change, ".2%"
    )
    if a.counts and b.counts:
        for label in sorted(a.counts | b.counts):
            old, new = a.counts.get(label, 0) / a.finite, b.counts.get(label, 0) / b.finite
            scale = max(old, _RARE_CLASS)
            yield _measured(
                f"rate of {label}", name, old, new, scale, limits.max_label_change, ".2%"
            )
    elif a.mean is not None and b.mean is not None:
        # The mean of values that lie around zero is next to nothing, so their spread is the scale.
        scale = max(abs(a.mean), min(-(a.min or 0), a.max or 0) / 2)
        limit = limits.max_label_change if name == LABEL else limits.max_mean_change
        yield _measured("mean", name, a.mean, b.mean, scale, limit, ",.6g")


def _measured(
    measure: str, feature: str | None, old: float, new: float, scale: float, limit: float, form: str
) -> Change:
    change = (
        (new - old) / scale if scale else math.copysign(math.inf, new - old) if new != old else 0
    )
    return Change(
        measure, feature, format(old, form), format(new, form), change, limit, abs(change) > limit
    )
