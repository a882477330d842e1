"""The compiled lexer of numbers that all text formats share, and the traits that it reports.

[+-] digits [group mark, 3 digits]... [point [digits]] [e [+-] digits]    or nan, inf, infinity
"""

import numpy as np

from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.inputs.text.lines import NO_BYTE
from pyspark_tfrecords.jit.intrinsics import bits_of, load8
from pyspark_tfrecords.jit.kernels import Bytes, Ints, helper, kernel

# The traits of a number are bits. Those of a column are the union of its numbers' traits.
NUMBER = 1 << 0  # every number has this one
DECIMALS = 1 << 1  # written with a point or a signed exponent
EXPONENT = 1 << 2
LONG_EXPONENT = 1 << 3  # of more than three digits
ZERO_PADDED = 1 << 4
GROUPED = 1 << 5  # its thousands are marked
SHORT_GROUP = 1 << 6  # as the 1 of 1,234
NAN = 1 << 7
INFINITE = 1 << 8
FRACTION = 1 << 9
LARGE = 1 << 10  # whole and above 2^24, so float32 may round it
LARGE_INTEGER = 1 << 11  # LARGE, and written as an integer
HUGE_INTEGER = 1 << 12  # and int64 does not hold it
HUGE_FLOAT = 1 << 13  # written as a float and above 2^53, so a double may round it
VAST_FLOAT = 1 << 14  # from 1e38 on, where float32 ends
AS_FLOAT = DECIMALS | EXPONENT | NAN | INFINITE  # the ways of being written as a float

PLUS, MINUS, POINT, ZERO, _E = b"+-.0e"
FAILED = -1
FLOAT32_LIMIT = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity

_LOWER_CASE = 0x20  # the bit that makes an ASCII letter lower case
_FULL, _LAST_DIGIT = divmod(INT64_MAX, 10)
_EXACT_POWERS = 22
_POWERS = np.array([float(f"1e{power}") for power in range(65)])


def packed(*words: str) -> Ints:
    """Words of up to eight bytes as integers, for `is_among`."""
    return np.array([int.from_bytes(word.encode()) for word in words])


_NANS, _INFINITIES = packed("nan"), packed("inf", "infinity")


@helper
def is_among(words: Ints, data: Bytes, at: int, stop: int) -> bool:
    """Whether the text is one of the words, in any letter case."""
    word = 0
    if stop - at > 8:
        return False
    for position in range(at, stop):
        byte = max(load8(data, position), 1)  # a leading NUL would vanish
        word = word << 8 | (byte | _LOWER_CASE if 0x41 <= byte <= 0x5A else byte)
    found = False
    for position in range(len(words)):
        found |= words[position] == word
    return found


@helper
def is_digit(data: Bytes, at: int, stop: int) -> bool:
    return at < stop and 0 <= load8(data, at) - ZERO <= 9


