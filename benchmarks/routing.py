"""What splits, partitions and statistics cost."""

import functools
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.harness import OUT, Contender, Measure, Settings, heading, race, row, timed
from benchmarks.interfaces import export
from benchmarks.shapes import CTR
from benchmarks.text import ROWS, text_file
from pyspark_tfrecords.codec.profiler import ValueProfiler

_SPLIT = "train=0.9,eval=0.1"


def _without_statistics(source: Path) -> Measure:
    """There is no option for this, so they are taken out here."""
    with mock.patch.object(ValueProfiler, "add", lambda *_: None):  # noqa: PT008 - a mock keeps them
        return timed(export, source, OUT)


def routing(settings: Settings) -> None:
    columns = ("No statistics", "Plain export", "Split", "Split, and partitioned by label")
    heading("What splits, partitions and statistics add", "Input", *columns)
    size = max(settings.sizes)
    sources = {"ctr": CTR.parquet(size), "libsvm": text_file("libsvm", round(ROWS * size))}
    for name, source in sources.items():
        run = functools.partial(timed, export, source, OUT)
        contenders: dict[str, Contender] = {
            "bare": functools.partial(_without_statistics, source),
            "plain": run,
            "split": functools.partial(run, split=_SPLIT),
            # Rows of both values are mixed, which is harder than the usual day after day.
            "both": functools.partial(run, split=_SPLIT, partition_by="label"),
        }
        measures = race(contenders, replace(settings, patience=60))
        bare, *others = (measure.seconds for measure in measures.values())
        row(name, f"{bare:.2f} s", *(f"{s:.2f} s ({s / bare - 1:+.0%})" for s in others))
