"""The data source's reader.

Files are listed before any task has run, and so without the session's settings. Each task then
checks that those settings would have led to the same files.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from pyspark_tfrecords.datasource.settings import REMEDY, Snapshot, StorageSettings
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.inputs.tfrecords import dataset_source
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.spark_types import columns_from_spark
from pyspark_tfrecords.spark.read.frames import read_for_spark, spark_schema
from pyspark_tfrecords.spark.read.lineage import leaving_notes
from pyspark_tfrecords.storage.filesystem import PathLike
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.stores.local import LocalLocation
from pyspark_tfrecords.tasks import Threads
from pyspark_tfrecords.writing.rejects import Rejects

_PARTITION_BYTES = 128 << 20  # a data source is not told how many tasks can run at once


class Reader(DataSourceReader):
    def __init__(
        self, given: dict[str, str], schema: StructType | None, snapshot: Snapshot | None
    ) -> None:
        paths = json.loads(given.pop("paths", "[]"))
        paths += [given.pop("path")] if "path" in given else []
        if not paths:
            raise UsageError("there is no path. Call .load(path).")
        given.pop("codec", None)  # the connectors take it; we see the compression in the bytes
        self._settings = StorageSettings.take(given, snapshot, paths)
        self._places: dict[PathLike, str] = {}
        options = ReadOptions.parse(given)
        dataset = self._open(paths, options)
        columns = columns_from_spark(schema.jsonValue()) if schema else None
        source = leaving_notes(dataset_source(dataset, options, columns, Threads()), dataset.roots)
        self._columns = source.columns
        self._parts = source.cut(min(-(-source.size // _PARTITION_BYTES) or 1, source.max_parts))

    def _open(self, paths: list[str], options: ReadOptions) -> Dataset:
        def locate(path: PathLike) -> Location:
            try:
                location = self._settings.locate(path)
            except UsageError as error:
                error.add_note(self._what_is_unseen())
                raise
            self._places[path] = _place_of(location)
            return location

        try:
            return open_dataset(paths, options, locate, one_split=True)
        except (DataError, OSError) as error:
            error.add_note(self._what_is_unseen())
            raise

    def _what_is_unseen(self) -> str:
        if self._settings.is_registered:
            return "Storage settings made since tfr.register(spark) are not seen. Call it again."
        return (
            "While it lists files, a data source cannot see the session's storage settings, such "
            f"as fs.defaultFS or an endpoint and keys. Does the path depend on them? {REMEDY}"
        )

    def _check_same_places(self) -> None:
        """Raise unless the session's settings lead where the files were listed."""
        settings = replace(self._settings, from_session={})
        for path, listed in self._places.items():
            if (meant := _place_of(settings.locate(path))) != listed:
                raise UsageError(
                    f"by the session's settings, {path} is {meant}. A data source cannot see "
                    f"them while it lists files, and took it to be {listed}. No row was read. "
                    f"{REMEDY}"
                )

    @property
    def schema(self) -> StructType:
        return spark_schema(self._columns)

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(number) for number in range(len(self._parts))]

    def read(self, partition: InputPartition | None) -> Any:
        self._check_same_places()
        if partition is None or partition.value is None:  # Spark's stand-in for no partitions
            return iter(())
        return read_for_spark(self._parts[partition.value], self._columns, Rejects(0))


def _place_of(location: Location) -> str:
    """The location with the address of its server, to tell two stores apart and to name them."""
    if isinstance(location, LocalLocation):
        return "on local disk"  # whose folder it means is the driver's to say
    access = getattr(location, "access", None)
    name_nodes = [v for name, v in getattr(access, "config", ()) if ".rpc-address." in name]
    server = urlsplit(getattr(access, "endpoint", None) or "")
    if server.hostname and not server.hostname.endswith(".amazonaws.com"):  # AWS is one store
        return f"{location} at {server.netloc.rpartition('@')[2].lower()}"
    return f"{location} at {', '.join(sorted(name_nodes))}" if name_nodes else str(location)
