"""Random Arrow tables, each with the features that the type table says it must become."""

import datetime as dt
import decimal
import math
import struct
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

EPOCH = dt.datetime(1970, 1, 1)


class Leaf(NamedTuple):
    arrow: pa.DataType
    values: st.SearchStrategy
    convert: Any


def nearest_float32(value):
    guess = np.float32(float(value))
    candidates = [np.nextafter(guess, np.float32(side)) for side in (-np.inf, np.inf)] + [guess]

    def distance_then_evenness(candidate):
        return abs(Fraction(float(candidate)) - Fraction(value)), candidate.view(np.uint32) & 1

    return float(min(candidates, key=distance_then_evenness))


def _integers(name):
    info = np.iinfo(name)
    return Leaf(pa.type_for_alias(name), st.integers(info.min, min(info.max, 2**63 - 1)), int)


def _decimals(precision, scale, convert):
    limit = min(10**precision - 1, 2**63 - 1 if scale == 0 else math.inf)
    values = st.integers(-limit, limit).map(lambda n: decimal.Decimal(f"{n}e-{scale}"))
    return Leaf(
        pa.decimal128(precision, scale), values.filter(_may_round) if scale else values, convert
    )


def _may_round(value):
    """A column of whole numbers that float32 changes is refused."""
    return value != int(value) or abs(value) <= 2**24


_FINITE = st.floats(-3e38, 3e38).map(lambda v: v if _may_round(v) else float(np.float32(v)))
_DOUBLES = _FINITE | st.sampled_from([math.inf, -math.inf, math.nan])
LEAVES = [
    *map(_integers, ("int8", "int16", "int32", "int64", "uint8", "uint32", "uint64")),
    Leaf(pa.bool_(), st.booleans(), int),
    Leaf(pa.float32(), st.floats(width=32), float),
    Leaf(pa.float64(), _DOUBLES, lambda value: float(np.float32(value))),
    _decimals(20, 0, int),
    _decimals(10, 2, nearest_float32),
    _decimals(38, 18, nearest_float32),
    Leaf(pa.string(), st.text(max_size=200), str.encode),
    Leaf(pa.large_string(), st.text(max_size=5), str.encode),
    Leaf(pa.binary(), st.binary(max_size=300), bytes),
    Leaf(pa.date32(), st.dates(), lambda value: (value - EPOCH.date()).days),
    Leaf(pa.timestamp("us"), st.datetimes(), lambda v: (v - EPOCH) // dt.timedelta(microseconds=1)),
]
NAMES = st.text("abé_ ", min_size=1, max_size=3) | st.just("n" * 140)


def _types(arrays_left, depth=0):
    """A Leaf, ("array", list type, element), ("map", key, value) or ("struct", {name: type})."""
    options = [st.sampled_from(LEAVES)] * 2
    if depth < 3:
        fields = st.deferred(lambda: _types(arrays_left, depth + 1))
        options.append(
            st.tuples(st.just("struct"), st.dictionaries(NAMES, fields, min_size=1, max_size=3))
        )
    if arrays_left and depth < 3:
        inner = st.deferred(lambda: _types(arrays_left - 1, depth + 1))
        options.append(
            st.tuples(st.just("array"), st.sampled_from([pa.list_, pa.large_list]), inner)
        )
        options.append(st.tuples(st.just("map"), st.sampled_from([LEAVES[3], LEAVES[13]]), inner))
    return st.one_of(options)


def _arrow(kind):
    match kind:
        case Leaf():
            return kind.arrow
        case ("array", make, element):
            return make(_arrow(element))
        case ("map", key, value):
            return pa.map_(_arrow(key), _arrow(value))
    return pa.struct((name, _arrow(field)) for name, field in kind[1].items())


def _values(kind, nullable):
    match kind:
        case Leaf():
            values = kind.values
        case ("array", _, element):
            values = st.lists(_values(element, False), max_size=4)
        case ("map", key, value):
            values = st.lists(st.tuples(key.values, _values(value, False)), max_size=3)
        case _:
            values = st.fixed_dictionaries({n: _values(f, nullable) for n, f in kind[1].items()})
    return st.one_of(values, values, st.none()) if nullable else values


def _leaves(kind, name):
    """Each feature's name, and a function from a cell to its (nested) values."""
    if isinstance(kind, Leaf):
        yield name, kind.convert
    elif kind[0] == "array":
        for leaf, get in _leaves(kind[2], name):
            yield leaf, lambda cell, get=get: [get(item) for item in cell]
    elif kind[0] == "map":
        for side, part in enumerate(("key", "value")):
            for leaf, get in _leaves(kind[1 + side], f"{name}.{part}"):
                yield leaf, lambda cell, get=get, side=side: [get(entry[side]) for entry in cell]
    else:
        for field, inner in kind[1].items():
            for leaf, get in _leaves(inner, f"{name}.{field}"):
                yield leaf, lambda cell, get=get, f=field: None if cell[f] is None else get(cell[f])


@st.composite
def tables(draw, max_arrays):
    """A sliced, chunked table, and for each of its rows a dict from feature name to values."""
    kinds = draw(st.dictionaries(NAMES, _types(max_arrays), min_size=1, max_size=4))
    count, skipped = draw(st.integers(1, 8)), draw(st.integers(0, 2))
    columns, rows = {}, [{} for _ in range(count)]
    for name, kind in kinds.items():
        size = count + skipped
        cells = draw(st.lists(_values(kind, True), min_size=size, max_size=size))
        array = pa.array(cells, _arrow(kind))
        if kind is LEAVES[13] and draw(st.booleans()):
            array = array.dictionary_encode()
        cut = draw(st.integers(skipped, size))
        columns[name] = pa.chunked_array([array[skipped:cut], array[cut:]])
        for row, cell in zip(rows, cells[skipped:], strict=True):
            for leaf, get in _leaves(kind, name) if cell is not None else ():
                if (value := get(cell)) is not None:
                    row[leaf] = value if isinstance(value, list) else [value]
    return pa.table(columns), rows


def by_bits(value):
    """Makes -0.0 differ from 0.0 and from 0, and NaN equal NaN."""
    if isinstance(value, dict):
        return {key: by_bits(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [by_bits(item) for item in value]
    if isinstance(value, float):
        return "nan" if math.isnan(value) else struct.pack("<d", value).hex()
    return value
