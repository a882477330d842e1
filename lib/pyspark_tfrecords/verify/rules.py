"""What each record must hold, and finding the first record that does not."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from pyspark_tfrecords.codec.scanner import KIND, LENGTH, Cells, Key
from pyspark_tfrecords.codec.survey import KIND_NAMES, name_of
from pyspark_tfrecords.codec.values import ABSENT
from pyspark_tfrecords.codec.wire import KIND_CODES, NO_KIND
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.schema.features import Feature


class Rule(msgspec.Struct, frozen=True):
    """A feature of this kind, whose length lies between its `min_length` and `max_length`."""

    feature: Feature
    required: bool


def rules_for(features: Sequence[Feature], rows: int) -> tuple[Rule, ...]:
    return tuple(Rule(feature, feature.present == rows) for feature in features)


class RuleChecker:
    """Takes cells whose first rows are those of the rules, and whose other rows are extra keys."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        limits = [
            (KIND_CODES[r.feature.kind], r.feature.min_length, r.feature.max_length, r.required)
            for r in rules
        ]
        self._kind, self._least, self._most, self._required = (
            np.array(limits, np.int32).reshape(-1, 4).T[:, :, None]
        )

    def problems(self, cells: Cells, keys: Sequence[Key], first: int) -> Iterator[Problem]:
        kinds, lengths = (cells[: len(self._rules), :, part] for part in (KIND, LENGTH))
        wrong = ((kinds != self._kind) & (kinds != NO_KIND)) | (lengths > self._most)
        wrong |= np.where(lengths == ABSENT, self._required != 0, lengths < self._least)
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            record = int(wrong[row].argmax())
            feature = self._rules[row].feature
            expected = _amount(feature.min_length, feature.max_length, feature.kind)
            actual = _found(*cells[row, record, [KIND, LENGTH]].tolist())
            yield Problem("schema", expected, actual, None, feature.name, first + record)
        for key, extra in zip(keys[len(self._rules) :], cells[len(self._rules) :], strict=True):
            record = int((extra[:, LENGTH] != ABSENT).argmax())
            actual = _found(*extra[record, [KIND, LENGTH]].tolist())
            yield Problem("schema", "no such feature", actual, None, name_of(key), first + record)


def _amount(least: int, most: int, kind: str) -> str:
    return f"{kind} of length {least}" + (f" to {most}" if most != least else "")


def _found(kind: int, length: int) -> str:
    return "absent" if length == ABSENT else _amount(length, length, KIND_NAMES.get(kind, "a list"))
