"""The protobuf wire format, as far as Example and SequenceExample use it.

    Example          1: Features
    SequenceExample  1: Features (the context)   2: FeatureLists
    Features         1: repeated { 1: key  2: Feature }
    FeatureLists     1: repeated { 1: key  2: FeatureList }
    FeatureList      1: repeated Feature
    Feature          one of  1: BytesList  2: FloatList  3: Int64List
    *List            1: repeated value; numbers are usually packed into one field

A field is a tag, `number << 3 | wire type`, then a value. All fields above are length-delimited: a
varint size, then that many bytes. A varint holds seven bits a byte, low bits first, with the top
bit set on all bytes but the last.
"""

from pyspark_tfrecords.jit.intrinsics import (
    leading_zeros,
    load8,
    load32,
    load64,
    plus,
    shift_right,
    store8,
    store32,
    store64,
    trailing_zeros,
)
from pyspark_tfrecords.jit.kernels import Bytes, OutBytes, helper

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
FIELD_1 = 1 << 3 | DELIMITED
FIELD_2 = 2 << 3 | DELIMITED

# A kind's code is its field number in Feature.
NO_KIND, BYTES, FLOAT, INT64 = 0, 1, 2, 3
KIND_CODES = {"bytes": BYTES, "float": FLOAT, "int64": INT64}

INT64_MAX = 2**63 - 1
MALFORMED = -1
SHORT_LIST_HEADER = 4
CONTINUATION_BITS = 0x8080808080808080 - (1 << 64)


@helper
def varint_size(value: int) -> int:
    bits = 64 - leading_zeros(value | 1)
    return (bits * 9 + 64) >> 6  # ceil(bits / 7)


@helper
def field_size(size: int) -> int:
    """The bytes taken by a length-delimited field that holds `size` bytes."""
    return size + 2 if size < 0x80 else size + 1 + varint_size(size)


@helper
def put_varint(out: OutBytes, at: int, value: int) -> int:
    """Write without branching on the size. Up to seven bytes after the varint are clobbered."""
    size = varint_size(value)
    word = (value & 0x0FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4
    word = (word & 0x00003FFF00003FFF) | (word & 0x0FFFC0000FFFC000) << 2
    word = (word & 0x007F007F007F007F) | (word & 0x3F803F803F803F80) << 1
    if size <= 8:
        store64(out, at, word | shift_right(0x0080808080808080, 64 - 8 * size))
    else:
        store64(out, at, word | CONTINUATION_BITS)
        store8(out, at + 8, shift_right(value, 56))
        store8(out, at + 9, 1)
    return at + size


@helper
def put_header(out: OutBytes, at: int, tag: int, size: int) -> int:
    """Begin a length-delimited field, clobbering bytes after it as `put_varint` does."""
    if size < 0x80:
        store32(out, at, tag | size << 8)
        return at + 2
    store8(out, at, tag)
    return put_varint(out, at + 1, size)


@helper
def get_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value and the position after it, which is MALFORMED if the varint does not end."""
    value = shift = 0
    while at < end and shift < 64:
        byte = load8(data, at)
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    return 0, MALFORMED


@helper
def get_field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A field's tag and where its value starts and stops. The tag may be MALFORMED."""
    if at + 2 <= end:
        tag, size = load8(data, at), load8(data, at + 1)
        if (tag | size) < 0x80 and tag & 7 == DELIMITED and tag > 7 and at + 2 + size <= end:
            return tag, at + 2, at + 2 + size
    tag, start = get_varint(data, at, end)
    if start == MALFORMED or tag < 8:
        return MALFORMED, end, end
    wire_type = tag & 7
    if wire_type == FIXED32:
        size = 4
    elif wire_type == FIXED64:
        size = 8
    else:
        size, after = get_varint(data, start, end)
        if after == MALFORMED or (wire_type != VARINT and wire_type != DELIMITED):
            return MALFORMED, end, end
        if wire_type == VARINT:
            return tag, start, after
        start = after
    if size < 0 or size > end - start:
        return MALFORMED, end, end
    return tag, start, start + size


@helper
def take_varint(data: Bytes, at: int) -> tuple[int, int]:
    """`get_varint` with no branch on the size, for one that is known to end within the data."""
    word = load64(data, at) if at + 8 <= len(data) else CONTINUATION_BITS
    last = ~word & CONTINUATION_BITS
    if not last:
        value, shift, byte = 0, 0, 0x80
        while byte >= 0x80:
            byte = load8(data, at)
            value |= (byte & 0x7F) << shift if shift < 64 else 0
            at, shift = at + 1, shift + 7
        return value, at
    word &= last ^ plus(last, -1)
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2
    word = (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4
    return word, at + (trailing_zeros(last) >> 3) + 1


@helper
def low_bytes(word: int, count: int) -> int:
    """The first `count` bytes of a word, from none to seven."""
    return word & ((1 << 8 * count) - 1)


@helper
def short_list_kind(data: Bytes, at: int, end: int) -> int:
    """The kind of a Feature in the form that nearly all short ones have; else NO_KIND.

    | kind << 3 | DELIMITED | size + 2 | FIELD_1 | size | one string, or packed numbers: size |
    """
    size = end - at - SHORT_LIST_HEADER
    if not 0 <= size < 0x7E:
        return NO_KIND
    expected = DELIMITED | (size + 2) << 8 | FIELD_1 << 16 | size << 24
    difference = load32(data, at) ^ expected
    return NO_KIND if difference & ~(3 << 3) else difference >> 3
