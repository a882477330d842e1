import pytest

from pyspark_tfrecords import UsageError
from pyspark_tfrecords.options.output import WriteOptions


@pytest.mark.parametrize(
    ("given", "size"), [("128MiB", 2**27), ("1.5 gb", 15 * 10**8), (4096, 4096), ("2k", 2000)]
)
def test_sizes_are_read_as_people_write_them(given, size):
    assert WriteOptions(shard_size=given).shard_size == size


def test_an_option_means_the_same_in_every_spelling():
    text = WriteOptions.parse({"recordtype": "bytearray", "allowEmpty": "TRUE", "sparse": "a, b"})
    assert text == WriteOptions(record_type="ByteArray", allow_empty=True, sparse=("a", "b"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"compresion": "gzip"}, "Did you mean compression"),
        ({"num_shards": 1.5}, "whole number"),
        ({"allow_empty": "maybe"}, "true or false"),
        ({"equal_lengths": "a"}, "pairs such as"),
        ({"level": "small", "compression": "none"}, "needs compression"),
    ],
)
def test_wrong_options_are_refused_with_the_way_out(given, message):
    with pytest.raises(UsageError, match=message):
        WriteOptions.parse(given)
