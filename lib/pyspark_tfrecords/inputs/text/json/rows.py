"""Finding the objects in JSON text, and the few among them that show all of its types. Compiled."""

import numpy as np

from pyspark_tfrecords.inputs.text.lines import (
    CR,
    LF,
    NO_BYTE,
    SPACE,
    START,
    STOP,
    ends_line,
    find_any,
    find_byte,
    put_row,
)
from pyspark_tfrecords.inputs.text.numerals import POINT, read_number
from pyspark_tfrecords.inputs.text.rows import TextRows
from pyspark_tfrecords.jit.intrinsics import copy, load8, shift_right, store8
from pyspark_tfrecords.jit.kernels import Bytes, IntTable, OutBytes, OutInts, helper, kernel
from pyspark_tfrecords.schema.columns import MAX_DEPTH

QUOTE, BACKSLASH, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,:[]{}'
_MULTIPLIER = 0x1E3779B97F4A7C15
_SLOTS = 1 << 16


@helper
def _string_end(data: Bytes, at: int) -> int:
    """The position of the closing quote; of a line end or the end of the data if there is none."""
    while True:
        at = find_any(data, at, QUOTE, BACKSLASH, LF, CR)
        if at == len(data) or load8(data, at) != BACKSLASH:
            return at
        at = min(at + 2, len(data))


@kernel
def split_objects(data: Bytes, limit: int, at_end: bool, table: IntTable) -> tuple[int, int, int]:
    """Split an array of objects, or objects that follow each other over any lines, into rows.

    Whatever else stands between them becomes a row too, so that it is reported.
    """
    rows = at = line = 0
    while at < limit and rows < len(table):
        byte = load8(data, at)
        if byte <= SPACE or byte == COMMA or byte == OPEN_ARRAY or byte == CLOSE_ARRAY:
            if at + 1 == len(data) and not at_end:  # it may be the first half of CRLF
                break
            line, at = line + ends_line(data, at), at + 1
            continue
        stop, depth, lines = at, 0, 0
        while stop < len(data):
            byte = load8(data, stop)
            if depth == 0 and (byte == COMMA or byte == CLOSE_ARRAY or byte == LF):
                break
            if byte == QUOTE:
                stop = _string_end(data, stop + 1)
            if stop < len(data):
                lines += ends_line(data, stop)
                stop += 1
            depth += (byte == OPEN_OBJECT) - (byte == CLOSE_OBJECT)
            if byte == CLOSE_OBJECT and depth <= 0:
                break
        if stop == len(data) and (depth > 0 or not at_end):
            break
        rows = put_row(table, rows, at, stop, line, 0)
        at, line = stop, line + lines
    return rows, at, line


@helper
def _mix(code: int, value: int) -> int:
    code = (code ^ value) * _MULTIPLIER
    return code ^ shift_right(code, 29)


@helper
def _is_new(seen: OutInts, code: int) -> bool:
    """Add to a hash set. Once its neighbourhood is full, a code counts as new every time."""
    for probe in range(16):
        slot = (code + probe) & (len(seen) - 1)
        if seen[slot] == code:
            return False
        if seen[slot] == 0:
            seen[slot] = code
            break
    return True


@kernel
def _find_novel(
    data: Bytes, table: IntTable, seen: OutInts, paths: OutInts, novel: OutBytes
) -> None:
    """Mark each row that has a type at a path where no earlier row had it, or looks malformed."""
    for row in range(len(table)):
        at, stop = table[row, START], table[row, STOP]
        depth = path = last = 0
        is_novel = False
        while at < stop and 0 <= depth < len(paths) - 1:
            kind, start = load8(data, at), at
            at += 1
            if kind <= SPACE or kind == COMMA or kind == COLON:
                continue
            if kind == CLOSE_ARRAY or kind == CLOSE_OBJECT:
                depth -= 1
                path = paths[max(depth, 0)]
                continue
            if kind == QUOTE:
                end = at = min(_string_end(data, at), stop)
                at += 1
                while at < stop and load8(data, at) <= SPACE:
                    at += 1
                if at < stop and load8(data, at) == COLON:
                    path = paths[depth]
                    for position in range(start, end):
                        path = (path ^ load8(data, position)) * _MULTIPLIER
                    path = _mix(path, COLON)
                    continue
            elif kind != OPEN_ARRAY and kind != OPEN_OBJECT:
                traits, _, at = read_number(data, start, stop, POINT, NO_BYTE)
                if traits:
                    kind = traits << 8  # the kind of any other value is its first byte
                else:
                    at = find_byte(data, start + 1, stop, COMMA, CLOSE_ARRAY, CLOSE_OBJECT)
            code = _mix(path, kind)
            if code != last:
                is_novel |= _is_new(seen, code)
                last = code
            if kind == OPEN_ARRAY or kind == OPEN_OBJECT:
                depth += 1
                path = paths[depth] = code
        novel[row] = is_novel or depth != 0


def novel_rows(rows: TextRows) -> list[int]:
    """The rows that first show a type at a path. If valid, they give the types of all rows."""
    novel, paths = np.empty(len(rows), np.uint8), np.zeros(MAX_DEPTH + 4, np.int64)
    _find_novel(rows.data, rows.table, np.zeros(_SLOTS, np.int64), paths, novel)
    return list(np.flatnonzero(novel).tolist())


@kernel
def _join(data: Bytes, table: IntTable, out: OutBytes) -> int:
    size = 0
    for row in range(len(table)):
        copy(out, size, data, table[row, START], table[row, STOP] - table[row, START])
        size += table[row, STOP] - table[row, START] + 1
        store8(out, size - 1, LF)
    return size


def joined(rows: TextRows) -> Bytes:
    """The rows alone, each followed by a line feed."""
    out = np.empty(len(rows.bytes) + len(rows), np.uint8)
    return out[: _join(rows.data, rows.table, out)]
