"""The log of a Structured Streaming file sink, which lists the files that were committed.

Batch N's files are in `_spark_metadata/N`. Every so often, `N.compact` holds those of all batches
up to N instead. Each is the line `v1`, and then a JSON object for each file.
"""

import re
from urllib.parse import unquote

import msgspec

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

SINK_LOG = "_spark_metadata"
_BATCH = re.compile(r"([0-9]+)(\.compact)?")
_SCHEME = re.compile(r"^\w+:(//[^/]*)?")
_PARTITIONS_AND_NAME = re.compile(r"(/[^/=]*=[^/]*)*/[^/]*$")
_ADVICE = "Restore the log, or copy the data files to a folder that has none."


class _Entry(msgspec.Struct):
    path: str
    action: str = "add"


def committed_files(sink: Location) -> list[Location]:
    log = sink / SINK_LOG
    batches = {int(m[1]): m for name, _ in log.entries() if (m := _BATCH.fullmatch(name))}
    first = max((number for number, match in batches.items() if match[2]), default=0)
    names = []
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise DataError(f"the streaming sink's log {log} lacks batch {number}. {_ADVICE}")
        names.append(batches[number][0])
    logs = overlap_io(lambda name: _entries(log / name), names)
    actions = {entry.path: entry.action for entries in logs for entry in entries}
    return [sink / _relative(url, sink) for url, action in actions.items() if action == "add"]


def _entries(batch: Location) -> list[_Entry]:
    version, _, lines = batch.read().partition(b"\n")
    try:
        if version.strip() == b"v1":
            return msgspec.json.Decoder(_Entry).decode_lines(lines)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    raise DataError(f"{batch} is not a streaming sink's log of version v1. {_ADVICE}")


def _relative(url: str, sink: Location) -> str:
    """A logged URL as a path below the sink, which may have been moved or mounted elsewhere."""
    path = "/" + unquote(_SCHEME.sub("", url)).lstrip("/")
    below = match[0] if (match := _PARTITIONS_AND_NAME.search(path)) else path
    return below.rpartition(f"/{sink.name}/")[2].lstrip("/")  # its own name may be column=value
