"""The folders that a DataFrame reads, so that no write goes into its own input."""

import contextlib
import functools
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark import SparkFiles, TaskContext
from pyspark.sql import DataFrame

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.source import Part, Source
from pyspark_tfrecords.spark import jvm
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.writing.rejects import Rejects

_ALIAS = re.compile(r"tfrecords_[0-9a-f]{16}")
_read_by_alias: dict[str, Sequence[Location]] = {}


def labelled(frame: DataFrame, roots: Sequence[Location]) -> DataFrame:
    """The frame under an alias, by which `input_roots` finds it in the plan of any query."""
    alias = f"tfrecords_{secrets.token_hex(8)}"
    _read_by_alias[alias] = roots
    return frame.alias(alias)


def input_roots(frame: DataFrame, cluster: Cluster) -> list[Location]:
    """The paths that were given to `tfr.read` and to Spark's readers under this frame."""
    text = jvm.plan_text(frame) if _read_by_alias else ""
    roots = [root for alias in _ALIAS.findall(text) for root in _read_by_alias.get(alias, ())]
    for url in jvm.root_urls(frame) or ():
        with contextlib.suppress(UsageError, OSError):  # on a filesystem that only Spark reaches
            roots.append(cluster.locate(url))
    return roots


def leaving_notes(source: Source, roots: Sequence[Location]) -> Source:
    """The source, whose tasks note on their executor what their query reads.

    A data source's writer is shown neither the plan nor the session, so it has only these notes.
    """
    paths = [root.canonical() for root in roots]
    read = functools.partial(_note_and_read, paths)
    return replace(source, cut=lambda n: [functools.partial(read, part) for part in source.cut(n)])


def _note_and_read(paths: list[str], part: Part, rejects: Rejects) -> Iterator[Any]:
    with contextlib.suppress(OSError), _notes().open("a") as notes:
        notes.write(json.dumps(paths) + "\n")
    return part(rejects)


def noted_roots() -> list[Location]:
    """The datasets that the running task's query has read on this executor."""
    with contextlib.suppress(FileNotFoundError):
        lines = set(_notes().read_text().split("\n")[:-1])
        return [Location(path) for line in lines for path in json.loads(line)]
    return []


def _notes() -> Path:
    context = TaskContext.get()
    query = context and context.getLocalProperty("spark.sql.execution.id")
    return Path(SparkFiles.getRootDirectory(), f".tfrecords-read-by-{query}")
