import gzip
import random
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import (
    SAMPLES,
    clicks,
    days,
    example_bytes,
    frame,
    manifest,
    needs_samples,
    placed_records,
    raw_records,
    read_ids,
    read_rows,
    rejects,
    shards,
    write_foreign,
)

QUICK = ("--verify=none", "--json")
RECORDS = [example_bytes(id=[n], noise=[random.Random(n).randbytes(40)]) for n in range(1000, 3000)]
SIZE = len(frame(RECORDS[0]))


def test_our_dataset_is_exported_with_its_types_and_partitions(cli, out, tmp_path):
    tfr.write(days(1, 2, 3), tmp_path / "in", partition_by="dt")
    flags = ("--partition-by=dt", "--partitions=dt=newest:2", "--json")
    assert cli("export", tmp_path / "in", out, *flags).json["input"]["format"] == "tfrecord"
    assert placed_records(out).items() < placed_records(tmp_path / "in").items()
    assert read_rows(out) == days(2, 3).to_pylist()


def test_a_query_sees_the_types_and_leaves_a_vector_sparse(spark_cli, spark, out, tmp_path):
    from pyspark.ml.linalg import Vectors

    rows = [(n, Vectors.sparse(2**20, [n], [1.0])) for n in range(4)]
    tfr.write(spark.createDataFrame(rows, ["id", "v"]), tmp_path / "in", sparse="v")
    assert spark_cli("export", tmp_path / "in", out, "--where=id > 1", "--select=v").status == 0
    assert read_rows(out) == [{"index": [n], "value": [1.0]} for n in (2, 3)]


def test_lists_of_one_element_are_lists_once_a_day_shows_it(cli, out, tmp_path):
    for day, index in enumerate(([1], [2, 3], [4])):
        file = write_foreign(
            tmp_path / f"{day}/part-r-00000", [example_bytes(index=index, w=[b"a"])]
        )
        assert (
            cli("export", file.parent, out, "--mode=append", "--input-schema=w string").status == 0
        )
    assert read_rows(out) == [{"index": index, "w": "a"} for index in ([1], [2, 3], [4])]


def test_other_protobufs_are_copied_as_bytes(cli, out, tmp_path):
    file = write_foreign(tmp_path / "in.tfrecord", [b"\x08\x01", b"\xff"])
    assert "ByteArray" in cli("export", file, out).stderr
    cli("export", file, out, "--record-type=ByteArray")
    assert raw_records(out) == [b"\x08\x01", b"\xff"]
    assert "holds ByteArray records" in cli("export", out, tmp_path / "again").stderr


def test_a_table_beside_the_shards_is_not_passed_over_unasked(cli, out, tmp_path):
    write_foreign(tmp_path / "in/a.tfrecord", RECORDS[:2])
    pq.write_table(clicks(), tmp_path / "in/b.parquet")
    assert "mixes formats" in cli("export", tmp_path / "in", out).stderr
    assert cli("export", tmp_path / "in", out, "--format=tfrecord", *QUICK).json["rows"] == 2


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "deepctr_criteo.tfrecords",
        "gdmix_fe.tfrecord",
        "hadoop_part-m-00000.gz",
        "torchdata_sequence_example.tfrecord",
    ],
)
def test_public_files_come_through_unchanged(cli, out, name):
    result = cli(
        "export", SAMPLES / name, out, *["--record-type=SequenceExample"] * ("sequence" in name)
    )
    assert result.status == 0, result.stderr
    assert cli("diff", "--exact", SAMPLES / name, out).status == 0


