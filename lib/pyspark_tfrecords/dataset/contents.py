"""What an output folder holds, sorted by what a run may do with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.location import Entry, Location, Versioned
from pyspark_tfrecords.dataset.manifest import Manifest, Root, decode_manifest
from pyspark_tfrecords.dataset.reader import looks_like_tfrecords
from pyspark_tfrecords.errors import OutputExistsError


@dataclass
class Contents:
    """Files are named by their paths from the folder."""

    folder: Location
    stored: Versioned | None
    manifest: Manifest | None
    sealed: bool = False  # _SUCCESS is there
    runs: set[str] = field(default_factory=set)  # tokens that have a staging folder
    listed: dict[str, int] = field(default_factory=dict)  # files of the manifest, with their sizes
    remains: list[str] = field(default_factory=list)  # of runs that have not finished publishing
    unlisted: list[str] = field(default_factory=list)  # other TFRecord output, such as a jar's
    litter: list[str] = field(default_factory=list)  # Hadoop's checksums and markers
    foreign: list[str] = field(default_factory=list)  # everything else; never deleted

    @property
    def exists(self) -> bool:
        """A first run that died before its manifest leaves only remains, which do not count."""
        return bool(self.manifest or self.sealed or self.unlisted or self.litter or self.foreign)

    @property
    def missing(self) -> list[str]:
        shards = self.manifest.shards if self.manifest else ()
        return [shard.path for shard in shards if shard.path not in self.listed]

    @property
    def matches_manifest(self) -> bool:
        return self.manifest is not None and not (self.remains or self.unlisted or self.missing)


def inspect(folder: Location) -> Contents:
    if (found := folder.stat()) and found.size is not None:
        raise OutputExistsError(f"{folder} is a file. Give a folder as the output.")
    stored = (folder / naming.MANIFEST).read_versioned()
    manifest = decode_manifest(stored.data, folder / naming.MANIFEST) if stored else None
    if isinstance(manifest, Root):
        names = ",".join(column.name for column in manifest.partition_columns)
        raise OutputExistsError(
            f"{folder} is partitioned. Write to it with --partition-by {names}, or elsewhere."
        )
    entries = folder.entries()
    contents = Contents(folder, stored, manifest)
    contents.runs = {token for entry in entries if (token := naming.staging_token(entry.name))}
    paths = manifest.paths if manifest else set()
    # Until a run has deleted the files that its manifest replaced, it keeps its staging folder.
    replacing = manifest is not None and manifest.token in contents.runs
    for path, size in _files(folder, entries, contents):
        token = naming.token_of(path)
        if path == naming.SUCCESS:
            contents.sealed = True
        elif path in paths:
            contents.listed[path] = size or 0
        elif naming.is_hadoop_litter(path):
            contents.litter.append(path)
        elif token in contents.runs or (token and replacing):
            contents.remains.append(path)
        elif "/" not in path and (token or _is_tfrecord_part(folder / path)):
            (contents.remains if replacing else contents.unlisted).append(path)
        elif path != naming.MANIFEST and not path.startswith("."):
            contents.foreign.append(path)
    return contents


def _files(folder: Location, entries: list[Entry], contents: Contents) -> Iterator[Entry]:
    """The folder's files, and those of sub-folders for as long as they may be this dataset's."""
    for entry in entries:
        if entry.size is not None or entry.name.startswith(".") or entry.name == "_temporary":
            yield entry
        elif not naming.staging_token(entry.name):
            inside = (folder / entry.name).entries()
            if all(naming.token_of(name) or name.startswith(".") for name, _ in inside):
                yield from (Entry(f"{entry.name}/{n}", s) for n, s in inside if n[0] != ".")
            elif entry.name in {path.partition("/")[0] for path in _paths(contents)}:
                yield from (Entry(f"{entry.name}/{name}", size) for name, size in inside)
            else:
                yield Entry(f"{entry.name}/", None)


def _paths(contents: Contents) -> set[str]:
    return contents.manifest.paths if contents.manifest else set()


def _is_tfrecord_part(file: Location) -> bool:
    """Hadoop names text and other output `part-r-00000` too, so such files are looked into."""
    if not naming.is_part(file.name):
        return False
    try:
        return ".tfrecord" in file.name or looks_like_tfrecords(file)
    except FileNotFoundError:  # another run has just replaced it
        return True
