"""Kept versions, history and rollback."""

import json
import random
import re
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import (
    ROOT,
    assert_only_the_dataset,
    clicks,
    days,
    example_bytes,
    failing_in,
    ids,
    manifest,
    names,
    placed_records,
    read_ids,
    read_rows,
    snapshot,
    states_during,
    write_foreign,
)
from pyspark_tfrecords.version import VERSION

QUICK = {"verify": "none"}


def night(out, number, mode="overwrite", **options):
    tfr.write(clicks(10, 100 * number), out, mode, **options)
    return list(range(100 * number, 100 * number + 10))


def states(out, **options):
    return [(entry.operation, entry.state) for entry in tfr.history(out, **options)]


def test_only_so_many_versions_are_kept_and_the_number_is_remembered(out):
    for number in range(5):
        rows = night(out, number, keep=2 if number == 0 else None, num_shards=2)
    assert states(out) == [("overwrite", "current"), *[("overwrite", "restorable")] * 2]
    assert len(names(out / "_kept")) == 6
    assert ids(out) == rows
    night(out, 5, keep=0)
    assert_only_the_dataset(out)


def test_readers_that_list_the_folder_never_see_a_kept_version(out, spark):
    import tensorflow as tf

    for number in range(2):
        night(out, number, keep=1, split="a=.5,b=.5")
    for pattern in ("*/part-*", "*/*.gz", "*/*.tfrecord*"):
        assert len(tf.io.gfile.glob(f"{out}/{pattern}")) == 2
    listed = spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(str(out))
    assert listed.count() == tfr.verify(out).shards == 2


def test_keep_needs_an_overwrite_and_something_that_can_be_kept(out):
    with pytest.raises(tfr.UsageError, match="keep needs the mode overwrite"):
        night(out, 0, "append", keep=1)
    write_foreign(out / "part-r-00000", [example_bytes(id=[1])])
    with pytest.raises(tfr.OutputExistsError, match="cannot be kept as a version"):
        night(out, 0, keep=1)
    assert names(out) == ["part-r-00000"]


@pytest.mark.parametrize("change", ["overwrite", "rewrite", "rollback"])
def test_a_loader_finishes_on_a_version_that_is_kept(out, small_blocks, change):
    night(out, 0, keep=1)
    tfr.write(clicks(3000), out, "overwrite", num_shards=3)
    batches = tfr.batches(out, batch_size=50)
    if change == "overwrite":
        night(out, 1)
    else:
        getattr(tfr, change)(out, **QUICK)
    assert sorted(row for batch in batches for row in batch["id"].to_pylist()) == list(range(3000))


def test_a_rollback_restores_records_statistics_and_run_ids(cli, out):
    tfr.write(clicks(200), out, "overwrite", keep=1, split="a=.5,b=.5", num_shards=2, run_id="good")
    records, features = placed_records(out), manifest(out)["features"]
    tfr.write(clicks(5, 900).select(["id"]), out, "overwrite", compression="zlib", run_id="bad")
    bad, before = tfr.history(out)[0].version, snapshot(out)
    dry = cli("rollback", out, "--dry-run", "--json").json
    assert (dry["status"], dry["rows_before"], dry["rows"], snapshot(out)) == (
        "dry_run",
        5,
        200,
        before,
    )
    done = cli("rollback", out, "--json").json
    assert done["verification"]["rows_read"] == 200
    assert (placed_records(out), manifest(out)["features"]) == (records, features)
    assert tfr.write(clicks(1), out, "append", run_id="good").rows == 200
    assert cli("rollback", out, "--json").json["status"] == "skipped"  # as a scheduler's retry
    assert cli("rollback", out, "--to", bad[:6]).status == 0
    assert read_ids(out) == list(range(900, 905))
    assert tfr.verify(out).rows_read == 5


def test_an_append_is_undone_without_touching_the_other_shards(out, tmp_path):
    for folder in (out, tmp_path / "expected"):
        rows = night(folder, 0, "append") + night(folder, 1, "append")
    shards = manifest(out)["shards"]
    bad = night(out, 2, "append", run_id="tonight")
    tfr.rollback(out)
    assert manifest(out)["shards"] == shards
    assert manifest(out)["features"] == manifest(tmp_path / "expected")["features"]
    assert ids(out) == rows
    night(out, 2, "append", run_id="tonight")
    assert ids(out) == rows + bad


def test_undoing_appends_undoes_what_they_did_to_the_types(out):
    tfr.write(first := pa.table({"s": ["a"], "b": [True], "later": [None]}), out)
    stored = manifest(out)
    tfr.write(pa.table({"s": [b"\xff"], "b": [True], "later": [1.5]}), out, "append")
    tfr.write(pa.table({"s": ["b"], "b": [7], "later": [None]}), out, "append")
    tfr.rollback(out, to=tfr.history(out)[-1].version)
    assert (read_rows(out), manifest(out)["features"]) == (first.to_pylist(), stored["features"])
    assert manifest(out)["columns"] == stored["columns"]


