"""Opening what is stored at some paths: our datasets by manifest, other files as they are."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark_tfrecords.errors import DataError, UsageError, abridge, suggest
from pyspark_tfrecords.options.reading import PickOptions
from pyspark_tfrecords.reading.finder import Finder
from pyspark_tfrecords.reading.foreign.shards import (
    check_one_series,
    check_one_version,
    missing_shards,
    side_files,
)
from pyspark_tfrecords.reading.foreign.splits import split_names
from pyspark_tfrecords.reading.stored import Dataset, StoredFile
from pyspark_tfrecords.storage.filesystem import Locate, PathLike
from pyspark_tfrecords.storage.folder_columns import (
    folder_columns,
    folder_values,
)
from pyspark_tfrecords.storage.links import Links
from pyspark_tfrecords.storage.listing import glob_root, is_matched, matches, split_paths
from pyspark_tfrecords.storage.location import Location

Paths = PathLike | Sequence[PathLike]
Weighted = Paths | Mapping[Any, float]  # or a weight for each path

MISSING_REMEDY = "Restore it; or, to read only the shards that are there, give each by its name."
_MOST_MISSING = 100  # that are named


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
    finder = Finder(Dataset(", ".join(map(str, given))), options)
    matched = {part: dict(matches(part)) for path in given for part in split_paths(path, locate)}
    roots = {location: size for its in matched.values() for location, size in its.items()}
    for location, size in roots.items():
        finder.add_root(location, size)
    dataset = replace(finder.dataset, roots=list(roots))
    if options.partitions and not finder.partitioned:
        raise UsageError(
            f"{dataset.name} is not a partitioned dataset, so partitions cannot apply."
        )
    _drop_repeats(dataset, set(roots), finder.links)
    if not dataset.is_ours:
        _sort_foreign(dataset, {path: list(its) for path, its in matched.items()})
    if not dataset.files and not dataset.manifests:
        raise DataError(f"{dataset.name} holds no published TFRecord files. Check the path.")
    dataset.files = _in_split(dataset, options.split, one_split)
    dataset.missing = () if dataset.is_ours else _missing(dataset, list(matched))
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


def _sort_foreign(dataset: Dataset, found: Mapping[Location, Sequence[Location]]) -> None:
    """Pass over what is no shard, and find the splits. `found` has what each given path matches.

    A file that was named itself is always a shard.
    """
    tops = {*dataset.roots, *(glob_root(p) for p, its in found.items() if list(its) != [p])}
    foreign = [file.location for file in dataset.files if not file.shard]
    side = side_files(foreign, tops) - found.keys()
    shards = [file for file in foreign if file not in side]
    check_one_version(side, dataset.roots)
    check_one_series([file for file in shards if file not in found])
    _check_each_gives_shards(dataset, found, side)
    splits = split_names(shards, tops)
    dataset.passed_over = [file for file in foreign if file in side]
    dataset.files = [
        replace(file, split=splits[file.location]) if file.location in splits else file
        for file in dataset.files
        if file.location not in side
    ]


def _check_each_gives_shards(
    dataset: Dataset, found: Mapping[Location, Sequence[Location]], side: set[Location]
) -> None:
    """A path that leads only to other files was given in vain, and its rows would be missed."""
    if not side:
        return
    files = [file.location for file in dataset.files if file.location not in side]
    filled = {place for file in (*files, *dataset.manifests) for place in (file, *file.ancestors())}
    for path, matched in found.items():
        if filled.isdisjoint(roots := set(matched)):
            others = [file.name for file in side if not roots.isdisjoint([file, *file.ancestors()])]
            if others:
                raise DataError(
                    f"{path} holds no published TFRecord files, only {abridge(sorted(others), 3)}. "
                    "Check the path."
                )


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
