"""Versions, rewriting, pruning and converting, on every store."""

import itertools
import json
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import (
    assert_only_the_dataset,
    clicks,
    days,
    example_bytes,
    files_under,
    frame,
    read_ids,
)
from pyspark_tfrecords.maintenance.revision import Revision
from pyspark_tfrecords.options.reading import PickOptions
from pyspark_tfrecords.reading.blocks import plan_ranges, read_runs
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.storage.filesystem import locate

QUICK = {"verify": "none"}


@pytest.fixture
def out(root):
    return f"{root}/out"


def test_every_command_works(cli, root, out):
    options = {"partition_by": "dt", "split": "a=.5,b=.5", "keep": 1, "num_shards": 2}
    tfr.write(days(1, 2, 3), out, "overwrite", **options)
    tfr.write(days(3, start=500), out, "overwrite", **options)
    assert cli("rollback", out, "--json").json["rows"] == 10
    assert cli("rewrite", out, "--keep=0", "--num-shards=1", "--json").json["shards"] == 6
    assert cli("prune", out, "--partitions=dt=..2027-01-01").status == 0
    assert not [path for path in files_under(locate(out)) if "01-01" in path or "_kept" in path]
    assert cli("history", out, "--json").json["versions"][0]["operation"] == "rewrite"
    assert sorted(read_ids(out, split="a,b")) == days(2, 3)["id"].to_pylist()
    for to, parse in (
        ("parquet", lambda d: pq.read_table(pa.BufferReader(d)).to_pylist()),
        ("jsonl", lambda d: map(json.loads, d.splitlines())),
    ):
        folder = locate(f"{root}/{to}")
        assert cli("convert", out, folder, "--to", to, "--partitions=dt=newest:1").status == 0
        parts = [(folder / path).read() for path in files_under(folder) if path != "_SUCCESS"]
        assert sorted(row["id"] for part in parts for row in parse(part)) == list(range(3000, 3010))


def test_a_shard_that_moves_to_a_kept_version_is_read_on_from_there(out, monkeypatch):
    tfr.write(clicks(5000), out, compression="none")
    monkeypatch.setattr(type(locate(out)), "read_bytes", 1000)
    files = open_dataset(out, PickOptions(), locate, one_split=True).files
    runs = read_runs(plan_ranges(files), run_bytes=0)
    rows = len(next(runs).frames)
    tfr.write(clicks(1), out, "overwrite", keep=1)
    assert rows < 5000 == rows + sum(len(run.frames) for run in runs)


def test_a_connectors_folder_is_rewritten_and_an_append_meanwhile_is_kept(out, monkeypatch):
    locate(out).make_folder()
    for number in range(2):
        locate(f"{out}/part-r-0000{number}").write(frame(example_bytes(id=[number])))
    tfr.rewrite(out, compression="gzip", **QUICK)
    revise = Revision.revise
    monkeypatch.setattr(
        Revision, "revise", lambda *a: (tfr.write(pa.table({"id": [2]}), out, "append"), revise(*a))
    )
    tfr.rewrite(out, num_shards=1, **QUICK)
    assert sorted(read_ids(out)) == [0, 1, 2]
    assert_only_the_dataset(out)


def test_a_kill_while_a_version_is_being_kept_does_not_lose_it(faulty_driver, tmp_path, root):
    pq.write_table(clicks(10, 100), source := tmp_path / "new.parquet")
    for step in itertools.count(5, 2):
        tfr.write(clicks(10), out := f"{root}/{step}", num_shards=2)
        flags = ("--mode=overwrite", "--keep=1", "--verify=none")
        status = faulty_driver.run("any", step, signal.SIGKILL, source, out, *flags)
        tfr.rollback(out, to=tfr.history(out)[-1].version, **QUICK)
        assert read_ids(out) == list(range(10))
        if not status:
            break
    assert step > 5