def test_after_going_back_to_a_named_version_a_plain_rollback_does_nothing(out):
    for table in (days(2), days(1), days(1, 2, start=100)):
        tfr.write(table, out, "append", partition_by="dt")
    tfr.rollback(out, to=tfr.history(out / "dt=2027-01-01")[-1].version, **QUICK)
    assert (tfr.rollback(out).status, len(read_ids(out))) == ("skipped", 30)


@pytest.mark.parametrize("keep", [0, 5])
def test_a_deleted_partition_stays_deleted_through_a_rewrite(out, keep):
    for table in (days(1, 2), days(1)):
        tfr.write(table, out, "overwrite", partition_by="dt", all_partitions=True, keep=1)
    tfr.rewrite(out, keep=keep)
    assert (len(read_ids(out)), len(list(out.glob("*/_kept")))) == (10, min(keep, 2))
    tfr.write(days(2), out, "append", partition_by="dt")
    assert tfr.verify(out).rows_read == 20


def test_what_cannot_be_restored_is_refused_and_nothing_changes(cli, out):
    night(out, 0)
    night(out, 1)
    assert "only with --keep" in cli("rollback", out).stderr
    assert 'no version "abcd1234"' in cli("rollback", out, "--to", "abcd1234").stderr
    night(out, 2, keep=1)
    (shard,) = (out / "_kept").glob("*.shard")
    shard.write_bytes(shard.read_bytes()[:40] + b"??" + shard.read_bytes()[42:])
    assert "failed verification" in cli("rollback", out).stderr
    shard.unlink()
    assert states(out)[1] == ("overwrite", "gone")
    assert "has lost part-r-00000" in cli("rollback", out).stderr
    shutil.rmtree(out / "_kept")
    assert states(out) == [("overwrite", "current")]
    assert ids(out) == list(range(200, 210))


def test_a_rollback_undoes_the_latest_run_in_its_partitions_alone(out, monkeypatch):
    options = {"partition_by": "dt", "keep": 2}
    tfr.write(days(1, 2, 3), out, "overwrite", **options)
    tfr.write(days(1, start=100), out, "overwrite", **options)
    good = placed_records(out)
    tfr.write(days(2, 3, start=500), out, "overwrite", **options)
    with failing_in("dt=2027-01-03", monkeypatch):
        tfr.rollback(out, **QUICK)
    assert tfr.rollback(out).partitions == ["dt=2027-01-03"]
    assert tfr.rollback(out).status == "skipped"
    assert placed_records(out) == good
    tfr.rollback(out, partitions="dt=2027-01-01")
    assert read_ids(out) == days(1, 2, 3)["id"].to_pylist()
    tfr.write(days(4), out, "overwrite", **options)
    with pytest.raises(tfr.DataError, match="tfrecords prune"):
        tfr.rollback(out)


def test_partitions_that_all_partitions_deleted_come_back(out):
    options = {"partition_by": "dt", "keep": 1, "all_partitions": True}
    tfr.write(days(1, 2), out, "overwrite", split="a=.5,b=.5", **options)
    before = placed_records(out)
    tfr.write(days(1, start=100), out, "overwrite", **options)
    assert (tfr.verify(out).rows_read, len(read_ids(out, partitions="dt=newest:1"))) == (10, 10)
    with pytest.raises(tfr.DataError, match="no partition dt=2027-01-02"):
        read_ids(out, partitions="dt=2027-01-02")
    with pytest.raises(tfr.SchemaError, match="the split rule"):
        tfr.rollback(out, partitions="dt=2027-01-02")
    deleted = snapshot(out / "dt=2027-01-02")
    tfr.write(days(1, start=200), out, "overwrite", **options | {"keep": 2})
    assert snapshot(out / "dt=2027-01-02") == deleted
    tfr.rollback(out, to=tfr.history(out)[-1].version)
    assert placed_records(out) == before
    tfr.write(days(3), out, "append", partition_by="dt", split="a=.5,b=.5")


@pytest.mark.parametrize("step", ["overwrite", "rollback"])
def test_a_death_at_any_step_loses_no_version(out, monkeypatch, step):
    old = night(out, 0, keep=3, num_shards=2)
    new = night(out, 1, num_shards=2) if step == "rollback" else None
    first = tfr.history(out)[-1].version
    action = (lambda: tfr.rollback(out, **QUICK)) if new else lambda: night(out, 1, num_shards=2)
    found = states_during(action, out, monkeypatch)
    assert len(found) > 10
    for state in found:
        assert sorted(read_ids(state)) in (old, list(range(100, 110)))
        at_once = shutil.copytree(state, f"{state}-copy")
        night(state, 5, "append")
        for folder in (state, at_once):
            tfr.rollback(folder, to=first, **QUICK)
            assert sorted(read_ids(folder)) == old
        assert ids(state) == old


