"""Feature values to framed records: one pass for sizes, one for bytes. `wire` draws the format.

All features of a kind share one pool of values, so that a whole batch takes one call. `cursors`
has a row per feature that says where its values start in each pool.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.codec.arrow.flatten import BadRowsError, FlatBatch
from pyspark_tfrecords.codec.framing import HEADER, MAX_RECORD_BYTES, OVERHEAD, Frames, seal
from pyspark_tfrecords.codec.values import ABSENT, TILE_ROWS, Values, offsets_of, pooled
from pyspark_tfrecords.codec.wire import (
    BYTES,
    DELIMITED,
    FIELD_1,
    FIELD_2,
    FLOAT,
    INT64,
    KIND_CODES,
    field_size,
    put_header,
    put_varint,
    varint_size,
)
from pyspark_tfrecords.jit.intrinsics import copy, load32, load64, store32, store64
from pyspark_tfrecords.jit.kernels import (
    Bytes,
    Counts,
    CountTable,
    Ints,
    IntTable,
    OutBytes,
    OutInts,
    helper,
    kernel,
)
from pyspark_tfrecords.schema.features import Layout

_KIND, _SECTION, _KEY, _KEY_SIZE, _VALUE, _TEXT, _STEP = range(7)  # the columns of `cursors`
_CONTEXT, _SEQUENCES = 0, 1  # the sections of a record; an Example has only the first
_SLACK = 8  # keys and varints are written a word at a time


class Encoder:
    def __init__(self, layout: Layout) -> None:
        self._record_type = layout.record_type
        self._buffer = np.empty(0, np.uint8)
        names = [feature.name.encode() for feature in layout.features]
        self._keys = np.frombuffer(b"".join(names) + bytes(_SLACK), np.uint8)
        self._cursors = np.zeros((len(names), _STEP + 1), np.int64)
        self._cursors[:, _KIND] = [KIND_CODES[feature.kind] for feature in layout.features]
        self._cursors[:, _SECTION] = [feature.shape == "sequence" for feature in layout.features]
        self._cursors[:, _KEY_SIZE] = [len(name) for name in names]
        self._cursors[:, _KEY] = offsets_of(self._cursors[:, _KEY_SIZE])[:-1]

    def encode(self, flat: FlatBatch) -> Frames:
        """Encode the rows. The frames last until the next call, which reuses their memory."""
        if self._record_type == "ByteArray":
            out, edges = self._allocate(flat.values[0].sizes)
            _place(out, edges, flat.values[0].data)
        else:
            out, edges = self._encode_messages(flat.values, flat.lengths)
        seal(out, edges)
        return Frames(out, edges)

    def _encode_messages(self, values: list[Values], lengths: CountTable) -> tuple[OutBytes, Ints]:
        cursors = self._cursors.copy()

        def pool(kind: int | None, part: str, column: int, dtype: Any) -> NDArray[Any]:
            chosen = cursors[:, _SECTION] if kind is None else cursors[:, _KIND] == kind
            members = np.flatnonzero(chosen)
            joined, edges = pooled([getattr(values[member], part) for member in members], dtype)
            cursors[members, column] = edges[:-1]
            return joined

        ints = pool(INT64, "data", _VALUE, np.int64)
        floats = pool(FLOAT, "data", _VALUE, np.float32).view(np.uint8)
        sizes = pool(BYTES, "sizes", _VALUE, np.int32)
        text = pool(BYTES, "data", _TEXT, np.uint8)
        steps = pool(None, "steps", _STEP, np.int32)

        payloads, step_payloads = np.empty(lengths.shape, np.int32), np.empty(len(steps), np.int64)
        sections = np.zeros((1 + (self._record_type == "SequenceExample"), lengths.shape[1]), int)
        records = np.zeros(lengths.shape[1], np.int64)
        _measure(cursors, lengths, steps, ints, sizes, payloads, step_payloads, sections, records)
        out, edges = self._allocate(records)
        pools, measures = (ints, floats, sizes, text), (payloads, step_payloads, sections)
        _write(out, edges[:-1] + HEADER, cursors, self._keys, lengths, steps, *pools, *measures)
        return out, edges

    def _allocate(self, record_sizes: NDArray[Any]) -> tuple[OutBytes, Ints]:
        if len(rows := np.flatnonzero(record_sizes > MAX_RECORD_BYTES)):
            problem = f"a row takes {record_sizes[rows[0]]:,} bytes, over protobuf's limit of 2 GiB"
            raise BadRowsError(rows, (), problem, "Split it over several rows.")
        edges = offsets_of(record_sizes.astype(np.int64) + OVERHEAD)
        if (size := edges[-1] + _SLACK) > len(self._buffer):
            self._buffer = np.empty(size + size // 8, np.uint8)
        return self._buffer[:size], edges


@kernel
def _place(out: OutBytes, edges: Ints, text: Bytes) -> None:
    for row in range(len(edges) - 1):
        size = edges[row + 1] - edges[row] - OVERHEAD
        copy(out, edges[row] + HEADER, text, edges[row] - row * OVERHEAD, size)


@helper
def _payload_size(kind: int, ints: Ints, sizes: Counts, first: int, count: int) -> int:
    """The bytes of `count` values: packed numbers, or strings with a field each."""
    if kind == FLOAT:
        return 4 * count
    size = 0
    if kind == INT64:
        for value in range(first, first + count):
            size += varint_size(ints[np.uintp(value)])
    else:
        for value in range(first, first + count):
            size += field_size(sizes[np.uintp(value)])
    return size


@helper
def _list_size(kind: int, payload: int) -> int:
    return payload if kind == BYTES or payload == 0 else field_size(payload)


@helper
def _feature_size(kind: int, payload: int) -> int:
    return field_size(_list_size(kind, payload))


@kernel
def _measure(
    cursors: IntTable,
    lengths: CountTable,
    steps: Counts,
    ints: Ints,
    sizes: Counts,
    payloads: CountTable,
    step_payloads: OutInts,
    sections: IntTable,
    records: OutInts,
) -> None:
    """Size each record, filling the last four arrays. A sequence's payload is its FeatureList."""
    for feature in range(len(cursors)):
        kind, section = cursors[feature, _KIND], cursors[feature, _SECTION]
        value, step = cursors[feature, _VALUE], cursors[feature, _STEP]
        key_field = field_size(cursors[feature, _KEY_SIZE])
        for row in range(len(records)):
            length = lengths[feature, row]
            if length == ABSENT:
                continue
            if section == _CONTEXT:
                payload = _payload_size(kind, ints, sizes, value, length)
                value += length
                body = _feature_size(kind, payload)
            else:
                body = 0
                for _ in range(length):
                    step_payloads[step] = _payload_size(kind, ints, sizes, value, steps[step])
                    body += field_size(_feature_size(kind, step_payloads[step]))
                    value += steps[step]
                    step += 1
                payload = body
            payloads[feature, row] = payload
            sections[section, row] += field_size(key_field + field_size(body))
    for section in range(len(sections)):
        for row in range(len(records)):
            records[row] += field_size(sections[section, row])


