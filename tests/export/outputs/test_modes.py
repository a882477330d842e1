import gzip

import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, examples, frame, ids, manifest, names, shards


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_each_mode_does_what_its_name_says(out):
    tfr.write(clicks(2), out)
    with pytest.raises(tfr.OutputExistsError, match="already exists"):
        tfr.write(clicks(2, 10), out)
    assert tfr.write(clicks(3, 20), out, "ignore").rows == 2
    assert tfr.write(clicks(1, 30), out, "append").rows == 3
    assert ids(out) == [0, 1, 30]
    assert tfr.verify(out).shards == 2
    tfr.write(clicks(1, 40), out, "overwrite")
    assert ids(out) == [40]


@pytest.mark.parametrize("mode", ["error", "ignore", "append", "overwrite"])
def test_an_empty_folder_counts_as_absent(out, mode):
    out.mkdir()
    assert tfr.write(clicks(2), out, mode).rows == 2


def test_no_rows_never_replace_a_good_export_unless_allowed(out):
    tfr.write(clicks(2), out)
    with pytest.raises(tfr.DataError, match="no rows"):
        tfr.write(clicks(0), out, "overwrite")
    assert ids(out) == [0, 1]
    tfr.write(clicks(0), out, "overwrite", allow_empty=True, verify="full")
    assert names(out) == ["_SUCCESS", "_manifest.json"]
    assert tfr.verify(out).rows_read == 0


def test_an_overwrite_that_fails_midway_leaves_the_old_data(out):
    tfr.write(clicks(2), out)
    before = names(out)
    batches = [pa.record_batch({"x": [[1] * 10_000]})] * 9 + [pa.record_batch({"x": [[1, None]]})]
    with pytest.raises(tfr.DataError):
        tfr.write(batches, out, "overwrite", shard_size="1KiB")
    assert names(out) == before


def test_overwrite_replaces_either_connectors_output(out):
    records = gzip.compress(frame(b""))
    theirs = ["part-r-00000.gz", "part-00001-ab-c000.tfrecord.gz", ".part-r-00000.gz.crc"]
    fill(
        out, dict.fromkeys([*theirs, "_temporary/0/x", "_committed_1"], records) | {"_SUCCESS": b""}
    )
    with pytest.raises(tfr.OutputExistsError, match="no manifest lists"):
        tfr.write(clicks(2), out, "append")
    tfr.write(clicks(2), out, "overwrite")
    assert names(out) == ["_SUCCESS", "_manifest.json", shards(out)[0].name]


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "part-00000-c000.snappy.parquet",
        "part-r-00000",
        "day/part-r-00000.gz",
        "part-r-00000.tfrecord.idx",
        "part-00000_index.tfrecord",
        "part-r-00000-0123456789abcdef.tfrecord.gz.bak",
        "backup/part-r-00000-0123456789abcdef.tfrecord.gz",
        "_delta_log/0.json",
    ],
)
def test_overwrite_refuses_a_folder_that_holds_anything_else(out, name):
    fill(out, {name: b"something precious", "_SUCCESS": b""})
    before = names(out)
    with pytest.raises(tfr.OutputExistsError, match=name.partition("/")[0]):
        tfr.write(clicks(), out, "overwrite")
    assert names(out) == before


def test_an_empty_variable_does_not_erase_every_day(out):
    tfr.write(clicks(2), out / "2027-01-01")
    with pytest.raises(tfr.OutputExistsError, match="2027-01-01/"):
        tfr.write(clicks(2), f"{out}/", "overwrite")
    with pytest.raises(tfr.UsageError, match="empty"):
        tfr.write(clicks(2), "", "overwrite")
    assert ids(out / "2027-01-01") == [0, 1]


def test_shards_copied_without_their_manifest_are_not_taken_for_a_dead_runs(out):
    tfr.write(clicks(2), out)
    (out / "_manifest.json").unlink()
    (out / "_SUCCESS").unlink()
    with pytest.raises(tfr.OutputExistsError):
        tfr.write(clicks(2), out)


def test_append_leaves_other_files_alone(out):
    tfr.write(clicks(2), out)
    fill(out, {"README.md": b"ours"})
    tfr.write(clicks(2, 2), out, "append")
    assert (out / "README.md").read_bytes() == b"ours"


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"b": [1]}, {}, "lack a and add b"),
        ({"a": [1.5]}, {}, '"a" is int64 in the dataset and float64'),
        ({"a": [[1]]}, {}, "array<int64> in the new rows"),
        ({"a": pa.array([1], pa.date32())}, {}, "date in the new rows"),
        ({"a": [1]}, {"compression": "none"}, "compression is gzip"),
        ({"a": [1]}, {"record_type": "SequenceExample"}, "record_type is Example"),
    ],
)
def test_append_needs_the_same_features(out, columns, options, message):
    tfr.write(pa.table({"a": [1]}), out)
    with pytest.raises(tfr.SchemaError, match=message):
        tfr.write(pa.table(columns), out, "append", **options)


def test_append_takes_another_order_wider_numbers_and_untyped_nulls(out):
    tfr.write(pa.table({"n": pa.array([1], pa.int8()), "f": [[1.5]], "s": ["x"]}), out)
    tfr.write(pa.table({"s": [None], "f": [[]], "n": [2**40]}), out, "append", verify="full")
    assert examples(out)[1] == {"n": [2**40], "f": []}
    assert manifest(out)["columns"][0]["type"] == "int64"
    seen = [(f["present"], f["min_length"], f["max_length"]) for f in manifest(out)["features"]]
    assert seen == [(2, 1, 1), (2, 0, 1), (1, 1, 1)]
    assert tfr.verify(out).rows_read == 2


@pytest.mark.parametrize("path", ["dbfs:/out", "nowhere://host/out", "s3:///out"])
def test_a_url_that_we_cannot_open_is_never_taken_for_a_local_folder(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfr.UsageError):
        tfr.write(clicks(), path)
    assert names(tmp_path) == []
