"""Walking from the paths that were given to the manifests and files under them."""

import functools

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Manifest, Root, split_flags
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.reading import PickOptions
from pyspark_tfrecords.reading.foreign.shards import side_files
from pyspark_tfrecords.reading.stored import Dataset, StoredFile, files_of
from pyspark_tfrecords.storage.links import Links, check_links
from pyspark_tfrecords.storage.listing import is_hidden
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.storage.partitions import columns_below
from pyspark_tfrecords.tasks import overlap_io


class Finder:
    def __init__(self, dataset: Dataset, options: PickOptions) -> None:
        self.dataset, self._options = dataset, options
        self.partitioned, self.links = False, Links()
        self._choice = Choice(options.partitions)
        self._manifest = functools.cache(read_manifest)
        self._shards = functools.cache(self._index)

    def add_root(self, location: Location, size: int | None) -> None:
        may_be_foreign = self._choice and size is None and not self._manifest(location)
        if may_be_foreign and (columns := columns_below(location)):
            # Below the chosen levels, another tool's folders need not be equally deep.
            chosen = [
                n for n, name in enumerate(columns) if name in (self._options.partitions or ())
            ]
            self._add_partitions(
                location, columns[: max(chosen, default=len(columns)) + 1], has_contract=False
            )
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
        trial = Finder(Dataset(""), PickOptions())
        trial.add(folder, None)
        files = [file.location for file in trial.dataset.files if file.size]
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
