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

from py4j.protocol import Py4JError
from pyspark import SparkFiles, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.source import Part, Source
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.session import context_of
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.write.rejects import Rejects

_ALIAS = re.compile(r"tfrecords_[0-9a-f]{16}")
_read_by_alias: dict[str, Sequence[Location]] = {}


def labelled(frame: DataFrame, roots: Sequence[Location]) -> DataFrame:
    """The frame under an alias, by which `input_roots` finds it in the plan of any query."""
    alias = f"tfrecords_{secrets.token_hex(8)}"
    _read_by_alias[alias] = roots
    return frame.alias(alias)


def input_roots(frame: DataFrame, cluster: Cluster) -> list[Location]:
    """The paths that were given to the readers under this frame, as far as Spark tells."""
    text, urls = "", []
    with contextlib.suppress(Py4JError, PySparkException):
        if context_of(frame.sparkSession) is None:
            text = str(frame._explain_string(extended=True)) if _read_by_alias else ""  # type: ignore[operator]
        else:
            plan = frame._jdf.queryExecution().analyzed()
            text = plan.toString() if _read_by_alias else ""
            leaves = plan.collectLeaves()
            urls = [url for n in range(leaves.size()) for url in _paths_of(leaves.apply(n))]
    roots = [root for alias in _ALIAS.findall(text) for root in _read_by_alias.get(alias, ())]
    for url in urls:
        with contextlib.suppress(UsageError, OSError):  # on a filesystem that only Spark reaches
            roots.append(cluster.locate(url))
    return roots


def _paths_of(leaf: Any) -> list[str]:
    with contextlib.suppress(Py4JError):
        match leaf.nodeName():
            case "LogicalRelation":
                return list(leaf.relation().location().rootPaths().mkString("\0").split("\0"))
            case "HiveTableRelation":
                return [leaf.tableMeta().location().toString()]
            case "DataSourceV2Relation":
                path, paths = map(leaf.options().get, ("path", "paths"))
                return [path] if path else json.loads(paths or "[]")
    return []


def leaving_notes(source: Source, roots: Sequence[Location]) -> Source:
    """The source, whose tasks note on their executor what their query reads.

    A data source's writer is shown neither the plan nor the session, so it has only these notes.
    """
    paths = [root.canonical() for root in roots]
    return replace(source, cut=functools.partial(_cut, source, paths))


def _cut(source: Source, paths: list[str], parts: int) -> list[Part]:
    return [functools.partial(_note_and_read, paths, part) for part in source.cut(parts)]


def _note_and_read(paths: list[str], part: Part, rejects: Rejects) -> Iterator[Any]:
    with contextlib.suppress(OSError), _notes().open("a") as notes:
        notes.write(json.dumps(paths) + "\n")
    return part(rejects)


def noted_roots() -> list[Location]:
    """In a task: the datasets that its query has read on this executor."""
    with contextlib.suppress(FileNotFoundError):
        lines = set(_notes().read_text().split("\n")[:-1])
        return [Location(path) for line in lines for path in json.loads(line)]
    return []


def _notes() -> Path:
    context = TaskContext.get()
    query = context and context.getLocalProperty("spark.sql.execution.id")
    return Path(SparkFiles.getRootDirectory(), f".tfrecords-read-by-{query}")
