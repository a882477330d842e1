"""TFRecord files as a source of rows, for Spark's tasks to read block by block."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from pyspark_tfrecords.dataset.batches import View
from pyspark_tfrecords.dataset.blocks import Unit, plan_units, read_unit
from pyspark_tfrecords.dataset.catalog import Dataset
from pyspark_tfrecords.dataset.profile import profile
from pyspark_tfrecords.dataset.rejects import Rejects
from pyspark_tfrecords.dataset.stream import Chunk, Run
from pyspark_tfrecords.inputs.source import TYPICAL_INFLATION, Part, Source, share_out
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.records.columns import Column
from pyspark_tfrecords.records.decode import Decoder
from pyspark_tfrecords.records.views import layout_of
from pyspark_tfrecords.tasks import Runner


def dataset_source(
    dataset: Dataset, options: ReadOptions, schema: Sequence[Column] | None, runner: Runner
) -> Source:
    """With a `schema`, nothing is inferred."""
    if schema is None:
        layout, names = profile(dataset, options, runner).layout, options.features
    else:
        in_folders = {column.name for column in dataset.folders.columns}
        stored = {c.name: c for manifest in dataset.manifests.values() for c in manifest.columns}
        # Spark's schema cannot say that a vector was written sparse; the manifest does.
        columns = [
            stored[c.name] if c.name in stored and stored[c.name].sparse else c for c in schema
        ]
        layout = layout_of([c for c in columns if c.name not in in_folders], options.record_type)
        names = options.features or tuple(column.name for column in schema)
    view = View.of(layout, dataset.folders, names, vectors=True)
    units = plan_units(dataset.files)
    sizes = [unit.span[1] - unit.span[0] if unit.span else unit.file.size for unit in units]

    def cut(parts: int) -> list[Part]:
        runs = share_out(sizes, parts, lambda _: False)
        return [functools.partial(_read, [units[span.item] for span in run], view) for run in runs]

    by_name = {column.name: column for column in schema or ()}
    view = replace(view, columns=tuple(by_name.get(c.name, c) for c in view.columns))
    return Source(view.columns, TYPICAL_INFLATION * sum(sizes), max(len(units), 1), cut)


def _read(units: Sequence[Unit], view: View, _: Rejects) -> Iterator[pa.RecordBatch]:
    decoder = Decoder(view.layout)
    for unit in units:
        for frames in decoder.runs(read_unit(unit)):
            chunk = Chunk.of([Run(unit.file.location, frames)])
            yield view.batch(chunk, chunk.decode(decoder))
