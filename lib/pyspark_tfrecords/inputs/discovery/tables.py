"""Recognising folders with a log of their own, whose files are not all rows of the table."""

from collections.abc import Callable
from typing import Literal

from pyspark_tfrecords.inputs.discovery.sinks import SINK_LOG
from pyspark_tfrecords.storage.location import Location

TableKind = Literal["delta", "hudi", "iceberg", "sink"]
_LOGS: dict[str, TableKind] = {"_delta_log": "delta", ".hoodie": "hudi", SINK_LOG: "sink"}


def table_kind(folder: Location, holds: Callable[[str], object]) -> TableKind | None:
    """The kind of table that has its root here. `holds` says whether a sub-folder exists."""
    for name, kind in _LOGS.items():
        if holds(name):
            return kind
    names = (folder / "metadata").entries() if holds("metadata") else ()
    return "iceberg" if any(".metadata.json" in name for name, _ in names) else None
