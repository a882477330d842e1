"""Reading numbers from text in compiled code."""

import numpy as np

from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.jit.intrinsics import bits_of, load8
from pyspark_tfrecords.jit.kernels import Bytes, helper

PLUS, MINUS, POINT, ZERO = b"+-.0"
LOWER_CASE = 0x20  # the bit that makes an ASCII letter lower case
FAILED = -1
FRACTION, BEYOND_DOUBLES = -1, -2  # what `whole_value` gives for a number that has none
FLOAT32_LIMIT = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity

_E = ord("e")
_MAX_DIGITS = 10**17  # another digit still fits in int64
_EXACT_POWERS = 22
_POWERS = np.array([float(f"1e{power}") for power in range(65)])


@helper
def is_digit(data: Bytes, at: int, stop: int) -> bool:
    return at < stop and 0 <= load8(data, at) - ZERO <= 9


@helper
def read_sign(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    if at < stop and (load8(data, at) == MINUS or load8(data, at) == PLUS):
        return (-1 if load8(data, at) == MINUS else 1), at + 1
    return 1, at


@helper
def read_digits(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """An unsigned integer and the position after it: FAILED if there is none or it is too large."""
    value, start = 0, at
    while is_digit(data, at, stop):
        digit = load8(data, at) - ZERO
        if value >= _MAX_DIGITS and value > (INT64_MAX - digit) // 10:
            return 0, FAILED
        value = value * 10 + digit
        at += 1
    return value, at if at > start else FAILED


@helper
def whole_value(data: Bytes, at: int, stop: int, point: int) -> int:
    """The magnitude of a number such as 1.5e10, if it is whole and a double surely holds it.

    What is far too large for float32 counts as a FRACTION: it is refused as any such float is.
    """
    end = at
    while end < stop and load8(data, end) | LOWER_CASE != _E:
        end += 1
    places = 0  # digits before the point, once the exponent has moved it
    for position in range(at, end):
        if load8(data, position) == point:
            break
        places += is_digit(data, position, end)
    if end < stop:
        direction, after = read_sign(data, end + 1, stop)
        places += direction * min(read_digits(data, after, stop)[0], 1000)
    if places > 38:
        return FRACTION
    value = 0
    for position in range(at, end):
        if is_digit(data, position, end):
            digit = load8(data, position) - ZERO
            if places > 0:
                value, places = min(value * 10 + digit, 2**54), places - 1
            elif digit:
                return FRACTION
    for _ in range(places):
        value = min(value * 10, 2**54)
    return value if value <= 2**53 else BEYOND_DOUBLES


@helper
def read_float(data: Bytes, at: int, stop: int) -> tuple[float, int]:
    """A double that rounds to the same float32 as Python's `float(text)`, and the position after.

    The position is FAILED for all that is not surely so: bad syntax, nan, inf, huge exponents, and
    long numbers near the midpoint of two floats. The caller then asks Python.
    """
    sign, at = read_sign(data, at, stop)
    digits = exponent = count = 0
    while is_digit(data, at, stop):
        digit = load8(data, at) - ZERO
        digits, exponent = (
            (digits * 10 + digit, 0) if digits < _MAX_DIGITS else (digits, exponent + 1)
        )
        at, count = at + 1, count + 1
    if at < stop and load8(data, at) == POINT:
        at += 1
        while is_digit(data, at, stop):
            digit = load8(data, at) - ZERO
            if digits < _MAX_DIGITS:
                digits, exponent = digits * 10 + digit, exponent - 1
            at, count = at + 1, count + 1
    if at < stop and load8(data, at) | LOWER_CASE == _E:
        direction, at = read_sign(data, at + 1, stop)
        written, at = read_digits(data, at, stop)
        if at == FAILED or written > 1000:
            return 0.0, FAILED
        exponent += direction * written
    if count == 0 or abs(exponent) >= len(_POWERS):
        return 0.0, FAILED
    value = digits * _POWERS[exponent] if exponent >= 0 else digits / _POWERS[-exponent]
    if digits > 2**53 or abs(exponent) > _EXACT_POWERS:  # else that one operation was exact
        dropped = bits_of(value) & (2**29 - 1)  # by rounding to float32
        if abs(dropped - 2**28) < 64 or not 1e-37 < value < 1e38:
            return 0.0, FAILED
    return sign * value, at