@helper
def _put_key(out: OutBytes, at: int, keys: Bytes, key: int, size: int, body: int) -> int:
    """Begin a map entry, up to where its value of `body` bytes goes."""
    if size + body < 0x80 - 4:  # then each size is one byte
        store32(out, at, FIELD_1 | (size + body + 4) << 8 | FIELD_1 << 16 | size << 24)
        at += 4
    else:
        at = put_header(out, at, FIELD_1, field_size(size) + field_size(body))
        at = put_header(out, at, FIELD_1, size)
    done = 0
    while done < size:
        store64(out, at + done, load64(keys, key + done))
        done += 8
    return put_header(out, at + size, FIELD_2, body)


@helper
def _put_feature(
    out: OutBytes,
    at: int,
    kind: int,
    payload: int,
    pools: tuple[Ints, Bytes, Counts, Bytes],
    first: int,
    count: int,
    text_at: int,
) -> tuple[int, int]:
    """Write a Feature's one field. Returns the positions after it, in `out` and in the text."""
    ints, floats, sizes, text = pools
    at = put_header(out, at, kind << 3 | DELIMITED, _list_size(kind, payload))
    if kind == BYTES:
        for value in range(first, first + count):
            size = sizes[np.uintp(value)]
            at = put_header(out, at, FIELD_1, size)
            copy(out, at, text, text_at, size)
            at += size
            text_at += size
    elif count:
        at = put_header(out, at, FIELD_1, payload)
        if kind == INT64:
            for value in range(first, first + count):
                at = put_varint(out, at, ints[np.uintp(value)])
        else:
            if count == 1:
                store32(out, at, load32(floats, 4 * first))
            else:
                copy(out, at, floats, 4 * first, payload)
            at += payload
    return at, text_at


@kernel
def _write(
    out: OutBytes,
    positions: OutInts,
    cursors: IntTable,
    keys: Bytes,
    lengths: CountTable,
    steps: Counts,
    ints: Ints,
    floats: Bytes,
    sizes: Counts,
    text: Bytes,
    payloads: CountTable,
    step_payloads: Ints,
    sections: IntTable,
) -> None:
    """Write the records, each left to right, so what a wide store clobbers is written later."""
    pools = ints, floats, sizes, text
    for start in range(0, len(positions), TILE_ROWS):
        stop = min(start + TILE_ROWS, len(positions))
        for section in range(len(sections)):
            tag = FIELD_1 if section == _CONTEXT else FIELD_2
            for row in range(start, stop):
                positions[row] = put_header(out, positions[row], tag, sections[section, row])
            for feature in range(len(cursors)):
                if cursors[feature, _SECTION] != section:
                    continue
                kind, step = cursors[feature, _KIND], cursors[feature, _STEP]
                key, key_size = cursors[feature, _KEY], cursors[feature, _KEY_SIZE]
                value, text_at = cursors[feature, _VALUE], cursors[feature, _TEXT]
                for row in range(start, stop):
                    length = lengths[feature, row]
                    if length == ABSENT:
                        continue
                    count, payload = length, payloads[feature, row]
                    body = _feature_size(kind, payload) if section == _CONTEXT else payload
                    at = _put_key(out, positions[row], keys, key, key_size, body)
                    for _ in range(1 if section == _CONTEXT else length):
                        if section == _SEQUENCES:
                            count, payload = steps[step], step_payloads[step]
                            at = put_header(out, at, FIELD_1, _feature_size(kind, payload))
                            step += 1
                        at, text_at = _put_feature(
                            out, at, kind, payload, pools, value, count, text_at
                        )
                        value += count
                    positions[row] = at
                cursors[feature, _VALUE], cursors[feature, _TEXT] = value, text_at
                cursors[feature, _STEP] = step
