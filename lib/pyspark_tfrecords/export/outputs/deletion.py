"""Deleting a partition by way of an empty dataset, so that no reader finds a part of one."""

from contextlib import ExitStack

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Commit, Manifest
from pyspark_tfrecords.dataset.manifest_reader import read_manifest
from pyspark_tfrecords.dataset.publish import publish
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.versions import keeping, lineage_now
from pyspark_tfrecords.errors import OutputExistsError
from pyspark_tfrecords.schema.layouts import BYTE_ARRAY
from pyspark_tfrecords.storage.location import Location


def check_not_linked(root: Location, partition: str) -> None:
    if (root / partition).canonical() != f"{root.canonical()}/{partition}":
        raise OutputExistsError(
            f"{root / partition} is a link, and deleting the partition would delete what it leads "
            "to. Nothing was changed. Remove the link."
        )


def is_settled(found: Contents, keep: int | None) -> bool:
    """Whether it has been deleted already, and holds only versions that are to stay."""
    kept = found.manifest.kept if found.manifest and not found.live else ()
    return bool(kept) and kept[:keep] == kept and not (found.leftovers or found.unlisted)


def delete_partition(root: Location, found: Contents, token: str, keep: int | None) -> None:
    """Delete its rows. While it has versions to keep, it stays as a manifest that readers skip."""
    folder = found.folder
    with ExitStack() as running:
        (staging := Staging(folder, token)).open(running)
        with folder.lock():
            now = inspect(folder)
            empty = keeping(_deletion(now.manifest, token), now.manifest, keep)
            publish(now, staging, empty, {}, [*found.hadoop_files, *found.unlisted])
            if not empty.kept and read_manifest(folder) == empty:
                folder.delete([naming.MANIFEST])
    delete_empty_folders(root, folder)


def _deletion(before: Manifest | None, token: str) -> Manifest:
    return Manifest(
        token=token,
        record_type=BYTE_ARRAY.record_type,
        compression="none",
        columns=BYTE_ARRAY.columns,
        features=BYTE_ARRAY.features,
        partition_columns=before.partition_columns if before else (),
        commits=(Commit(token, 0, run_token=token, lineage=lineage_now("delete", before, 0)),),
        shards=(),
    )


def delete_empty_folders(root: Location, folder: Location | None) -> None:
    while folder is not None and folder != root:
        folder.delete_if_empty()
        folder = folder.parent
