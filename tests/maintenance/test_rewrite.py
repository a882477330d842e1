import functools
import gzip
import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings

import pyspark_tfrecords as tfr
from helpers import (
    assert_only_the_dataset,
    clicks,
    days,
    example_bytes,
    examples,
    failing_in,
    ids,
    manifest,
    names,
    placed_records,
    raw_records,
    read_ids,
    read_rows,
    snapshot,
    states_during,
    write_foreign,
)
from pyspark_tfrecords.maintenance.revision import Revision
from strategies import tables

QUICK = {"verify": "none"}
ROUTED = {"partition_by": "dt", "split": "train=.7,eval=.3", "split_by": "id"}


def places(out):
    """Where each row is, and its values."""
    return {inner: [row["id"][0] for row in examples(out / inner)] for inner in placed_records(out)}


def shard_rows(folder):
    return [shard["rows"] for shard in manifest(folder)["shards"]]


def before_the_commit(monkeypatch, action):
    revise = Revision.revise
    monkeypatch.setattr(Revision, "revise", lambda *arguments: (action(), revise(*arguments)))


def test_small_shards_are_merged_and_what_is_merged_is_left_alone(cli, out, tmp_path):
    for number in range(4):
        table = days(1, 2, rows=30, start=30 * number).slice(0, 30 if number else 60)
        table = table.append_column("user", table["id"])
        tfr.write(table, out, "append", run_id=f"run {number}", **ROUTED)
    records, untouched = placed_records(out), snapshot(out / "dt=2027-01-02")
    features = manifest(out / "dt=2027-01-01")["features"]
    dry = cli("rewrite", out, "--dry-run", "--json").json
    done = cli("rewrite", out, "--json").json
    for change in (dry, done):
        assert (change["partitions"], change["shards_before"], change["shards"]) == (
            ["dt=2027-01-01"],
            8,
            2,
        )
    assert done["verification"]["checks"][-1] == "content"
    assert (placed_records(out), snapshot(out / "dt=2027-01-02")) == (records, untouched)
    assert [f["present"] for f in manifest(out / "dt=2027-01-01")["features"]] == [
        f["present"] for f in features
    ]
    assert_only_the_dataset(out / "dt=2027-01-01")
    assert cli("rewrite", out, "--json").json["status"] == "skipped"
    tfr.write(table, out, "append", run_id="run 1", **ROUTED)
    assert placed_records(out) == records


@settings(max_examples=25)
@given(drawn=tables(2))
def test_records_of_any_type_are_copied_bit_for_bit(tmp_path_factory, drawn):
    out = tmp_path_factory.mktemp("rewrite") / "out"
    tfr.write(drawn[0], out, record_type="SequenceExample", allow_empty=True)
    records, stored = raw_records(out), manifest(out)
    tfr.rewrite(out, compression="none", num_shards=3, **QUICK)
    assert raw_records(out) == records
    assert manifest(out)["columns"] == stored["columns"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_shards": 7}, [143] * 6 + [142]),
        ({"shard_rows": 300}, [300, 300, 300, 100]),
        ({"level": "small"}, [334, 333, 333]),
        ({"compression": "none", "shard_size": "30KiB"}, [250] * 4),
        ({"shuffle": True, "seed": 3}, [334, 333, 333]),
    ],
)
def test_each_option_does_its_work_once(out, small_blocks, tiny_parts, options, expected):
    tfr.write(clicks(1000), out, num_shards=3)
    tfr.rewrite(out, **options)
    assert (shard_rows(out), ids(out)) == (expected, list(range(1000)))
    assert tfr.rewrite(out, **options).status == "skipped"


def test_a_shuffle_gives_the_order_of_an_export(out, tmp_path):
    tfr.write(days(1, 2, rows=300), out, **ROUTED)
    tfr.rewrite(out, shuffle=True, seed=5)
    tfr.write(days(1, 2, rows=300), tmp_path / "export", shuffle=True, seed=5, **ROUTED)
    assert placed_records(out) == placed_records(tmp_path / "export")


