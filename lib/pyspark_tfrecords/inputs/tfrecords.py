"""TFRecord files as a source of rows, for tasks to read block by block."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.source import TYPICAL_INFLATION, Part, Source, share_out
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.blocks import RecordRange, Run, plan_ranges, read_runs
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.profile import profile, stated_layout
from pyspark_tfrecords.reading.salvage import Loss, salvaged_runs
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.writing.rejects import Place, Rejects


def dataset_source(
    dataset: Dataset, options: ReadOptions, schema: Sequence[Column] | None, runner: Runner
) -> Source:
    """The dataset's rows, as a source. With a `schema`, nothing is inferred."""
    if schema is None:
        layout, names = profile(dataset, options, runner).layout, options.features
    else:
        names = options.features or tuple(column.name for column in schema)
        layout = stated_layout(dataset, schema, options.record_type, names)
    source = source_of(dataset, layout, names, is_stated=schema is not None)
    by_name = {column.name: column for column in schema or ()}
    return replace(source, columns=tuple(by_name.get(c.name, c) for c in source.columns))


def source_of(
    dataset: Dataset, layout: Layout, names: Sequence[str], *, is_stated: bool = False
) -> Source:
    wanted = Projection.of(layout, dataset.folders, names, vectors=True)
    if not wanted.columns:  # Spark 3.5 would drop the rows
        raise DataError(
            f"the records of {dataset.name} have no features, so there are no columns to infer. "
            "Give a schema, or the record type ByteArray."
        )
    ranges = plan_ranges(dataset.files)
    sizes = [one.stored_bytes for one in ranges]

    def cut(parts: int) -> list[Part]:
        runs = share_out(sizes, parts, lambda _: False)
        read = functools.partial(_read, wanted, is_stated)
        return [functools.partial(read, [ranges[span.item] for span in run]) for run in runs]

    return Source(wanted.columns, TYPICAL_INFLATION * sum(sizes), max(len(ranges), 1), cut)


def _read(
    wanted: Projection, is_stated: bool, ranges: Sequence[RecordRange], rejects: Rejects
) -> Iterator[pa.RecordBatch]:
    def lose(loss: Loss) -> None:
        for record in range(loss.record, loss.record + loss.rows):
            rejects.add(_place(loss.file, record, 0), loss.cause, "")

    decoder = Decoder(wanted.layout, is_stated=is_stated)
    for file, whole in salvaged_runs(ranges, lose) if rejects.limit else read_runs(ranges):
        for frames in decoder.runs([whole]):
            rejects.came_from(len(frames), functools.partial(_place, file, frames.first))
            chunk = Chunk.of([Run(file, frames)])
            yield wanted.batch(chunk, chunk.decode(decoder))


def _place(file: Location, first: int, row: int) -> Place:
    return Place(str(file), row_number=first + row + 1)
