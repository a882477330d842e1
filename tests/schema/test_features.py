import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr


def test_all_unusable_columns_are_reported_together_before_anything_is_written(out):
    columns = {
        "wait": pa.array([1], pa.duration("s")),
        "grid": [[[1]]],
        "cube": [[[[1]]]],
        "a": [{"b": 1}],
        "a.b": [2],
    }
    with pytest.raises(tfr.SchemaError) as error:
        tfr.write(pa.table(columns), out)
    for part in ("4 problems", '"wait" has type duration', "SequenceExample", "3 arrays", '"a.b"'):
        assert part in str(error.value)
    assert not out.exists()


def test_byte_array_takes_exactly_one_binary_column(out):
    with pytest.raises(tfr.SchemaError, match="one binary or string column"):
        tfr.write(pa.table({"a": [b""], "b": [b""]}), out, record_type="ByteArray")


def test_endless_nesting_is_refused(out):
    cell = 1
    for _ in range(40):
        cell = {"a": cell}
    with pytest.raises(tfr.SchemaError, match="more than 32 levels"):
        tfr.write(pa.table({"a": [cell]}), out)


@pytest.mark.parametrize("option", [{"sparse": "a"}, {"equal_lengths": "a:b"}])
def test_options_must_name_columns_of_the_right_type(out, option):
    with pytest.raises(tfr.UsageError, match='names "a"'):
        tfr.write(pa.table({"a": [1], "b": [[1]]}), out, **option)