def test_rows_keep_their_split_when_its_key_is_not_stored(spark, out):
    tfr.write(
        days(1, 2, rows=50).append_column("user", [list(range(100))]),
        out,
        **ROUTED | {"split_by": "user"},
    )
    before = places(out)
    tfr.rewrite(out, select="id, Label AS y")
    assert (places(out), list(read_rows(out, split="eval")[0])) == (before, ["id", "y", "dt"])
    tfr.rewrite(out, select="*, y + day(dt) AS z", where="id % 3 != 0", spark=spark)
    assert places(out) == {inner: [n for n in its if n % 3] for inner, its in before.items()}
    assert all(row["z"] == row["y"] + row["dt"].day for row in read_rows(out, split="train,eval"))


def test_a_filter_agrees_with_python_whatever_the_blocks_and_shards(spark, out, small_blocks):
    rng = random.Random(0)
    tfr.write(days(1, 2, 3, rows=700), out, num_shards=3, **ROUTED)
    for options in ({}, {"num_shards": 5}, {"shard_rows": 37}):
        before, low, step = places(out), rng.randrange(1000, 3000), rng.randrange(3, 9)
        spark.range(low, low + 200).createOrReplaceTempView("leavers")
        gone = (
            "id NOT IN (SELECT id FROM leavers)"
            if options
            else f"id NOT BETWEEN {low} AND {low + 199}"
        )
        tfr.rewrite(out, where=f"{gone} AND id % {step} > 0", spark=spark, **options)
        stay = {
            i: [n for n in its if n % step and not low <= n < low + 200]
            for i, its in before.items()
        }
        assert places(out) == stay


@pytest.mark.parametrize(
    "where", ["user != 7", "id NOT IN (SELECT nullif(id, 9) FROM range(8, 10))"]
)
def test_rows_for_which_the_filter_is_null_are_not_lost_unasked(spark, out, where):
    tfr.write(pa.table({"id": [1, 2, 8], "user": [7, None, 5]}), out)
    with pytest.raises(tfr.UsageError, match="neither true nor false"):
        tfr.rewrite(out, where=where, spark=spark)
    tfr.rewrite(out, where="(user != 7) IS NOT FALSE", spark=spark, **QUICK)
    assert read_ids(out) == [2, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "id < 0"}, "no row matches"),
        ({"where": " "}, "Is a variable unset"),
        ({"where": "lable = 1"}, "Did you mean label"),
        ({"select": "id, hash(*) AS h"}, "name the columns"),
        ({"select": "lable"}, "Did you mean label"),
        ({"select": "id, explode(index) AS one"}, "one row for each"),
        ({"select": "id, date_add(dt, 1) AS dt"}, "rows keep their partition"),
        (
            {"select": "float(id) AS id", "partitions": "dt=2027-01-01"},
            'feature "id" is scalar of int64',
        ),
        ({"num_shards": 2, "shard_rows": 5}, "contradict"),
        ({"partitions": "dt=2027-01-09"}, "no partition"),
    ],
)
def test_a_doubtful_rewrite_changes_nothing(spark, out, options, message):
    tfr.write(days(1, 2), out, partition_by="dt")
    before = snapshot(out), names(out)
    with pytest.raises(tfr.TFRecordsError, match=message):
        tfr.rewrite(out, spark=spark, **options, **QUICK)
    assert (snapshot(out), names(out)) == before


