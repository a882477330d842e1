"""Finding rows in text. A splitter fills a table with a line for each row that it finds:

    | start | stop | line | flaw |

`line` counts line ends (LF, CRLF or CR) since the start of the data. A splitter is called as
`split(data, limit, at_end, table)`. It takes rows that start before `limit`, stops when the table
is full or a row is incomplete, and returns the rows found, the bytes used and the lines passed.
"""

from collections.abc import Callable

from pyspark_tfrecords.codec.wire import CONTINUATION_BITS
from pyspark_tfrecords.jit.intrinsics import load8, load64, plus, trailing_zeros
from pyspark_tfrecords.jit.kernels import Bytes, IntTable, helper, kernel

Splitter = Callable[[Bytes, int, bool, IntTable], tuple[int, int, int]]
START, STOP, LINE, FLAW = range(4)
TAB, LF, CR, SPACE = b"\t\n\r "
NO_BYTE = -1
_EACH_BYTE = 0x0101010101010101


@helper
def _equal_bytes(word: int, byte: int) -> int:
    """A mask whose lowest set bit marks the first byte of `word` that equals `byte`."""
    difference = word ^ (byte * _EACH_BYTE)
    return plus(difference, -_EACH_BYTE) & ~difference & CONTINUATION_BITS


@helper
def find_byte(
    data: Bytes, at: int, stop: int, a: int, b: int = -1, c: int = -1, d: int = -1
) -> int:
    """The position of the next of up to four bytes, or `stop`."""
    while at < stop:
        byte = load8(data, at)
        if byte == a or byte == b or byte == c or byte == d:
            break
        at += 1
    return at


@helper
def find_any(data: Bytes, at: int, a: int, b: int, c: int, d: int) -> int:
    """`find_byte` for long stretches: it looks at eight bytes a step, up to the data's end."""
    while at + 8 <= len(data):
        word = load64(data, at)
        found = _equal_bytes(word, a) | _equal_bytes(word, b)
        found |= _equal_bytes(word, c) | _equal_bytes(word, d)
        if found:
            return at + (trailing_zeros(found) >> 3)
        at += 8
    return find_byte(data, at, len(data), a, b, c, d)


@helper
def is_blank(byte: int) -> bool:
    return byte == SPACE or byte == TAB


@helper
def skip_blanks(data: Bytes, at: int, stop: int) -> int:
    while at < stop and is_blank(load8(data, at)):
        at += 1
    return at


@helper
def ends_line(data: Bytes, at: int) -> bool:
    """Whether the byte at `at` ends a line. CRLF is one line end, at its LF."""
    byte = load8(data, at)
    return byte == LF or (byte == CR and (at + 1 == len(data) or load8(data, at + 1) != LF))


@helper
def next_line(data: Bytes, stop: int, at_end: bool) -> int:
    """Where the line after the one that stops here starts; NO_BYTE if more data is needed."""
    if stop == len(data) or (stop + 1 == len(data) and load8(data, stop) == CR):
        return len(data) if at_end else NO_BYTE
    return stop + 1 if ends_line(data, stop) else stop + 2


@helper
def put_row(table: IntTable, row: int, start: int, stop: int, line: int, flaw: int) -> int:
    table[row, START], table[row, STOP] = start, stop
    table[row, LINE], table[row, FLAW] = line, flaw
    return row + 1


@kernel
def split_lines(
    comment: int, data: Bytes, limit: int, at_end: bool, table: IntTable
) -> tuple[int, int, int]:
    """Split text into a row for each line that is not blank and begins with no `comment` byte."""
    rows = at = line = 0
    while at < limit and rows < len(table):
        stop = find_any(data, at, LF, CR, LF, CR)
        following = next_line(data, stop, at_end)
        if following == NO_BYTE:
            break
        first = skip_blanks(data, at, stop)
        if first < stop and load8(data, first) != comment:
            rows = put_row(table, rows, at, stop, line, 0)
        at, line = following, line + 1
    return rows, at, line
