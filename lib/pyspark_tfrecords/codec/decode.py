"""Records to feature values, from the cells that `scan` has found and checked.

As in `encode`, all features of a kind are filled into one pool, so that a run takes one call.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.codec.framing import FOOTER, HEADER, OVERHEAD, DamagedError, Frames
from pyspark_tfrecords.codec.scanner import (
    KIND,
    LENGTH,
    START,
    STOP,
    UNSIGNED,
    Cells,
    Key,
    Scanner,
    holds_values,
    survey_feature,
)
from pyspark_tfrecords.codec.survey import KIND_NAMES, key_of
from pyspark_tfrecords.codec.values import (
    ABSENT,
    NO_COUNTS,
    TILE_ROWS,
    Values,
    most_rows,
    offsets_of,
)
from pyspark_tfrecords.codec.wire import (
    BYTES,
    DELIMITED,
    FIELD_1,
    FLOAT,
    INT64,
    KIND_CODES,
    NO_KIND,
    SHORT_LIST_HEADER,
    get_field,
    short_list_kind,
    take_varint,
)
from pyspark_tfrecords.jit.intrinsics import copy, load32, store32
from pyspark_tfrecords.jit.kernels import (
    Bytes,
    Counts,
    CountTable,
    Ints,
    IntTable,
    OutBytes,
    OutCounts,
    OutInts,
    helper,
    kernel,
)
from pyspark_tfrecords.schema.features import Feature, Layout

_TEXT, _STEPS = 0, 4  # in a table with a row for each pool; the other three rows are the kinds
_POOLS = 5
_Pools = tuple[OutBytes, OutCounts, OutBytes, OutInts]  # text, sizes, floats, ints


class MisfitError(DamagedError):
    """A sound record that does not fit the schema that it is read with."""

    remedy = "Check the schema against `tfrecords describe`."


class Decoder:
    def __init__(self, layout: Layout, *, is_stated: bool = False) -> None:
        """With `is_stated`, the layout is a user's, who may confuse lists and feature lists."""
        self._record_type, self._features = layout.record_type, layout.features
        keys = list(map(key_of, layout.features))
        namesakes = [Key(key.name, not key.is_sequence) for key in keys if is_stated]
        self._scanner = Scanner(keys + namesakes)
        self._kinds = np.array([KIND_CODES[f.kind] for f in layout.features], np.int32)
        self._is_sequence = np.array([f.shape == "sequence" for f in layout.features], np.int32)
        self._is_scalar = np.array([f.shape == "scalar" for f in layout.features], np.int32)

    def runs(self, stream: Iterable[Frames]) -> Iterator[Frames]:
        """The same records, in runs that are small enough to decode at once."""
        step = most_rows(len(self._scanner.keys))
        return (f.slice(start, start + step) for f in stream for start in range(0, len(f), step))

    def decode(self, frames: Frames) -> list[Values]:
        if self._record_type == "ByteArray":
            return [_record_bytes(frames)] * len(self._features)
        found = self._scanner.cells(frames)
        cells, namesakes = found[: len(self._features)], found[len(self._features) :]
        if len(namesakes):
            self._check_sections(cells, namesakes, frames.first)
        lengths = np.empty(cells.shape[:2], np.int32)
        needs = np.zeros((_POOLS, len(cells)), np.int64)
        flags = self._kinds, self._is_sequence
        feature, record = _count(frames.data, cells, *flags, self._is_scalar, lengths, needs)
        if feature >= 0:
            cause = _misfit(self._features[feature], *cells[feature, record, KIND:].tolist())
            raise MisfitError(cause, frames.first + record)
        totals, starts = needs.sum(axis=1), needs.cumsum(axis=1) - needs
        text, sizes = np.empty(totals[_TEXT], np.uint8), np.empty(totals[BYTES], np.int32)
        floats, ints = np.empty(totals[FLOAT], np.float32), np.empty(totals[INT64], np.int64)
        steps = np.empty(totals[_STEPS], np.int32)
        ends = starts.copy()
        _fill(frames.data, cells, *flags, text, sizes, floats.view(np.uint8), ints, steps, ends)
        return list(self._share_out(lengths, (text, sizes, floats, ints, steps), starts, ends))

    def _check_sections(self, cells: Cells, namesakes: Cells, first: int) -> None:
        missed = (cells[:, :, LENGTH] == ABSENT) & (namesakes[:, :, LENGTH] != ABSENT)
        if missed.any():
            record, position = np.argwhere(missed.T)[0].tolist()
            feature = self._features[position]
            cause = "is a feature list, which only an array of arrays can hold"
            if feature.shape == "sequence":
                cause = "is not a feature list, so it cannot be read as an array of arrays"
            raise MisfitError(f'feature "{feature.name}" {cause}', first + record)

    def _share_out(
        self, lengths: CountTable, pools: Sequence[NDArray[Any]], starts: IntTable, ends: IntTable
    ) -> Iterator[Values]:
        spans = zip(self._kinds.tolist(), starts.T.tolist(), ends.T.tolist(), strict=True)
        for number, (kind, start, stop) in enumerate(spans):
            data = _TEXT if kind == BYTES else kind
            yield Values(
                lengths[number],
                pools[data][start[data] : stop[data]],
                pools[BYTES][start[BYTES] : stop[BYTES]] if kind == BYTES else NO_COUNTS,
                pools[_STEPS][start[_STEPS] : stop[_STEPS]] if len(pools[_STEPS]) else NO_COUNTS,
            )