def salvage(cli, source, out, limit=3000):
    assert "--max-bad-rows" in cli("export", source, out, *QUICK).json["error"]
    return cli("export", source, out, "--mode=overwrite", f"--max-bad-rows={limit}", *QUICK).json


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_each_record_that_damage_has_not_touched_is_saved(cli, tmp_path, monkeypatch, compress):
    monkeypatch.setattr("pyspark_tfrecords.codec.salvage._LEAST_BYTES", 500)
    monkeypatch.setattr("pyspark_tfrecords.storage.stores.local.LocalLocation.read_bytes", 701)
    rng = random.Random(0)
    for attempt in range(12):
        data, lost = bytearray(b"".join(map(frame, RECORDS))), set()
        for _ in range(rng.randint(1, 3)):
            start, size = (
                rng.randrange(len(data) - 999) if attempt else 0,
                rng.choice([1, 1, 30, 900]),
            )
            data[start : start + size] = bytes(byte ^ 0x55 for byte in data[start : start + size])
            lost |= set(range(start // SIZE, (start + size - 1) // SIZE + 1))
        (tmp_path / "in.tfrecord").write_bytes(compress(bytes(data)))
        done = salvage(cli, tmp_path / "in.tfrecord", out := tmp_path / str(attempt))
        assert read_ids(out) == [1000 + n for n in range(2000) if n not in lost]
        assert done["rejected_rows"] == len(lost)
        assert rejects(out)[0]["row_number"] == min(lost) + 1


def test_damage_to_the_compressed_bytes_is_counted_too(cli, tmp_path):
    rng, whole = random.Random(1), gzip.compress(b"".join(map(frame, RECORDS)))
    for attempt in range(12):
        data, start = bytearray(whole), rng.randrange(5000, len(whole) - 100)
        data[start : start + 20] = rng.randbytes(20)
        (tmp_path / "in.tfrecord.gz").write_bytes(data)
        done = salvage(cli, tmp_path / "in.tfrecord.gz", out := tmp_path / str(attempt))
        saved = read_ids(out)
        assert saved == sorted(set(saved))
        assert len(saved) > 2000 * start / len(whole) - 30
        assert abs(done["rejected_rows"] + len(saved) - 2000) < 100


def test_a_manifest_gives_the_exact_loss_and_the_limit_holds(cli, out, tmp_path, small_blocks):
    tfr.write(clicks(2000), tmp_path / "in")
    (file,), blocks = shards(tmp_path / "in"), manifest(tmp_path / "in")["shards"][0]["blocks"]
    data = bytearray(file.read_bytes())
    data[blocks[3][0] : blocks[3][0] + 50] = b"\xff" * 50
    file.write_bytes(data[: blocks[-2][0]])
    lost = blocks[3][1] + blocks[-2][1] + blocks[-1][1]
    assert "more than" in salvage(cli, tmp_path / "in", out, lost - 1)["error"]
    done = salvage(cli, tmp_path / "in", out, lost)
    assert (done["rejected_rows"], done["rows"]) == (lost, 2000 - lost)


def test_a_file_with_nothing_to_find_is_not_counted_as_one_row(cli, out, tmp_path):
    write_foreign(tmp_path / "in/a.tfrecord", RECORDS)
    (tmp_path / "in/b.tfrecord").write_bytes(bytes(5000))
    assert "no sound record" in salvage(cli, tmp_path / "in", out)["error"]


@pytest.mark.parametrize("is_ours", [True, False])
@pytest.mark.parametrize("hole", [4096, 10**9])
def test_zeros_in_a_gzip_stream_do_not_repeat_records(cli, out, tmp_path, is_ours, hole):
    tfr.write(pa.table({"id": range(5000)}), tmp_path / "in", level="small")
    (file,) = shards(tmp_path / "in")
    if not is_ours:
        (tmp_path / "in/_manifest.json").unlink()
        write_foreign(file, [example_bytes(id=[n]) for n in range(5000)], gzip.compress)
    data = bytearray(file.read_bytes())
    data[4096 : 4096 + hole] = bytes(len(data[4096 : 4096 + hole]))
    file.write_bytes(data)
    lost, saved = salvage(cli, tmp_path / "in", out, 10_000)["rejected_rows"], read_ids(out)
    assert len(saved) == len(set(saved)) > 400
    assert abs(lost + len(saved) - 5000) <= (0 if is_ours else 500)


@pytest.mark.parametrize("size", [20_000, 2_000_000])
def test_the_records_behind_one_that_was_cut_are_found(cli, out, tmp_path, size):
    frames = [*map(frame, RECORDS[:5]), frame(bytes(size))[:500], *map(frame, RECORDS[5:])]
    (tmp_path / "in.tfrecord").write_bytes(b"".join(frames))
    done = salvage(cli, tmp_path / "in.tfrecord", out, 1)
    assert (done["rows"], done["rejected_rows"]) == (2000, 1)


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ("id int", "holds a value that int32 cannot"),
        ("id boolean", "holds a value that bool cannot"),
        ("word string", "holds a value that string cannot"),
        ("pair long", "holds 2 values"),
        ("wrod string", "Did you mean word"),
        ("day string", '"day"'),
    ],
)
def test_a_pin_that_would_misread_is_refused_by_export_and_rewrite(
    cli, out, tmp_path, pin, message
):
    record = example_bytes(id=[2**40], word=[b"\xff"], pair=[1, 2])
    write_foreign(tmp_path / "in/day=1/part-r-00000", [record])
    for command in (("export", tmp_path / "in", out), ("rewrite", tmp_path / "in")):
        assert message in cli(*command, "--input-schema", pin, *QUICK).json["error"]


def test_a_feature_of_mixed_kinds_can_be_left_out(cli, out, tmp_path):
    records = [example_bytes(id=[1], k=[1]), example_bytes(id=[2], k=[b"x"])]
    folder = write_foreign(tmp_path / "in/part-r-00000", records).parent
    assert "--select" in cli("export", folder, out).stderr
    cli("export", folder, out, "--select=id", *QUICK)
    cli("rewrite", folder, "--select=id", *QUICK)
    assert read_rows(out) == read_rows(folder) == [{"id": 1}, {"id": 2}]


def test_an_input_that_holds_no_shard_is_never_dropped(cli, out, tmp_path):
    tfr.write(days(1), tmp_path / "ours", partition_by="dt")
    tfr.convert(tmp_path / "ours", tmp_path / "table", "parquet")
    for other in (tmp_path / "table", tmp_path / "table/*/*.parquet"):
        assert "only part-00000" in cli("export", tmp_path / "ours", other, out).stderr
    assert (
        cli("export", tmp_path / "ours", out, "--record-type=ByteArray", *QUICK).json["rows"] == 10
    )
