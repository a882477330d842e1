import random
import re
from fractions import Fraction

import numpy as np
import pytest

from pyspark_tfrecords.inputs.text import numerals

SYNTAX = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I)
EDGES = [0, 1, 2**24, 2**24 + 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**63 + 1, 10**19, 10**30]


def traits_of(text):
    return numerals.traits_of(np.frombuffer(text.encode(), np.uint8))


def test_exactly_the_usual_syntax_is_a_number():
    choose = random.Random(0).choices
    pieces = [*"0019..eE+-, \0", "nan", "Inf", "inity"]
    for size in range(6):
        for text in ("".join(choose(pieces, k=size)) for _ in range(3000)):
            assert bool(traits_of(text)) == bool(SYNTAX.fullmatch(text)), text


@pytest.mark.parametrize("edge", EDGES)
def test_traits_follow_the_exact_value_however_it_is_written(edge):
    digits = str(edge)
    spellings = [digits, f"-{digits}", f"00{digits}", f"{digits}0e-1", f"{digits}e-1"]
    for tail in ("", "0" * 25, "5", "0" * 25 + "1"):
        spellings += [
            f"{digits[:cut]}.{digits[cut:]}{tail}e{len(digits) - cut}"
            for cut in range(len(digits) + 1)
        ]
    for text in spellings:
        traits, size, is_float = traits_of(text), abs(Fraction(text)), "e" in text
        assert bool(traits & numerals.FRACTION) == (size.denominator > 1), text
        if size.denominator == 1:
            assert bool(traits & numerals.LARGE) == (size > 2**24), text
            assert bool(traits & numerals.HUGE_FLOAT) == (is_float and size > 2**53), text
            assert bool(traits & numerals.HUGE_INTEGER) == (not is_float and size >= 2**63), text
