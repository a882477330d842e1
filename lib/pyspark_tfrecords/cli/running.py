"""What the commands that run tasks have in common."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from pyspark_tfrecords.cli import render
from pyspark_tfrecords.spark.cluster import Cluster, is_submitted

succeeded = threading.Event()  # from then on, a signal must not make a scheduler run it again


@contextmanager
def job(
    paths: Sequence[str], master: str | None, verbose: bool, as_json: bool
) -> Iterator[Cluster]:
    from pyspark_tfrecords.cli.terminal import working

    # spark-submit merges Python's stderr into stdout, where only JSON may go.
    with (
        working(verbose=verbose, silent=as_json and is_submitted()),
        Cluster.for_command(master, verbose) as cluster,
    ):
        click.get_current_context().obj.begin(cluster.locate, paths)
        yield cluster


def conclude(result: object, text: str, as_json: bool) -> None:
    click.get_current_context().obj.write(result)
    render.emit(result, text, as_json)


def stopwatch() -> Callable[[], float]:
    started = time.monotonic()
    return lambda: round(time.monotonic() - started, 3)
