"""Other tools' folders: side files, numbered shards and splits."""

import gzip
import json

import pytest

import pyspark_tfrecords as tfr
from helpers import example_bytes, read_ids, write_foreign


def shard(path, *ids):
    return write_foreign(
        path, [example_bytes(id=[n]) for n in ids], gzip.compress if path.suffix == ".gz" else bytes
    )


SIDE_FILES = {
    "dataset_info.json": json.dumps({"name": "x"}).encode(),
    "mixer.json": b"{}",
    "README": b"Clicks, by day.",
    "DONE": b"",
    "vocab.txt.gz": gzip.compress(b"a\nb\n" * 9),
    "a.tfrecord.idx": b"0 31\n",
    "mean.npy": b"\x93NUMPY\x01\x00",
    "a.tfrecord-00000-of-00001_index.json": b"{}",
}


@pytest.mark.parametrize(
    "names",
    ["a.tfrecord b.tfrecord", "part-r-00000 part-r-00001", "x.gz y.gz", "one two", "1.pb 2.pb"],
)
def test_what_is_plainly_no_shard_is_passed_over_and_named(cli, out, tmp_path, names):
    for number, name in enumerate(names.split()):
        shard(out / name, number)
    for name, data in SIDE_FILES.items():
        (out / name).write_bytes(data)
    framed = ["stats.pb", "events.out.tfevents.1700000000.host"]
    for name in framed:
        write_foreign(out / name, [b""])  # which would pass for an Example
    assert read_ids(out) == read_ids(out / "*") == [0, 1]
    assert tfr.verify(out).shards == len(tfr.files(out)) == 2
    named = cli("describe", out, "--json").json["passed_over"]
    assert named == sorted(str(out / name) for name in [*SIDE_FILES, *framed])
    assert "dataset_info.json" in cli("describe", out).stdout
    done = cli("export", out, tmp_path / "new", "--verify=none", "--json").json
    assert (done["rows"], "were not read" in done["notes"][0]) == (2, True)


@pytest.mark.parametrize(
    "names",
    [
        "a.tfrecord b.tfrecord",
        "part-r-00000 part-r-00001",
        "x.gz y.gz",
        "day1 day2",
        "a.bin b.bin",
        "a.tfrecord b.record",
        "a.tfrecord b.tfrecord.snappy",
    ],
)
@pytest.mark.parametrize("damage", [b"\0" * 40, b"<html>Access denied</html>"])
def test_a_damaged_file_that_is_named_like_the_shards_is_an_error(cli, out, names, damage):
    sound, damaged = names.split()
    shard(out / sound, 1)
    (out / damaged).write_bytes(damage)
    with pytest.raises(tfr.DataError, match=damaged):
        read_ids(out)
    assert cli("verify", out).status == 1


def test_a_file_that_is_named_itself_is_never_passed_over(out):
    sound = shard(out / "a.tfrecord", 1)
    (out / "info.json").write_text("{}" * 20)
    with pytest.raises(tfr.DataError, match=r"info\.json"):
        read_ids([sound, out / "info.json"])
    sound.unlink()
    with pytest.raises(tfr.DataError, match=r"no published TFRecord files, only info\.json"):
        read_ids(out)


def test_a_missing_shard_stops_every_reader(cli, spark, out, tmp_path):
    there = [shard(out / f"t-0000{n}-of-00003", n) for n in (0, 2)]
    for path in (out, out / "t-*"):
        for call in (
            read_ids,
            tfr.files,
            tfr.verify,
            tfr.feature_spec,
            lambda p: tfr.load(p, 1),
            lambda p: tfr.read(spark, p),
        ):
            with pytest.raises(tfr.DataError, match=r"(?s)t-00001-of-00003.*missing"):
                call(path)
    new = tmp_path / "new"
    for command in (
        ["head"],
        ["describe"],
        ["verify"],
        ["diff", out],
        ["export"],
        ["convert", "--to=jsonl"],
    ):
        result = cli(*command, out, *[new] * (command[0] in ("export", "convert")))
        assert (result.status, "t-00001-of-00003" in result.stderr) == (1, True)
    assert read_ids(there) == read_ids(out / "t-0000[02]-*") == [0, 2]