def _misfit(feature: Feature, kind: int, length: int) -> str:
    found = KIND_NAMES.get(kind, "several kinds")
    if found != feature.kind:
        return f'feature "{feature.name}" holds {found}, not {feature.kind}'
    return f'feature "{feature.name}" holds {length} values, where the schema has room for one'


def _record_bytes(frames: Frames) -> Values:
    sizes = (np.diff(frames.edges) - OVERHEAD).astype(np.int32)
    text = np.empty(sizes.sum(dtype=np.int64), np.uint8)
    _unframe(frames.data, frames.edges, offsets_of(sizes), text)
    return Values(np.ones(len(frames), np.int32), text, sizes)


@kernel
def _unframe(data: Bytes, edges: Ints, offsets: Ints, text: OutBytes) -> None:
    for row in range(len(edges) - 1):
        start = edges[row] + HEADER
        copy(text, offsets[row], data, start, edges[row + 1] - FOOTER - start)


@kernel
def _count(
    data: Bytes,
    cells: Cells,
    kinds: Counts,
    is_sequence: Counts,
    is_scalar: Counts,
    lengths: CountTable,
    needs: IntTable,
) -> tuple[int, int]:
    """Size the pools; for text, generously. Returns the first misfit's feature and record, or -1.

    A scalar with an empty list counts as absent, and the kind of an empty list does not matter.
    """
    for feature in range(len(cells)):
        values = span = steps = 0
        for record in range(cells.shape[1]):
            kind, length = cells[feature, record, KIND], cells[feature, record, LENGTH]
            lengths[feature, record] = ABSENT if is_scalar[feature] and not length else length
            if length <= 0:
                continue
            is_other = kind != kinds[feature] and kind != NO_KIND
            if (is_other and not is_sequence[feature]) or (is_scalar[feature] and length > 1):
                return feature, record
            at, end = (
                cells[feature, record, START] & UNSIGNED,
                cells[feature, record, STOP] & UNSIGNED,
            )
            span += end - at
            if not is_sequence[feature]:
                values += length
                continue
            steps += length
            while at < end:
                tag, start, at = get_field(data, at, end)
                if tag == FIELD_1:
                    count = survey_feature(data, start, at)[1]
                    if is_other and count:
                        return feature, record
                    values += count
        needs[kinds[feature], feature], needs[_STEPS, feature] = values, steps
        needs[_TEXT, feature] = span if kinds[feature] == BYTES else 0
    return -1, -1


@helper
def _read_values(
    data: Bytes, at: int, end: int, kind: int, pools: _Pools, value: int, text_at: int
) -> tuple[int, int]:
    """Append one string, or packed numbers, to the pool of its kind."""
    text, sizes, floats, ints = pools
    size = end - at
    if kind == INT64:
        while at < end:
            ints[np.uintp(value)], at = take_varint(data, at)
            value += 1
        return value, text_at
    if kind == BYTES:
        copy(text, text_at, data, at, size)
        sizes[np.uintp(value)] = size
        return value + 1, text_at + size
    if size == 4:
        store32(floats, 4 * value, load32(data, at))
    else:
        copy(floats, 4 * value, data, at, size)
    return value + (size >> 2), text_at


@helper
def _read_feature(
    data: Bytes, at: int, end: int, kind: int, pools: _Pools, value: int, text_at: int
) -> tuple[int, int]:
    """Append a Feature's values. Returns the positions after them, in their pool and the text."""
    if short_list_kind(data, at, end) == kind:
        return _read_values(data, at + SHORT_LIST_HEADER, end, kind, pools, value, text_at)
    while at < end:
        tag, inner, at = get_field(data, at, end)
        while tag == kind << 3 | DELIMITED and inner < at:
            field, start, inner = get_field(data, inner, at)
            if holds_values(kind, field):
                value, text_at = _read_values(data, start, inner, kind, pools, value, text_at)
    return value, text_at


@helper
def _read_sequence(
    data: Bytes,
    at: int,
    end: int,
    kind: int,
    pools: _Pools,
    steps: OutCounts,
    cursors: tuple[int, int, int],
) -> tuple[int, int, int]:
    value, text_at, step = cursors
    while at < end:
        tag, start, at = get_field(data, at, end)
        if tag == FIELD_1:
            _, steps[step], start = survey_feature(data, start, at)
            value, text_at = _read_feature(data, start, at, kind, pools, value, text_at)
            step += 1
    return value, text_at, step


@kernel
def _fill(
    data: Bytes,
    cells: Cells,
    kinds: Counts,
    is_sequence: Counts,
    text: OutBytes,
    sizes: OutCounts,
    floats: OutBytes,
    ints: OutInts,
    steps: OutCounts,
    ends: IntTable,
) -> None:
    """Copy values into the pools, moving `ends[pool, feature]` on from each feature's start."""
    pools = text, sizes, floats, ints
    for first in range(0, cells.shape[1], TILE_ROWS):
        for feature in range(len(cells)):
            kind = kinds[feature]
            value, text_at, step = ends[kind, feature], ends[_TEXT, feature], ends[_STEPS, feature]
            for record in range(first, min(first + TILE_ROWS, cells.shape[1])):
                if cells[feature, record, LENGTH] <= 0:
                    continue
                at = cells[feature, record, START] & UNSIGNED
                end = cells[feature, record, STOP] & UNSIGNED
                if is_sequence[feature]:
                    cursors = value, text_at, step
                    value, text_at, step = _read_sequence(
                        data, at, end, kind, pools, steps, cursors
                    )
                else:
                    value, text_at = _read_feature(data, at, end, kind, pools, value, text_at)
            ends[kind, feature], ends[_TEXT, feature], ends[_STEPS, feature] = value, text_at, step
