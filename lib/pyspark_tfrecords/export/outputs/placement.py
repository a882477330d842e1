"""Refusing an output that would harm the input, another dataset, or somebody's table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.dataset.manifest import Root
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.errors import DataError, OutputExistsError, UsageError, abridge
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import LocalLocation, Location
from pyspark_tfrecords.storage.partitions import folder_name
from pyspark_tfrecords.tasks import overlap_io

_TABLE_LOGS = ("_delta_log", "_spark_metadata", ".hoodie")


def check_apart(output: Location, inputs: Sequence[Location]) -> None:
    for location in inputs:
        if output.is_within(location) or location.is_within(output):
            raise UsageError(
                f"the output {output} overlaps the input {location}. Write to another folder."
            )


def check_place(output: Location) -> None:
    """Refuse an output that is a file, or lies inside one of our datasets or inside a table."""
    if (entry := output.stat()) and entry.size is not None:
        raise OutputExistsError(f"{output} is a file. Give a folder as the output.")
    for above in _ancestors(output):
        with suppress(OSError, DataError):  # what lies above may not be ours to read
            if manifest := read_manifest(above):
                remedy = "Write to another folder."
                if isinstance(manifest, Root):
                    names = ",".join(column.name for column in manifest.partition_columns)
                    remedy = f"Write to {above} with --partition-by {names}, or elsewhere."
                raise OutputExistsError(f"{output} lies inside the dataset {above}. {remedy}")
            if _is_table(above):
                raise OutputExistsError(
                    f"{output} lies inside {above}, which a Spark job has written, and whose "
                    "readers would take the shards for its own files. Write to another folder."
                )


def _ancestors(output: Location) -> Iterator[Location]:
    real = replace(output, path=output.canonical()) if isinstance(output, LocalLocation) else output
    folder = real.parent
    while folder:
        yield folder
        folder = folder.parent


def _is_table(folder: Location) -> bool:
    """Whether the folder is the finished output of a Spark job: `part-*` files and `_SUCCESS`."""
    if not (folder / naming.SUCCESS).stat():
        return False
    while entries := [entry for entry in folder.entries() if not is_hidden(entry.name)]:
        if any(name.startswith("part-") and size is not None for name, size in entries):
            return not any(naming.token_of(name) for name, _ in entries)
        if not (inner := next((name for name, _ in entries if "=" in name), None)):
            break
        folder /= inner
    return False


def check_only_partitions(root: Location, columns: Sequence[str]) -> None:
    """Refuse a folder with no manifest unless all that it holds is partitions of TFRecord files."""
    folders, others = [root], list[str]()
    for column in columns:
        prefix, inner = folder_name(column, "x")[:-1].lower(), []
        for folder, entries in zip(
            folders, overlap_io(lambda f: f.entries(), folders), strict=True
        ):
            for name, size in entries:
                if name.lower().startswith(prefix) and size is None:
                    inner.append(folder / name)
                elif name in _TABLE_LOGS or not is_hidden(name):
                    others.append((folder / name).path)
        folders = inner
    if not others:
        others = [(c.folder / n).path for c in overlap_io(inspect, folders) for n in c.foreign]
    if others:
        shown = abridge((path[len(root.path) + 1 :] for path in others), 3)
        raise OutputExistsError(
            f"{root} holds more than partitions of TFRecord files: {shown}. Nothing was changed. "
            "Check the path, or move them away."
        )
