"""Options for looking after a dataset that exists."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.base import FLAG, Options, Value, choice, option, whole_number
from pyspark_tfrecords.options.output import (
    COMPRESSION,
    KEEP,
    MAX_SHARDS,
    Compression,
    Depth,
    Level,
    RecordType,
    WriteOptions,
    parse_shard_size,
)
from pyspark_tfrecords.options.reading import PARTITIONS, ReadOptions

Target = Literal["parquet", "jsonl"]

_INNER_STAR = re.compile(r"(?i)(?<!count)\(\s*\*|,\s*\*\s*\)")


def _sql(value: Any) -> str:
    if not isinstance(value, str) or not value.strip(" \t\n,"):
        raise ValueError("Give SQL text. Is a variable unset?")
    if _INNER_STAR.search(
        re.sub(r"'(?:[^'\\]|\\.)*'", "", value)
    ):  # it would take in our own columns
        raise ValueError("Inside a function, name the columns in place of *.")
    return value


def _version(value: Any) -> str:
    if not re.fullmatch(r"[0-9a-f]{4,}", text := str(value).lower()):
        raise ValueError("Give a version as `tfrecords history` lists it, or its first characters.")
    return text


class HistoryOptions(Options):
    partitions: Mapping[str, tuple[Any, ...]] | None = option(
        None, PARTITIONS, "Only these partitions: dt=A..B, dt=A.., dt=..B or dt=newest:N."
    )


class _Changing(HistoryOptions):
    dry_run: bool = option(False, FLAG, "Say what would change, and change nothing.")


class _Deleting(_Changing):
    allow_empty: bool = option(False, FLAG, "Go ahead even if no row would be left.")


class _Verified(Options):
    verify: Depth = option(
        "full", choice(Depth), "How many shards TensorFlow reads back before publishing."
    )


class PruneOptions(_Deleting):
    pass


class RollbackOptions(_Verified, _Changing):
    to: str | None = option(
        None, Value("VERSION", _version), "Restore this version, and not the one before the latest."
    )


class _Shards(Options):
    heading = "Shards (as they are, unless given)"
    shard_size: int | None = option(
        None, Value("SIZE", parse_shard_size), "Merge or cut shards to about this stored size."
    )
    shard_rows: int | None = option(None, whole_number(1), "Put this many rows in each shard.")
    num_shards: int | None = option(
        None, whole_number(1, MAX_SHARDS), "Write this many shards for each split and partition."
    )
    compression: Compression | None = option(None, COMPRESSION, "How shards are compressed.")
    level: Level | None = option(None, choice(Level), "Choose small to save storage.")
    shuffle: bool = option(False, FLAG, "Mix the rows of each split and partition.")
    seed: int = option(0, whole_number(0), "Another seed gives another shuffle.")


class _Rows(Options):
    heading = "Rows and columns"
    where: str | None = option(None, Value("EXPR", _sql), "Keep only the rows that match.")
    select: str | None = option(
        None, Value("COL,...", _sql), "Keep these columns: names, or Spark SQL expressions with AS."
    )
    input_schema: str | None = option(
        None, Value("DDL", str), 'Files with no manifest: pin types, as in "id string".'
    )
    record_type: RecordType | None = option(
        None, choice(RecordType), "Files with no manifest: what the records are."
    )


class RewriteOptions(_Verified, _Deleting, _Shards, _Rows):
    heading = "Options"
    keep: int | None = option(None, KEEP, "Keep this many earlier versions, from now on.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.for_writing()

    def for_writing(self, **others: Any) -> WriteOptions:
        """What the writer is told. Raises if the options contradict each other."""
        shared = {name: getattr(self, name) for name in (*_Shards.__annotations__, "verify")}
        return WriteOptions.parse(shared | others)


class ConvertOptions(ReadOptions):
    to: Target | None = option(None, choice(Target, json="jsonl"), "The format to write.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.to:
            raise UsageError("say which format to write: --to parquet, or --to jsonl.")
