"""What an output folder holds, sorted by what a run may do with it."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Manifest, Root, Shard
from pyspark_tfrecords.dataset.manifest_reader import decode_manifest
from pyspark_tfrecords.dataset.shard_file import looks_like_tfrecords
from pyspark_tfrecords.errors import OutputExistsError
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Entry, Location, Versioned

_MOST_LISTINGS = 8
_SPARK_TFRECORD = re.compile(r"part-\d+-[-0-9a-f]{36}[-.]c\d+\.tfrecord")


class Journal(msgspec.Struct, frozen=True):
    """The files that a run is about to move in, and those that it deletes once it has published."""

    added: list[str]
    replaced: list[str]


@dataclass
class Contents:
    """What a folder holds. Files are named by their paths from it."""

    folder: Location
    stored: Versioned | None
    manifest: Manifest | None
    sealed: bool = False  # _SUCCESS is there
    runs: set[str] = field(default_factory=set)  # tokens that have a staging folder
    listed: dict[str, int] = field(default_factory=dict)  # files of the manifest, with their sizes
    leftovers: dict[str, str] = field(default_factory=dict)  # of unfinished runs, with their tokens
    unlisted: list[str] = field(default_factory=list)  # other TFRecord output, such as a jar's
    hadoop_files: list[str] = field(default_factory=list)  # its checksums and markers
    foreign: list[str] = field(default_factory=list)  # everything else; never deleted
    kept: set[str] = field(default_factory=set)  # the files of earlier versions

    @property
    def live(self) -> Manifest | None:
        return self.manifest if self.manifest and not self.manifest.is_deleted else None

    @property
    def exists(self) -> bool:
        """Whether the output exists. The leftovers of a first run that died do not count."""
        return bool(self.live or self.sealed or self.unlisted or self.hadoop_files or self.foreign)

    @property
    def published_runs(self) -> set[str | None]:
        return {commit.run_token for commit in self.manifest.commits} if self.manifest else set()

    def rows_there(self, manifest: Manifest) -> int:
        """The rows of a manifest, current or kept, up to the first shard that has been lost."""

        def is_there(shard: Shard) -> bool:
            in_use = shard.path in self.listed or shard.path in self.leftovers
            return in_use or naming.kept_shard(shard.path) in self.kept

        return sum(shard.rows for shard in itertools.takewhile(is_there, manifest.shards))

    @property
    def missing(self) -> list[str]:
        shards = self.manifest.shards if self.manifest else ()
        return [shard.path for shard in shards if shard.path not in self.listed]

    @property
    def matches_manifest(self) -> bool:
        return self.live is not None and not (self.leftovers or self.unlisted or self.missing)


def inspect(folder: Location) -> Contents:
    """Sort the folder's files. Hidden files that are not ours, such as a report, are left out."""
    contents = _inspect(folder)
    # A run that publishes between our reading and our listing makes files seem stray or lost.
    for _ in range(_MOST_LISTINGS):
        if not (odd := _oddities(contents)) or _oddities(contents := _inspect(folder)) == odd:
            break
    return contents


def _oddities(contents: Contents) -> list[str]:
    return [*contents.missing, *filter(naming.token_of, (*contents.unlisted, *contents.foreign))]


def _inspect(folder: Location) -> Contents:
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
    journaled = {path: run for run in contents.runs for path in _journaled(contents, run)}
    for path, size in _files(folder, entries, contents):
        token = naming.token_of(path) if "/" not in path else None
        if path == naming.SUCCESS:
            contents.sealed = True
        elif path == naming.KEPT and size is None:
            inside = (folder / path).entries()
            contents.kept = {f"{path}/{name}" for name, _ in inside if naming.is_kept(name)}
        elif path in paths:
            contents.listed[path] = size or 0
        elif naming.is_hadoop_file(path):
            contents.hadoop_files.append(path)
        elif (run := journaled.get(path, token)) and run in contents.runs:
            contents.leftovers[path] = run
        elif token or _is_tfrecord_part(folder, path):
            contents.unlisted.append(path)
        elif not is_hidden(path) or path in naming.TABLE_LOGS:
            contents.foreign.append(path)
    return contents


def _journaled(contents: Contents, run: str) -> list[str]:
    """The files that this run may have left behind."""
    stored = (contents.folder / naming.staging_name(run) / naming.JOURNAL).read_versioned()
    with suppress(msgspec.DecodeError):  # cut short, so the run had moved nothing yet
        journal = msgspec.json.decode(stored.data if stored else b"", type=Journal)
        return journal.added + (journal.replaced if run in contents.published_runs else [])
    return []


def _files(folder: Location, entries: list[Entry], contents: Contents) -> Iterator[Entry]:
    """The folder's files, and those of sub-folders for as long as they may be this dataset's."""
    for entry in entries:
        if entry.size is not None or is_hidden(entry.name):
            yield entry
        else:
            inside = (folder / entry.name).entries()
            if all(naming.token_of(name) or name.startswith(".") for name, _ in inside):
                yield from (Entry(f"{entry.name}/{n}", s) for n, s in inside if n[0] != ".")
            elif entry.name in {path.partition("/")[0] for path in _paths(contents)}:
                yield from (Entry(f"{entry.name}/{name}", size) for name, size in inside)
            else:
                yield Entry(f"{entry.name}/", None)


def _paths(contents: Contents) -> set[str]:
    return contents.manifest.paths if contents.manifest else set()


def _is_tfrecord_part(folder: Location, path: str) -> bool:
    """Whether it is a connector's shard. Hadoop names other output alike, so the bytes decide."""
    if not naming.is_part(path):
        return False
    try:
        return bool(_SPARK_TFRECORD.match(path)) or looks_like_tfrecords(folder / path)
    except FileNotFoundError:  # another run has just replaced it
        return True
