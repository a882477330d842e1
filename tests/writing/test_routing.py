import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import pyspark_tfrecords as tfr
from helpers import clicks, ids, names, raw_records, read_ids, read_rows, sequence_examples
from strategies import by_bits, tables

SHARES = {"train": 0.6, "eval": 0.3, "test": 0.1}


def documented_split(data):
    fraction = (xxhash.xxh64_intdigest(data, 42) >> 11) / 2**53
    return "train" if fraction < 0.6 else "eval" if fraction < 0.6 + 0.3 else "test"


def splits_of(folder):
    return {row: name for name in SHARES for row in read_ids(folder, split=name)}


def test_the_hash_is_pinned(out):
    tfr.write(pa.table({"id": range(12)}), out, split=SHARES, split_by="id")
    assert [read_ids(out, split=name) for name in SHARES] == [
        [2, 3, 4, 5, 6, 7, 9, 10],
        [0, 8, 11],
        [1],
    ]


@given(st.lists(st.binary(min_size=1, max_size=100), min_size=1, max_size=30))
def test_a_key_goes_where_the_documented_hash_says(tmp_path_factory, keys):
    out = tmp_path_factory.mktemp("split")
    tfr.write(pa.table({"id": range(len(keys)), "key": keys}), out, split=SHARES, split_by="key")
    assert splits_of(out) == dict(enumerate(map(documented_split, keys)))


def test_without_a_key_the_records_bytes_decide(out):
    tfr.write(clicks(3000), out, split=SHARES, verify="full")
    for name, share in SHARES.items():
        records = raw_records(out / name)
        assert set(map(documented_split, records)) == {name}
        assert len(records) == pytest.approx(3000 * share, abs=80)


@given(tables(max_arrays=2))
def test_rows_of_any_shape_survive_being_dealt_out(tmp_path_factory, case):
    out = tmp_path_factory.mktemp("split")
    tfr.write(case[0], out, split=SHARES, record_type="SequenceExample", verify="full")
    written = [row for name in SHARES for row in sequence_examples(out / name)]
    ordered = [
        sorted(str(sorted(by_bits(row).items())) for row in rows) for rows in (written, case[1])
    ]
    assert ordered[0] == ordered[1]


def test_a_key_stays_in_its_split_whatever_its_format_and_need_not_be_exported(cli, tmp_path):
    users = [row % 40 for row in range(200)]
    pq.write_table(pa.table({"id": range(200), "user": users}), tmp_path / "ints.parquet")
    (tmp_path / "floats.csv").write_text(
        "user,id\n" + "".join(f"{u}.0,{i}\n" for i, u in enumerate(users))
    )
    (tmp_path / "text.json").write_text(
        "".join(f'{{"id": {i}, "user": "{u}"}}\n' for i, u in enumerate(users))
    )
    expected = {row: documented_split(b"%d" % user) for row, user in enumerate(users)}
    for shards, name in enumerate(("ints.parquet", "floats.csv", "text.json"), 1):
        flags = (
            "--select=id",
            "--split=train=.6,eval=.3,test=.1",
            "--split-by=user",
            f"--num-shards={shards}",
        )
        summary = cli(
            "export", tmp_path / name, out := tmp_path / f"out{shards}", *flags, "--json"
        ).json
        assert splits_of(out) == expected
        assert summary["splits"]["test"] == list(expected.values()).count("test")
        assert read_rows(out, split="train")[0].keys() == {"id"}


def test_readers_must_name_a_split(out):
    tfr.write(clicks(), out, split=SHARES)
    for read in (tfr.files, tfr.batches, lambda path: tfr.load(path, 8)):
        for path in (out, f"{out}/*/part-*"):
            with pytest.raises(tfr.UsageError, match="split into train, eval, test"):
                read(path)
    with pytest.raises(tfr.UsageError, match="Did you mean eval"):
        tfr.files(out, split="evl")
    assert read_ids(out / "eval") == read_ids(out, split="eval") == ids(out / "eval")
    assert len(tfr.load(out, 1, split="eval")) == len(ids(out / "eval"))
    assert tfr.verify(out).rows_read == 100


def test_append_keeps_the_rule_and_overwrite_clears_the_old_folders(out):
    tfr.write(clicks(), out, split=SHARES, split_by="id")
    for other in ({}, {"split": SHARES}, {"split": "train=.5,eval=.5", "split_by": "id"}):
        with pytest.raises(tfr.SchemaError, match="--split-by id"):
            tfr.write(clicks(), out, "append", **other)
    tfr.write(clicks(100, 100), out, "append", split=SHARES, split_by="id")
    assert sorted(splits_of(out)) == list(range(200))
    tfr.write(clicks(), out, "overwrite")
    assert len(names(out)) == 3


@pytest.mark.parametrize("split", ["a=0.5,b=0.4", "a=1,b=0", "../a=1", "a=.5,A=.5", "a"])
def test_unsound_shares_are_refused(out, split):
    with pytest.raises(tfr.UsageError, match="split cannot be"):
        tfr.write(clicks(), out, split=split)
