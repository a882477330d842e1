"""Opening what is stored at some paths: our datasets by manifest, other files as they are."""

import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Manifest, Root, Shard, split_flags
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.errors import DataError, UsageError, abridge, suggest
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.options.reading import PickOptions
from pyspark_tfrecords.reading.foreign import missing_shards, side_files, split_names
from pyspark_tfrecords.storage.filesystem import Locate, PathLike
from pyspark_tfrecords.storage.folder_columns import (
    NO_FOLDERS,
    FolderColumns,
    folder_columns,
    folder_values,
)
from pyspark_tfrecords.storage.links import Links, check_links
from pyspark_tfrecords.storage.listing import is_hidden, is_matched, matches, split_paths
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.storage.partitions import columns_below
from pyspark_tfrecords.tasks import overlap_io

Paths = PathLike | Sequence[PathLike]
Weighted = Paths | Mapping[Any, float]  # or a weight for each path

MISSING_REMEDY = "Restore it; or, to read only the shards that are there, give each by its name."
_MOST_MISSING = 100  # that are named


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


class MixedSplitsError(UsageError):
    def __str__(self) -> str:
        name, splits = self.args
        return (
            f'{name} is split into {", ".join(splits)}. Name one, as in split="{splits[0]}", so '
            "that they are not mixed."
        )


def open_dataset(paths: Paths, options: PickOptions, locate: Locate, *, one_split: bool) -> Dataset:
    """Find the files and manifests at `paths`. With `one_split`, splits are never mixed."""
    dataset = find_dataset(paths, options, locate, one_split=one_split)
    for file in dataset.missing:
        more = ", among others" if len(dataset.missing) > 1 else ""
        raise DataError(f"{file} is missing{more}. {MISSING_REMEDY}")
    return dataset


def find_dataset(paths: Paths, options: PickOptions, locate: Locate, *, one_split: bool) -> Dataset:
    """As `open_dataset`, but missing shards are only noted."""
    if isinstance(paths, Mapping):
        raise UsageError("only the loaders mix datasets by weight. Give a list of the paths.")
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise UsageError("the list of paths is empty.")
    finder = _Finder(Dataset(", ".join(map(str, given))), options)
    patterns = [part for path in given for part in split_paths(path, locate)]
    roots = dict(found for pattern in patterns for found in matches(pattern))
    for location, size in roots.items():
        finder.add_root(location, size)
    dataset = replace(finder.dataset, roots=list(roots))
    if options.partitions and not finder.partitioned:
        raise UsageError(
            f"{dataset.name} is not a partitioned dataset, so partitions cannot apply."
        )
    _drop_repeats(dataset, set(roots), finder.links)
    if not dataset.is_ours:
        _sort_foreign(dataset, patterns)
    if not dataset.files and not dataset.manifests:
        others = abridge((file.name for file in dataset.passed_over), 3)
        only = f", only {others}" if others else ""
        raise DataError(f"{dataset.name} holds no published TFRecord files{only}. Check the path.")
    dataset.files = _in_split(dataset, options.split, one_split)
    dataset.missing = () if dataset.is_ours else _missing(dataset, patterns)
    return _with_folders(dataset)


def join_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """One dataset with the files of each in turn, even if some are in several."""
    if len(datasets) == 1:
        return datasets[0]
    joined = Dataset(", ".join(dataset.name for dataset in datasets))
    for dataset in datasets:
        joined.files += dataset.files
        joined.manifests |= dataset.manifests
        joined.whole |= dataset.whole
        joined.roots = [*joined.roots, *dataset.roots]
    return _with_folders(joined)


def _with_folders(dataset: Dataset) -> Dataset:
    declared = {folder: m.partition_columns for folder, m in dataset.manifests.items()}
    files = [file.location for file in dataset.files]
    return replace(dataset, folders=folder_columns(dataset.roots, files, declared))


