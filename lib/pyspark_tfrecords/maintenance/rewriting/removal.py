"""The rows that `--where` removes: from the dataset, and from the versions that it keeps."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pyspark_tfrecords.dataset.versions import kept_manifests
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.maintenance.rewriting.blocks import Block
from pyspark_tfrecords.maintenance.rewriting.filtering import judge
from pyspark_tfrecords.maintenance.rewriting.holdings import Holding, blocks_of
from pyspark_tfrecords.maintenance.target import Target
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.reading.stored import files_of
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.failures import explain
from pyspark_tfrecords.storage.folder_columns import FolderColumns
from pyspark_tfrecords.tasks import overlap_io


def filtered(
    holdings: Sequence[Holding], options: RewriteOptions, folders: FolderColumns, cluster: Cluster
) -> list[Holding]:
    """The holdings, with only the rows that match."""
    if not (blocks := [block for holding in holdings for block in holding.blocks]):
        return list(holdings)
    where = options.where or ""
    verdict = judge(where, blocks, [holding.layout for holding in holdings], folders, cluster)
    if verdict.undecided:
        raise UsageError(
            f"the filter is neither true nor false for {verdict.undecided:,} rows, as when a value "
            "that it compares is null. Nothing was changed. To keep those rows, write "
            '"(FILTER) IS NOT FALSE"; to remove them, "(FILTER) IS TRUE".'
        )
    if not (options.allow_empty or any(block.rows for block in verdict.blocks)):
        raise UsageError(
            "no row matches the filter, so all would be removed. Nothing was changed. The filter "
            "says which rows stay. If that is meant, set allow_empty (--allow-empty)."
        )
    judged = iter(verdict.blocks)
    return [replace(h, blocks=list(itertools.islice(judged, len(h.blocks)))) for h in holdings]


class _Kept(NamedTuple):
    partition: str
    token: str
    layout: Layout
    blocks: list[Block]


def tainted_versions(
    target: Target, options: RewriteOptions, folders: FolderColumns, cluster: Cluster
) -> dict[str, list[str]]:
    """For each partition, the kept versions of which the filter does not keep every row.

    So is one to which it cannot be applied, as when that lacks a column or a shard.
    """
    partitions = target.partitions if options.keep != 0 else {}
    kept = overlap_io(
        lambda found: kept_manifests(found.folder, found.manifest), [*partitions.values()]
    )
    groups, tainted = defaultdict(list), defaultdict(list)
    for (name, found), manifests in zip(partitions.items(), kept, strict=True):
        for token, manifest in manifests.items():
            if found.rows_there(manifest) < manifest.rows:
                tainted[name].append(token)
            elif blocks := blocks_of(list(files_of(found.folder, manifest))):
                version = _Kept(name, token, manifest.layout, blocks)
                groups[manifest.columns, manifest.record_type].append(version)
    for group in groups.values():
        for version in _tainted(group, options.where or "", folders, cluster):
            tainted[version.partition].append(version.token)
    return tainted


def _tainted(
    group: list[_Kept], where: str, folders: FolderColumns, cluster: Cluster
) -> list[_Kept]:
    """Judge versions that have the same columns in one job."""
    blocks = [block for version in group for block in version.blocks]
    try:
        verdict = judge(
            where, blocks, [group[0].layout], _with_folders_of(blocks, folders), cluster
        )
    except Exception as error:
        if not isinstance(cause := explain(error) or error, DataError | UsageError):
            raise
        if isinstance(cause, UsageError) or len(group) == 1:
            return group
        # One that is damaged, or holds a value that the filter fails on, does not take the others.
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        return [version for half in halves for version in _tainted(half, where, folders, cluster)]
    judged = iter(verdict.blocks)
    return [one for one in group if list(itertools.islice(judged, len(one.blocks))) != one.blocks]


def _with_folders_of(blocks: Sequence[Block], folders: FolderColumns) -> FolderColumns:
    """An earlier version may have had other splits."""
    origins = {b.part.file.location.parent: b.part.file.origin for b in blocks}
    more = {at: folders.values[origin.folder] for at, origin in origins.items() if at and origin}
    return replace(folders, values=more)
