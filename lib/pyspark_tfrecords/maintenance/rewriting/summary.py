"""What a rewrite has changed, or would change."""

from collections.abc import Mapping

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.maintenance.revision import Change, Revising
from pyspark_tfrecords.maintenance.rewriting.drafts import Tidying
from pyspark_tfrecords.maintenance.rewriting.planning import Planned
from pyspark_tfrecords.maintenance.target import Target


def foreseen(
    target: Target, planned: Mapping[str, Planned], untidy: Mapping[str, Tidying]
) -> Change:
    change = Change(status="dry_run", path=str(target.root))
    for name in sorted({*planned, *untidy}):
        old, one = target.partitions[name].manifest, planned.get(name)
        new, _ = (one.as_written([], ()) if one else untidy[name]).draft("", old, "")
        _count(change, name, old, new, one)
        change.rows += one.holding.rows if one else 0
        change.shards += sum(lot.shards for lot in one.lots) if one else 0
    return change


def outcome(run: Revising, planned: Mapping[str, Planned]) -> Change:
    change, appended = Change(status="skipped", path=str(run.output.folder)), 0
    for name, revision in sorted(run.revisions.items()):
        if new := revision.published:
            change.status, change.version = "published", new.commits[-1].version
            _count(change, name, old := revision.found.manifest, new, planned.get(name))
            appended += sum(
                commit.rows for commit in new.commits[len(old.commits) if old else 0 : -1]
            )
    if appended:
        change.notes.append(f"{appended:,} rows were appended meanwhile, and are as they came")
    return change


def _count(
    change: Change, name: str, old: Manifest | None, new: Manifest, planned: Planned | None
) -> None:
    """Add what a partition held and holds, and what it loses besides rows."""
    change.partitions += [name] if name else []
    change.rows += new.rows
    change.shards += len(new.shards)
    if planned:
        change.rows_before += planned.holding.rows_before
        change.shards_before += len(planned.holding.files)
    elif old:
        change.rows_before += old.rows
        change.shards_before += len(old.shards)
    if old:
        change.deleted_versions += len(set(old.kept) - set(new.kept))
        rejects = {naming.rejects_name(c.token) for c in old.commits if c.has_rejects_file}
        change.deleted_rejects += len(rejects - new.paths)
