"""spark-submit against a standalone cluster. Each job has the cluster to itself."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import ROOT, clicks, ids, names, read_rows, start


@pytest.fixture
def submit(master, tmp_path, out):
    pq.write_table(clicks(), tmp_path / "clicks.parquet")

    def run(spark_flags, *flags, **environment):
        job = (ROOT / "jobs/export.py", tmp_path / "clicks.parquet", out, *flags)
        report = tmp_path / "report.json"
        result = start(
            "spark-submit",
            "--master",
            master,
            *spark_flags,
            *job,
            "--report",
            report,
            **environment,
        )
        assert "\tat " not in result.stdout
        return result.returncode, json.loads(report.read_text())

    return run


def test_both_engines_run_through_spark_submit_and_agree(master, tmp_path):
    result = start(ROOT / "scripts/smoke-test.sh", master, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    for text in (
        "probe executors",
        "is on the classpath, unused",
        "engine    jar",
        "The rows are the same",
    ):
        assert text in result.stdout
    assert result.stdout.count("schema, content") == 1, "the jar's content is not checked"


def test_executors_that_lack_the_package_are_found_and_the_archive_supplies_it(
    submit, out, tmp_path
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    pythons = {
        "PYSPARK_PYTHON": str(tmp_path / "bare/bin/python"),
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    status, report = submit([], **pythons)
    assert (status, "cannot import" in report["error"], "make dist" in report["error"]) == (
        3,
        True,
        True,
    )
    shipped = [
        "--archives",
        f"{ROOT}/dist/test/executor.tar.gz#site",
        "--conf",
        "spark.executorEnv.PYTHONPATH=site",
    ]
    shipped += ["--total-executor-cores", "1"]
    status, report = submit(shipped, **pythons)
    assert (status, "pip install tensorflow" in report["error"]) == (3, True)
    assert not out.exists()
    assert submit(shipped, "--verify", "none", **pythons)[0] == 0
    assert ids(out) == list(range(100))


def test_executors_that_see_another_folder_are_found_before_any_work(master, tmp_path):
    # This path leads to each process's own working folder, as if each had its own disk.
    (job := tmp_path / "job.py").write_text(
        "import os, pyspark_tfrecords as tfr\n"
        "from pyspark.sql import SparkSession\n"
        f"os.chdir({str(tmp_path)!r})\n"
        "spark = SparkSession.builder.config('spark.log.level', 'OFF').getOrCreate()\n"
        "tfr.write(spark.range(9).selectExpr('raise_error(\"work began\") AS a', 'id'), '/proc/self/cwd/out')\n"
    )
    result = start("spark-submit", "--master", master, job)
    assert "executors are not ready" in result.stdout
    assert "storage that every machine shares" in result.stdout
    assert names(tmp_path) == ["job.py"]


FAULTY = """
import os, pathlib, signal, sys, time
import psutil, pyspark_tfrecords as tfr
from pyspark import TaskContext
from pyspark.sql import SparkSession

out = pathlib.Path(sys.argv[1])
settings = {"spark.log.level": "OFF", "spark.cores.max": 2, "spark.scheduler.minRegisteredResourcesRatio": 1}
settings |= {"spark.speculation": True, "spark.speculation.quantile": 0.5, "spark.sql.shuffle.partitions": 4}
spark = SparkSession.builder.config(map=settings).getOrCreate()

def strike_after_writing(fault):
    def pass_on(batches):
        yield from batches
        task = TaskContext.get()
        if (task.partitionId(), task.attemptNumber()) != (1, 0):
            return
        while not list((out / fault).glob("_staging-*/task-00001-*")):
            time.sleep(0.1)
        (out / f"{fault}.struck").touch()
        if fault == "killed":
            executor = next(p for p in psutil.Process().parents() if p.name() == "java")
            executor.send_signal(signal.SIGKILL)
        if fault == "slow":
            time.sleep(3600)
        raise RuntimeError("the task fails after writing")
    return pass_on

for fault in ("raises", "slow", "killed"):
    frame = spark.range(0, 800_000, 1, 4)
    tfr.write(frame.mapInArrow(strike_after_writing(fault), frame.schema), out / fault, shard_size="100KiB")
"""


def test_retried_speculative_and_killed_tasks_add_nothing(master, out, tmp_path):
    (tmp_path / "job.py").write_text(FAULTY)
    result = start("spark-submit", "--master", master, tmp_path / "job.py", out)
    assert result.returncode == 0, result.stdout[-3000:]
    for fault in ("raises", "slow", "killed"):
        assert (out / f"{fault}.struck").exists()
        stored = [batch["id"].to_numpy() for batch in tfr.batches(out / fault)]
        assert np.array_equal(np.concatenate(stored), np.arange(800_000))
        assert len(names(out / fault)) == 2 + tfr.verify(out / fault, sample=True).shards


def test_a_rewrite_runs_on_the_executors(master, out):
    tfr.write(clicks(300), out, split="a=.5,b=.5", num_shards=3)
    flags = ("--where=id % 2 = 0", "--select=id, id + 1 AS next", "--shuffle")
    result = start("spark-submit", "--master", master, ROOT / "jobs/run.py", "rewrite", out, *flags)
    assert (result.returncode, "probe executors" in result.stdout) == (0, True), result.stdout
    rows = read_rows(out, split="a,b")
    assert sorted((row["id"], row["next"]) for row in rows) == [
        (n, n + 1) for n in range(0, 300, 2)
    ]
