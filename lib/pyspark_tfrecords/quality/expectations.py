"""Schema files: what a dataset's features must be like, in TOML that people edit."""

import json
import math
import tomllib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from pyspark_tfrecords.codec.wire import KIND_CODES, NO_KIND
from pyspark_tfrecords.errors import UsageError, suggest
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.schema.features import Feature, Kind
from pyspark_tfrecords.storage.location import Location

_PREAMBLE = """\
# What the features must be like. Remove a line to drop its rule; uncomment one to add it.
# Commented values are those that were seen. Bounds are inclusive.

allow_other_features = false
"""


class Expectation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind | None = None
    min_presence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None  # the share of rows
    min_length: int | None = None
    max_length: int | None = None
    min: int | float | None = None
    max: int | float | None = None
    finite: bool = False  # no NaN and no infinity


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    features: dict[str, Expectation]
    allow_other_features: bool = False


class Bounds(NamedTuple):
    """A feature's kind, presence and lengths: those that are allowed, or those that were seen.

    Each field is a number, or an array of them, so one rule serves a dataset and each record.
    """

    kind: Any  # its code on the wire; NO_KIND fits any other
    present: Any  # records that have it
    min_length: Any
    max_length: Any

    def broken_by(self, seen: "Bounds") -> "Bounds":
        """For each field, whether what was seen is outside these bounds."""
        return Bounds(
            (seen.kind != self.kind) & (seen.kind != NO_KIND) & (self.kind != NO_KIND),
            seen.present < self.present,
            (seen.min_length < self.min_length) & (seen.present > 0),
            seen.max_length > self.max_length,
        )

    @classmethod
    def of(cls, feature: Feature) -> "Bounds":
        return cls(
            KIND_CODES[feature.kind], feature.present, feature.min_length, feature.max_length
        )


def read_schema(file: Location) -> Schema:
    try:
        return msgspec.convert(tomllib.loads(file.read().decode("utf-8-sig")), Schema)
    except FileNotFoundError:
        raise UsageError(f"the schema file {file} does not exist. Check the path.") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        unknown = str(error).partition("unknown field `")[2].partition("`")[0]
        known = (*Expectation.__struct_fields__, *Schema.__struct_fields__)
        advice = suggest(unknown, known) if unknown else "`describe --write-schema` makes one."
        raise UsageError(f"{file} is not a schema file: {error}. {advice}") from None


def schema_text(features: Sequence[Feature], rows: int) -> str:
    """A schema file for these features. What merely happened to be so is commented out."""
    sections = [_PREAMBLE]
    for feature in features:
        share, seen = feature.present / max(rows, 1), feature.statistics
        loose = "" if feature.min_length == feature.max_length > 0 else "# "
        name = json.dumps(feature.name, ensure_ascii=False).replace("\x7f", "\\u007f")
        lines = [
            f"[features.{name}]",
            f'kind = "{feature.kind}"',
            f"{'' if share == 1 else '# '}min_presence = {int(share * 1000) / 1000}",
            f"{loose}min_length = {feature.min_length}",
            f"{loose}max_length = {feature.max_length}",
        ]
        if seen and seen.finite:
            lines += [f"# min = {seen.min}", f"# max = {seen.max}"]
        if seen and feature.kind == "float":
            lines.append(f"{'# ' if seen.nan or seen.infinite else ''}finite = true")
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def schema_problems(schema: Schema, features: Sequence[Feature], rows: int) -> list[Problem]:
    by_name = {feature.name: feature for feature in features}
    problems = [
        Problem("schema", expected, actual, feature=name)
        for name, expectation in schema.features.items()
        for expected, actual in _unmet(expectation, by_name.get(name), rows)
    ]
    others = () if schema.allow_other_features else by_name.keys() - schema.features.keys()
    for name in sorted(others):
        problems.append(Problem("schema", "no such feature", by_name[name].kind, feature=name))
    return problems


def _unmet(rule: Expectation, feature: Feature | None, rows: int) -> Iterator[tuple[str, str]]:
    longest = math.inf if rule.max_length is None else rule.max_length
    kind, least_present = KIND_CODES.get(rule.kind or "", NO_KIND), (rule.min_presence or 0) * rows
    found = Bounds.of(feature) if feature else Bounds(NO_KIND, 0, 0, 0)
    broken = Bounds(kind, least_present, rule.min_length or 0, longest).broken_by(found)
    if broken.present:
        yield f"in {rule.min_presence:.1%} of records", f"in {found.present:,} of {rows:,}"
    elif feature is None and rule.min_presence is None and rows:
        yield "this feature (min_presence = 0 makes it optional)", "absent"
    if feature is None or not feature.present:
        return
    if broken.kind:
        yield f"{rule.kind}", feature.kind
    if broken.min_length:
        yield f"no length below {rule.min_length:,}", f"{feature.min_length:,}"
    if broken.max_length:
        yield f"no length above {rule.max_length:,}", f"{feature.max_length:,}"
    seen = feature.statistics
    if seen and seen.min is not None and seen.max is not None:
        # A bound such as 0.1 means the float32 that 0.1 is stored as.
        least, most = (_as_stored(bound, feature.kind) for bound in (rule.min, rule.max))
        if least is not None and seen.min < least:
            yield f"no value below {least:,}", f"{seen.min:,}"
        if most is not None and seen.max > most:
            yield f"no value above {most:,}", f"{seen.max:,}"
    elif feature.kind == "bytes" and (rule.min, rule.max) != (None, None):
        yield "numbers, which have a min and max", "bytes"
    bounded = rule.min is not None or rule.max is not None
    if seen and ((rule.finite and seen.nan) or ((rule.finite or bounded) and seen.infinite)):
        yield "finite values", f"{seen.nan:,} NaN and {seen.infinite:,} infinite"


def _as_stored(bound: float | None, kind: Kind) -> float | None:
    if bound is None or kind != "float" or abs(bound) > 3e38:
        return bound
    return float(np.float32(bound))
