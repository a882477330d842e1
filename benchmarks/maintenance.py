"""`rewrite` and `convert`, beside a Spark job that does the same with the jar."""

import functools
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

import pyspark_tfrecords as tfr
from benchmarks import peers
from benchmarks.harness import (
    OUT,
    TFRECORDS,
    Contender,
    Measure,
    Settings,
    heading,
    in_new_process,
    race,
    row,
    timed,
)
from benchmarks.interfaces import Case
from benchmarks.shapes import HEADLINE_SHAPES, WARM_UP_SIZE

_SHARDS = 4


def _contenders(case: Case) -> dict[str, dict[str, Contender]]:
    """For each job: the jar, our function with no TensorFlow, and our default command."""
    case.prepare()
    spark, dataset = peers.spark(), case.dataset
    schema = tfr.read(spark, dataset).schema
    number = next(f.name for f in schema if f.dataType.typeName() in ("long", "integer"))
    where = f"(pmod(`{number}`, 7) != 1) IS NOT FALSE"

    def with_jar(job: Callable[[DataFrame], object]) -> Contender:
        reader = spark.read.format(peers.JAR_FORMAT).schema(schema)
        return lambda: timed(lambda: job(reader.load(f"{dataset}/part-*")))

    def on_a_copy(contender: Contender) -> Measure:
        shutil.copytree(dataset, OUT)
        return contender()

    def rewriting(
        job: Callable[[DataFrame], DataFrame], name: str, value: str
    ) -> dict[str, Contender]:
        options: dict[str, Any] = {name: value, "spark": spark if name == "where" else None}
        flag = f"--{name.replace('_', '-')}={value}"
        return {
            "jar": with_jar(lambda frame: peers.jar_write(job(frame), str(OUT))),
            "function": lambda: on_a_copy(
                lambda: timed(tfr.rewrite, OUT, verify="none", **options)
            ),
            "command": lambda: on_a_copy(lambda: in_new_process(TFRECORDS, "rewrite", OUT, flag)),
        }

    def converting(to: str) -> dict[str, Contender]:
        return {
            "jar": with_jar(lambda frame: frame.write.save(str(OUT), to.removesuffix("l"))),
            "function": functools.partial(timed, tfr.convert, dataset, OUT, to),
            "command": lambda: in_new_process(TFRECORDS, "convert", dataset, OUT, "--to", to),
        }

    return {
        "merge shards": rewriting(
            lambda frame: frame.coalesce(_SHARDS), "num_shards", str(_SHARDS)
        ),
        "remove rows": rewriting(lambda frame: frame.where(where), "where", where),
        "to Parquet": converting("parquet"),
        "to JSON Lines": converting("jsonl"),
    }


def maintenance(settings: Settings) -> None:
    heading("Looking after a dataset", "Table", "Job", "Jar", "Function", "Command", "Command's MB")
    for shape in (
        s for s in HEADLINE_SHAPES if s.name in (settings.shapes or ["ctr", "impressions"])
    ):
        for contenders in _contenders(Case(shape, WARM_UP_SIZE)).values():
            del contenders["command"]
            race(contenders, replace(settings, rounds=1))
        for job, contenders in _contenders(Case(shape, max(settings.sizes))).items():
            jar, *ours = race(contenders, settings).values()
            cells = (f"{one.seconds:.1f} s ({jar.seconds / one.seconds:.1f}x)" for one in ours)
            row(shape.name, job, f"{jar.seconds:.1f} s", *cells, ours[-1].megabytes)
