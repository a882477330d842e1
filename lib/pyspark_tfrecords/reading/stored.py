"""A dataset as a reader has found it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Manifest, Shard
from pyspark_tfrecords.errors import abridge
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.storage.folder_columns import (
    NO_FOLDERS,
    FolderColumns,
)
from pyspark_tfrecords.storage.location import Location


@dataclass(frozen=True)
class OpenedManifest:
    """The manifest that a reader opened. Its shards never change; they can only vanish."""

    folder: Location
    token: str
    compression: Compression


@dataclass(frozen=True)
class StoredFile:
    location: Location
    size: int
    shard: Shard | None = None  # both known only from a manifest
    origin: OpenedManifest | None = None
    rows: int | None = None  # both known from a manifest, or from a scan
    inflated_size: int = 0
    split: str | None = None

    @property
    def kept_location(self) -> Location | None:
        """Where it is once its manifest has been replaced, if that is kept."""
        if self.origin and self.shard:
            return self.origin.folder / naming.kept_shard(self.shard.path)
        return None


@dataclass
class Dataset:
    name: str
    files: list[StoredFile] = field(default_factory=list)
    manifests: dict[Location, Manifest] = field(default_factory=dict)  # by folder
    whole: set[Location] = field(default_factory=set)  # those folders that were named as such
    folders: FolderColumns = NO_FOLDERS
    roots: Sequence[Location] = ()  # the files and folders that were named
    passed_over: Sequence[Location] = ()  # files beside the shards that are plainly none
    missing: Sequence[Location] = ()  # shards that the names of the others promise

    @property
    def is_ours(self) -> bool:
        return all(file.shard for file in self.files)

    @property
    def notes(self) -> list[str]:
        others = abridge((file.name for file in self.passed_over), 5)
        return [f"these files are no shards, and were not read: {others}"] if others else []

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(file.split for file in self.files if file.split))


def files_of(folder: Location, manifest: Manifest) -> Iterator[StoredFile]:
    origin = OpenedManifest(folder, manifest.token, manifest.compression)
    for shard in manifest.shards:
        location, inflated = folder / shard.path, shard.uncompressed_bytes
        yield StoredFile(location, shard.bytes, shard, origin, shard.rows, inflated, shard.split)
