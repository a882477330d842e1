"""Options for writing and verifying a dataset."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.base import FLAG, NAMES, Options, Value, choice, option, whole_number

Mode = Literal["error", "overwrite", "append", "ignore"]
Compression = Literal["gzip", "zlib", "none"]
Level = Literal["fast", "small"]
RecordType = Literal["Example", "SequenceExample", "ByteArray"]
Depth = Literal["full", "sample", "none"]

MAX_SHARD_BYTES = 4 << 30
DEFAULT_SHARD_BYTES = 128 << 20
MAX_SHARDS = 100_000
MAX_BAD_ROWS = 100_000  # they pass through the driver


def _shard_size(value: Any) -> int:
    if match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([kmg])(i?))?b?", str(value).lower()):
        power = " kmg".index(match[2] or " ")
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 1024 <= size <= MAX_SHARD_BYTES:
            return size
    raise ValueError("Give a size from 1KiB to 4GiB, such as 128MiB.")


def _pairs(value: Any) -> tuple[tuple[str, ...], ...]:
    if value is False or str(value).lower() == "none":
        return ()
    listed = NAMES.parse(value) if isinstance(value, str) else value
    pairs = tuple(tuple(pair.split(":") if isinstance(pair, str) else pair) for pair in listed)
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("Give pairs such as ids:weights, or none.")
    return pairs


COMPRESSION = choice(Compression, uncompressed="none")


@dataclass(frozen=True, kw_only=True)
class WriteOptions(Options):
    mode: Mode = option(
        "error", choice(Mode, errorifexists="error"), "What to do when the output exists."
    )
    compression: Compression = option("gzip", COMPRESSION, "How shards are compressed.")
    level: Level = option(
        "fast", choice(Level), "Choose small when storage matters more than export time."
    )
    record_type: RecordType = option(
        "Example",
        choice(RecordType),
        "SequenceExample holds arrays of arrays; ByteArray writes one binary column as it is.",
    )
    verify: Depth = option(
        "none", choice(Depth), "How many shards TensorFlow reads back before publishing."
    )
    shard_size: int | None = option(
        None, Value("SIZE", _shard_size), "Start a new shard at this stored size (128MiB)."
    )
    num_shards: int | None = option(
        None, whole_number(1, MAX_SHARDS), "Write this many shards instead of rolling by size."
    )
    sparse: tuple[str, ...] = option(
        (), NAMES, "Vector columns to write as index and value instead of dense floats."
    )
    equal_lengths: tuple[tuple[str, str], ...] | None = option(
        None,
        Value("A:B,...|none", _pairs),
        "Lists that must be equally long in each row (index:value, where both exist).",
    )
    allow_empty: bool = option(False, FLAG, "Publish a dataset even if there are no rows.")
    max_bad_rows: int = option(
        0, whole_number(0, MAX_BAD_ROWS), "Set up to this many bad rows aside in a rejects file."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard_size and self.num_shards:
            raise UsageError("shard_size and num_shards contradict each other. Give one of them.")
        if self.level == "small" and self.compression == "none":
            raise UsageError("level small needs compression. Choose gzip or zlib.")

    @property
    def shard_limit(self) -> int:
        return MAX_SHARD_BYTES if self.num_shards else self.shard_size or DEFAULT_SHARD_BYTES
