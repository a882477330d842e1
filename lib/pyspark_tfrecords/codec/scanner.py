"""Finding each feature in each record, without trusting a byte. `wire` draws the format.

The result is a table of cells, one per feature and record. A cell is four int32s:

    | start | stop | kind | length |

`start` and `stop` bound the Feature (or FeatureList) message; they wrap around above 2 GiB and are
read as unsigned. `length` counts its values (or steps), and is ABSENT where there is none.
"""

from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from pyspark_tfrecords.codec.framing import FOOTER, HEADER, DamagedError, Frames
from pyspark_tfrecords.codec.values import ABSENT, most_rows, offsets_of
from pyspark_tfrecords.codec.wire import (
    BYTES,
    CONTINUATION_BITS,
    DELIMITED,
    FIELD_1,
    FIELD_2,
    FIXED32,
    FLOAT,
    INT64,
    MALFORMED,
    NO_KIND,
    SHORT_LIST_HEADER,
    VARINT,
    get_field,
    low_bytes,
    short_list_kind,
)
from pyspark_tfrecords.jit.intrinsics import count_ones, load8, load32, load64
from pyspark_tfrecords.jit.kernels import Bytes, Ints, IntTable, OutInts, helper, kernel
from pyspark_tfrecords.schema.features import MAX_FEATURES

Cells = Annotated[NDArray[np.int32], types.int32[:, :, ::1]]
START, STOP, KIND, LENGTH = range(4)
UNSIGNED = 0xFFFFFFFF
MIXED_KINDS = 4  # the kind of a sequence whose steps disagree

# A lower tag that is not FIELD_1 or FIELD_2 is MALFORMED, or has their numbers with another type.
_FIRST_UNKNOWN_TAG = 3 << 3
_EMPTY_SLOT = -1
_HASH_PRIME = 0x01000193  # FNV-1a


class NotExampleError(DamagedError):
    """A sound record whose bytes are not an Example or SequenceExample."""

    remedy = "Read its bytes with the record type ByteArray."

    @classmethod
    def at(cls, record: int) -> "NotExampleError":
        return cls("it is not an Example or SequenceExample", record)


class Key(NamedTuple):
    name: bytes
    is_sequence: bool


class Scanner:
    def __init__(self, keys: Iterable[Key] = ()) -> None:
        self.keys = list(keys)
        self._index()

    def _index(self) -> None:
        # Each name is stored behind a byte for its section, so that one comparison covers both.
        names = [bytes([key.is_sequence]) + key.name for key in self.keys]
        self._names = np.frombuffer(b"".join(names) + bytes(8), np.uint8)
        self._edges = offsets_of(np.fromiter(map(len, names), np.int64))
        self._slots = np.full(4 << len(names).bit_length(), _EMPTY_SLOT, np.int64)
        _fill_slots(self._names, self._edges, self._slots)

    def _find(self, frames: Frames, unknown: IntTable) -> tuple[Cells, int]:
        cells = np.empty((len(self.keys), len(frames), 4), np.int32)
        bad, found = _scan(
            frames.data, frames.edges, self._names, self._edges, self._slots, cells, unknown
        )
        if bad >= 0:
            raise NotExampleError.at(frames.first + bad)
        return cells, found

    def cells(self, frames: Frames) -> Cells:
        """Find `cells[key, record]` for the known keys. Other keys are passed over."""
        return self._find(frames, np.empty((0, 3), np.int64))[0]

    def discover(self, frames: Frames) -> Iterator[tuple[Frames, Cells]]:
        """The records in runs, each with its cells. Other keys are added to `keys` on the way."""
        done = 0
        while done < len(frames):
            run = frames.slice(done, done + most_rows(len(self.keys)))
            unknown = np.empty((max(len(self.keys), 1024), 3), np.int64)
            cells, found = self._find(run, unknown)
            if found:
                self._learn(run, unknown[:found])
                continue
            done += len(run)
            yield run, cells

    def _learn(self, run: Frames, unknown: IntTable) -> None:
        found: dict[Key, int] = {}
        for section, start, stop in unknown.tolist():
            found.setdefault(Key(run.data[start:stop].tobytes(), bool(section)), start)
        for key, start in found.items():
            if key.name.decode(errors="replace").encode() != key.name:  # as protobuf demands
                raise NotExampleError.at(run.first + int(np.searchsorted(run.edges, start)) - 1)
        self.keys += found
        if len(self.keys) > MAX_FEATURES:
            raise DamagedError(f"there are more than {MAX_FEATURES:,} feature names", run.first)
        self._index()


