"""The driver, as a real process, meets signals, a full disk and a rival."""

import contextlib
import itertools
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, names, read_ids, start
from servers import running, wait_until

OLD, NEW = list(range(10)), list(range(100, 110))

# Runs the command, but first makes one function send a signal, or wait for a line on stdin.
DRIVER = """
import importlib, itertools, os, sys
from pyspark_tfrecords.cli.main import main
from pyspark_tfrecords.storage.location import LocalLocation
from pyspark_tfrecords.storage.s3 import S3Location
from pyspark_tfrecords.writing.shard_writer import ShardWriter
from pyspark_tfrecords.verification import shard

where, step, number = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
del sys.argv[1:4]
steps = ("write", "move", "delete", "delete_tree", "replace_if", "write_locked")
places = {
    "writing": [(ShardWriter, "close")],
    "verifying": [(shard, "_check_with_tensorflow")],
    "any": list(itertools.product((LocalLocation, S3Location), steps)),
}
calls = itertools.count()

def wrap(original):
    def call(*arguments):
        if next(calls) == step:
            os.kill(os.getpid(), number) if number else sys.stdin.readline()
        return original(*arguments)
    return call

for owner, name in places[where]:
    setattr(owner, name, wrap(getattr(owner, name)))
main("export")
"""


@pytest.fixture
def source(tmp_path):
    pq.write_table(clicks(10, 100), tmp_path / "new.parquet")
    return tmp_path / "new.parquet"


def driver(where, step, number, *arguments):
    verify = "full" if where == "verifying" else "none"
    flags = ("--num-shards=2", f"--verify={verify}")
    return [
        sys.executable,
        "-c",
        DRIVER,
        where,
        str(step),
        str(int(number)),
        *map(str, arguments),
        *flags,
    ]


@pytest.fixture(params=["local", "s3"])
def place(request, out):
    """An output path, and a function that counts the files under it."""
    if request.param == "local":
        return str(out), lambda: len(names(out))
    s3, bucket = request.getfixturevalue("s3"), request.getfixturevalue("bucket")
    return f"s3://{bucket}/out", lambda: s3.list_objects_v2(Bucket=bucket)["KeyCount"]


def test_a_kill_at_each_step_loses_and_doubles_nothing(cli, source, place):
    out, count_files = place
    flags = ("--mode=overwrite", "--run-id=today")
    seen = set()
    for step in itertools.count():
        tfr.write(clicks(10), out, "overwrite")
        if start(*driver("any", step, signal.SIGKILL, source, out, *flags)).returncode == 0:
            break
        seen.add(tuple(read_ids(out)))
        assert cli("export", source, out, "--num-shards=2", *flags).status == 0
        assert (read_ids(out), tfr.verify(out).shards, count_files()) == (NEW, 2, 4)
    assert seen == {tuple(OLD), tuple(NEW)}


@pytest.mark.parametrize("where", ["writing", "verifying"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_before_publishing_leaves_the_old_dataset(cli, source, out, where, number):
    tfr.write(clicks(10), out)
    before = names(out)
    result = start(*driver(where, 0, number, source, out, "--mode=append"))
    assert result.returncode == (-number if number == signal.SIGKILL else 3), result.stderr
    assert (names(out) == before) == (number != signal.SIGKILL)
    assert tfr.verify(out).rows_read == 10
    assert cli("export", source, out, "--mode=append").status == 0
    assert (read_ids(out), len(names(out))) == (OLD + NEW, 4)


def test_a_disk_that_takes_no_more_exits_3_and_leaves_nothing(out, tmp_path):
    pq.write_table(clicks(100_000), tmp_path / "big.parquet")
    command = [
        "tfrecords",
        "export",
        tmp_path / "big.parquet",
        out,
        "--mode=overwrite",
        "--verify=none",
    ]
    assert start(*command).returncode == 0
    before = names(out)
    limit = (500_000, 500_000)
    result = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "File too large" in result.stderr) == (3, True), result.stderr
    assert names(out) == before


def test_of_two_runs_at_once_one_wins_and_the_other_exits_3(source, place):
    out, count_files = place
    tfr.write(clicks(10, 50), out)
    slow = driver("writing", 0, 0, source, out, "--mode=overwrite")
    with running(slow, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: count_files() > 4)
        tfr.write(clicks(10), out, "overwrite")
        errors = process.communicate(b"go on\n")[1]
    assert (process.returncode, b"another run published" in errors) == (3, True), errors
    assert (read_ids(out), tfr.verify(out).shards, count_files()) == (OLD, 1, 3)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_partitioned_append_that_is_stopped_and_run_again_adds_each_row_once(
    cli, tmp_path, place, number
):
    table = clicks(9).append_column("day", [[1, 2, 3] * 3])
    pq.write_table(table, source := tmp_path / "days.parquet")
    flags, seen = ("--mode=append", "--partition-by=day"), set()
    for step in itertools.count(8, 7):
        out = f"{place[0]}{step}"
        result = start(*driver("any", step, number, source, out, *flags))
        if result.returncode:
            with contextlib.suppress(tfr.DataError):
                seen.add(len(read_ids(out)))
            assert cli("export", source, out, "--verify=none", *flags).status == 0
        assert (sorted(read_ids(out)), tfr.verify(out).rows_read) == (list(range(9)), 9)
        if not result.returncode:
            break
    assert seen - {0}


def test_appends_at_once_all_land(place):
    out, count_files = place
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: tfr.write(clicks(10, 10 * n), out, "append"), range(18)))
    assert (sorted(read_ids(out)), tfr.verify(out).shards) == (list(range(180)), 18)
    assert count_files() == 20
