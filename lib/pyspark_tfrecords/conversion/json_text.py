"""Arrow rows as JSON text, a column at a time. docs/maintenance.md says how each type is spelt."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.codec.arrow.arrays import arrow_array, numbers
from pyspark_tfrecords.codec.arrow.convert import strings
from pyspark_tfrecords.codec.arrow.flatten import as_list
from pyspark_tfrecords.codec.values import offsets_of

_TEXT = pa.large_string()  # a batch's text may pass 2 GiB where its values do not


def json_lines(batch: pa.RecordBatch) -> Any:
    """The rows' text as bytes in a NumPy array, with a line for each."""
    return strings(_join(*_members(batch.schema.names, batch.columns), "}\n"))[0]


def _join(*parts: Any) -> pa.Array:
    """Each row's parts end to end. A row is null if a part is."""
    texts = (pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*texts)


def _members(names: Sequence[str], arrays: Sequence[pa.Array]) -> list[Any]:
    parts: list[Any] = []
    for name, array in zip(names, arrays, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", _values(array)]
    return parts


def _values(array: pa.Array) -> pa.Array:
    if array.null_count == len(array):
        return pa.repeat(pa.scalar("null", _TEXT), len(array))
    text = _spelt(array)
    return (
        pc.if_else(array.is_valid(), text, pa.scalar("null", _TEXT)) if array.null_count else text
    )


def _spelt(array: pa.Array) -> pa.Array:
    """The text of each value that is not null."""
    arrow = array.type
    if pa.types.is_struct(arrow):
        return _join(*_members([field.name for field in arrow], array.flatten()), "}")
    if pa.types.is_map(arrow):
        return _map(array)
    if pa.types.is_list(arrow):
        return _join("[", _listed(array, _values(array.flatten())), "]")
    if pa.types.is_string(arrow) or pa.types.is_binary(arrow):
        return _quoted(array)
    if pa.types.is_floating(arrow):
        return _floats(array)
    if pa.types.is_timestamp(arrow):
        plain = pc.replace_substring(array.cast(pa.timestamp("us")).cast(_TEXT), " ", "T")
        return _join('"', plain, 'Z"' if arrow.tz else '"')
    if pa.types.is_decimal(arrow):  # pyarrow 15 spells a small one as 1.E-8
        return pc.replace_substring(array.cast(_TEXT), ".E", "E")
    return _join('"', array.cast(_TEXT), '"') if pa.types.is_date(arrow) else array.cast(_TEXT)


def _listed(lists: pa.Array, items: pa.Array) -> pa.Array:
    offsets = offsets_of(numbers(pc.list_value_length(lists).fill_null(0)))
    joined = pa.LargeListArray.from_arrays(arrow_array(offsets), items)
    return pc.binary_join(joined, pa.scalar(",", _TEXT))


def _map(array: pa.Array) -> pa.Array:
    lists, key_type = as_list(array), array.type.key_type
    if not (pa.types.is_string(key_type) or pa.types.is_integer(key_type)):
        return _spelt(lists)
    keys, values = lists.flatten().flatten()
    return _join(
        "{", _listed(lists, _join(_values(keys.cast(pa.string())), ":", _values(values))), "}"
    )


def _floats(array: pa.Array) -> pa.Array:
    values = numbers(array)
    if values.dtype == np.float16:
        values = values.astype(np.float32)
    text = arrow_array(values).cast(_TEXT)
    # A whole number keeps its point, or a reader would take the column for one of integers.
    with np.errstate(invalid="ignore"):
        is_whole = values == np.floor(values)
    if is_whole.any():
        is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = _join(text, pc.if_else(is_bare, pa.scalar(".0", _TEXT), pa.scalar("", _TEXT)))
    if not np.isfinite(values).all():
        for marks, word in (
            (np.isnan, "NaN"),
            (np.isposinf, "Infinity"),
            (np.isneginf, "-Infinity"),
        ):
            text = pc.if_else(pa.array(marks(values)), pa.scalar(f'"{word}"', _TEXT), text)
    return text


def _quoted(array: pa.Array) -> pa.Array:
    raw = array.cast(pa.large_binary())
    try:
        text = raw.cast(_TEXT)
    except pa.ArrowInvalid:
        return pa.array(map(_one_by_one, raw.to_pylist()), _TEXT)
    data = strings(raw)[0]
    for code in np.unique(data[(data < 0x20) | (data == ord('"')) | (data == ord("\\"))])[::-1]:
        text = pc.replace_substring(text, chr(code), json.dumps(chr(code))[1:-1])  # backslash first
    return _join('"', text, '"')


def _one_by_one(value: bytes | None) -> str:
    try:
        return json.dumps((value or b"").decode(), ensure_ascii=False)
    except UnicodeDecodeError:
        return '{"base64":"' + base64.b64encode(value or b"").decode() + '"}'
