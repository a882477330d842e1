import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import examples, float32


def written(out, **columns):
    tfr.write(pa.table(columns), out, verify="full")
    return examples(out)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([Decimal("1.50")], pa.decimal128(10, 2)), [1.5]),
        (pa.array([Decimal("16777217.000000000000000001")]), [16777218.0]),
        (pa.array([Decimal(-(2**63))], pa.decimal256(50, 0)), [-(2**63)]),
        (pa.array([Decimal(-7)], pa.decimal32(5, 0)), [-7]),
        (pa.array([Decimal("0.1")], pa.decimal64(5, 1)), [float32(0.1)]),
        (pa.array([1.5], pa.float32()).cast(pa.float16()), [1.5]),
        (pa.array([dt.date(1969, 12, 31)], pa.date64()), [-1]),
        (pa.array([5], pa.timestamp("s", "Asia/Tokyo")), [5_000_000]),
        (pa.array([-5000], pa.timestamp("ns")), [-5]),
        (pa.array([b"\xff\xfe"], pa.binary(2)), [b"\xff\xfe"]),
        (pa.array([b"\xff\xfe"]).view(pa.string()), [b"\xff\xfe"]),
        (
            pa.array(["long enough to leave the view"], pa.string_view()),
            [b"long enough to leave the view"],
        ),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), [1, 2]),
        (pa.array([[1, 2]], pa.list_view(pa.int8())), [1, 2]),
        (pa.array([["a", "a"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))), [b"a", b"a"]),
        (pa.array([b"0123456789abcdef"], pa.uuid()), [b"0123456789abcdef"]),
        (pa.array([[]]), []),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_every_arrow_spelling_of_a_type_gives_its_value_and_null_leaves_the_key_out(
    out, array, expected
):
    column = pa.concat_arrays([array, pa.nulls(1, array.type), array])
    assert written(out, x=column) == [{"x": expected}, {}, {"x": expected}]


def test_a_void_column_writes_no_key(out):
    assert written(out, a=[1], nothing=[None]) == [{"a": [1]}]


def test_values_hidden_under_a_null_list_or_struct_are_not_written(out):
    mask = pa.array([False, True, False])
    lists = pa.ListArray.from_arrays([0, 1, 3, 4], [1, None, 3, 4], mask=mask)
    structs = pa.StructArray.from_arrays([[1.0, 1e300, 3.0]], ["f"], mask=mask)
    assert written(out, a=lists, s=structs) == [{"a": [1], "s.f": [1]}, {}, {"a": [4], "s.f": [3]}]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1], None, [1, None, 3]], r'"x" holds a null inside.*x = \[1, None, 3\].*array_compact'),
        ([["a", None]], r'"x" holds a null inside an array'),
        ([[{"f": 1}], [{"f": None}]], r'"x.f" holds a null inside an array.*\[\{\'f\': None\}\]'),
        (pa.array([None, 1, 2**63], pa.uint64()), "x = 9223372036854775808.*Cast.* to string"),
        ([[Decimal(1)], [Decimal(2**64)]], "outside the range of int64.*18446744073709551616"),
        ([None, float("inf"), 1e39], r"too large for float32 \(x = 1e\+39\)"),
        (pa.array([1001], pa.timestamp("ns")), "finer than a microsecond"),
        (pa.array([2**62], pa.timestamp("s")), "outside the range of int64"),
    ],
)
def test_a_value_that_no_feature_can_hold_is_shown_with_its_column(out, cells, message):
    with pytest.raises(tfr.DataError, match=message):
        written(out, x=cells)
    assert not out.exists()


def test_index_and_value_must_be_equally_long_unless_told_otherwise(out):
    table = pa.table({"index": [[1], [2, 3]], "value": [[1.0], [2.0]], "w": [[0], [0, 0]]})
    with pytest.raises(tfr.DataError, match=r"index = \[2, 3\], value = \[2.0\]"):
        tfr.write(table, out)
    with pytest.raises(tfr.DataError, match='"w" and "value" differ in length'):
        tfr.write(table, out, equal_lengths=[("w", "value")])
    assert tfr.write(table, out, equal_lengths="index:w").rows == 2
    assert tfr.write(table, out, "overwrite", equal_lengths="none").rows == 2


def test_a_null_cannot_be_a_byte_array_record(out):
    with pytest.raises(tfr.DataError, match='"data" holds a null'):
        tfr.write(pa.table({"data": [b"a", None]}), out, record_type="ByteArray")
