"""Finding the first record that is not as a manifest describes its features."""

from collections.abc import Iterator, Sequence

import numpy as np

from pyspark_tfrecords.codec.scanner import KIND, LENGTH, Cells, Key
from pyspark_tfrecords.codec.survey import KIND_NAMES, name_of
from pyspark_tfrecords.codec.values import ABSENT
from pyspark_tfrecords.quality.expectations import Bounds
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.schema.features import Feature


class RecordChecker:
    """Holds each record to `features`, which were observed in so many `rows`."""

    def __init__(self, features: Sequence[Feature], rows: int) -> None:
        self._features = features
        each = [Bounds.of(f)._replace(present=f.present == rows) for f in features]
        self._bounds = Bounds(*np.array(each, np.int32).reshape(-1, 4).T[:, :, None])

    def problems(self, cells: Cells, keys: Sequence[Key], first: int) -> Iterator[Problem]:
        """The first rows of `cells` are those of the features, and any others are extra keys."""
        kinds, lengths = (cells[: len(self._features), :, part] for part in (KIND, LENGTH))
        seen = Bounds(kinds, lengths != ABSENT, lengths, lengths)
        wrong = np.logical_or.reduce(self._bounds.broken_by(seen))
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            record = int(wrong[row].argmax())
            feature = self._features[row]
            expected = _amount(feature.min_length, feature.max_length, feature.kind)
            actual = _found(*cells[row, record, [KIND, LENGTH]].tolist())
            yield Problem("schema", expected, actual, None, feature.name, first + record)
        for key, extra in zip(
            keys[len(self._features) :], cells[len(self._features) :], strict=True
        ):
            record = int((extra[:, LENGTH] != ABSENT).argmax())
            actual = _found(*extra[record, [KIND, LENGTH]].tolist())
            yield Problem("schema", "no such feature", actual, None, name_of(key), first + record)


def _amount(least: int, most: int, kind: str) -> str:
    return f"{kind} of length {least}" + (f" to {most}" if most != least else "")


def _found(kind: int, length: int) -> str:
    return "absent" if length == ABSENT else _amount(length, length, KIND_NAMES.get(kind, "a list"))
