"""Exporting from a DataFrame and from Parquet files, beside the jar."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import pyarrow as pa

import pyspark_tfrecords as tfr
from benchmarks.harness import OUT, Settings, heading, peak_memory, race, row, versus
from benchmarks.peers import GZIP, jar_write, spark
from benchmarks.shapes import MAIN_SHAPES, MEGABYTE, OTHER_SHAPES, Shape
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.spark.exports import export_files
from pyspark_tfrecords.spark.session import Cluster


def export(source: object, path: str, *, on_spark: bool = False, **options: Any) -> None:
    """What `tfrecords export` runs, less the start of Python and of the JVM."""
    cluster = Cluster(spark() if on_spark else None)
    reading = InputOptions.parse(options.pop("reading", {}))
    export_files([str(source)], path, reading, WriteOptions.parse(options), cluster)


def hand_over(frame: Any) -> None:
    """Spark passes the rows to Python, which drops them: the floor for any Python writer."""

    def drop(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch([[sum(batch.num_rows for batch in batches)]], ["rows"])

    frame.mapInArrow(drop, "rows long").collect()


def _contenders(shape: Shape, scale: float) -> dict[str, Callable[[str], object]]:
    source = str(shape.parquet(scale))
    kind: dict[str, Any] = {"record_type": shape.record_type}

    def frame() -> Any:
        return spark().read.parquet(source)

    def data_source(out: str) -> None:
        frame().write.format("pyspark_tfrecords").options(codec=GZIP, **kind).mode("append").save(
            out
        )

    contenders: dict[str, Callable[[str], object]] = {
        "jar": lambda out: jar_write(frame(), out, shape.record_type),
        "hand-over": lambda out: hand_over(frame()),
        "write": lambda out: tfr.write(frame(), out, **kind),
        "data source": data_source,
        "Spark tasks": lambda out: export(source, out, on_spark=True, **kind),
        "threads": lambda out: export(source, out, **kind),
        "verified": lambda out: export(source, out, verify="full", **kind),
        "small": lambda out: export(source, out, level="small", **kind),
    }
    if spark().version.startswith("3."):
        del contenders["data source"]
    return contenders


def speed(settings: Settings) -> None:
    heading(
        "Export to gzip",
        *("Shape", "Jar", "Hand-over alone", "`tfr.write(df)`", "Data source"),
        *("Parquet, Spark tasks", "Parquet, threads", "Size / jar's"),
        *("Verification", "`--level small`", "Its size / jar's"),
    )
    for shape in settings.among(MAIN_SHAPES):
        t = race(_contenders(shape, settings.scale), settings.rounds)
        jar = t["jar"]
        ours = ("write", "data source", "Spark tasks", "threads")
        row(
            *(shape.name, f"{jar.seconds:.1f} s", f"{t['hand-over'].seconds:.1f} s"),
            *(versus(t[name], jar) if name in t else "-" for name in ours),
            f"{t['threads'].output_bytes / jar.output_bytes:.2f}",
            f"+{t['verified'].seconds - t['threads'].seconds:.1f} s",
            *(versus(t["small"], jar), f"{t['small'].output_bytes / jar.output_bytes:.3f}"),
        )


def other_shapes(settings: Settings) -> None:
    columns = ("Jar", "Hand-over alone", "`tfr.write(df)`", "Parquet, threads", "Size / jar's")
    heading("Export of other shapes", "Shape", *columns)
    for shape in settings.among(OTHER_SHAPES):
        every = _contenders(shape, settings.scale)
        t = race(
            {name: every[name] for name in ("jar", "hand-over", "write", "threads")},
            settings.rounds,
        )
        row(
            *(shape.name, f"{t['jar'].seconds:.1f} s", f"{t['hand-over'].seconds:.1f} s"),
            *(versus(t[name], t["jar"]) for name in ("write", "threads")),
            f"{t['threads'].output_bytes / t['jar'].output_bytes:.2f}",
        )


def _workers() -> list[psutil.Process]:
    children = psutil.Process(os.getpid()).children(recursive=True)
    return [child for child in children if "python" in child.name()]


def _worker_peak(shape: Shape, scale: float, from_frame: bool) -> int:
    source = str(shape.parquet(scale))
    # Spark reuses workers, and with them their memory. 3.5 would reuse even a dead one.
    for worker in [] if spark().version.startswith("3.") else _workers():
        if "python" in worker.parent().name():  # type: ignore[union-attr]
            worker.terminate()
    time.sleep(1)
    with peak_memory(_workers) as peak:
        if from_frame:
            tfr.write(spark().read.parquet(source), OUT, "overwrite")
        else:
            export(source, str(OUT), on_spark=True, mode="overwrite")
    return peak[0]


def memory(settings: Settings) -> None:
    heading("Peak memory of a Python worker", "Shape", "From", "A tenth of the rows", "All rows")
    spark().conf.set("spark.sql.parquet.columnarReaderBatchSize", "64")  # or the JVM runs out
    for shape in settings.among((*MAIN_SHAPES, MEGABYTE)):
        for source in ("DataFrame", "Parquet"):
            scales = (settings.scale / 10, settings.scale)
            peaks = (_worker_peak(shape, scale, source == "DataFrame") for scale in scales)
            row(shape.name, source, *(f"{peak} MB" for peak in peaks))
    spark().conf.unset("spark.sql.parquet.columnarReaderBatchSize")