@helper
def read_sign(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    if at < stop and (load8(data, at) == MINUS or load8(data, at) == PLUS):
        return (-1 if load8(data, at) == MINUS else 1), at + 1
    return 1, at


@helper
def _append_digits(data: Bytes, at: int, stop: int, value: int, lost: int) -> tuple[int, int, int]:
    """Append digits to `value`, and count in `lost` those that overflow. Also returns their end."""
    while is_digit(data, at, stop):
        digit = load8(data, at) - ZERO
        if value < _FULL or (value == _FULL and digit <= _LAST_DIGIT):
            value = value * 10 + digit
        else:
            value, lost = max(value, _FULL + 1), lost + 1  # no later digit may fit either
        at += 1
    return value, lost, at


@helper
def read_digits(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """An unsigned integer and the position after it: FAILED if there is none or it is too large."""
    value, lost, end = _append_digits(data, at, stop, 0, 0)
    return value, FAILED if lost or end == at else end


@helper
def _lex(data: Bytes, first: int, stop: int, point: int, group: int) -> tuple[int, int, int, int]:
    """Read an unsigned number as digits * 10^power: its traits, digits, power, and end or FAILED.

    Of the traits that depend on its size, only VAST_FLOAT is set.
    """
    digits, lost, at = _append_digits(data, first, stop, 0, 0)
    traits, places, decimals, exponent = NUMBER, at - first, 0, 0
    if at < stop and load8(data, at) == group and 0 < places <= 3:
        traits |= GROUPED | (SHORT_GROUP if places < 3 else 0)
        while at < stop and load8(data, at) == group:
            digits, lost, end = _append_digits(data, at + 1, stop, digits, lost)
            if end != at + 4:
                return 0, 0, 0, FAILED
            at, places = end, places + 3
    if places > 1 and load8(data, first) == ZERO:
        traits |= ZERO_PADDED
    if at < stop and load8(data, at) == point:
        digits, lost, end = _append_digits(data, at + 1, stop, digits, lost)
        traits, decimals, at = traits | DECIMALS, end - at - 1, end
    if places + decimals == 0:
        return 0, 0, 0, FAILED
    last = at - 1
    if at < stop and load8(data, at) | _LOWER_CASE == _E:
        direction, start = read_sign(data, at + 1, stop)
        traits |= EXPONENT | (DECIMALS if start > at + 1 else 0)
        exponent, at = read_digits(data, start, stop)
        if at == FAILED or exponent >= 10**9:
            return 0, 0, 0, FAILED
        traits, exponent = traits | (LONG_EXPONENT if at - start > 3 else 0), direction * exponent
    shift = decimals - exponent  # so many of the last digits stand behind the point
    while shift > 0 and last >= first and load8(data, last) <= ZERO:  # a zero or a mark
        shift, last = shift - (load8(data, last) == ZERO), last - 1
    traits |= FRACTION if shift > 0 and digits else 0
    traits |= VAST_FLOAT if traits & AS_FLOAT and places + exponent > 38 else 0
    return traits, digits, exponent - decimals + lost, at


@helper
def read_number(data: Bytes, at: int, stop: int, point: int, group: int) -> tuple[int, int, int]:
    """Read a number: its traits (0 if none), its magnitude as an int64, and its end; or FAILED.

    `point` and `group` are the decimal and thousands marks. A word must reach up to `stop`.
    """
    first = read_sign(data, at, stop)[1]
    traits, value, power, end = _lex(data, first, stop, point, group)
    if end == FAILED:
        word = NAN * is_among(_NANS, data, first, stop)
        word |= INFINITE * is_among(_INFINITIES, data, first, stop)
        return (NUMBER | word, FAILED, stop) if word else (0, FAILED, FAILED)
    if traits & FRACTION and power <= 0:
        return traits, FAILED, end
    while power < 0 < value:
        value, power = value // 10, power + 1
    while power > 0 and value > 0:
        value, power = value * 10 if value <= _FULL else FAILED, power - 1
    if value == FAILED or value > 2**24:
        if traits & AS_FLOAT:
            traits |= LARGE | (HUGE_FLOAT if value == FAILED or value > 2**53 else 0)
        else:
            traits |= LARGE | LARGE_INTEGER | (HUGE_INTEGER if value == FAILED else 0)
    return traits, value, end


@helper
def read_token(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Read a span that is one number, without thousands marks: its traits and magnitude."""
    traits, value, end = read_number(data, at, stop, POINT, NO_BYTE)
    return (traits, value) if end == stop else (0, FAILED)


@kernel
def traits_of(text: Bytes) -> int:
    return read_token(text, 0, len(text))[0]


@helper
def read_float(data: Bytes, at: int, stop: int) -> tuple[float, int]:
    """A double that rounds to the same float32 as Python's `float(text)`, and the position after.

    The position is FAILED for all that is not surely so: bad syntax, nan, inf, huge exponents, and
    long numbers near the midpoint of two floats. The caller then asks Python.
    """
    sign, at = read_sign(data, at, stop)
    _, digits, power, end = _lex(data, at, stop, POINT, NO_BYTE)
    if abs(power) >= len(_POWERS):
        return 0.0, FAILED
    value = digits * _POWERS[power] if power >= 0 else digits / _POWERS[-power]
    if digits > 2**53 or abs(power) > _EXACT_POWERS:  # else that one operation was exact
        dropped = bits_of(value) & (2**29 - 1)  # by rounding to float32
        if abs(dropped - 2**28) < 64 or not 1e-37 < value < 1e38:
            return 0.0, FAILED
    return sign * value, end