@helper
def _slot_of(section: int, data: Bytes, start: int, stop: int, slots: Ints) -> int:
    code = section + 1
    for at in range(start, stop):
        code = ((code ^ load8(data, at)) * _HASH_PRIME) & UNSIGNED
    return (code ^ (code >> 15)) & (len(slots) - 1)


@kernel
def _fill_slots(names: Bytes, edges: Ints, slots: OutInts) -> None:
    for key in range(len(edges) - 1):
        slot = _slot_of(load8(names, edges[key]), names, edges[key] + 1, edges[key + 1], slots)
        while slots[slot] != _EMPTY_SLOT:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = key


@helper
def _is_key(
    names: Bytes, edges: Ints, key: int, section: int, data: Bytes, start: int, stop: int
) -> bool:
    at = edges[key] + 1
    if edges[key + 1] - at != stop - start or load8(names, at - 1) != section:
        return False
    difference = 0
    while start + 8 <= stop:
        difference |= load64(names, at) ^ load64(data, start)
        at, start = at + 8, start + 8
    if start + 8 <= len(data):
        return not difference | low_bytes(load64(names, at) ^ load64(data, start), stop - start)
    while start < stop:
        difference |= load8(names, at) ^ load8(data, start)
        at, start = at + 1, start + 1
    return difference == 0


@helper
def _count_varints(data: Bytes, at: int, stop: int) -> int:
    if at < stop and load8(data, stop - 1) >= 0x80:
        return MALFORMED
    count = 0
    while at + 8 <= stop:
        count += count_ones(~load64(data, at) & CONTINUATION_BITS)
        at += 8
    if at + 8 <= len(data):
        return count + count_ones(low_bytes(~load64(data, at) & CONTINUATION_BITS, stop - at))
    while at < stop:
        count += load8(data, at) < 0x80
        at += 1
    return count


@helper
def holds_values(kind: int, tag: int) -> bool:
    """Whether a field of a list holds packed values or a single one, and is not an unknown one."""
    single = 1 << 3 | (FIXED32 if kind == FLOAT else VARINT)
    return tag == FIELD_1 or (tag == single and kind != BYTES)


@helper
def _count_values(kind: int, data: Bytes, start: int, stop: int) -> int:
    if kind == BYTES:
        return 1
    if kind == FLOAT:
        return MALFORMED if (stop - start) & 3 else (stop - start) >> 2
    return _count_varints(data, start, stop)