def test_removed_rows_are_nowhere_afterwards(spark_cli, out, tmp_path):
    def export(text, *flags):
        (tmp_path / "in.jsonl").write_text(text)
        common = ("--partition-by=day", "--mode=overwrite", "--keep=3", "--max-bad-rows=1")
        return spark_cli("export", tmp_path / "in.jsonl", out, *common, "--verify=none", *flags)

    def lines(day, *users):
        return "".join(f'{{"day": {day}, "user": "{user}", "n": 1}}\n' for user in users)

    export(lines(1, "ann", "leaver") + lines(2, "leaver") + lines(3, "ann"))
    export(lines(1, "bob") + lines(2, "bob") + lines(3, "bob"))
    export(lines(1, "cy", "leaver"))
    export(lines(2, "cy") + '{"day": 2, "user": "leaver", "n": "bad"}\n')
    assert export(lines(4, "leaver"), "--min-rows=5").status == 1  # its shards stay staged
    clean, shards = snapshot(out / "day=3"), manifest(out / "day=2")["shards"]

    def traces():
        files = snapshot(out).values()
        return sum(b"leaver" in (gzip.decompress(d) if d[:2] == b"\x1f\x8b" else d) for d in files)

    command = ("rewrite", out, "--where=user != 'leaver'", "--json")
    dry = spark_cli(*command, "--dry-run").json
    assert traces() == 5
    for change in (dry, spark_cli(*command).json):
        assert (change["deleted_versions"], change["deleted_rejects"]) == (2, 1)
        assert change["rows_before"] - change["rows"] == 1
    assert traces() == 0
    assert (snapshot(out / "day=3"), manifest(out / "day=2")["shards"]) == (clean, shards)
    (older,) = (e for e in tfr.history(out / "day=1") if e.state == "restorable")
    tfr.rollback(out / "day=1", to=older.version)
    assert [row["user"] for row in read_rows(out)] == ["bob", "cy", "bob"]


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda file: file.write_bytes(bytes(file.stat().st_size))]
)
def test_a_kept_version_that_cannot_be_read_goes_alone(spark, out, harm):
    for start in (0, 100):
        tfr.write(days(1, 2, start=start), out, "overwrite", partition_by="dt", keep=1)
    harm(next(out.glob("*01/_kept/*.shard")))
    assert tfr.rewrite(out, where="id > 0", spark=spark).partitions == ["dt=2027-01-01"]
    assert [path.parent.name for path in out.glob("*/_kept")] == ["dt=2027-01-02"]


def test_a_partition_that_loses_every_row_keeps_its_run_id(spark, out):
    tfr.write(days(1, 2), out, "append", partition_by="dt", run_id="night")
    tfr.rewrite(out, where="dt > '2027-01-01'", spark=spark)
    tfr.write(days(1, 2), out, "append", partition_by="dt", run_id="night")
    assert read_ids(out, partitions="dt=2027-01-01..2027-01-02") == list(range(2000, 2010))
    assert tfr.verify(out).rows_read == 10


def test_what_passes_through_spark_keeps_its_values_and_form(spark, out):
    from pyspark.ml.linalg import Vectors

    rows = [(n, Vectors.sparse(2**20, [n], [0.1]), Decimal(1234567890 + n)) for n in range(4)]
    frame = (
        spark.createDataFrame(rows)
        .toDF("id", "v", "d")
        .selectExpr("id", "v", "cast(d AS decimal(12, 2)) AS d")
    )
    tfr.write(frame, out, sparse="v", allow_rounding="d")
    before = snapshot(out), examples(out), manifest(out)["columns"]
    tfr.rewrite(out, select="*, id + 1 AS next", spark=spark)
    assert examples(out) == [row | {"next": [row["id"][0] + 1]} for row in before[1]]
    assert manifest(out)["columns"][:3] == before[2]
    again = snapshot(out)
    assert tfr.rewrite(out, select="abs(id) AS id, v, d, next", spark=spark).status == "skipped"
    assert snapshot(out) == again


def test_days_with_other_columns_each_keep_their_own(out):
    tfr.write(pa.table({"day": [1], "a": [1], "b": ["x"]}), out, partition_by="day")
    tfr.write(pa.table({"day": [2], "a": [2]}), out, partition_by="day", compression="zlib")
    assert tfr.rewrite(out, select="a, b").status == "skipped"
    tfr.rewrite(out, select="a AS c, b")
    assert [examples(out / f"day={n}") for n in (1, 2)] == [[{"c": [1], "b": [b"x"]}], [{"c": [2]}]]
    assert manifest(out / "day=2")["compression"] == "zlib"


