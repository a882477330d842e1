"""What text cells can be read as, and splitting those that hold lists. Compiled.

`classify` folds a column into five integers. Readings that every cell allows are ANDed; traits
that some cell has are ORed. Both exist once for a decimal point, and again, shifted, for a comma.
"""

import numpy as np
import pyarrow as pa

from pyspark_tfrecords.codec.arrow.arrays import list_array, validity
from pyspark_tfrecords.codec.arrow.convert import strings
from pyspark_tfrecords.codec.values import ABSENT
from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.inputs.text.lines import CR, LF, SPACE, is_blank
from pyspark_tfrecords.inputs.text.numerals import (
    BEYOND_DOUBLES,
    FAILED,
    FRACTION,
    LOWER_CASE,
    PLUS,
    POINT,
    ZERO,
    is_digit,
    read_sign,
    whole_value,
)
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

# Null only in a column that is not text: "NA" is also Namibia.
NULL_MARKERS = (
    "na",
    "n/a",
    "#n/a",
    "null",
    "none",
    "\\n",
    "<na>",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
    "?",
)

READINGS, TRAITS, VALUES, NUMBERS, FIRST_WORD = range(5)
NUMBER, WHOLE, BOOLEAN = 1, 2, 4  # readings; 1.0 is whole, and so is NaN, as a null
# Traits. SHORT_GROUP is the "1" of 1,234; LARGE is above 2^24, and LARGE_INTEGER also has no point.
DECIMALS, GROUPED, SHORT_GROUP, LIKE_ID, LARGE, LARGE_INTEGER, FRACTIONAL, NAN, MARKER = (
    1 << bit for bit in range(9)
)
WITH_COMMA = 16  # the shift

COMMA, OPEN, CLOSE, _E = b",[]e"
_NOT_A_NUMBER = 0


def _packed(*words: str) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return np.array([int.from_bytes(word.encode()) for word in words])


_MARKERS, _BOOLEANS = _packed(*NULL_MARKERS), _packed("true", "false")
_NANS, _INFINITIES = _packed("nan"), _packed("inf", "infinity")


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
def _is_among(words: OutInts, data: Bytes, at: int, stop: int) -> bool:
    """In any letter case."""
    word = 0
    if stop - at > 8:
        return False
    for position in range(at, stop):
        byte = load8(data, position)
        word = word << 8 | (byte | LOWER_CASE if 0x41 <= byte <= 0x5A else byte)
    found = False
    for position in range(len(words)):
        found |= words[position] == word
    return found


@helper
def _number(data: Bytes, start: int, stop: int, point: int, group: int) -> tuple[int, int]:
    """The readings and traits of a cell as a number, given the decimal and thousands marks."""
    at = read_sign(data, start, stop)[1]
    first, traits = at, 0
    digits = run = value = 0
    fits = whole = True
    while at < stop:
        if is_digit(data, at, stop):
            digit = load8(data, at) - ZERO
            fits &= digits < 18 or value <= (INT64_MAX - digit) // 10
            value, digits, run = value * 10 + digit, digits + 1, run + 1
        elif load8(data, at) == group and (run == 3 or (0 < run == digits < 3)):
            traits, run = traits | GROUPED | (SHORT_GROUP if run < 3 else 0), 0
        else:
            break
        at += 1
    fits &= digits <= 19
    if (digits > 1 and load8(data, first) == ZERO) or (traits and run != 3):
        return _NOT_A_NUMBER, 0
    if not fits or (load8(data, start) == PLUS and digits > 7):  # too long, or a phone number
        traits |= LIKE_ID
    if value > 2**24 or not fits:
        traits |= LARGE | LARGE_INTEGER
    if at < stop and load8(data, at) == point:
        traits, at = (traits | DECIMALS) & ~(LIKE_ID | LARGE_INTEGER), at + 1
        while is_digit(data, at, stop):
            digit = load8(data, at) - ZERO
            whole, digits, at = whole and digit == 0, digits + 1, at + 1
    if digits and at + 1 < stop and load8(data, at) | LOWER_CASE == _E:
        exponent = read_sign(data, at + 1, stop)[1]
        traits |= DECIMALS if traits & DECIMALS or exponent > at + 1 else LIKE_ID  # 1e5 may be hex
        at = exponent
        while is_digit(data, at, stop):
            at += 1
        if not 0 < at - exponent <= 3:
            return _NOT_A_NUMBER, 0
        value = whole_value(data, first, at, point)
        whole, fits = value != FRACTION, value != BEYOND_DOUBLES
        traits = traits & ~(LARGE | LARGE_INTEGER) | (LARGE if value > 2**24 or not fits else 0)
    if digits == 0 or at != stop:
        if _is_among(_NANS, data, first, stop):
            return NUMBER | WHOLE, NAN
        return (NUMBER if _is_among(_INFINITIES, data, first, stop) else _NOT_A_NUMBER), 0
    return NUMBER | (WHOLE if whole and fits else 0), traits | (0 if whole else FRACTIONAL)


@kernel
def _classify(data: Bytes, sizes: Counts, found: OutInts) -> None:
    end = 0
    for cell in range(len(sizes)):
        at, stop = _trimmed(data, end, end + sizes[cell])
        end += sizes[cell]
        if at == stop:
            continue
        readings, traits = _number(data, at, stop, POINT, COMMA)
        if readings and not traits & (DECIMALS | GROUPED):
            other_readings, other_traits = readings, traits
        elif found[READINGS] >> WITH_COMMA & NUMBER or not readings:
            other_readings, other_traits = _number(data, at, stop, COMMA, POINT)
        else:
            other_readings, other_traits = 0, 0
        readings |= other_readings << WITH_COMMA
        if readings:
            found[NUMBERS] += 1
        elif _is_among(_MARKERS, data, at, stop):
            found[TRAITS] |= MARKER
            continue
        else:
            readings = BOOLEAN if _is_among(_BOOLEANS, data, at, stop) else 0
            if found[FIRST_WORD] == FAILED:
                found[FIRST_WORD] = cell
        found[VALUES] += 1
        found[READINGS] &= readings
        found[TRAITS] |= traits | other_traits << WITH_COMMA


def classify(cells: pa.Array) -> list[int]:
    """FIRST_WORD is the position of the first cell that is no number, or -1."""
    found = np.array([-1, 0, 0, 0, FAILED])
    _classify(*strings(cells), found)
    return list(found.tolist())


@kernel
def _split(
    data: Bytes, sizes: Counts, separator: int, text: OutBytes, ends: OutCounts, lengths: OutCounts
) -> tuple[int, int]:
    """Returns the elements, and the cells that are neither blank nor in brackets."""
    end = size = elements = bare = 0
    for cell in range(len(sizes)):
        at, stop = _trimmed(data, end, end + sizes[cell])
        end += sizes[cell]
        mark, first = separator, elements
        if stop - at >= 2 and load8(data, at) == OPEN and load8(data, stop - 1) == CLOSE:
            at, stop = _trimmed(data, at + 1, stop - 1)
            mark = SPACE  # as NumPy prints, unless there is a comma
            for position in range(at, stop):
                if load8(data, position) == COMMA or load8(data, position) == separator:
                    mark = load8(data, position)
                    break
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
