"""The dataset that a command is to look after, and what each of its partitions holds."""

import itertools
from dataclasses import dataclass

from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Root
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.options.maintenance import HistoryOptions
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.storage.partitions import columns_below
from pyspark_tfrecords.tasks import overlap_io


@dataclass(frozen=True)
class Target:
    root: Location
    stored: Root | None  # a connector's partitions have none
    columns: list[str]  # that it is partitioned by
    partitions: dict[str, Contents]  # the chosen ones by path; a dataset with none is ""


def holds_rows(found: Contents) -> bool:
    return bool(found.live or (found.unlisted and not found.manifest))


def open_target(folder: Location, options: HistoryOptions, *, must_exist: bool = True) -> Target:
    """`folder` may be a partition's. With `must_exist`, a named one that is absent is an error."""
    if (entry := folder.stat()) is None:
        raise DataError(f"{folder} does not exist. Check the path.")
    if entry.size is not None:
        raise UsageError(f"{folder} is a file. Give the folder of a dataset.")
    above = itertools.takewhile(lambda one: "=" in one.name, [folder, *folder.ancestors()])
    places = [folder, *(one.parent or one for one in above)]
    manifests = ((place, read_manifest(place)) for place in places)
    root, stored = next(((p, m) for p, m in manifests if isinstance(m, Root)), (folder, None))
    columns = [column.name for column in stored.partition_columns] if stored else []
    if not (stored or read_manifest(folder)):
        _check_not_a_split(folder)
        columns = columns_below(folder)
    choice = Choice(options.partitions)
    if not columns:
        if choice:
            raise UsageError(f"{folder} is not a partitioned dataset, so partitions cannot apply.")
        return Target(root, None, [], {"": inspect(root)})

    def is_inside(one: Location) -> bool:
        return one == folder or folder in one.ancestors()

    chosen = choice.folders(root, columns, lambda one: is_inside(one) and holds_rows(inspect(one)))
    found = overlap_io(inspect, list(filter(is_inside, chosen)))
    if must_exist:
        choice.check_found(root, [one.folder for one in found if one.manifest or one.exists])
    return Target(root, stored, columns, {f.folder.path[len(root.path) + 1 :]: f for f in found})


def _check_not_a_split(folder: Location) -> None:
    parent = folder.parent
    if (
        parent
        and (split := getattr(read_manifest(parent), "split", None))
        and folder.name in split.shares
    ):
        raise UsageError(
            f"{folder} is one split of a dataset, which changes as a whole. Give {parent}."
        )
