"""Telling an input's format: by extension, else by content."""

import heapq
import re
from collections.abc import Sequence
from operator import itemgetter

from pyspark_tfrecords.dataset.shard_file import PROBE_BYTES, is_start_of_tfrecords
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.inputs.discovery.avro import AVRO_MAGIC
from pyspark_tfrecords.inputs.text.decoding import extension_of, open_text
from pyspark_tfrecords.options.inputs import InputFormat
from pyspark_tfrecords.reading.foreign.shards import is_metadata, is_named_tfrecord
from pyspark_tfrecords.storage.listing import File
from pyspark_tfrecords.storage.location import Location

_EXTENSIONS: dict[InputFormat, tuple[str, ...]] = {
    "parquet": ("parquet", "parq", "pq"),
    "libsvm": ("libsvm", "svm", "svmlight", "ffm", "libffm"),
    "csv": ("csv", "tsv", "tab", "psv"),
    "json": ("json", "jsonl", "ndjson"),
    "orc": ("orc",),
    "avro": ("avro",),
}
_BY_EXTENSION = {extension: name for name, known in _EXTENSIONS.items() for extension in known}
_MAGIC: dict[bytes, InputFormat] = {b"PAR1": "parquet", AVRO_MAGIC: "avro"}
_MOST_SIDE_BYTES = 1 << 20  # of a JSON file that only describes the shards beside it
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
}
_LIBSVM_LINE = re.compile(  # but not a date and time, as in 2027-01-02 10:00
    rb"(?!\s*\d+[-.]\d+[-.])\s*[-+.\w,:]*[ \t]+(qid:\d+|\d+:(\d+:)?[-+.\w]+)(\s+\d+:\S+)*+\s*(#.*)?"
)


def detect_format(files: Sequence[File], encoding: str) -> InputFormat:
    named: dict[InputFormat, Location] = {}
    if shard := _tfrecord_among(files):
        named["tfrecord"] = shard
    for location, size in files:
        is_description = shard and location.name.endswith(".json") and size < _MOST_SIDE_BYTES
        if (extension := extension_of(location)) in _BY_EXTENSION and not is_description:
            named[_BY_EXTENSION[extension]] = location
    if len(named) > 1:
        examples = " and ".join(map(str, named.values()))
        remedy = "a glob, or with --format tfrecord" if shard else "a glob"
        raise UsageError(f"the input mixes formats: {examples}. Choose one kind with {remedy}.")
    return next(iter(named), None) or _by_content(max(files, key=lambda file: file[1]), encoding)


def _tfrecord_among(files: Sequence[File]) -> Location | None:
    if named := next((file for file, _ in files if is_named_tfrecord(file.name)), None):
        return named
    untold = (
        file
        for file in files
        if extension_of(file[0]) not in _BY_EXTENSION and not is_metadata(file[0].name)
    )
    largest = (file for file, size in heapq.nlargest(3, untold, key=itemgetter(1)) if size)
    return next((file for file in largest if is_start_of_tfrecords(file.read(PROBE_BYTES))), None)


def _by_content(file: File, encoding: str) -> InputFormat:
    first = file[0].read(8)
    if first[:4] in _UNREADABLE:
        raise DataError(f"{file[0]} is {_UNREADABLE[first[:4]]}.")
    if first[:3] == b"ORC" and not first[3:4].isalnum():
        return "orc"
    if first[:4] in _MAGIC:
        return _MAGIC[first[:4]]
    head = open_text(*file, encoding).head()
    if re.match(rb'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$', head):
        return "json"
    lines = [line for line in head.splitlines()[:200] if line.strip()[:1] not in (b"", b"#")]
    # Lines with a label alone count for neither side.
    lines = [line[:10_000].rpartition(b" ")[0] if len(line) > 10_000 else line for line in lines]
    votes = [
        bool(_LIBSVM_LINE.fullmatch(s)) for s in lines if not re.fullmatch(rb"\s*[-+.\d]+\s*", s)
    ]
    return "libsvm" if votes and 2 * sum(votes) >= len(votes) else "csv"
