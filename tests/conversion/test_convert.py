import base64
import json
import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

import pyspark_tfrecords as tfr
from helpers import (
    clicks,
    days,
    example_bytes,
    names,
    raw_records,
    read_rows,
    states_during,
    write_foreign,
)
from pyspark_tfrecords.conversion import files
from strategies import tables


def lines(folder):
    parts = sorted(folder.rglob("*.jsonl"))
    return [
        json.loads(line, parse_float=Decimal)
        for part in parts
        for line in part.read_bytes().split(b"\n")[:-1]
    ]


def assert_spelt(found, value, arrow):
    """That a parsed JSON value is this one, by Python's own reading of each type."""
    if value is None:
        assert found is None
    elif pa.types.is_struct(arrow):
        assert list(found) == list(value)
        for field in arrow:
            assert_spelt(found[field.name], value[field.name], field.type)
    elif pa.types.is_map(arrow) and isinstance(found, dict):
        assert list(found) == [str(key) for key in dict(value)]
        for key, item in dict(value).items():
            assert_spelt(found[str(key)], item, arrow.item_type)
    elif isinstance(value, list):
        items = [{"key": k, "value": v} for k, v in value] if pa.types.is_map(arrow) else value
        for pair in zip(found, items, strict=True):
            assert_spelt(*pair, arrow.field(0).type)
    elif isinstance(value, bytes):
        assert (
            found.encode() if isinstance(found, str) else base64.b64decode(found["base64"])
        ) == value
    elif pa.types.is_floating(arrow):
        kind = np.float64 if arrow == pa.float64() else np.float32
        assert isinstance(found, Decimal if math.isfinite(value) else str)
        assert kind(str(found)).tobytes() == kind(value).tobytes() or (found, str(value)) == (
            "NaN",
            "nan",
        )
    elif isinstance(value, date):
        assert (datetime if isinstance(value, datetime) else date).fromisoformat(found) == value
    else:
        assert found == value


@settings(max_examples=60)
@given(drawn=tables(2))
def test_both_formats_hold_what_the_readers_give(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("convert")
    tfr.write(drawn[0], folder / "in", record_type="SequenceExample")
    read = pa.Table.from_batches(tfr.batches(folder / "in"))
    for to in ("parquet", "jsonl"):
        assert tfr.convert(folder / "in", folder / to, to).rows == len(read)
    converted = pq.read_table(folder / "parquet")
    assert repr(converted.to_pylist()) == repr(read.to_pylist())
    assert converted.schema.equals(read.schema)
    for pair in zip(lines(folder / "jsonl"), read.to_pylist(), strict=True):
        assert_spelt(*pair, pa.struct(read.schema))


def test_awkward_text_and_numbers_stay_what_they_are(out, tmp_path):
    text = ['a"b\\', "\n\x00\x1f\u2028é", "", "\\u0041", None]
    table = pa.table(
        {
            'na"me': text,
            "b": [b"\xff", b"ok", b"", None, b"\n"],
            "x": [1.0, -0.0, math.nan, -math.inf, 1e30],
        }
    )
    tfr.write(table, out, allow_rounding="x")
    tfr.convert(out, tmp_path / "text", "jsonl")
    for pair in zip(lines(tmp_path / "text"), read_rows(out), strict=True):
        assert_spelt(*pair, pa.struct(table.schema))


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_splits_and_partitions_become_folders_that_spark_reads(cli, spark, out, tmp_path, to):
    tfr.write(days(1, 2, rows=40), out, partition_by="dt", split="train=.5,eval=.5")
    assert cli("convert", out, tmp_path / to, "--to", to, "--json").json["folder_columns"] == [
        "dt",
        "split",
    ]
    frame = spark.read.format(to.removesuffix("l")).load(str(tmp_path / to))
    for split in ("train", "eval"):
        found = (
            frame.where(frame.split == split).select("id", "dt", "index").orderBy("id").collect()
        )
        assert [row.asDict() for row in found] == read_rows(
            out, split=split, features="id,dt,index"
        )


def test_vectors_come_back_as_vectors_on_the_executors(spark, out, tmp_path):
    from pyspark.ml.linalg import Vectors

    rows = [(Vectors.sparse(2**20, [n], [0.5]), Vectors.dense([n, 1])) for n in range(3)]
    tfr.write(spark.createDataFrame(rows, ["v", "w"]).coalesce(1), out, sparse="v")
    tfr.convert(out, tmp_path / "table", "parquet", spark=spark)
    assert list(map(tuple, spark.read.parquet(str(tmp_path / "table")).collect())) == rows


def test_tensors_keep_their_shape_and_a_column_named_split_its_name(cli, out, tmp_path):
    tfr.write(pd.DataFrame({"t": [np.eye(2, dtype="f4")] * 9, "split": range(9)}), out, split="a=1")
    tfr.convert(out, tmp_path / "table", "parquet")
    assert pq.read_table(tmp_path / "table").schema.names == ["t", "split", "split_"]
    cli("export", tmp_path / "table", tmp_path / "back", "--select=t,split", "--verify=none")
    assert raw_records(tmp_path / "back") == raw_records(out / "a")
    assert next(tfr.arrays(tmp_path / "back", 9))["t"].shape == (9, 2, 2)


def test_another_tools_folder_and_an_empty_dataset(out, tmp_path):
    for name in ("train", "eval"):
        write_foreign(
            out / f"Split-{name}/data_tfrecord-00000-of-00001", [example_bytes(w=[name.encode()])]
        )
    tfr.convert(out, tmp_path / "text", "jsonl")
    assert lines(tmp_path / "text/split=eval") == [{"w": "eval"}]
    tfr.write(clicks(0), tmp_path / "empty", allow_empty=True)
    tfr.convert(tmp_path / "empty", tmp_path / "table", "parquet")
    assert pq.read_table(tmp_path / "table").schema.names == clicks(0).schema.names


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_a_file_that_does_not_read_back_is_not_published(out, tmp_path, monkeypatch, to):
    tfr.write(clicks(), out)
    write = pq.ParquetWriter.write_batch
    monkeypatch.setattr(
        pq.ParquetWriter, "write_batch", lambda w, b, **k: write(w, b.take([*range(99), 0]), **k)
    )
    monkeypatch.setattr(files, "json_lines", lambda batch: np.frombuffer(b"{]\n" * 100, np.uint8))
    with pytest.raises(tfr.InfrastructureError, match="does not hold what was written"):
        tfr.convert(out, tmp_path / "new", to)
    assert not (tmp_path / "new").exists()


def test_only_a_new_folder_is_written_to(cli, out, tmp_path):
    tfr.write(clicks(), out)
    tfr.convert(out, tmp_path / "done", "jsonl")
    for folder in (out, out / "inside", tmp_path / "done", tmp_path):
        assert cli("convert", out, folder, "--to=parquet").status == 2
    assert "--to parquet" in cli("convert", out, tmp_path / "new").stderr


def test_a_death_at_any_step_and_a_rerun_give_each_row_once(out, tmp_path, monkeypatch):
    tfr.write(days(1, 2), out, partition_by="dt")
    new = tmp_path / "new"
    states = states_during(lambda: tfr.convert(out, new, "jsonl"), new, monkeypatch)
    assert {len(lines(state)) for state in states} == {0, 10, 20}
    for state in states:
        if not (state / "_SUCCESS").exists():
            tfr.convert(out, state, "jsonl")
            assert len(names(state)) == 5
        assert len(lines(state)) == 20
