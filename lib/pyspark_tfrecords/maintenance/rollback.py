"""`rollback`: making an earlier version the dataset again. The version that it undoes is kept."""

from collections.abc import Mapping, Sequence

from pyspark_tfrecords.dataset.versions import (
    Version,
)
from pyspark_tfrecords.errors import DataError, UsageError, abridge
from pyspark_tfrecords.maintenance.history import versions_by_partition
from pyspark_tfrecords.maintenance.restoration import Restoration
from pyspark_tfrecords.maintenance.revision import Change, revising
from pyspark_tfrecords.maintenance.target import Target, open_target
from pyspark_tfrecords.options.maintenance import RollbackOptions
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import progress
from pyspark_tfrecords.verification.dataset import check_claims

_Versions = Mapping[str, Sequence[Version]]  # by partition, oldest first


def roll_back(folder: Location, options: RollbackOptions, cluster: Cluster) -> Change:
    target = open_target(folder, options)
    is_named = bool(options.partitions) or folder != target.root
    chosen, undid = _choose(target, options.to, is_named=is_named)
    if not chosen:
        why = "it has been rolled back already; to go further, name a version with --to"
        note = "that version is the current one" if options.to else why
        return Change(status="skipped", path=str(folder), notes=[note])
    restorations = [
        Restoration(target.partitions[n], version, undid) for n, version in chosen.items()
    ]
    for one in restorations:
        one.check_whole()
    before = [one.found.manifest for one in restorations if one.found.manifest]
    change = Change(
        status="dry_run" if options.dry_run else "published",
        path=str(folder),
        restored=sorted({version.commit.version for version in chosen.values()}),
        partitions=sorted(filter(None, chosen)),
        rows_before=sum(manifest.rows for manifest in before),
        rows=sum(version.rows for version in chosen.values()),
        shards_before=sum(len(manifest.shards) for manifest in before),
        shards=sum(len(version.shards) for version in chosen.values()),
    )
    if options.dry_run:
        return change
    runner, by_name = cluster.verifier(), dict(zip(chosen, restorations, strict=True))
    with revising(target, chosen, options.verify, runner) as run:
        progress.get().stage("restore")
        copies = [
            pair for n, one in by_name.items() for pair in one.stage(run.revisions[n].staging)
        ]
        runner.map(_copy, copies)
        if options.verify != "none":
            claims = [claim for one in restorations for claim in one.claims()]
            report = check_claims(folder, claims, options.verify, runner)[0]
            change.verification = report.raise_on_problems("Nothing was published.")
        for one in restorations:
            one.observe(runner)
        run.publish({name: one.draft for name, one in by_name.items()})
    change.version = run.output.staging.token
    return change


def _choose(
    target: Target, to: str | None, *, is_named: bool
) -> tuple[dict[str, Version], str | None]:
    """The version that each partition goes back to, and the run that this undoes as a whole.

    Partitions that are there already are left out.
    """
    versions = {name: its for name, its in versions_by_partition(target).items() if its}
    if to:
        chosen = _named(target, versions, to, everywhere=is_named)
        return {
            name: version
            for name, version in chosen.items()
            if version.commit.version not in _names_of_current(versions[name][-1])
        }, None
    run = None if is_named else _latest_run(target, versions)
    names = (name for name, its in versions.items() if is_named or its[-1].commit.version == run)
    undone = (name for name in names if versions[name][-1].lineage.operation != "rollback")
    return {name: _previous(target.partitions[name].folder, versions[name]) for name in undone}, run


def _names_of_current(version: Version) -> tuple[str | None, ...]:
    return version.commit.version, version.lineage.restored


def _named(target: Target, versions: _Versions, to: str, *, everywhere: bool) -> dict[str, Version]:
    found = {n: v for n, its in versions.items() for v in its if v.commit.version.startswith(to)}
    names = {v.commit.version for its in versions.values() for v in its}
    if len(alike := sorted(name for name in names if name.startswith(to))) > 1:
        raise UsageError(f'"{to}" begins several versions: {abridge(alike, 3)}. Give more of it.')
    lacking = [name for name in versions if name not in found]
    if not found or (everywhere and lacking):
        place = target.partitions[lacking[0]].folder if found else target.root
        raise DataError(f'{place} has no version "{to}". `tfrecords history` lists its versions.')
    for name in (name for name, version in found.items() if not version.is_restorable):
        raise DataError(
            f"the version {alike[0]} of {target.partitions[name].folder} was not kept. "
            "`tfrecords history` shows which ones can be restored."
        )
    return found


def _latest_run(target: Target, versions: _Versions) -> str | None:
    """Its version. For a rollback, which may have been interrupted, the one that this undid."""
    latest = [its[-1] for its in versions.values()]
    if len(latest) > 1 and not any(version.lineage.time for version in latest):
        raise UsageError(f"{target.root} does not say which run was last. Give --partitions.")
    run = max(latest, key=lambda version: version.lineage.time or "", default=None)
    return (run.lineage.undid or run.commit.version) if run else None


def _previous(folder: Location, versions: Sequence[Version]) -> Version:
    token = versions[-1].lineage.previous
    if found := next((v for v in versions if v.commit.token == token and v.is_restorable), None):
        return found
    if older := [version.commit.version for version in versions[:-1] if version.is_restorable]:
        remedy = f"To restore an older one, name it, as in --to {older[-1]}."
    elif token is None and "=" in folder.name:
        remedy = "To delete the partition, use `tfrecords prune`; --partitions picks others."
    elif versions[-1].lineage.operation == "rewrite":
        remedy = "A rewrite keeps what it replaces only with --keep, and if it removes no row."
    else:
        remedy = "An overwrite keeps what it replaces only with --keep."
    raise DataError(
        f"{folder} has not kept a version before its latest. Nothing was changed. {remedy}"
    )


def _copy(pair: tuple[Location, Location]) -> None:
    pair[0].copy(pair[1])
