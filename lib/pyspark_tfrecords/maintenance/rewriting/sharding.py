"""How many shards a rewrite makes of each split, and which task writes them."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyspark_tfrecords.inputs.source import TYPICAL_INFLATION, part_count
from pyspark_tfrecords.maintenance.rewriting.blocks import Block
from pyspark_tfrecords.maintenance.rewriting.holdings import Holding
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.options.output import DEFAULT_SHARD_BYTES, MAX_SHARD_BYTES

_OTHER_WORK = ("where", "select", "compression", "level", "shuffle", "keep")
_LEEWAY = 1.25  # shards have equal rows, so their sizes may pass the one that is aimed at


def size_aimed_at(options: RewriteOptions) -> int | None:
    """A rewrite that is given nothing else to do merges small shards."""
    if options.num_shards or options.shard_rows:
        return None
    is_plain = not options.changed().keys() & set(_OTHER_WORK)
    return options.shard_size or (DEFAULT_SHARD_BYTES if is_plain else None)


def size_limit(options: RewriteOptions) -> int:
    size = size_aimed_at(options) or options.shard_size or MAX_SHARD_BYTES
    return min(int(size * _LEEWAY), MAX_SHARD_BYTES)


@dataclass(frozen=True)
class Lot:
    """The rows that stay in one split of one partition."""

    partition: str
    split: str
    blocks: Sequence[Block]
    shards: int  # to be written
    is_sharded_so: bool  # already, or nearly enough

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def size(self) -> int:
        """Of the inflated records."""
        return round(sum(_inflated(block) for block in self.blocks))


def _inflated(block: Block) -> float:
    return block.part.file.inflated_size * block.rows / (block.part.file.rows or 1)


def lots_of(holding: Holding, options: RewriteOptions) -> Iterator[Lot]:
    for split in dict.fromkeys(file.split for file in holding.files):
        blocks = [b for b in holding.blocks if b.part.file.split == split and b.rows]
        files = [file for file in holding.files if file.split == split and file.rows]
        if not (rows := sum(block.rows for block in blocks)):
            continue
        if size := size_aimed_at(options):
            count = math.ceil(_stored(blocks, holding, options) / size)
            is_too_large = options.shard_size and max(f.size for f in files) > size * _LEEWAY**2
            is_so = len(files) < 2 * count and not is_too_large
        elif most := options.shard_rows:
            count = math.ceil(rows / most)
            is_so = len(files) == count and max(file.rows or 0 for file in files) <= most
        else:
            count = options.num_shards or len(files)
            is_so = len(files) == min(count, rows)
        yield Lot(holding.name, split or "", blocks, min(count, rows), is_so)


def _stored(blocks: Sequence[Block], holding: Holding, options: RewriteOptions) -> float:
    if options.compression == "none":
        return sum(map(_inflated, blocks))
    is_new = options.compression and holding.compression == "none"
    return sum(b.part.stored_bytes * b.share for b in blocks) / (TYPICAL_INFLATION if is_new else 1)


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of a lot, which one task writes as shards of so many rows."""

    place: int  # the number of its lot
    blocks: Sequence[Block]
    shard_rows: int


def stretches_of(lots: Sequence[Lot], options: RewriteOptions, slots: int) -> list[Stretch]:
    total = max(sum(lot.size for lot in lots), 1)
    parts, stretches = part_count(total, slots), []
    for place, lot in enumerate(lots):
        tasks = max(round(parts * lot.size / total), 1)
        # A shuffle cuts the shards by itself, so its tasks only share the reading.
        sizes = _shard_rows(
            lot.rows, min(tasks, lot.rows) if options.shuffle else lot.shards, options
        )
        ends, done = list(itertools.accumulate(block.rows for block in lot.blocks)), 0
        shares = [(number * tasks // len(sizes), size) for number, size in enumerate(sizes)]
        for (_, size), its in itertools.groupby(shares):
            start, done = done, done + size * len(list(its))
            stretches.append(Stretch(place, _between(lot.blocks, ends, start, done), size))
    return stretches


def _shard_rows(rows: int, shards: int, options: RewriteOptions) -> list[int]:
    if (most := options.shard_rows) and not options.shuffle:
        return [most] * (shards - 1) + [rows - most * (shards - 1)]
    each, extra = divmod(rows, shards)
    return [each + 1] * extra + [each] * (shards - extra)


def _between(blocks: Sequence[Block], ends: Sequence[int], start: int, stop: int) -> list[Block]:
    """Rows `start` to `stop` of the blocks, which end at these rows."""
    numbers = range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, stop) + 1)
    firsts = ((blocks[n], ends[n] - blocks[n].rows) for n in numbers)
    return [b.cut(max(start - first, 0), min(stop - first, b.rows)) for b, first in firsts]
