"""Types for JSON values, and fitting values to types. This runs in Python, on few rows."""

import json
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.inputs.text import numerals
from pyspark_tfrecords.inputs.text.number_types import (
    TooLargeError,
    fits_no_type,
    observed_numbers,
    too_large,
)
from pyspark_tfrecords.schema.columns import FLOATS, INTEGERS, MAX_DEPTH, Column
from pyspark_tfrecords.schema.widening import Observed

MAX_KEYS = 10_000
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."
# Any escape, or a pair of surrogates. The group is a surrogate that stands alone.
_ESCAPE = re.compile(rb"\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)|\\.", re.I)
_NAMES = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
}


class BadValueError(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        repeated = next(key for key, kept in zip(keys, [*found, None], strict=False) if key != kept)
        raise BadValueError(f'the key "{repeated}" stands twice in one object. Remove one.')
    return found


def _finite(text: str) -> float:
    """Parse a float, clamped to a double's range so that it is later refused as too large."""
    return max(-sys.float_info.max, min(float(text), sys.float_info.max))


def parse_object(text: bytes) -> dict[str, Any]:
    if half := next(filter(None, _ESCAPE.findall(text)), None):
        raise BadValueError(
            f"{half.decode()} is half of a surrogate pair, and so no character. Remove it."
        )
    try:
        value = json.loads(text.decode(), object_pairs_hook=_unique, parse_float=_finite)
    except RecursionError:
        raise BadValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise BadValueError(
            f"it is not JSON: {str(error).replace('line 1 column', 'column')}."
        ) from None
    if not isinstance(value, dict):
        raise BadValueError(
            f"it is {_NAMES.get(type(value), 'null')}, and a row must be an object."
        )
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        inside = (v.values() if isinstance(v, dict) else v for v in level)
        if not (level := [v for items in inside for v in items if isinstance(v, dict | list)]):
            return value
    raise BadValueError(_TOO_DEEP)


@dataclass
class Node:
    """The values seen at one path. The first kind wins; rows with another are bad."""

    kind: str | None = None
    traits: int = 0  # of its numbers
    children: dict[str, "Node"] = field(default_factory=dict)

    def add(self, value: Any) -> None:
        if value is None:
            return
        self.kind = self.kind or _NAMES[type(value)]
        is_settled = isinstance(value, float) and self.traits & numerals.FRACTION  # it stays float
        if is_settled or self.kind != _NAMES[type(value)]:
            return
        if self.kind == "a number":
            text = repr(value + 1 if value == -(2**63) else value)  # int64 holds it, unlike 2^63
            self.traits |= numerals.traits_of(np.frombuffer(text.encode(), np.uint8))
        elif isinstance(value, list):
            element = self.children.setdefault("element", Node())
            for item in value:
                element.add(item)
        elif isinstance(value, dict):
            for key, item in value.items():
                self.children.setdefault(key, Node()).add(item)

    def merge(self, later: "Node") -> None:
        self.kind = self.kind or later.kind
        if self.kind == later.kind:
            self.traits |= later.traits
            for key, child in later.children.items():
                self.children.setdefault(key, Node()).merge(child)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    @property
    def needs_pin(self) -> bool:
        """Whether no type holds its numbers exactly. Text does hold integers beyond int64."""
        return fits_no_type(self.traits & ~numerals.HUGE_INTEGER)

    def count(self) -> int:
        return sum(child.count() for child in self.children.values()) or 1

    def check_size(self, pinned: set[str]) -> None:
        for name in pinned & self.children.keys():
            self.children[name] = Node()
        if self.count() > MAX_KEYS:
            name = max(self.children, key=lambda key: self.children[key].count())
            raise SchemaError(
                f"the objects have more than {MAX_KEYS:,} different keys. If one field's keys are "
                f'data, read it as a map: --input-schema "`{name}` map<string, double>".'
            )

    def observed(self) -> Observed:
        inner = {key: child.observed() for key, child in self.children.items()}
        if self.kind == "an array":
            return Observed("array", element=inner["element"])
        if self.kind == "a number":
            as_text = fits_no_type(self.traits) and not self.needs_pin  # so that ids stay exact
            return Observed("string") if as_text else observed_numbers(self.traits)
        types = {None: "null", "an object": "struct", "a string": "string"}
        return Observed(types.get(self.kind, "bool"), self.kind is not None, fields=inner)

    def as_parsed(self, column: Column) -> Column:
        """`column` as Arrow is to parse it: with doubles wherever floats are written or wanted."""
        if column.type in FLOATS or (column.type == "int64" and self.traits & numerals.AS_FLOAT):
            return replace(column, type="float64")
        inner = (self.children.get(c.name, Node()).as_parsed(c) for c in column.children)
        return replace(column, children=tuple(inner))


def fit(value: Any, column: Column, path: str, lenient: bool) -> Any:
    """The value as Arrow wants it for `column`. A pinned type is `lenient`: "7" is a number."""
    if value is None:
        return None
    kind = column.type
    if kind == "array" and isinstance(value, list):
        return [fit(item, column.children[0], path, lenient) for item in value]
    if kind == "map" and isinstance(value, dict):
        return [(key, fit(item, column.children[1], path, lenient)) for key, item in value.items()]
    if kind == "struct" and isinstance(value, dict):
        return {
            c.name: fit(value.get(c.name), c, f"{path}.{c.name}", lenient) for c in column.children
        }
    try:
        return _fit_scalar(value, kind, lenient)
    except TooLargeError:
        raise BadValueError(too_large(path)) from None
    except (ValueError, OverflowError, TypeError):
        shown = json.dumps(value)[:80]
        remedy = (
            "" if lenient else " Earlier rows set that type; choose another with --input-schema."
        )
        raise BadValueError(
            f'"{path}" is {shown}, not of type {column.describe()}.{remedy}'
        ) from None


def _fit_scalar(value: Any, kind: str, lenient: bool) -> Any:
    is_number = type(value) in (int, float) or (lenient and isinstance(value, str))
    if kind in ("string", "binary"):
        if isinstance(value, str):
            return value.encode()
        if lenient:
            return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    elif kind in FLOATS and is_number:
        if (
            abs(number := float(value)) >= numerals.FLOAT32_LIMIT
            and "inf" not in str(value).lower()
        ):
            raise TooLargeError
        return number
    elif kind in INTEGERS and is_number:
        if isinstance(value, float) and math.isnan(value):
            return None
        exact = not isinstance(value, float) or (value == math.floor(value) and abs(value) <= 2**53)
        if exact and np.iinfo(kind).min <= int(value) <= np.iinfo(kind).max:
            return int(value)
    elif kind == "bool" and isinstance(value, bool):
        return value
    elif kind == "date":
        return date.fromisoformat(value)
    elif kind == "timestamp":
        moment = datetime.fromisoformat(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(value)