@pytest.mark.parametrize(
    ("numbers", "is_whole"), [("012", True), ("123", True), ("01", False), ("13", False)]
)
def test_shards_may_be_numbered_from_one(out, numbers, is_whole):
    for number in numbers:
        shard(out / f"t-{number}-of-3.tfrecord.gz", 1)
    try:
        assert (len(read_ids(out)), is_whole) == (3, True)
    except tfr.DataError:
        assert not is_whole


@pytest.mark.parametrize(
    "pattern",
    [
        "Split-{}/data_tfrecord-00000-of-00001.gz",
        "examples/7/Split-{}/data_tfrecord-00000-of-00001.gz",
        "mnist/3.0.1/mnist-{}.tfrecord-00000-of-00001",
        "{}-00000-of-00001",
        "dev/{}/a.tfrecord",
        "coco_{}00-2071.tfrec",
    ],
)
def test_splits_are_not_mixed_unasked(cli, out, tmp_path, pattern):
    train = shard(out / pattern.format("train"), 1, 2)
    shard(out / pattern.format("test"), 3)
    with pytest.raises(tfr.UsageError, match="is split into test, train"):
        read_ids(out)
    assert read_ids(out, split="train") == read_ids(train) == [1, 2]
    assert read_ids(out, split="train,test") == [3, 1, 2]
    assert cli("describe", out, "--json").json["splits"] == {"test": 1, "train": 2}
    assert "--input-option split=test" in cli("export", out, tmp_path / "new").stderr
    assert (
        cli("export", out, tmp_path / "new", "--input-option=split=test", "--json").json["rows"]
        == 1
    )


def test_names_that_only_look_like_splits_are_read_together(out):
    for name in ("de", "fr"):
        shard(out / f"clicks-{name}.tfrecord-00000-of-00001", 1)
    assert read_ids(out) == [1, 1]
    (out / "dataset_info.json").write_text("{}")
    assert read_ids(out, split="de") == [1]


def test_a_split_can_be_read_while_another_lacks_a_shard(out):
    shard(out / "x-train.tfrecord-00000-of-00001", 1)
    shard(out / "x-test.tfrecord-00000-of-00002", 2)
    assert read_ids(out, split="train") == [1]


@pytest.mark.parametrize(
    ("pattern", "glob"),
    [("{}/a.tfrecord", "*/*.tfrecord"), ("{}-0.tfrecord", "*"), ("{}-0.tfrecord", "")],
)
def test_what_lies_beside_train_is_another_split(out, pattern, glob):
    shard(out / pattern.format("Train"), 1)
    shard(out / pattern.format("holdout"), 2)
    with pytest.raises(tfr.UsageError, match="is split into train, holdout"):
        read_ids(out / glob)
    assert read_ids(out / glob, split="holdout") == [2]


@pytest.mark.parametrize(
    "name",
    ["beam-temp-d-0a1b/7f.d", "d-0-of-1._COPYING_", "d-0-of-1.bak", "1.0.0.incompleteXY/d-0-of-1"],
)
def test_unfinished_copies_do_not_double_the_rows(out, name):
    for path in ("d-0-of-1", name):
        shard(out / path, 1)
    assert read_ids(out) == [1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("d-0-of-1 d-0-of-2 d-1-of-2", "of two runs"),
        ("d-0-of-1 d-0-of-1.gz", "of two runs"),
        ("1.0.0/d-0-of-1 1.0.1/d-0-of-1", "holds the versions 1.0.0, 1.0.1"),
        ("d_0_of_2.tfrecord", "d_1_of_2.tfrecord is missing"),
    ],
)
def test_shards_that_do_not_make_one_whole_are_refused(out, names, message):
    for name in names.split():
        shard(out / name, 1).with_name("dataset_info.json").write_text("{}")
    with pytest.raises(tfr.TFRecordsError, match=message):
        read_ids(out)


def test_a_damaged_gzip_file_is_not_taken_for_a_side_file(out):
    shard(out / "more.tfrecord.gz", 1)
    (out / "data.gz").write_bytes(b"?" + shard(out / "data.gz", 2).read_bytes()[1:])
    with pytest.raises(tfr.DataError, match=r"data\.gz"):
        tfr.verify(out)
