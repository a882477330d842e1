"""Types for JSON values, and fitting values to types. This runs in Python, on few rows."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.records.columns import FLOATS, INTEGERS, MAX_DEPTH, Column
from pyspark_tfrecords.records.features import kind_of

MAX_KEYS = 10_000
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."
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


def parse_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text.decode(), object_pairs_hook=_unique)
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
    fractions: bool = False
    large: bool = False  # an integer that float32 may not hold
    huge: bool = False  # an integer that int64 does not hold
    children: dict[str, "Node"] = field(default_factory=dict)

    def add(self, value: Any) -> None:
        if value is None:
            return
        self.kind = self.kind or _NAMES[type(value)]
        if self.kind != _NAMES[type(value)]:
            return
        self.fractions |= isinstance(value, float)
        if type(value) is int:
            self.large |= abs(value) > 2**24
            self.huge |= not -(2**63) <= value < 2**63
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
            self.fractions |= later.fractions
            self.large |= later.large
            self.huge |= later.huge
            for key, child in later.children.items():
                self.children.setdefault(key, Node()).merge(child)

    def has_huge(self) -> bool:
        return self.huge or any(child.has_huge() for child in self.children.values())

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

    def column(self, name: str, stored: Column | None) -> Column:
        """`stored` is the column in the dataset being appended to; it is adopted where exact."""
        if self.kind is None:
            return stored or Column(name, "null")
        if self.kind in ("an array", "an object"):
            kind = "array" if self.kind == "an array" else "struct"
            before = {c.name: c for c in stored.children} if stored and stored.type == kind else {}
            nodes = dict.fromkeys(before, Node()) | self.children
            return Column(name, kind, tuple(n.column(k, before.get(k)) for k, n in nodes.items()))
        if self.kind != "a number":
            return Column(name, "string" if self.kind == "a string" else "bool")
        was_float = stored is not None and kind_of(stored) == "float"
        if self.fractions or (was_float and not self.large):
            return Column(name, "float64")
        return Column(name, "string" if self.huge else "int64")  # ids past int64 stay exact as text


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
        return float(value)
    elif kind in INTEGERS and is_number:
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