def test_random_steps_agree_with_a_model(out):
    rng, rows_of = random.Random(0), {}
    rows = night(out, 0, keep=2)
    for number in range(1, 80):
        rows_of.setdefault(tfr.history(out)[0].version, rows)
        choices = [e.version for e in tfr.history(out) if e.state == "restorable"]
        step = rng.choice(["overwrite", "append", "append", "rewrite", "rollback", "rollback"])
        if step == "rewrite":
            tfr.rewrite(out, num_shards=rng.randint(1, 3), **QUICK)
        elif step != "rollback":
            rows = (rows if step == "append" else []) + night(out, number, step)
        elif choices:
            tfr.rollback(out, to=(version := rng.choice(choices)), **QUICK)
            rows = rows_of[version]
        assert read_ids(out) == rows
        assert manifest(out)["features"][0]["statistics"]["max"] == max(rows)
    assert ids(out) == sorted(rows)


def test_lineage_names_the_input_and_never_the_query(spark_cli, spark, out, tmp_path):
    pq.write_table(clicks(20), tmp_path / "in.parquet")
    spark.read.parquet(str(tmp_path / "in.parquet")).createOrReplaceTempView("lineage_clicks")
    common = (out, "--mode=append", "--verify=none")
    spark_cli("export", tmp_path / "*.parquet", *common, "--where", "id != 31337", "--run-id=one")
    spark_cli("export", "--table=lineage_clicks", *common)
    spark_cli("export", "--sql", "SELECT * FROM lineage_clicks WHERE id < 5 OR id = 31337", *common)
    tfr.write(spark.read.parquet(str(tmp_path / "in.parquet")).limit(2), out, "append")
    tfr.rewrite(out, where="id NOT IN (0, 31337)", spark=spark, **QUICK)
    entries = spark_cli("history", out, "--json").json["versions"][::-1]
    assert [entry["input"] for entry in entries] == [
        {"format": "parquet", "paths": [f"{tmp_path}/*.parquet"]},
        {"format": "parquet", "paths": [f"{tmp_path}/in.parquet"], "table": "lineage_clicks"},
        {"format": "query", "paths": [f"{tmp_path}/in.parquet"]},
        {"format": "dataframe", "paths": [f"{tmp_path}/in.parquet"]},
        None,
    ]
    counts = [(e["written_rows"], e["removed_rows"], e["rows"]) for e in entries]
    assert counts == [(20, 0, 20), (20, 0, 40), (5, 0, 45), (2, 0, 47), (43, 4, 43)]
    assert {entry["release"] for entry in entries} == {VERSION}
    assert (datetime.now(UTC) - datetime.fromisoformat(entries[0]["time"])).total_seconds() < 600
    assert not re.search(r"\b31337\b", json.dumps(manifest(out)) + " ".join(names(out)))
    assert "run id one" in spark_cli("history", out).stdout


def test_what_the_first_release_stored_goes_through_every_command(spark_cli, out, tmp_path):
    shutil.copytree(ROOT / "tests/dataset/format_1_partitioned", out)
    original, rule = placed_records(out), ("--split=train=0.5,eval=0.5", "--split-by=id")

    def run(*arguments):
        result = spark_cli(*arguments, "--json")
        assert result.status == 0, result.stderr
        return result.json

    assert [v["time"] for v in run("history", out)["versions"]] == [None, None]
    assert run("convert", out, tmp_path / "table", "--to=parquet")["rows"] == 12
    both = "--input-option=split=train,eval"
    assert run("export", out, tmp_path / "copy", both, "--partition-by=dt", *rule)["rows"] == 12
    assert placed_records(tmp_path / "copy") == original
    for mode in (["--mode=append"], ["--mode=overwrite", "--keep=1"]):
        run("export", tmp_path / "copy", out, both, "--partition-by=dt", *rule, *mode)
        run("rollback", out)
        assert placed_records(out) == original
    run("rewrite", out, "--level=small")
    assert placed_records(out) == original
    assert run("rewrite", out, "--where=id != 10")["rows"] == 5
    again = (
        "--partition-by=dt",
        *rule,
        "--mode=append",
        "--run-id=day1",
        "--partitions=dt=..2027-01-01",
    )
    assert run("export", tmp_path / "copy", out, both, *again)["status"] == "skipped"
    assert run("prune", out, "--partitions=dt=2027-01-02..")["rows_before"] == 6
    assert run("verify", out)["rows_read"] == 5


@pytest.mark.parametrize("name", ["format_1", "format_1_partitioned"])
def test_a_rewrite_can_be_the_first_thing_that_happens_to_it(out, name):
    shutil.copytree(ROOT / "tests/dataset" / name, out)
    original = placed_records(out)
    assert tfr.rewrite(out, compression="zlib", keep=1).status == "published"
    assert placed_records(out) == original
    tfr.rollback(out)
    assert (placed_records(out), list(out.rglob("*.zlib"))) == (original, [])
