"""`--where`: Spark says which rows stay. It is shown only the columns that the filter may use."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pyspark_tfrecords.codec.arrow.arrays import arrow_array
from pyspark_tfrecords.inputs.selection import Selection, quote
from pyspark_tfrecords.inputs.source import TYPICAL_INFLATION, Part, Source, share_out
from pyspark_tfrecords.maintenance.rewriting.blocks import (
    Block,
    Mask,
    packed,
    read_blocks,
    unpacked,
)
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.schema.arrow_compat import append_column
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.schema.merging import merge_layouts
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.spark.read.frames import frame_of
from pyspark_tfrecords.spark.read.query import apply_query
from pyspark_tfrecords.spark.runner import Batches, run_on
from pyspark_tfrecords.storage.folder_columns import NO_FOLDERS, FolderColumns
from pyspark_tfrecords.tasks import progress
from pyspark_tfrecords.writing.rejects import Rejects

_ID = Column("tfrecords/row", "int64")  # its block's number, and below that its own in the block
_ROW_BITS = 36
_OPEN_BLOCKS = 64  # whose masks a task holds unpacked


class Verdict(NamedTuple):
    blocks: list[Block]
    undecided: int  # rows for which the filter is null; they are not among those that stay


def judge(
    where: str,
    blocks: Sequence[Block],
    layouts: Sequence[Layout],
    folders: FolderColumns,
    cluster: Cluster,
) -> Verdict:
    wanted, known = projection_for(Selection((where,)), layouts, folders)
    frame = frame_of(cluster.spark, _source(wanted, blocks))
    matching = apply_query(frame, Selection(), where, known)
    progress.get().stage("filter")
    sizes = [block.rows for block in blocks]
    found = run_on(_verdicts(frame, matching, where), functools.partial(_collect, sizes))
    pieces: list[list[bytes]] = [[] for _ in blocks]
    for number, bits in (piece for its, _ in found for piece in its):
        pieces[number].append(bits)
    judged = [_judged(block, its) for block, its in zip(blocks, pieces, strict=True)]
    return Verdict(judged, sum(sizes) - sum(decided for _, decided in found))


def projection_for(
    selection: Selection, layouts: Sequence[Layout], folders: FolderColumns
) -> tuple[Projection, list[str]]:
    """The columns that the selection may use, and the names of all."""
    columns = [*(column for layout in layouts for column in layout.columns), *folders.columns]
    known = list(dict.fromkeys(column.name for column in columns))
    if not (used := selection.may_use(known, None)):
        return Projection(Layout(layouts[0].record_type, (), ()), NO_FOLDERS, ()), known
    return Projection.of(merge_layouts(layouts, used), folders, used, vectors=True), known


def _verdicts(frame: DataFrame, matching: DataFrame, where: str) -> DataFrame:
    """The number of each row for which the filter is true or false, and which of those it is."""
    number, condition = sql.col(quote(_ID.name)), sql.expr(where)
    # Outside of a filter, Spark gives false where IN (SELECT ...) is null, and may be very slow.
    if re.search(r"(?i)\bselect\b|\(\s*(table|values)\b", where):
        failing = frame.where(~condition).select(number, sql.lit(False))
        return matching.select(number, sql.lit(True)).union(failing)
    return frame.select(number, condition.alias("verdict"))


def _source(wanted: Projection, blocks: Sequence[Block]) -> Source:
    sizes = [block.part.stored_bytes for block in blocks]

    def cut(parts: int) -> list[Part]:
        runs = share_out(sizes, parts, lambda _: False)
        return [
            functools.partial(_read, wanted, run[0].item, [blocks[span.item] for span in run])
            for run in runs
        ]

    return Source((*wanted.columns, _ID), TYPICAL_INFLATION * sum(sizes), max(len(blocks), 1), cut)


def _read(
    wanted: Projection, first: int, blocks: Sequence[Block], _: Rejects
) -> Iterator[pa.RecordBatch]:
    done: Counter[int] = Counter()
    for number, batch in read_blocks(wanted, blocks):
        start = (first + number << _ROW_BITS) + done[number]
        done[number] += batch.num_rows
        yield append_column(batch, _ID.name, arrow_array(np.arange(start, start + batch.num_rows)))


def _collect(sizes: Sequence[int], batches: Batches) -> tuple[list[tuple[int, bytes]], int]:
    """Masks of the rows that stay, by block; and for how many rows the filter is not null."""
    pieces, masks, decided = list[tuple[int, bytes]](), dict[int, Mask](), 0

    def close() -> None:
        pieces.extend((number, packed(mask)) for number, mask in masks.items())
        masks.clear()

    for batch in batches:
        decided += batch.num_rows - batch[1].null_count
        ids = np.sort(batch[0].filter(batch[1]).to_numpy())
        numbers, starts = np.unique(ids >> _ROW_BITS, return_index=True)
        for number, rows in zip(numbers.tolist(), np.split(ids, starts[1:]), strict=False):
            if number not in masks:
                masks[number] = np.zeros(sizes[number], np.bool_)
            masks[number][rows & (2**_ROW_BITS - 1)] = True
        if len(masks) > _OPEN_BLOCKS:
            close()
    close()
    return pieces, decided


def _judged(block: Block, pieces: Sequence[bytes]) -> Block:
    mask = np.zeros(block.rows, np.bool_)
    for bits in pieces:
        mask |= unpacked(bits, block.rows)
    return block if mask.all() else Block(block.part, int(mask.sum()), packed(mask))