def test_an_append_that_lands_meanwhile_is_kept(out, monkeypatch):
    tfr.write(clicks(30), out, num_shards=3)
    before_the_commit(monkeypatch, lambda: tfr.write(clicks(10, 30), out, "append", run_id="late"))
    assert "10 rows were appended meanwhile" in tfr.rewrite(out).notes[0]
    assert ids(out) == list(range(40))
    assert tfr.write(clicks(1), out, "append", run_id="late").features[0].statistics.max == 39
    assert tfr.verify(out).shards == 2
    assert_only_the_dataset(out)


def test_an_append_that_is_under_way_lands_on_top(out):
    tfr.write(clicks(30), out, num_shards=3)

    def slow_rows():
        yield from clicks(5, 30).to_batches()
        tfr.rewrite(out, **QUICK)
        yield from clicks(5, 35).to_batches()

    tfr.write(slow_rows(), out, "append")
    assert (ids(out), shard_rows(out)) == (list(range(40)), [30, 10])


@pytest.mark.parametrize(("mode", "options"), [("append", {"select": "id"}), ("overwrite", {})])
def test_a_rewrite_yields_to_a_run_that_it_cannot_follow(out, monkeypatch, mode, options):
    tfr.write(clicks(30), out, num_shards=3)
    before_the_commit(monkeypatch, lambda: tfr.write(clicks(10, 30), out, mode))
    with pytest.raises(tfr.InfrastructureError, match="another run published"):
        tfr.rewrite(out, **options, **QUICK)
    assert ids(out) == list(range(0 if mode == "append" else 30, 40))
    assert not any("staging" in name for name in names(out))


def test_a_death_at_any_step_and_a_rerun_apply_a_selection_once(out, monkeypatch):
    tfr.write(pa.table({"day": [1, 2], "a": [1, 1], "b": [2, 2]}), out, partition_by="day")

    def swap(folder):
        tfr.rewrite(folder, select="b AS a, a AS b", **QUICK)

    seen = set()
    for state in states_during(lambda: swap(out), out, monkeypatch):
        seen.add(sum(row["a"] for row in read_rows(state)))
        swap(state)
        assert [(row["a"], row["b"]) for row in read_rows(state)] == [(2, 1)] * 2
        assert [examples(state / f"day={n}") for n in (1, 2)] == [[{"a": [2], "b": [1]}]] * 2
    assert {2, 4} <= seen


def test_reruns_of_some_partitions_finish_one_version(out, monkeypatch):
    tfr.write(
        pa.table({"p": [1, 2, 3], "a": [1] * 3, "b": [2] * 3}),
        out,
        "overwrite",
        partition_by="p",
        keep=1,
    )
    swap = functools.partial(tfr.rewrite, out, select="b AS a, a AS b", **QUICK)
    with failing_in("p=3", monkeypatch):
        swap()
    assert swap(partitions="p=1").status == "skipped"
    assert swap(partitions="p=2,3").partitions == ["p=3"]
    assert swap().status == "skipped"
    assert [row["a"] for row in read_rows(out)] == [2] * 3
    tfr.rollback(out, **QUICK)
    assert [row["a"] for row in read_rows(out)] == [1] * 3
    assert not list(out.glob("_rewriting*"))


def test_a_filter_is_applied_again_after_an_interruption(spark, out, monkeypatch):
    tfr.write(pa.table({"p": [1, 1, 2, 2], "id": [1, 42] * 2}), out, partition_by="p")
    with failing_in("p=2", monkeypatch):
        tfr.rewrite(out, where="id != 42", spark=spark, **QUICK)
    tfr.write(pa.table({"p": [1], "id": [42]}), out, "append", partition_by="p")
    write_foreign(out / "p=3/part-r-00000-0123456789abcdef.tfrecord", [example_bytes(id=[42])])
    write_foreign(out / "p=3/_staging-0123456789abcdef/_RUN", [])  # a first run that was killed
    tfr.rewrite(out, where="id != 42", spark=spark, **QUICK)
    assert (read_ids(out), names(out / "p=3")) == ([1, 1], [])


