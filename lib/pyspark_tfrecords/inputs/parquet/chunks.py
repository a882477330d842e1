"""The metadata of Parquet's column chunks, read from the footer's bytes.

Arrow aborts the process when it is asked for that of an encrypted or damaged chunk, and it does not
show how large strings are once they are decoded. The footer is in Thrift's compact protocol:

    FileMetaData  4: list<RowGroup>
    RowGroup      1: list<ColumnChunk>
    ColumnChunk   3: ColumnMetaData   8: present if the chunk is encrypted

    struct   | id - previous id << 4 | type | value | ... | 0 |   a difference of 0: the id follows
    list     | size << 4 | type | values |                        a size of 15: the size follows
    integer  a zigzag varint
    binary   a varint size, then the bytes
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.codec.wire import MALFORMED, get_varint
from pyspark_tfrecords.jit.kernels import Bytes, IntTable, helper, kernel

# A chunk is a row of numbers, most of them at their field's id in ColumnMetaData.
ENCRYPTED = 0
PHYSICAL_TYPE = 1
ENCODINGS = 2  # a bit for each
PATH_AT = 3  # where the names of the column's path start, in the footer
CODEC = 4
NUM_VALUES = 5
UNCOMPRESSED_BYTES = 6
COMPRESSED_BYTES = 7
STRING_BYTES = 8  # decoded; 0 if the writer did not say
_WIDTH = 9

BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY = 6, 7
DICTIONARY_ENCODINGS = 1 << 2 | 1 << 8
PREFIX_ENCODING = 1 << 7  # DELTA_BYTE_ARRAY

_FALSE, _I8, _I16, _I64, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 2, 3, 4, 6, 7, 8, 9, 10, 12
# A path is the ids of the fields that lead to a value, as the digits of a number.
_BASE = 32
_CHUNK = 4 * _BASE + 1
_CRYPTO = _CHUNK * _BASE + 8
_METADATA = _CHUNK * _BASE + 3
_UNENCODED_BYTES = (_METADATA * _BASE + 16) * _BASE + 1
_MAX_DEPTH = 12
_IN_STRUCT = -1


def read_chunks(footer: bytes, groups: int, leaves: int) -> NDArray[np.int64]:
    """An array of row groups by leaf columns by the numbers above."""
    chunks = np.zeros((groups * leaves, _WIDTH), np.int64)
    stack = np.zeros((_MAX_DEPTH, 3), np.int64)
    if _read_chunks(np.frombuffer(footer, np.uint8), chunks, stack) != len(chunks):
        raise ValueError("its footer does not list each column once in each row group")
    return chunks.reshape(groups, leaves, _WIDTH)


def has_path(footer: bytes, at: int, names: Sequence[str]) -> bool:
    """Whether these names are at `at`, each after its varint size."""
    for name in map(str.encode, names):
        start = at + max(1, -(-len(name).bit_length() // 7))
        if not footer.startswith(name, start) or footer[at] & 0x7F != len(name) & 0x7F:
            return False
        at = start + len(name)
    return True


@helper
def _signed(zigzag: int) -> int:
    return (zigzag >> 1) ^ -(zigzag & 1)


@helper
def _next_field(data: Bytes, at: int, previous: int) -> tuple[int, int, int]:
    """A field's type, its id, and where its value starts."""
    header = int(data[at])
    if header >> 4 or not header:
        return header & 15, previous + (header >> 4), at + 1
    field, at = get_varint(data, at + 1, len(data))
    return header & 15, _signed(field), at


@helper
def _list_header(data: Bytes, at: int) -> tuple[int, int, int]:
    """The type and the number of a list's values, and where they start."""
    if at >= len(data):
        return 0, 0, MALFORMED
    kind, size, at = int(data[at]) & 15, int(data[at]) >> 4, at + 1
    if size == 15:
        size, at = get_varint(data, at, len(data))
    # A list gives each boolean a byte, where a struct keeps it in the type.
    return _I8 if kind <= _FALSE else kind, size, at if size >= 0 else MALFORMED


@helper
def _scalar(data: Bytes, at: int, kind: int) -> tuple[int, int]:
    """An integer's value or any other's position, and the position after it."""
    if _I16 <= kind <= _I64:
        value, after = get_varint(data, at, len(data))
        return _signed(value), after
    if kind == _BINARY:
        size, start = get_varint(data, at, len(data))
        return at, start + size if 0 <= size <= len(data) else MALFORMED
    if kind > _DOUBLE:
        return at, MALFORMED
    return at, at + (8 if kind == _DOUBLE else 1 if kind == _I8 else 0)


@helper
def _record(chunks: IntTable, chunk: int, path: int, value: int) -> None:
    field = path - _METADATA * _BASE
    if path == _UNENCODED_BYTES:
        chunks[chunk, STRING_BYTES] = value
    elif field == ENCODINGS:
        chunks[chunk, ENCODINGS] |= 1 << (value & 31)
    elif PHYSICAL_TYPE <= field <= COMPRESSED_BYTES and not chunks[chunk, field]:
        chunks[chunk, field] = value


@kernel
def _read_chunks(data: Bytes, chunks: IntTable, stack: IntTable) -> int:
    """Fill `chunks` and return how many there are, or MALFORMED."""
    at = depth = count = 0
    # Of the open struct or list: its path, its last id or its values' type, and the values left.
    parent, last, left = 0, 0, _IN_STRUCT
    while 0 <= at < len(data):
        kind, path = last if left > 0 else 0, parent
        if left == _IN_STRUCT:
            kind, last, at = _next_field(data, at, last)
            path = parent * _BASE + min(max(last, 0), _BASE - 1)
        elif left:
            left -= 1
        if at == MALFORMED or depth == _MAX_DEPTH:
            break
        if not kind:
            if not depth:
                return count
            depth -= 1
            parent, last, left = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        elif kind == _STRUCT or kind == _LIST or kind == _SET:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, last, left
            depth, parent, last, left = depth + 1, path, 0, _IN_STRUCT
            if kind != _STRUCT:
                last, left, at = _list_header(data, at)
            elif path == _CHUNK:
                count += 1
            elif path == _CRYPTO and 0 < count <= len(chunks):
                chunks[count - 1, ENCRYPTED] = 1
        else:
            value, at = _scalar(data, at, kind)
            if 0 < count <= len(chunks):
                _record(chunks, count - 1, path, value)
    return MALFORMED
