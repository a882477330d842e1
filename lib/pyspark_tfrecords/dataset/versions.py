"""A dataset's earlier versions, and the lineage of its commits.

Each commit is a version. One of the current manifest is the shards up to its own. A manifest that
has been replaced may be kept in `_kept/`, with those of its shards that are no longer in use.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Commit, Lineage, Manifest, Origin, Shard
from pyspark_tfrecords.dataset.manifest_reader import decode_manifest
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io
from pyspark_tfrecords.version import VERSION

_MOST_PATHS = 20  # in a commit, since each append adds one to the manifest


class Version(NamedTuple):
    manifest: Manifest  # that holds its commit
    position: int
    rows: int  # as many of its rows as are still stored

    @property
    def commit(self) -> Commit:
        return self.manifest.commits[self.position]

    @property
    def commits(self) -> tuple[Commit, ...]:
        return self.manifest.commits[: self.position + 1]

    @property
    def shards(self) -> tuple[Shard, ...]:
        shards, rows = self.manifest.shards, self.rows
        ends = itertools.accumulate(shard.rows for shard in shards)
        return tuple(shard for shard, end in zip(shards, ends, strict=True) if end <= rows)

    @property
    def columns(self) -> tuple[Column, ...]:
        later = reversed(self.manifest.commits[self.position + 1 :])
        before = {column.name: column for commit in later for column in commit.widened}
        return tuple(before.get(column.name, column) for column in self.manifest.columns)

    @property
    def lineage(self) -> Lineage:
        """As recorded; for a commit of the first release, what the manifest tells of it."""
        return self.commit.lineage or Lineage(
            operation="append" if self.position else "write",
            written_rows=self.commit.rows,
            total_rows=self.rows,
            previous=self.manifest.commits[self.position - 1].token if self.position else None,
        )

    @property
    def is_restorable(self) -> bool:
        return self.lineage.total_rows == self.rows and self.lineage.operation != "delete"


def versions_in(manifest: Manifest) -> Iterator[Version]:
    totals = itertools.accumulate(commit.rows for commit in manifest.commits)
    return (Version(manifest, position, rows) for position, rows in enumerate(totals))


def kept_manifests(folder: Location, manifest: Manifest | None) -> dict[str, Manifest]:
    """The earlier manifests, by their names in `kept`. One that is gone or unreadable is lost."""

    def read(token: str) -> object:
        file = folder / naming.kept_manifest(token)
        with suppress(DataError):
            return (stored := file.read_versioned()) and decode_manifest(stored.data, file)
        return None

    tokens = manifest.kept if manifest else ()
    found = zip(tokens, overlap_io(read, tokens), strict=True)
    return {token: one for token, one in found if isinstance(one, Manifest)}


def all_versions(folder: Location, manifest: Manifest) -> list[Version]:
    """Oldest first, each from the newest manifest that can restore it."""
    found: dict[str, Version] = {}
    for one in (*reversed(kept_manifests(folder, manifest).values()), manifest):
        for version in versions_in(one):
            if version.commit.token not in found or version.is_restorable:
                found[version.commit.token] = version
    return list(found.values())


def needed_files(folder: Location, manifest: Manifest | None) -> set[str]:
    """What `_kept/` may have to hold for the versions that the manifest keeps."""
    kept = kept_manifests(folder, manifest)
    shards = (shard.path for one in kept.values() for shard in one.shards)
    return {*map(naming.kept_manifest, kept), *map(naming.kept_shard, shards)}


def keeping(
    manifest: Manifest, before: Manifest | None, keep: int | None, dropped: Collection[str] = ()
) -> Manifest:
    """`manifest` as it replaces `before`, whose own number to keep holds unless one is given."""
    if before is None:
        return replace(manifest, keep=keep or 0)
    keep = before.keep if keep is None else keep
    tokens = before.kept if before.is_deleted else (manifest.token, *before.kept)
    return replace(manifest, keep=keep, kept=tuple(t for t in tokens if t not in dropped)[:keep])


def emptied(manifest: Manifest, commits: int) -> tuple[Commit, ...]:
    """The first commits, once their rows are in other shards. Run ids and lineage stay."""
    versions = itertools.islice(versions_in(manifest), commits)
    return tuple(replace(one.commit, rows=0, lineage=one.lineage) for one in versions)


def stored_fingerprint(commits: Iterable[Commit]) -> str | None:
    """Of all the records in their shards, unless the first release has written some."""
    codes = [commit.fingerprint for commit in commits if commit.rows]
    return f"{sum(int(code or '', 16) for code in codes) % 2**64:016x}" if all(codes) else None


def without_rejects(commits: Iterable[Commit]) -> tuple[Commit, ...]:
    return tuple(replace(c, rejects_deleted=True) if c.rejected_rows else c for c in commits)


def lineage_now(operation: str, before: Manifest | None, total: int, written: int = 0) -> Lineage:
    """The lineage of a commit that leaves `total` rows where `before` was."""
    had = before.rows if before else 0
    return Lineage(
        operation=operation,
        time=datetime.now(UTC).isoformat(timespec="milliseconds"),
        release=VERSION,
        written_rows=written,
        removed_rows=had if operation == "overwrite" else max(had - total, 0),
        total_rows=total,
        previous=before.commits[-1].token if before and before.commits else None,
    )


def origin_of(format: str, places: Sequence[Location], table: str | None = None) -> Origin:
    paths = [str(place).encode(errors="replace").decode() for place in dict.fromkeys(places)]
    # A table can also be named by a URL, as in parquet.`s3a://key:secret@bucket`.
    name = table if table and not set(table) & set(":/'\"(") else None
    return Origin(format, tuple(paths[:_MOST_PATHS]), max(len(paths) - _MOST_PATHS, 0), name)
