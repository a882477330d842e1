"""Telling Examples from other protobufs, which TensorFlow's own classes make here."""

import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf.struct_pb2 import Struct
from tensorflow.core.example.example_pb2 import Example, SequenceExample
from tensorflow.core.framework.summary_pb2 import Summary
from tensorflow.core.util.event_pb2 import Event

import pyspark_tfrecords as tfr
from helpers import example_bytes, read_rows, write_foreign


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def example_list(examples, context=None):
    """An ExampleListWithContext: `repeated Example examples = 1; Example context = 2`."""
    return b"".join(field(1, e) for e in examples) + (field(2, context) if context else b"")


ONE = example_bytes(a=[1])
OTHERS = {
    "float tensor": tf.io.serialize_tensor([[1.0, 2.0]]).numpy(),
    "scalar tensor": tf.io.serialize_tensor(7).numpy(),
    "string tensor": tf.io.serialize_tensor([ONE]).numpy(),
    "example list": example_list([ONE, example_bytes(a=[2], b=[b"t"])], ONE),
    "list with no context": example_list([ONE]),
    "context alone": example_list([], ONE),
    "list of featureless examples": example_list([Example(features={}).SerializeToString()]),
    "features alone": Example.FromString(ONE).features.SerializeToString(),
    "event": Event(wall_time=1, step=2, summary={}).SerializeToString(),
    "summary": Summary(value=[{"simple_value": 1}]).SerializeToString(),
    "struct": Struct(fields={"ha": {"number_value": 1}}).SerializeToString(),
    "key that is not UTF-8": ONE.replace(b"a", b"\xff"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_protobuf_is_no_example_in_any_reader_and_reads_as_bytes(cli, tmp_path, name):
    path = write_foreign(tmp_path / "file", [ONE, OTHERS[name]])
    for read in (read_rows, tfr.feature_spec, lambda path: tfr.load(path, 1)):
        with pytest.raises(tfr.DataError, match=r"record 1: it is not an Example.*ByteArray"):
            read(path)
    for command in (["head"], ["describe"], ["verify"], ["diff", path]):
        result = cli(*command, path)
        assert (result.status, "ByteArray" in result.stderr) == (1, True)
        assert cli(*command, path, "--record-type", "ByteArray").status == 0
    assert read_rows(path, record_type="ByteArray")[1] == {"byteArray": OTHERS[name]}


def test_a_spec_of_ones_own_does_not_parse_tensors_as_featureless_examples(tmp_path):
    path = write_foreign(tmp_path / "file", [OTHERS["example list"]])
    with pytest.raises(tf.errors.OpError, match="not an Example"):
        list(tfr.load(path, 1, spec={"a": tf.io.RaggedFeature(tf.int64)}))


def test_examples_with_nothing_in_them_are_rows(cli, tmp_path):
    messages = [
        Example(),
        Example(features={}),
        Example(features={"feature": {"a": {}, "": {}}}),
        SequenceExample(context={}, feature_lists={}),
    ]
    value_left_out = field(1, field(1, field(1, b"a")))
    assert "a" in Example.FromString(value_left_out).features.feature
    empty = [*(message.SerializeToString() for message in messages), value_left_out]
    path = write_foreign(tmp_path / "empty", empty)
    assert read_rows(path) == [{}] * 5
    assert tfr.verify(path).rows_read == cli("describe", path, "--json").json["rows"] == 5
    assert cli("diff", path, path, "--exact").status == 0
    mixed = write_foreign(tmp_path / "mixed", [*empty, ONE])
    assert read_rows(mixed) == [{"a": None}] * 5 + [{"a": 1}]


def test_a_record_type_that_the_records_are_not_is_refused(cli, tmp_path):
    tfr.write(pa.table({"a": [1]}), plain := tmp_path / "plain")
    tfr.write(pa.table({"a": [[[1]]]}), steps := tmp_path / "steps", record_type="SequenceExample")

    def check_refused(path, record_type):
        for read in (read_rows, tfr.feature_spec, lambda p, **given: tfr.load(p, 1, **given)):
            with pytest.raises(tfr.UsageError, match=f"records, not {record_type}"):
                read(path, record_type=record_type)
        for command in (["head"], ["describe"], ["verify"], ["diff", path]):
            if command == ["verify"] and not (path / "_manifest.json").exists():
                continue  # it finds the records wanting, below
            assert cli(*command, path, "--record-type", record_type).status == 2

    check_refused(plain, "SequenceExample")
    check_refused(steps, "Example")
    assert tfr.verify(steps, record_type="ByteArray").rows_read == 1
    assert read_rows(plain, record_type="Example") == [{"a": 1}]
    for path in (plain, steps):
        (path / "_manifest.json").unlink()
    check_refused(steps, "Example")
    assert cli("verify", steps, "--record-type", "Example").status == 1
    assert cli("verify", steps, "--record-type", "SequenceExample").status == 0
    context, sequences = tfr.feature_spec(plain, record_type="SequenceExample")
    assert (list(context), sequences) == (["a"], {})
