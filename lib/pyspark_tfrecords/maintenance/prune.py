"""`prune`: deleting partitions, with their earlier versions and rejects."""

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.errors import OutputExistsError, UsageError, abridge
from pyspark_tfrecords.export.outputs.deletion import check_not_linked, delete_partition
from pyspark_tfrecords.maintenance.revision import Change
from pyspark_tfrecords.maintenance.target import Target, holds_rows, open_target
from pyspark_tfrecords.options.maintenance import PruneOptions
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partition_choice import Choice
from pyspark_tfrecords.tasks import overlap_io, progress


def prune(folder: Location, options: PruneOptions) -> Change:
    _check_choice(Choice(options.partitions))
    target = open_target(folder, options, must_exist=False)
    if not (options.partitions or folder != target.root):
        raise UsageError("say which partitions to delete, as in --partitions dt=..2026-12-01.")
    doomed = {
        n: one for n, one in target.partitions.items() if one.manifest or one.exists or one.runs
    }
    if not doomed:
        return Change(status="skipped", path=str(folder), notes=["there is no such partition"])
    for name, found in doomed.items():
        check_not_linked(target.root, name)
        if found.foreign:
            raise OutputExistsError(
                f"{found.folder} holds more than TFRecord files: {abridge(found.foreign, 5)}. "
                "Nothing was deleted. Check the path, or move them away."
            )
    if not (options.allow_empty or _leaves_some(target)):
        raise UsageError(
            f"that is every partition of {target.root}. Nothing was deleted. If that is meant, "
            "set allow_empty (--allow-empty)."
        )
    manifests = [found.manifest for found in doomed.values() if found.manifest]
    unlisted = sum(len(found.unlisted) for found in doomed.values())
    change = Change(
        status="dry_run" if options.dry_run else "published",
        path=str(folder),
        partitions=sorted(doomed),
        rows_before=sum(manifest.rows for manifest in manifests),
        shards_before=sum(len(manifest.shards) for manifest in manifests) + unlisted,
        deleted_versions=sum(len(manifest.kept) for manifest in manifests),
        deleted_rejects=sum(c.has_rejects_file for m in manifests for c in m.commits),
        notes=["the rows of files that have no manifest are not counted"] if unlisted else [],
    )
    if not options.dry_run:
        progress.get().stage("delete")
        token = naming.new_token()
        overlap_io(lambda found: delete_partition(target.root, found, token, 0), [*doomed.values()])
    return change


def _check_choice(choice: Choice) -> None:
    """Refuse what a reader would complain of as missing, or take for the null partition."""
    for wanted in choice.wanted:
        if wanted.newest:
            raise UsageError(
                "prune would delete the newest partitions, and others each time that it ran. Give "
                "the last day to delete, as in dt=..2026-12-01."
            )
        if "" in wanted.text.split(",") or any(".." in (value or "") for value in wanted.named):
            raise UsageError(
                f'"{wanted.column}={wanted.text}" has an empty value, or a range that is not one '
                "of days or numbers. Nothing was deleted. Is a variable unset?"
            )


def _leaves_some(target: Target) -> bool:
    doomed = {found.folder for found in target.partitions.values()}
    folders = Choice(None).folders(target.root, target.columns, bool)
    return any(holds_rows(inspect(folder)) for folder in reversed(folders) if folder not in doomed)
