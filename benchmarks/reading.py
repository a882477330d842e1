"""Reading back: `load` beside tf.data, `batches` beside tfx-bsl, `read` beside the jar."""

import functools
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyspark_tfrecords as tfr
from benchmarks.harness import Settings, command, heading, race, row, versus
from benchmarks.peers import JAR_FORMAT, spark
from benchmarks.shapes import MAIN_SHAPES, Shape, cached
from benchmarks.writing import export
from pyspark_tfrecords.training.runtime import tensorflow

BATCH = 4096
_SLOW_PEERS_SECONDS = 2  # the slow pipelines are timed on as much as they read in this time
_TFX_PYTHON = Path(__file__).parent.parent / ".venv-tfx/bin/python"


def exported(shape: Shape, scale: float, compression: str = "gzip", shards: int = 8) -> str:
    source = shape.parquet(scale)

    def write(folder: Path) -> None:
        export(
            source,
            str(folder),
            num_shards=shards,
            compression=compression,
            record_type=shape.record_type,
        )

    return str(cached(f"{source.name}-{compression}-{shards}", write))


def _pipelines(path: str, shuffle: bool) -> dict[str, Callable[[], Any]]:
    tf = tensorflow()
    files, auto = tfr.files(path), tf.data.AUTOTUNE
    spec = tfr.feature_spec(path, lists="padded")  # fixed-length features: TensorFlow's fastest

    def records(names: Any, buffer: int = 10_000) -> Any:
        dataset = tf.data.TFRecordDataset(names, "GZIP")
        return dataset.shuffle(buffer) if shuffle else dataset

    def tutorial() -> Any:
        return (
            records(files).map(lambda record: tf.io.parse_single_example(record, spec)).batch(BATCH)
        )

    def built_in() -> Any:
        return tf.data.experimental.make_batched_features_dataset(
            *(files, BATCH, spec, tf.data.TFRecordDataset, None, ["GZIP"]),
            num_epochs=1,
            shuffle=shuffle,
        )

    def tuned() -> Any:
        names = tf.data.Dataset.from_tensor_slices(files)
        names = names.shuffle(len(files)) if shuffle else names
        batches = names.interleave(
            lambda name: records(name).batch(BATCH), num_parallel_calls=auto, deterministic=False
        )
        return batches.map(lambda batch: tf.io.parse_example(batch, spec), auto).prefetch(auto)

    def batch_then_parse() -> Any:
        return records(files).batch(BATCH).map(lambda batch: tf.io.parse_example(batch, spec))

    return {
        "tutorial": tutorial,
        "built in": built_in,
        "batched": batch_then_parse,
        "tuned": tuned,
        "ours": lambda: tfr.load(path, BATCH, shuffle=shuffle, lists="padded"),
        "ours, ragged": lambda: tfr.load(path, BATCH, shuffle=shuffle),
    }


def _seconds_a_row(build: Callable[[], Any], limit: float, _: str) -> float:
    dataset, rows = build(), 0
    started = time.perf_counter()
    for batch in dataset:
        rows += next(iter(batch.values())).shape[0]
        if time.perf_counter() - started > limit:
            break
    return (time.perf_counter() - started) / rows


def load(settings: Settings) -> None:
    heading(
        f"Loading in batches of {BATCH}, thousands of rows a second",
        *("Shape", "Shuffled", "Tutorial", "`make_batched_features_dataset`", "Batch, then parse"),
        *("Hand-tuned", "`tfr.load`, padded", "`tfr.load`, ragged", "Padded / hand-tuned"),
    )
    for shape in settings.among(MAIN_SHAPES):
        for shuffle in (False, True):
            contenders = {
                name: functools.partial(
                    _seconds_a_row,
                    build,
                    1e9 if name.startswith(("tuned", "ours")) else _SLOW_PEERS_SECONDS,
                )
                for name, build in _pipelines(exported(shape, settings.scale), shuffle).items()
            }
            t = race(contenders, settings.rounds)
            rates = (f"{1e-3 / timing.seconds:,.0f}" for timing in t.values())
            row(
                shape.name,
                "yes" if shuffle else "no",
                *rates,
                f"{t['tuned'].seconds / t['ours'].seconds:.1f}x",
            )


def _on_one_core(run: Callable[[], object]) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        run()
    finally:
        os.sched_setaffinity(0, cores)


def drain(path: str) -> int:
    return sum(map(len, tfr.batches(path)))


def consume(frame: Any) -> None:
    frame.write.format("noop").mode("append").save()


def _read_contenders(shape: Shape, scale: float) -> dict[str, Callable[[str], object]]:
    path, plain = exported(shape, scale), exported(shape, scale / 5, "none", 1)
    schema = tfr.read(spark(), path).schema  # which spares the jar its pass to infer one
    tfx = [str(_TFX_PYTHON), str(Path(__file__).with_name("tfx_decode.py")), *tfr.files(plain)]
    contenders: dict[str, Callable[[str], object]] = {
        "tfx": lambda _: float(subprocess.run(tfx, capture_output=True, check=True).stdout),
        "one core": lambda _: _on_one_core(lambda: drain(plain)),
        "batches": lambda _: drain(path),
        "jar": lambda _: consume(
            spark().read.format(JAR_FORMAT).schema(schema).load(f"{path}/part-*")
        ),
        "read": lambda _: consume(tfr.read(spark(), path)),
        "head": lambda _: command("head", path)[0],
    }
    if not spark().version.startswith("3."):
        contenders["source"] = lambda _: consume(
            spark().read.format("pyspark_tfrecords").load(path)
        )
    return contenders


def read(settings: Settings) -> None:
    heading(
        "Reading into Arrow and Spark",
        *("Shape", "tfx-bsl, one core", "`tfr.batches`, one core", "`tfr.batches`, all gzip rows"),
        *("Jar into Spark", "`tfr.read`", "Data source", "`tfrecords head`"),
    )
    for shape in settings.among(MAIN_SHAPES):
        t = race(_read_contenders(shape, settings.scale), settings.rounds)
        row(
            *(shape.name, f"{t['tfx'].seconds:.2f} s", versus(t["one core"], t["tfx"])),
            *(
                f"{t['batches'].seconds:.2f} s",
                f"{t['jar'].seconds:.1f} s",
                versus(t["read"], t["jar"]),
            ),
            *(
                versus(t["source"], t["jar"]) if "source" in t else "-",
                f"{t['head'].seconds:.1f} s",
            ),
        )
