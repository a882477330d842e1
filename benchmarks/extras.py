"""What splits, partitions and statistics cost, and a small export from a cold start."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from benchmarks.harness import Settings, command, heading, race, row, versus
from benchmarks.shapes import CTR
from benchmarks.text import ROWS, text_file
from benchmarks.writing import export

_SPLIT = "train=0.9,eval=0.1"
_JAR_THEN_TENSORFLOW = """
import sys, glob
from benchmarks.peers import jar_write, new_session
jar_write(new_session().read.parquet(sys.argv[1]), sys.argv[2])
import tensorflow as tf
assert sum(1 for _ in tf.data.TFRecordDataset(glob.glob(sys.argv[2] + "/part-*"), "GZIP")) == 1000
"""


def _without_statistics(source: Path, out: str) -> None:
    """There is no option for this, so they are taken out here."""
    with mock.patch("pyspark_tfrecords.dataset.shard.statistics_of", lambda *_: None):  # noqa: PT008
        export(source, out)


def routing(settings: Settings) -> None:
    columns = ("No statistics", "Plain export", "Split", "Split, and partitioned by label")
    heading("What splits, partitions and statistics add", "Input", *columns)
    sources = {
        "ctr, Parquet": CTR.parquet(settings.scale),
        "ctr, libsvm": text_file("libsvm", int(ROWS * settings.scale)),
    }
    for name, source in sources.items():
        contenders: dict[str, Callable[[str], object]] = {
            "bare": functools.partial(_without_statistics, source),
            "plain": functools.partial(export, source),
            "split": functools.partial(export, source, split=_SPLIT),
            # Rows of both values are mixed, which is harder than the usual day after day.
            "both": functools.partial(export, source, split=_SPLIT, partition_by="label"),
        }
        bare, *others = (
            timing.seconds for timing in race(contenders, max(settings.rounds, 3)).values()
        )
        row(name, f"{bare:.2f} s", *(f"{s:.2f} s ({s / bare - 1:+.0%})" for s in others))


def cold(settings: Settings) -> None:
    source = CTR.parquet(1000 / CTR.rows + 1e-9)

    def ours(empty_cache: bool, out: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            return command(
                "export", source, out, **{"NUMBA_CACHE_DIR": cache} if empty_cache else {}
            )[0]

    def jar(out: str) -> None:
        subprocess.run(
            [sys.executable, "-c", _JAR_THEN_TENSORFLOW, source, out],
            check=True,
            capture_output=True,
        )

    contenders: dict[str, Callable[[str], object]] = {
        "jar": jar,
        "empty": functools.partial(ours, True),
        "kept": functools.partial(ours, False),
    }
    t = race(contenders, settings.rounds)
    columns = (
        "Jar, then a TensorFlow read",
        "Verified export, empty compile cache",
        "With the cache",
    )
    heading("1,000 rows, in a new process", *columns)
    row(f"{t['jar'].seconds:.1f} s", versus(t["empty"], t["jar"]), versus(t["kept"], t["jar"]))
