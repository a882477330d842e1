"""The types in which TFRecord files are exported or rewritten: stored, inferred or pinned."""

import dataclasses
import functools
from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from pyspark_tfrecords.codec.arrow.restore import restore
from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.values import Values
from pyspark_tfrecords.errors import DataError, SchemaError, UsageError, no_such_column
from pyspark_tfrecords.inputs.source import share_out
from pyspark_tfrecords.inputs.text.ddl import parse_ddl
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.blocks import RecordRange, Run, plan_ranges, read_runs
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.profile import Profile, profile
from pyspark_tfrecords.reading.salvage import salvaged_runs
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.columns import Column, array_of, leaf_columns
from pyspark_tfrecords.schema.features import Layout, plan_layout
from pyspark_tfrecords.schema.layouts import select
from pyspark_tfrecords.schema.merging import check_stated
from pyspark_tfrecords.tasks import Runner, checkpoint, progress


def typed_records(
    dataset: Dataset,
    options: ReadOptions,
    pins: str | None,
    names: tuple[str, ...],
    runner: Runner,
    *,
    stored: Sequence[Column] = (),
    salvage: bool = False,
) -> tuple[Profile, Layout]:
    """What the records hold, and the layout to write them from.

    If there are `names`, other features may be at odds with themselves. `stored` are the columns
    of the output.
    """
    try:
        found = profile(dataset, options, runner, salvage=salvage)
    except SchemaError:
        if not names:
            raise
        found = profile(
            dataset, dataclasses.replace(options, features=names), runner, salvage=salvage
        )
    pinned = parse_ddl(pins)
    _check_names(pinned, found.layout, dataset)
    check_stated(pinned, found.layout)
    layout = _typed(dataset, found.layout, pinned, stored)
    if pinned:
        progress.get().stage("check types")
        ranges = plan_ranges(dataset.files)
        runs = share_out([one.stored_bytes for one in ranges], 4 * runner.slots, lambda _: False)
        check = functools.partial(_check_values, select(layout, [c.name for c in pinned]), salvage)
        runner.map(check, [[ranges[span.item] for span in run] for run in runs])
    return found, layout


def _check_names(pinned: Sequence[Column], layout: Layout, dataset: Dataset) -> None:
    names = [column.name for column in layout.columns]
    for name in (column.name for column in pinned if column.name not in names):
        if name in (column.name for column in dataset.folders.columns):
            raise UsageError(f'"{name}" comes from the names of folders. Cast it with --select.')
        raise no_such_column(name, names)


def _typed(
    dataset: Dataset, layout: Layout, pinned: Sequence[Column], stored: Sequence[Column]
) -> Layout:
    """A type that only the records told is marked so. It is a list where the output has one."""
    loose = {c.name for m in dataset.manifests.values() for c in m.columns if c.inferred}
    is_told = dataset.is_ours or layout.record_type == "ByteArray"
    firm = {c.name: c for c in layout.columns if is_told and c.name not in loose}
    firm |= {column.name: column for column in pinned}
    lists = {column.name for column in stored if column.type == "array"}

    def inferred(column: Column) -> Column:
        is_list = column.name in lists and not column.children
        return replace(array_of(column) if is_list else column, inferred=True)

    columns = tuple(firm.get(column.name) or inferred(column) for column in layout.columns)
    return layout if columns == layout.columns else plan_layout(columns, layout.record_type)


def _check_values(layout: Layout, salvage: bool, ranges: Sequence[RecordRange]) -> None:
    """Refuse a pinned type that some value would not be read back from."""
    decoder = Decoder(layout, is_stated=True)
    for file, whole in salvaged_runs(ranges, lambda _: None) if salvage else read_runs(ranges):
        for frames in decoder.runs([whole]):
            checkpoint(len(frames))
            if misfit := _misfit(
                Chunk.of([Run(file, frames)]).decode(decoder), len(frames), layout
            ):
                raise DataError(
                    f'{file}: "{misfit.name}" holds a value that {misfit.describe()} cannot. '
                    "Pin another type with --input-schema, or none."
                )


def _misfit(values: Sequence[Values], rows: int, layout: Layout) -> Column | None:
    for column in layout.columns:
        one = select(layout, [column.name])
        its = [
            v for v, f in zip(values, layout.features, strict=True) if f.column[0] == column.name
        ]
        flags = {path for path, leaf in leaf_columns(column) if leaf.type == "bool"}
        if any(
            f.column in flags and (v.data & ~1).any()
            for f, v in zip(one.features, its, strict=True)
        ):
            return column
        try:
            restore(its, rows, one).validate(full=True)
        except (DataError, pa.ArrowInvalid):
            return column
    return None