def _drop_repeats(dataset: Dataset, roots: set[Location], links: Links) -> None:
    """Keep one path to each manifest and to each file."""
    declared = {folder: m.partition_columns for folder, m in dataset.manifests.items()}
    homes = links.preferred(declared, lambda folder: folder_values(folder, roots, declared))
    dataset.manifests = {home: dataset.manifests[home] for home in homes.values()}
    dataset.whole = {homes[folder] for folder in dataset.whole}
    files: dict[Location, StoredFile] = {}
    for file in dataset.files:
        if file.origin and file.shard and (home := homes[file.origin.folder]) != file.origin.folder:
            file = replace(
                file, location=home / file.shard.path, origin=replace(file.origin, folder=home)
            )
        files[file.location] = file
    paths = links.preferred(files, lambda file: folder_values(file.parent or file, roots, declared))
    dataset.files = [file for path, file in files.items() if paths[path] is path]


def _sort_foreign(dataset: Dataset, patterns: Sequence[Location]) -> None:
    """Pass over what is no shard, and find the splits. A file that was named is always a shard."""
    named = set(patterns)
    foreign = [file.location for file in dataset.files if not file.shard]
    side = side_files(foreign) - named
    globbed = {root.parent or root for root in dataset.roots if root not in named}
    splits = split_names([f for f in foreign if f not in side], {*dataset.roots, *globbed}, side)
    dataset.passed_over = [file for file in foreign if file in side]
    dataset.files = [
        replace(file, split=splits[file.location]) if file.location in splits else file
        for file in dataset.files
        if file.location not in side
    ]


def _missing(dataset: Dataset, patterns: Sequence[Location]) -> list[Location]:
    """Shards that the paths would have taken in, had they been there."""
    roots, present = set(dataset.roots), {file.location for file in dataset.files}
    globs = [pattern for pattern in patterns if pattern not in roots]

    def is_expected(file: Location) -> bool:
        return not roots.isdisjoint(file.ancestors()) or any(is_matched(file, g) for g in globs)

    found = missing_shards(sorted(present, key=str), is_expected)
    return list(itertools.islice(found, _MOST_MISSING))


def _in_split(dataset: Dataset, split: str | None, one_split: bool) -> list[StoredFile]:
    files = dataset.files
    rules = (manifest.split for manifest in dataset.manifests.values() if manifest.split)
    declared = [name for rule in rules for name in rule.shares]
    names = list(dict.fromkeys([*declared, *dataset.splits]))
    if split is None:
        if one_split and ((declared and dataset.whole) or len(dataset.splits) > 1):
            raise MixedSplitsError(dataset.name, names)
        return files
    wanted = [name.strip() for name in split.split(",")]
    for name in (name for name in wanted if name not in names):
        advice = suggest(name, names) if names else "It was written with no splits."
        raise UsageError(f'{dataset.name} has no split "{name}". {advice}')
    for file in (file for file in files if not file.split):
        raise DataError(
            f"{file.location} belongs to no split. Export it with the same --split, or move it."
        )
    return [file for file in files if file.split in wanted]


