import random
import struct
from decimal import Decimal

import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from tensorflow.core.example.example_pb2 import Example, SequenceExample

import pyspark_tfrecords as tfr
from helpers import feature_values, frame, raw_records, read_rows
from strategies import by_bits, tables


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def entry(key, feature):
    return field(1, field(1, key) + field(2, feature))


def decode(tmp_path, *records, **options):
    (tmp_path / "file").write_bytes(b"".join(map(frame, records)))
    return read_rows(tmp_path / "file", **options)


@given(tables(max_arrays=2))
def test_what_is_read_back_has_the_written_types_and_writes_the_same_records(
    tmp_path_factory, case
):
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    names = [f"c{position}" for position in range(case[0].num_columns)]
    before = tfr.write(case[0].rename_columns(names), first, record_type="SequenceExample")
    batches = list(tfr.batches(first))
    for batch in batches:
        batch.validate(full=True)
    # A large decimal comes back by its shortest digits, which may be whole.
    after = tfr.write(batches, second, record_type="SequenceExample", allow_rounding=names)
    assert after.columns == before.columns
    assert raw_records(second) == raw_records(first)


def test_decimals_come_back_by_their_shortest_digits_and_within_range(out):
    cells = [Decimal("0.10"), None, Decimal("99999999.99"), Decimal("-99999999.99")]
    tfr.write(pa.table({"d": pa.array(cells, pa.decimal128(10, 2))}), out)
    assert [row["d"] for row in read_rows(out)] == cells


def test_every_legal_way_to_write_an_example_is_read_as_protobuf_reads_it(tmp_path):
    unknown = b"\x78\x05" + field(9, b"??") + b"\x7d1234" + b"\x7912345678"
    unpacked_ints = field(
        3, b"\x08\x01" + unknown + field(1, b"\x02\x03") + b"\x08" + b"\xff" * 9 + b"\x01"
    )
    unpacked_floats = field(2, b"\x0d" + struct.pack("<f", 1.5) + b"\x0d" + struct.pack("<f", 2))
    value_first = field(
        1, field(2, field(1, field(1, b"\xff\xfe") + field(1, b""))) + field(1, b"b")
    )
    replaced_kind = field(2, field(1, b"1234")) + field(3, b"\x08\x07") + field(3, b"\x08\x08")
    records = [
        unknown + field(1, entry(b"i", unpacked_ints) + unknown + value_first),
        field(1, entry(b"f", unpacked_floats)) + field(1, entry(b"i", replaced_kind)),
        field(
            1, entry(b"i", field(3, b"\x08\x09")) + entry(b"i", field(3, b"")) + entry(b"f", b"")
        ),
        b"",
    ]
    assert decode(tmp_path, *records) == [
        {"b": [b"\xff\xfe", b""], "f": None, "i": [1, 2, 3, -1]},
        {"b": None, "f": [1.5, 2], "i": [7, 8]},
        {"b": None, "f": None, "i": []},
        {"b": None, "f": None, "i": None},
    ]
    assert list(Example.FromString(records[1]).features.feature["i"].int64_list.value) == [7, 8]


def test_what_is_no_example_is_said_to_be_so_and_reads_as_bytes(tmp_path):
    with pytest.raises(tfr.DataError, match=r"file, record 1: it is not an Example.*ByteArray"):
        decode(tmp_path, b"", b"plain text")
    assert decode(tmp_path, b"text", record_type="ByteArray") == [{"byteArray": b"text"}]


def test_a_feature_of_two_kinds_is_an_error_unless_left_out(tmp_path):
    records = [
        field(1, entry(b"a", field(3, b"\x08\x01")) + entry(b"x", kind))
        for kind in (field(3, b"\x08\x01"), field(1, field(1, b"s")))
    ]
    with pytest.raises(tfr.SchemaError, match='"x" holds values of several kinds'):
        decode(tmp_path, *records)
    assert decode(tmp_path, *records, features=["a"]) == [{"a": 1}] * 2


def test_a_header_that_claims_a_huge_record_allocates_nothing(tmp_path):
    for size, message in ((2**31 - 1, "ends in the middle"), (2**62, "limit of 2 GiB")):
        length = struct.pack("<Q", size)
        (tmp_path / "file").write_bytes(length + frame(length)[-4:] + b"data")
        with pytest.raises(tfr.DataError, match=message):
            read_rows(tmp_path / "file")


def test_fuzzed_records_are_refused_or_read_as_protobuf_reads_them(tmp_path):
    seed = SequenceExample()
    seed.context.feature["i"].int64_list.value.extend([1, -2, 300, 2**40])
    seed.context.feature["f"].float_list.value.extend([0.5, 2])
    seed.context.feature["b"].bytes_list.value.extend([b"abc", b""])
    for step in ([1, 2], [], [3]):
        seed.feature_lists.feature_list["s"].feature.add().int64_list.value.extend(step)
    rng, compared, refused = random.Random(0), 0, 0
    for _ in range(1500):
        record = bytearray(seed.SerializeToString(deterministic=True))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(record))
            record[at : at + rng.choice([1, 1, 1, 1, 0, 2])] = [
                rng.choice([rng.randrange(256), record[at] ^ 1])
            ]
        try:
            (row,) = decode(tmp_path, bytes(record)) or [{}]
            message = SequenceExample.FromString(bytes(record))
        except (tfr.DataError, DecodeError):
            refused += 1
            continue
        for name, feature in message.context.feature.items():
            if feature.WhichOneof("kind"):
                ours = row[name] if isinstance(row[name], list) else [row[name]]
                assert by_bits(ours) == by_bits(feature_values(feature))
        compared += 1
    assert min(compared, refused) > 100