def test_a_kept_version_that_the_filter_fails_on_is_deleted(spark, out):
    for users in (["abc", "42"], [1, 42]):
        tfr.write(pa.table({"id": users}), out, "overwrite", keep=2)
    assert tfr.rewrite(out, where="id != 42", spark=spark, **QUICK).deleted_versions == 1


def connector_folder(folder):
    records = [example_bytes(id=[n], index=[n], value=[0.5], word=[b"w"]) for n in range(6)]
    write_foreign(folder / "part-r-00000.gz", records[:4], gzip.compress)
    write_foreign(folder / "part-r-00001.gz", records[4:], gzip.compress)
    write_foreign(folder / "part-r-00002.gz", [], gzip.compress)
    (folder / ".part-r-00000.gz.crc").write_bytes(b"crc")


@pytest.mark.parametrize("inner", ["", "day=1"])
def test_a_connectors_folder_becomes_a_dataset_that_takes_longer_lists(cli, out, tmp_path, inner):
    connector_folder(out / inner)
    (out / "_SUCCESS").touch()
    before = examples(out / inner)
    assert cli("rewrite", out, "--input-schema=word string").status == 0
    assert examples(out / inner) == before
    assert_only_the_dataset(out / inner)
    for day in (1, 2):
        new = (
            f'"day": {day}, ' * bool(inner)
            + '"id": 9, "index": [1, 2], "value": [1.5, 2], "word": "x"'
        )
        (tmp_path / "new.jsonl").write_text(f"{{{new}}}")
        result = cli(
            "export",
            tmp_path / "new.jsonl",
            out,
            "--mode=append",
            *["--partition-by=day"] * bool(inner),
        )
        assert result.status == 0, result.stderr
    rows = read_rows(out, features="id,index,word")
    assert (rows[0], rows[-1]) == (
        {"id": 0, "index": [0], "word": "w"},
        {"id": 9, "index": [1, 2], "word": "x"},
    )
    assert tfr.verify(out).rows_read == 8


def test_a_connectors_folder_is_left_alone_if_in_doubt(out, monkeypatch):
    connector_folder(out)
    for name, message in (
        ("stats.pb", "more than a connector"),
        ("_temporary/0", "may be writing"),
    ):
        write_foreign(out / name, [])
        with pytest.raises(tfr.OutputExistsError, match=message):
            tfr.rewrite(out)
        (out / name).unlink()
    before_the_commit(
        monkeypatch,
        lambda: write_foreign(out / "part-r-9.gz", [example_bytes(id=[6])], gzip.compress),
    )
    with pytest.raises(tfr.InfrastructureError, match="another run published"):
        tfr.rewrite(out, **QUICK)
    assert ids(out) == list(range(7))


def test_a_death_in_a_connectors_folder_loses_and_doubles_nothing(out, monkeypatch):
    connector_folder(out)
    for state in states_during(lambda: tfr.rewrite(out, **QUICK), out, monkeypatch):
        assert read_ids(state) == list(range(6))
        tfr.rewrite(state, **QUICK)
        assert ids(state) == list(range(6))
        assert tfr.verify(state, sample=True).shards == 1


def test_a_fault_in_the_writer_is_caught_before_anything_is_replaced(out, monkeypatch):
    from pyspark_tfrecords.codec.encode import Encoder

    tfr.write(clicks(30), out, num_shards=3)
    before, encode = placed_records(out), Encoder.encode

    def wrong(self, flat):
        values = [
            flat.values[0]._replace(data=np.flip(flat.values[0].data).copy()),
            *flat.values[1:],
        ]
        return encode(self, type(flat)(values))

    monkeypatch.setattr(Encoder, "encode", wrong)
    with pytest.raises(tfr.VerificationError, match="digest"):
        tfr.rewrite(out)
    assert placed_records(out) == before
