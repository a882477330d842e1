"""What each partition holds before a rewrite: by its manifest, or by a connector's records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.shard_file import compression_of
from pyspark_tfrecords.errors import DataError, OutputExistsError, UsageError, abridge
from pyspark_tfrecords.export.outputs.modes import check_can_keep
from pyspark_tfrecords.export.outputs.placement import check_only_partitions
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.tfrecord_types import typed_records
from pyspark_tfrecords.maintenance.rewriting.blocks import Block
from pyspark_tfrecords.maintenance.target import Target, holds_rows
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.options.output import Compression, Level
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.blocks import plan_ranges
from pyspark_tfrecords.reading.foreign.shards import missing_shards
from pyspark_tfrecords.reading.stored import Dataset, StoredFile, files_of
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.storage.folder_columns import FolderColumns, folder_columns
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, overlap_io


@dataclass(frozen=True)
class Holding:
    name: str
    found: Contents
    layout: Layout
    compression: Compression | None  # None if a connector's files differ in it
    files: list[StoredFile]
    blocks: list[Block]  # with the rows that stay

    @property
    def manifest(self) -> Manifest | None:
        return self.found.manifest

    @property
    def rows_before(self) -> int:
        return sum(file.rows or 0 for file in self.files)

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def level(self) -> Level | None:
        """That of all its shards, if they are known to have one."""
        levels = {c.level for c in self.manifest.commits if c.rows} if self.manifest else set()
        return levels.pop() if len(levels) == 1 else None


def blocks_of(files: list[StoredFile]) -> list[Block]:
    return [Block(part, part.size) for part in plan_ranges(files)]


def open_holdings(target: Target, options: RewriteOptions, runner: Runner) -> list[Holding]:
    for found in target.partitions.values():
        _check(found, options)
    filled = {name: found for name, found in target.partitions.items() if holds_rows(found)}
    if not any(found.manifest or found.unlisted for found in target.partitions.values()):
        raise DataError(f"{target.root} holds no published TFRecord files. Check the path.")
    theirs = {name: found for name, found in filled.items() if not found.manifest}
    if theirs and target.columns:
        _check_no_job(target.root)
        if not target.stored:
            check_only_partitions(target.root, target.columns)
    if options.input_schema and not theirs:
        raise UsageError(
            "--input-schema is for files that have no manifest. Change a type with --select."
        )
    holdings = list(_of_connector(theirs, options, runner)) if theirs else []
    for name, found in filled.items():
        if manifest := found.manifest:
            files = list(files_of(found.folder, manifest))
            layout = replace(manifest.layout, columns=manifest.columns)
            holdings.append(
                Holding(name, found, layout, manifest.compression, files, blocks_of(files))
            )
    return sorted(holdings, key=lambda holding: holding.name)


def _check(found: Contents, options: RewriteOptions) -> None:
    folder, manifest = found.folder, found.live
    check_can_keep(found, options.keep)
    if found.manifest and found.unlisted:
        raise OutputExistsError(
            f"{folder} holds files that its manifest does not list ({abridge(found.unlisted, 3)}). "
            "Nothing was changed. Move them away, and append them with `tfrecords export`."
        )
    if missing := found.missing:
        raise DataError(f"{folder} has lost {abridge(missing, 3)}. Restore it, or roll back.")
    if manifest and options.record_type not in (None, manifest.record_type):
        raise UsageError(f"{folder} holds {manifest.record_type} records. Leave record_type out.")
    if found.manifest:
        return
    if found.foreign:
        raise OutputExistsError(
            f"{folder} holds more than a connector's shards: {abridge(found.foreign, 5)}. Nothing "
            "was changed. Move those away, or export the folder to a new one."
        )
    _check_no_job(folder)
    for file in missing_shards([folder / path for path in found.unlisted], bool):
        raise DataError(f"{file} is missing. Nothing was changed. Restore it.")


def _check_no_job(folder: Location) -> None:
    if (folder / "_temporary").entries():
        raise OutputExistsError(
            f"{folder} holds _temporary, so a Spark job may be writing there. Nothing was changed. "
            "Wait for the job, or delete that folder."
        )


def _of_connector(
    partitions: dict[str, Contents], options: RewriteOptions, runner: Runner
) -> Iterator[Holding]:
    """Types are inferred from all partitions together, so that they agree."""
    paths = [found.folder / path for found in partitions.values() for path in found.unlisted]
    entries = overlap_io(lambda path: path.stat(), paths)
    stored = [StoredFile(p, (e and e.size) or 0) for p, e in zip(paths, entries, strict=True)]
    dataset = Dataset(str(next(iter(partitions.values())).folder), stored)
    reading, used = ReadOptions(record_type=options.record_type), Selection.parse(options.select)
    seen, layout = typed_records(
        dataset, reading, options.input_schema, used.words(options.where), runner
    )
    counted = {file.location: file for file in seen.dataset.files}
    for name, found in partitions.items():
        if any("/" in path for path in found.unlisted):
            raise OutputExistsError(
                f"{found.folder} has shards in sub-folders and no manifest. Nothing was changed. "
                "Export each of those to a new folder."
            )
        files = [counted[found.folder / path] for path in found.unlisted]
        kinds = set(overlap_io(compression_of, [file.location for file in files if file.size]))
        compression = kinds.pop() if len(kinds) == 1 else None
        yield Holding(
            name, found, layout, compression, files, blocks_of([f for f in files if f.rows])
        )


def partition_values(target: Target) -> FolderColumns:
    """The partition columns, with their values in the folder of each partition and split."""
    declared: dict[Location, Sequence[Column]] = {}
    inside = []
    for found in target.partitions.values():
        if manifest := target.stored or found.manifest:
            declared[found.folder] = manifest.partition_columns
        splits = found.manifest.split.shares if found.manifest and found.manifest.split else ()
        inside += [found.folder / "_", *(found.folder / split / "_" for split in splits)]
    return folder_columns([target.root], inside, declared)
