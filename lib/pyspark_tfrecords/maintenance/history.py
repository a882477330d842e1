"""`history`: a dataset's versions, with their lineage."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from pyspark_tfrecords.dataset.manifest import Origin
from pyspark_tfrecords.dataset.versions import Version, all_versions
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.maintenance.target import Target, open_target
from pyspark_tfrecords.options.maintenance import HistoryOptions
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

State = Literal["current", "restorable", "gone"]


class HistoryEntry(msgspec.Struct, kw_only=True):
    """One run, in those of its partitions of which the same holds. The counts are their sums."""

    version: str
    state: State
    time: str | None
    operation: str
    run_id: str | None
    input: Origin | None
    restored: str | None
    release: str | None
    partitions: list[str] = []
    rows: int = 0  # that there were after it
    written_rows: int = 0
    removed_rows: int = 0
    rejected_rows: int = 0


def versions_by_partition(target: Target) -> dict[str, list[Version]]:
    """Oldest first, for each partition that has a manifest."""
    ours = {name: (c.folder, c.manifest) for name, c in target.partitions.items() if c.manifest}
    if not ours:
        raise DataError(
            f"{target.root} has no manifest there, so it has no versions. Check the path. If a "
            "connector wrote it, `tfrecords rewrite` gives it one."
        )
    return dict(
        zip(ours, overlap_io(lambda one: all_versions(*one), [*ours.values()]), strict=True)
    )


def history_of(folder: Location, options: HistoryOptions) -> list[HistoryEntry]:
    """Newest first."""
    target = open_target(folder, options)
    entries: dict[tuple[object, ...], HistoryEntry] = {}
    for name, version, state in _states(target):
        commit, lineage = version.commit, version.lineage
        first = HistoryEntry(
            version=commit.version,
            state=state,
            time=lineage.time,
            operation=lineage.operation,
            run_id=commit.run_id,
            input=lineage.input,
            restored=lineage.restored,
            release=lineage.release,
        )
        entry = entries.setdefault(
            (commit.version, state, lineage.operation, lineage.restored), first
        )
        entry.partitions += [name] if name else []
        entry.rows += lineage.total_rows
        entry.written_rows += lineage.written_rows
        entry.removed_rows += lineage.removed_rows
        entry.rejected_rows += commit.rejected_rows
    listed = list(entries.values())
    return (sorted(listed, key=lambda entry: entry.time or "") if target.columns else listed)[::-1]


def _states(target: Target) -> Iterator[tuple[str, Version, State]]:
    for name, versions in versions_by_partition(target).items():
        manifests = {version.manifest.token: version.manifest for version in versions}
        there = {token: target.partitions[name].rows_there(m) for token, m in manifests.items()}
        for version in versions[:-1]:
            is_there = version.is_restorable and version.rows <= there[version.manifest.token]
            yield name, version, "restorable" if is_there else "gone"
        yield from ((name, version, "current") for version in versions[-1:])
