import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from tensorflow.core.example.example_pb2 import Example

import pyspark_tfrecords as tfr
from helpers import examples, raw_records, sequence_examples
from strategies import by_bits, tables


@given(tables(max_arrays=1))
def test_random_tables_become_the_examples_that_the_type_table_promises(tmp_path_factory, case):
    table, expected = case
    out = tmp_path_factory.mktemp("example")
    tfr.write(table, out, verify="full")
    assert by_bits(examples(out)) == by_bits(expected)


@given(tables(max_arrays=2))
def test_random_tables_become_the_sequence_examples_that_it_promises(tmp_path_factory, case):
    table, expected = case
    out = tmp_path_factory.mktemp("sequence")
    tfr.write(table, out, record_type="SequenceExample", verify="full")
    assert by_bits(sequence_examples(out)) == by_bits(expected)


def test_integers_of_every_varint_size_are_written_byte_for_byte_as_protobuf_writes_them(out):
    edges = [sign * 2**bits + step for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    rows = [[value] for value in edges] + [[*edges, 2**63 - 1, -(2**63)], []]
    tfr.write(pa.table({"n": rows}), out)
    messages = [Example(features={"feature": {"n": {"int64_list": {"value": r}}}}) for r in rows]
    assert raw_records(out) == [message.SerializeToString() for message in messages]


def test_values_of_every_size_around_the_length_boundaries_survive(out):
    sizes = [*range(100, 140), *range(16_350, 16_400), 2**21]
    tfr.write(pa.table({"a": [b"x" * size for size in sizes], "b": sizes}), out, verify="full")
    assert examples(out) == [{"a": [b"x" * size], "b": [size]} for size in sizes]


def test_nan_payloads_and_denormals_keep_their_bits(out):
    bits = np.array([0x7FC01234, 0xFFC00001, 0x00000001, 0x80000000], np.uint32)
    tfr.write(pa.table({"f": [bits.view(np.float32)]}), out, verify="full")
    assert raw_records(out)[0].endswith(bits.tobytes())


def test_byte_array_records_are_the_bytes_themselves(out):
    records = [b"\xff\xfe", b"", b"abc" * 1000]
    tfr.write(pa.table({"data": records}), out, record_type="ByteArray", verify="full")
    assert raw_records(out) == records


def test_a_record_over_the_protobuf_limit_is_refused(out):
    size = 2**30 + 1
    offsets = pa.py_buffer(np.array([0, size], np.int32))
    half = pa.Array.from_buffers(
        pa.binary(), 1, [None, offsets, pa.py_buffer(np.zeros(size, "u1"))]
    )
    with pytest.raises(tfr.DataError, match="over protobuf's limit of 2 GiB"):
        tfr.write(pa.table({"a": half, "b": half}), out)
    assert not out.exists()


@pytest.mark.slow
def test_a_batch_over_two_gibibytes_is_written_whole(out):
    rows, size = 2100, 2**20
    data = np.zeros(rows * size, np.uint8)
    data[::size] = np.arange(rows) % 251
    buffers = [None, pa.py_buffer(np.arange(rows + 1) * size), pa.py_buffer(data)]
    batch = pa.record_batch({"blob": pa.Array.from_buffers(pa.large_binary(), rows, buffers)})
    assert tfr.write(iter([batch]), out, verify="full").rows == rows
