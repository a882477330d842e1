"""The sequence of a conversion: plan the files, write and verify each, publish."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Literal

import msgspec
import pyarrow as pa

from pyspark_tfrecords.codec.compression import BLOCK_BYTES
from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.values import most_rows
from pyspark_tfrecords.conversion.files import write_jsonl, write_parquet
from pyspark_tfrecords.conversion.output import ConvertedFolder
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.export.outputs.placement import check_apart
from pyspark_tfrecords.inputs.source import part_count, share_out
from pyspark_tfrecords.options.maintenance import ConvertOptions, Target
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.blocks import RecordRange, Run, plan_ranges, read_runs
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.opening import Paths, open_dataset
from pyspark_tfrecords.reading.profile import profile
from pyspark_tfrecords.reading.stored import Dataset, StoredFile
from pyspark_tfrecords.schema.columns import Column, schema_of
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.folder_columns import NO_FOLDERS
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partitions import folder_name
from pyspark_tfrecords.tasks import checkpoint, progress
from pyspark_tfrecords.training.arrow import batch_maker
from pyspark_tfrecords.training.forms import shaped_columns
from pyspark_tfrecords.writing.plan import check_shared

_WRITERS = {"parquet": write_parquet, "jsonl": write_jsonl}


class Conversion(msgspec.Struct, kw_only=True):
    status: Literal["published"] = "published"
    path: str
    format: Target
    rows: int
    files: int
    bytes: int
    folder_columns: list[str]
    seconds: float = 0
    notes: list[str] = []


def convert(
    paths: Paths, folder: Location, options: ConvertOptions, cluster: Cluster
) -> Conversion:
    to, dataset = (
        options.to or "parquet",
        open_dataset(paths, options, cluster.locate, one_split=False),
    )
    check_apart(folder, dataset.roots)
    output, runner = ConvertedFolder(folder), cluster.runner()
    found = profile(dataset, options, cluster.verifier())
    layout = Projection.of(found.layout, dataset.folders, options.features, vectors=True).layout
    if not layout.features:
        raise DataError(f"the records of {dataset.name} have no features to convert.")
    # Parquet has no null tensors.
    whole = {
        f.name for f in layout.features if to == "parquet" and f.present == found.observed_rows
    }
    shaped = {name: column for name, column in shaped_columns(layout).items() if name in whole}
    names, groups = _by_folder(found.dataset, found.layout.columns)
    parts = list(_parts(groups, runner.slots)) or [("", [])]
    wanted = Projection(layout, NO_FOLDERS, layout.columns)
    with ExitStack() as running:
        running.callback(output.abandon)
        output.staging.open(running)
        progress.get().stage("write")
        task = functools.partial(_write, output.staging, to, wanted, shaped)
        written = runner.map(task, [ranges for _, ranges in parts])
        if (rows := sum(rows for _, rows, _ in written)) != found.rows:
            raise DataError(f"{dataset.name} changed while it was being read. Try again.")
        progress.get().stage("publish")
        places = (
            f"{inner}part-{n:05d}-{output.staging.token}.{to}" for n, (inner, _) in enumerate(parts)
        )
        output.publish(dict(zip(places, (file for file, _, _ in written), strict=True)))
    size = sum(size for _, _, size in written)
    return Conversion(
        path=str(folder),
        format=to,
        rows=rows,
        files=len(parts),
        bytes=size,
        folder_columns=names,
        notes=dataset.notes,
    )


def _by_folder(
    dataset: Dataset, stored: Sequence[Column]
) -> tuple[list[str], dict[str, list[StoredFile]]]:
    """The columns that name the output's folders, and the files whose rows go into each."""
    folders = dataset.folders.without(stored)
    names, groups = [column.name for column in folders.columns], defaultdict(list)
    arrays = folders.arrays([file.location for file in dataset.files])
    values = [arrays[name].cast(pa.string()).to_pylist() for name in names]
    if dataset.splits:
        taken, name = {column.name.lower() for column in (*stored, *folders.columns)}, "split"
        while name in taken:
            name += "_"
        names.append(name)
        values.append([file.split for file in dataset.files])
    for file, *row in zip(dataset.files, *values, strict=True):
        if file.rows:
            groups[
                "".join(f"{folder_name(*pair)}/" for pair in zip(names, row, strict=True))
            ].append(file)
    return names, groups


def _parts(
    groups: Mapping[str, Sequence[StoredFile]], slots: int
) -> Iterator[tuple[str, list[RecordRange]]]:
    """The folder and the records of each file to write."""
    sizes = {inner: sum(file.inflated_size for file in files) for inner, files in groups.items()}
    total = max(sum(sizes.values()), 1)
    for inner, files in groups.items():
        ranges, count = plan_ranges(files), round(part_count(total, slots) * sizes[inner] / total)
        for run in share_out([one.stored_bytes for one in ranges], max(count, 1), lambda _: False):
            yield inner, [ranges[span.item] for span in run]


def _write(
    staging: Staging,
    to: Target,
    wanted: Projection,
    shaped: Mapping[str, Column],
    ranges: Sequence[RecordRange],
) -> tuple[Location, int, int]:
    """A staged file, with its rows and its size."""
    check_shared(staging)
    decoder, make = Decoder(wanted.layout), batch_maker(wanted, shaped)

    def batches() -> Iterator[pa.RecordBatch]:
        if not ranges:
            yield pa.RecordBatch.from_pylist([], schema_of(wanted.columns))
        for chunk in _chunks(ranges, most_rows(len(wanted.layout.features))):
            checkpoint(len(chunk))
            yield make(chunk, chunk.decode(decoder))

    file = staging.location / naming.staged_name(0)
    rows = _WRITERS[to](file, batches(), wanted.columns)
    return file, rows, ((entry := file.stat()) and entry.size) or 0


def _chunks(ranges: Sequence[RecordRange], most: int) -> Iterator[Chunk]:
    """The records, with those of tiny shards joined, since each chunk is a row group."""
    held, rows, size = list[Run](), 0, 0
    for run in read_runs(ranges, run_rows=most):
        if held and (rows + len(run.frames) > most or size >= BLOCK_BYTES):
            yield Chunk.of(held)
            held, rows, size = [], 0, 0
        held.append(run)
        rows, size = rows + len(run.frames), size + len(run.frames.bytes)
    if held:
        yield Chunk.of(held)
