import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, example_bytes, shards, write_foreign


def lines(result):
    assert result.status == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_head_prints_an_object_for_each_record(cli, out):
    columns = {
        "n": [0, None],
        "f": [[0.1, float("nan")], []],
        "b": ["é".encode(), b"\xff"],
        "s": [[[1], []], None],
    }
    tfr.write(pa.table(columns), out, record_type="SequenceExample")
    assert lines(cli("head", out, "--json")) == [
        {"n": 0, "f": [0.1, "NaN"], "b": "é", "s": [[1], []]},
        {"f": [], "b": {"base64": "/w=="}},
    ]
    assert lines(cli("head", out, "--json", "-n", "1", "--features", "b,n")) == [{"b": "é", "n": 0}]


@pytest.mark.parametrize("foreign", [False, True])
def test_head_goes_to_a_record_of_a_dataset_or_of_one_shard(cli, out, small_blocks, foreign):
    tfr.write(clicks(300), out, num_shards=3)
    if foreign:
        (out / "_manifest.json").unlink()
    assert [row["id"] for row in lines(cli("head", out, "--record=199", "-n2", "--json"))] == [
        199,
        200,
    ]
    assert [row["id"] for row in lines(cli("head", shards(out)[1], "--record=42", "--json"))] == [
        142
    ]
    assert cli("head", out, "--record=300").status == 2


def test_data_cannot_send_commands_to_the_terminal(cli, out):
    tfr.write(pa.table({"\x1b[2J\n": ["\x1b]0;x\x07\x9b"], "long": [list(range(999))]}), out)
    for text in (cli("head", out).stdout, cli("describe", out).stdout):
        assert "\\x1b[2J\\n" in text
        assert not set(text) & set("\x1b\x07\x9b")
    assert "... (999 values)" in cli("head", out).stdout


@pytest.mark.parametrize("foreign", [False, True])
def test_describe_tells_the_same_from_the_manifest_as_from_the_records(cli, out, foreign):
    import tensorflow as tf

    columns = {
        "label": [0, 0, 0, 1],
        "index": [[5], [], [1, 9], None],
        "x": [1, float("nan"), float("inf"), 3],
    }
    tfr.write(pa.table(columns), out, num_shards=2)
    if foreign:
        (out / "_manifest.json").unlink()
    text = " ".join(cli("describe", out).stdout.split())
    for part in (
        "records 4 Example shards 2",
        "compression gzip",
        "label 0: 75.00%, 1: 25.00%",
        "an embedding needs 10 rows",
        "index int64 list 75.0% 0-2 1 9 5",
        "x float scalar 100% 1 1 3 2 1/1",
    ):
        assert part in text
    exec(cli("describe", out, "--json").json["feature_description"], scope := {"tf": tf})
    assert scope["feature_description"] == tfr.feature_spec(out)


def test_head_and_describe_load_no_heavy_library(out):
    tfr.write(clicks(), out)
    script = """
import sys
from pyspark_tfrecords.cli.main import run
assert run(["head", sys.argv[1]]) == run(["describe", sys.argv[1]]) == 0
assert not {"pyspark", "tensorflow", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, out], check=True, stdout=subprocess.DEVNULL)


def test_verify_names_the_likely_cause_of_plain_files_where_gzip_was_asked_for(cli, out):
    write_foreign(out / "part-r-00000", [example_bytes(a=[1])])
    assert cli("verify", out).status == 0
    result = cli("verify", out, "--compression", "gzip")
    assert (result.status, "before 1.15.0 ignores the codec" in result.stderr) == (1, True)


def test_verify_holds_foreign_files_to_a_schema_made_by_describe(cli, out, tmp_path):
    write_foreign(out / "a.gz", [example_bytes(a=[1], b=[0.5])], gzip.compress)
    schema = tmp_path / "schema.toml"
    assert cli("describe", out, "--write-schema", schema).status == 0
    assert cli("verify", out, "--schema", schema).status == 0
    schema.write_text(schema.read_text().replace("# max = 1\n", "max = 1\n"))
    write_foreign(out / "b.gz", [example_bytes(a=[1, 2], c=[b""])], gzip.compress)
    problems = cli("verify", out, "--schema", schema, "--json").json["verification"]["problems"]
    assert [(p["shard"], p["feature"], p["expected"], p["actual"]) for p in problems] == [
        ("b.gz", "a", "no length above 1", "2"),
        ("b.gz", "a", "no value above 1", "2"),
        ("b.gz", "b", "in 100.0% of records", "in 1 of 2"),
        ("b.gz", "c", "no such feature", "bytes"),
    ]


def test_verify_finds_foreign_files_that_disagree_or_hold_no_examples(cli, out):
    write_foreign(out / "a", [example_bytes(a=[1])])
    write_foreign(out / "b", [example_bytes(a=[0.5])])
    assert "one kind for each feature" in cli("verify", out).stderr
    write_foreign(out / "b", [b"just bytes"])
    assert "not an Example" in cli("verify", out).stderr
    assert cli("verify", out, "--record-type", "ByteArray").status == 0


def test_foreign_files_that_are_empty_or_belie_their_name_do_not_pass(cli, out):
    write_foreign(out / "plain/a.gz", [example_bytes(a=[1])])
    write_foreign(out / "empty/a.tfrecord", [])
    assert "uncompressed records" in cli("verify", out / "plain").stderr
    assert "some records" in cli("verify", out / "empty").stderr
