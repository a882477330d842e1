"""The command as users start it: a process of its own, with its own JVM."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from helpers import ROOT, clicks, ids, start

BIN = Path(sys.executable).parent


@pytest.fixture
def source(tmp_path):
    pq.write_table(clicks(), tmp_path / "clicks.parquet")
    return tmp_path / "clicks.parquet"


def test_closed_streams_change_nothing(source, out):
    result = start("bash", "-c", 'tfrecords export "$0" "$1" <&- >&- 2>&-', source, out)
    assert (result.returncode, len(ids(out))) == (0, 100)


@pytest.mark.slow
def test_the_embedded_spark_and_tensorflow_keep_quiet(source, out):
    result = start("tfrecords", "export", source, out, "--where", "id < 5", "--json")
    assert json.loads(result.stdout)["rows"] == 5
    stages = {line.split()[1] for line in result.stderr.splitlines()}
    assert stages == {"start", "write", "verify", "publish"}


@pytest.mark.slow
def test_the_jobs_run_under_spark_submit(source, out):
    submit = ("spark-submit", "--master", "local[1]")
    flags = ("--select", "id,label,index,value", "--mode", "overwrite", "--json")
    result = start(*submit, ROOT / "jobs/export.py", source, out, *flags)
    assert json.loads(result.stdout)["verification"]["rows_read"] == 100
    assert ids(out) == list(range(100))
    assert "INFO DAGScheduler" in result.stderr, "the driver's log stays on"
    (out / "_SUCCESS").unlink()
    result = start(*submit, ROOT / "jobs/verify.py", out)
    assert (result.returncode, "a _SUCCESS file" in result.stdout) == (1, True)


def test_missing_java_is_the_environments_fault(source, out, tmp_path):
    result = start("tfrecords", "export", source, out, "--where", "true", JAVA_HOME=str(tmp_path))
    assert (result.returncode, "needs Java" in result.stderr) == (3, True)


def test_a_terminal_gets_a_live_display_in_place_of_log_lines(source, out):
    screen, terminal = pty.openpty()
    command = [BIN / "tfrecords", "export", source, out, "--verify", "none"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert b"write" in shown
    assert b"\x1b[?25l" in shown


def test_the_import_that_every_spark_application_makes_is_light():
    script = """
import sys, pyspark_tfrecords
assert not {"numpy", "pyarrow", "pyspark"} & sys.modules.keys()
hasattr(pyspark_tfrecords, "DefaultSource")
assert not {"numba", "tensorflow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_writing_arrow_data_needs_neither_spark_nor_tensorflow(out):
    script = """
import sys, pyarrow, pyspark_tfrecords
pyspark_tfrecords.write(pyarrow.table({"id": [7]}), sys.argv[1])
assert not {"pyspark", "tensorflow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, out], check=True)
    assert ids(out) == [7]