@helper
def survey_feature(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A Feature's kind, its length or MALFORMED, and where the fields that count begin."""
    kind, length, begin = short_list_kind(data, at, end), 0, at
    if kind != NO_KIND:
        return kind, _count_values(kind, data, at + SHORT_LIST_HEADER, end), begin
    while at < end:
        field = at
        tag, inner, at = get_field(data, at, end)
        if tag == MALFORMED:
            return kind, MALFORMED, begin
        if tag & 7 != DELIMITED or tag >> 3 > INT64:
            continue
        if tag >> 3 != kind:  # in a oneof, the last kind replaces those before it
            kind, length, begin = tag >> 3, 0, field
        while inner < at:
            tag, start, inner = get_field(data, inner, at)
            count = _count_values(kind, data, start, inner) if holds_values(kind, tag) else 0
            if tag == MALFORMED or count == MALFORMED:
                return kind, MALFORMED, begin
            length += count
    return kind, length, begin


@helper
def _survey_sequence(data: Bytes, at: int, end: int) -> tuple[int, int]:
    kind, steps = NO_KIND, 0
    while at < end:
        tag, start, at = get_field(data, at, end)
        if tag == MALFORMED:
            return kind, MALFORMED
        if tag == FIELD_1:
            step_kind, length, _ = survey_feature(data, start, at)
            if length == MALFORMED:
                return kind, MALFORMED
            if step_kind != NO_KIND:
                kind = step_kind if kind == NO_KIND or kind == step_kind else MIXED_KINDS
            steps += 1
    return kind, steps


@helper
def _split_entry(data: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Where a map entry's key starts (or MALFORMED) and stops, and where its value does."""
    if at + 4 <= end and load8(data, at) == FIELD_1:  # usually a short key, then a short value
        key_size = load8(data, at + 1)
        value = at + key_size + 4
        size = end - value
        if (key_size | size) >> 7 == 0 and load32(data, value - 4) >> 16 == FIELD_2 | size << 8:
            return at + 2, value - 2, value, end
    key = key_end = value = value_end = first = at
    while at < end:
        tag, start, at = get_field(data, at, end)
        if tag == FIELD_1:
            key, key_end = start, at
        elif tag == FIELD_2:
            value, value_end = start, at
        elif tag < _FIRST_UNKNOWN_TAG:
            return MALFORMED, key_end, value, value_end
    # Some writers leave out a value that has no kind. But with no key either, or with a message in
    # the key's place, this is another protobuf: ExampleListWithContext has the same field numbers.
    if value == first and (key == key_end or load8(data, key) == FIELD_1):
        key = MALFORMED
    return key, key_end, value, value_end


@kernel
def _scan(
    data: Bytes,
    frames: Ints,
    names: Bytes,
    edges: Ints,
    slots: Ints,
    cells: Cells,
    unknown: IntTable,
) -> tuple[int, int]:
    """Fill `cells`. Returns the first malformed record or -1, and the count of `unknown` keys."""
    found = 0
    for key in range(len(cells)):
        for record in range(len(frames) - 1):
            cells[key, record, KIND], cells[key, record, LENGTH] = NO_KIND, ABSENT
    for record in range(len(frames) - 1):
        at, end = frames[record] + HEADER, frames[record + 1] - FOOTER
        expected = 0  # records usually list their keys in one order
        has_entries = has_unknown_fields = False
        while at < end:
            tag, entry_end, at = get_field(data, at, end)
            if tag != FIELD_1 and tag != FIELD_2:
                if tag < _FIRST_UNKNOWN_TAG:
                    return record, 0
                has_unknown_fields = True
                continue
            section = int(tag == FIELD_2)
            while entry_end < at:
                tag, entry, entry_end = get_field(data, entry_end, at)
                if tag != FIELD_1:
                    if tag >> 3 <= 1:
                        return record, 0
                    has_unknown_fields = True
                    continue
                has_entries = True
                name, name_end, start, stop = _split_entry(data, entry, entry_end)
                if name == MALFORMED:
                    return record, 0
                key = expected
                if key >= len(cells) or not _is_key(
                    names, edges, key, section, data, name, name_end
                ):
                    slot = _slot_of(section, data, name, name_end, slots)
                    while slots[slot] != _EMPTY_SLOT and not _is_key(
                        names, edges, slots[slot], section, data, name, name_end
                    ):
                        slot = (slot + 1) & (len(slots) - 1)
                    key = slots[slot]
                if key == _EMPTY_SLOT:
                    if len(unknown):
                        unknown[found, 0], unknown[found, 1] = section, name
                        unknown[found, 2] = name_end
                        found += 1
                        if found == len(unknown):
                            return -1, found
                    continue
                expected = key + 1
                if section:
                    kind, length = _survey_sequence(data, start, stop)
                else:
                    kind, length, start = survey_feature(data, start, stop)
                is_null = kind == NO_KIND and not section
                if length == MALFORMED or (is_null and start < stop):
                    return record, 0
                cells[key, record, START], cells[key, record, STOP] = start, stop
                cells[key, record, KIND] = kind
                cells[key, record, LENGTH] = ABSENT if is_null else length
        if has_unknown_fields and not has_entries:
            return record, 0
    return -1, found
