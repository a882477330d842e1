"""Recognising table formats, whose folders also hold Parquet files that are no longer rows."""

from contextlib import suppress

from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.options.inputs import InputFormat

STREAM_LOG = "_spark_metadata"  # a streaming job's list of the files that count
_LOGS: dict[str, InputFormat] = {"_delta_log": "delta", ".hoodie": "hudi"}


def enclosing_table(start: Location, seen: set[Location]) -> tuple[InputFormat, Location] | None:
    """The table that `start` is, or is part of. Folders in `seen` are known not to be in one."""
    folder: Location | None = start
    while folder is not None and folder not in seen:
        seen.add(folder)
        with suppress(OSError):  # we may have no right to look above the input
            for name, table_format in _LOGS.items():
                if (folder / name).stat():
                    return table_format, folder
            if _has_iceberg_metadata(folder / "metadata"):
                return "iceberg", folder
        folder = folder.parent
    return None


def _has_iceberg_metadata(folder: Location) -> bool:
    entry = folder.stat()
    is_folder = entry is not None and entry.size is None
    return is_folder and any(".metadata.json" in name for name, _ in folder.entries())