class _Finder:
    def __init__(self, dataset: Dataset, options: PickOptions) -> None:
        self.dataset, self._options = dataset, options
        self.partitioned, self.links = False, Links()
        self._choice = Choice(options.partitions)
        self._manifest = functools.cache(read_manifest)
        self._shards = functools.cache(self._index)

    def add_root(self, location: Location, size: int | None) -> None:
        may_be_foreign = self._choice and size is None and not self._manifest(location)
        if may_be_foreign and (columns := columns_below(location)):
            self._add_partitions(location, columns, has_contract=False)
        else:
            self.add(location, size)

    def add(self, location: Location, size: int | None) -> None:
        found = self._manifest(location) if size is None else None
        if isinstance(found, Root):
            columns = [column.name for column in found.partition_columns]
            self._add_partitions(location, columns, has_contract=bool(found.contract))
        elif found:
            self._add_manifest(location, found)
        elif listed := self._listed_above(location):
            self.dataset.files += listed
        elif size is not None:
            self.dataset.files.append(StoredFile(location, size))
        else:
            check_links(location)
            entries = location.entries()
            unfinished = {naming.staging_token(entry.name) for entry in entries} - {None}
            for name, inner_size in entries:
                inner = location / name
                if is_hidden(name) or self._is_leftover(inner, inner_size, unfinished):
                    continue
                if inner_size is not None or self.links.should_enter(inner):
                    self.add(inner, inner_size)

    def _is_leftover(self, location: Location, size: int | None, runs: set[str | None]) -> bool:
        """Whether this file or split folder is of a first run that has not published."""
        names = (
            [location.name] if size is not None or not runs else [n for n, _ in location.entries()]
        )
        return all(naming.token_of(name) in runs for name in names)

    def _add_manifest(self, folder: Location, manifest: Manifest) -> None:
        if manifest.is_deleted:
            return
        self.dataset.manifests[folder] = manifest
        self.dataset.whole.add(folder)
        self.dataset.files += files_of(folder, manifest)

    def _is_published(self, folder: Location) -> bool:
        if isinstance(found := self._manifest(folder), Manifest):
            return not found.is_deleted
        trial = _Finder(Dataset(""), PickOptions())
        trial.add(folder, None)
        files = [file.location for file in trial.dataset.files]
        return len(side_files(files)) < len(files)

    def _add_partitions(self, root: Location, columns: list[str], *, has_contract: bool) -> None:
        self.partitioned = True
        folders = self._choice.folders(root, columns, self._is_published)
        folders = [folder for folder in folders if not self.links.is_cycle(folder)]
        overlap_io(self._manifest, folders)
        published = []
        for folder in folders:
            before = len(self.dataset.files), len(self.dataset.manifests)
            self.add(folder, None)  # a partition may also be a connector's, with no manifest
            if (len(self.dataset.files), len(self.dataset.manifests)) != before:
                published.append(folder)
        self._choice.check_found(root, published)
        if has_contract and self._options.split:
            _check_one_rule({folder: self._manifest(folder) for folder in published})

    def _index(self, folder: Location) -> dict[str, list[StoredFile]]:
        """The files of the folder's manifest, by their path and by that of their split."""
        index: dict[str, list[StoredFile]] = {}
        try:
            manifest = self._manifest(folder)
        except (OSError, DataError):  # what lies above the path may not be ours to read
            return index
        for file in files_of(folder, manifest) if isinstance(manifest, Manifest) else ():
            index[file.location.path] = [file]
            index.setdefault(file.location.path.rpartition("/")[0], []).append(file)
        return index

    def _listed_above(self, location: Location) -> list[StoredFile]:
        """The files of a shard or a split's folder, as the manifest above it describes them."""
        parent = location.parent
        for folder in (parent, parent and naming.token_of(location.name) and parent.parent):
            if isinstance(folder, Location) and (files := self._shards(folder).get(location.path)):
                if isinstance(manifest := self._manifest(folder), Manifest):
                    self.dataset.manifests[folder] = manifest
                return files
        return []


def _check_one_rule(partitions: dict[Location, Manifest | Root | None]) -> None:
    rules = {split_flags(m.split): f for f, m in partitions.items() if isinstance(m, Manifest)}
    if len(rules) > 1:
        differences = " and ".join(f"{folder} with {rule}" for rule, folder in rules.items())
        raise DataError(
            f"the partitions were split by different rules: {differences}. An export that changes "
            "the rule has not finished. Wait for it, or run it again."
        )


def files_of(folder: Location, manifest: Manifest) -> Iterator[StoredFile]:
    origin = OpenedManifest(folder, manifest.token, manifest.compression)
    for shard in manifest.shards:
        location, inflated = folder / shard.path, shard.uncompressed_bytes
        yield StoredFile(location, shard.bytes, shard, origin, shard.rows, inflated, shard.split)
