"""What text cells can be read as, and splitting those that hold lists. Compiled.

`classify` folds a column into five integers. Readings that every cell allows are ANDed; traits
that some cell has are ORed. Both exist once for a decimal point, and again, shifted, for a comma.
"""

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.codec.arrow.arrays import list_array, validity
from pyspark_tfrecords.codec.arrow.convert import strings
from pyspark_tfrecords.codec.values import ABSENT
from pyspark_tfrecords.inputs.text import numerals
from pyspark_tfrecords.inputs.text.lines import CR, LF, SPACE, find_byte, is_blank
from pyspark_tfrecords.inputs.text.numerals import FAILED, NUMBER, POINT, is_among, packed
from pyspark_tfrecords.jit.intrinsics import copy, load8
from pyspark_tfrecords.jit.kernels import (
    Bytes,
    Counts,
    OutBytes,
    OutCounts,
    OutInts,
    helper,
    kernel,
)

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!")
# Null only in a column that is not text: "NA" is also Namibia.
NULL_MARKERS = ("na", "n/a", "null", "none", "\\n", "<na>", "?", *_SPREADSHEET_ERRORS)

READINGS, TRAITS, VALUES, NUMBERS, FIRST_WORD = range(5)
BOOLEAN = 2  # a reading, as NUMBER is
LIKE_ID, MARKER = 1 << 20, 1 << 21  # traits, besides those of `numerals`
WITH_COMMA = 24  # the shift

COMMA, OPEN, CLOSE = b",[]"
_MARKERS, _BOOLEANS = packed(*NULL_MARKERS), packed("true", "false")


@helper
def _is_space(byte: int) -> bool:
    return is_blank(byte) or byte == LF or byte == CR


@helper
def _trimmed(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    while at < stop and _is_space(load8(data, at)):
        at += 1
    while at < stop and _is_space(load8(data, stop - 1)):
        stop -= 1
    return at, stop


@helper
def _traits(data: Bytes, at: int, stop: int, point: int, group: int) -> int:
    """A cell's traits, given the decimal and thousands marks; 0 if it is text, as 007 is."""
    traits, value, end = numerals.read_number(data, at, stop, point, group)
    if end != stop or traits & (numerals.ZERO_PADDED | numerals.LONG_EXPONENT):
        return 0
    if traits & numerals.EXPONENT:
        return traits | LIKE_ID  # 1e5 may be hex
    is_phone_number = load8(data, at) == numerals.PLUS and value >= 10**7
    traits |= LIKE_ID if is_phone_number or traits & numerals.HUGE_INTEGER else 0
    # With no exponent, a whole number is converted from its digits and not through a double.
    return traits & ~(numerals.VAST_FLOAT | (0 if value == FAILED else numerals.HUGE_FLOAT))


@kernel
def _classify(data: Bytes, sizes: Counts, found: OutInts) -> None:
    end = 0
    for cell in range(len(sizes)):
        at, stop = _trimmed(data, end, end + sizes[cell])
        end += sizes[cell]
        if at == stop:
            continue
        traits = other_traits = _traits(data, at, stop, POINT, COMMA)
        if not traits or traits & (numerals.DECIMALS | numerals.GROUPED):
            matters = not traits or found[READINGS] >> WITH_COMMA & NUMBER
            other_traits = _traits(data, at, stop, COMMA, POINT) if matters else 0
        readings = traits & NUMBER | (other_traits & NUMBER) << WITH_COMMA
        if readings:
            found[NUMBERS] += 1
        elif is_among(_MARKERS, data, at, stop):
            found[TRAITS] |= MARKER
            continue
        else:
            readings = BOOLEAN if is_among(_BOOLEANS, data, at, stop) else 0
            if found[FIRST_WORD] == FAILED:
                found[FIRST_WORD] = cell
        found[VALUES] += 1
        found[READINGS] &= readings
        found[TRAITS] |= traits | other_traits << WITH_COMMA


def classify(cells: pa.Array) -> list[int]:
    """Fold cells into five integers. FIRST_WORD indexes the first that is no number, or is -1."""
    found = np.array([-1, 0, 0, 0, FAILED])
    _classify(*strings(cells), found)
    return list(found.tolist())


@kernel
def _split(
    data: Bytes, sizes: Counts, separator: int, text: OutBytes, ends: OutCounts, lengths: OutCounts
) -> tuple[int, int]:
    """Split cells into elements. Returns their count, and that of cells without brackets."""
    end = size = elements = bare = 0
    for cell in range(len(sizes)):
        at, stop = _trimmed(data, end, end + sizes[cell])
        end += sizes[cell]
        mark, first = separator, elements
        if stop - at >= 2 and load8(data, at) == OPEN and load8(data, stop - 1) == CLOSE:
            at, stop = _trimmed(data, at + 1, stop - 1)
            found = find_byte(data, at, stop, COMMA, separator)
            mark = load8(data, found) if found < stop else SPACE  # NumPy prints no commas
        else:
            bare += at < stop
        more = at < stop
        while more:
            after = at
            while after < stop and not (
                _is_space(load8(data, after)) if mark == SPACE else load8(data, after) == mark
            ):
                after += 1
            start, finish = _trimmed(data, at, after)
            copy(text, size, data, start, finish - start)
            size, elements = size + finish - start, elements + 1
            ends[elements] = size
            more = after < stop
            at = _trimmed(data, after + more, stop)[0]
        lengths[cell] = elements - first
    return elements, bare


def split_lists(cells: pa.Array, separator: str | None) -> tuple[pa.ListArray, int]:
    """Cells as lists of text, and how many of them had no brackets."""
    data, sizes = strings(cells)
    text, ends = np.empty(len(data), np.uint8), np.empty(len(data) + len(cells) + 1, np.int32)
    lengths, ends[0] = np.empty(len(cells), np.int32), 0
    mark = ord(separator) if separator else FAILED
    count, bare = _split(data, sizes, mark, text, ends, lengths)
    buffers = [None, pa.py_buffer(ends[: count + 1]), pa.py_buffer(text[: ends[count]])]
    elements = pa.Array.from_buffers(pa.string(), count, buffers)
    return list_array(np.where(validity(cells), lengths, ABSENT), elements), bare
