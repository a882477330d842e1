"""Options for writing and verifying a dataset."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.base import (
    FLAG,
    NAMES,
    PATH,
    Options,
    Value,
    choice,
    option,
    whole_number,
)

Mode = Literal["error", "overwrite", "append", "ignore"]
Compression = Literal["gzip", "zlib", "none"]
Level = Literal["fast", "small"]
RecordType = Literal["Example", "SequenceExample", "ByteArray"]
Depth = Literal["full", "sample", "none"]

MAX_SHARD_BYTES = 4 << 30
DEFAULT_SHARD_BYTES = 128 << 20
HEADER_BYTES = {"gzip": 10, "zlib": 2, "none": 0}  # before the first block of a shard
MAX_SPLITS = 20
MAX_SHARDS = 100_000
MAX_BAD_ROWS = 100_000  # they pass through the driver


def parse_shard_size(value: Any) -> int:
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


def parse_shares(value: Any) -> dict[str, float]:
    pairs = (
        (pair.partition("=")[::2] for pair in NAMES.parse(value))
        if isinstance(value, str)
        else dict(value).items()
    )
    listed = [(name.strip(), float(share or "nan")) for name, share in pairs]
    shares = dict(listed)
    if not all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name) for name in shares):
        raise ValueError("A split's name is a folder's: use letters, digits, - and _.")
    distinct = len({name.lower() for name in shares}) == len(listed) <= MAX_SPLITS
    if not (
        distinct and all(s > 0 for s in shares.values()) and abs(sum(shares.values()) - 1) < 1e-6
    ):
        raise ValueError(f"Give up to {MAX_SPLITS} shares that add up to 1, as train=0.9,eval=0.1.")
    return shares


def _fills(value: Any) -> dict[str, Any]:
    """Parse a dict, or "a=0,b=x" once or several times. A comma in a value stays there."""
    if isinstance(value, Mapping):
        return {str(name): fill for name, fill in value.items()}
    texts = [value] if isinstance(value, str) else value
    pairs = [pair.partition("=") for text in texts for pair in re.split(r",(?=[^,=]*=)", text)]
    fills = {name.strip(): fill for name, equals, fill in pairs if equals}
    if len(fills) < len(pairs):
        raise ValueError("Give one value for each name, as in items.price=0,tags=none.")
    return fills


def _limit(value: Any) -> float:
    if not float(value) >= 0:
        raise ValueError("Give a share such as 0.25, or inf for no limit.")
    return float(value)


def _run_id(value: Any) -> str:
    if not 0 < len(str(value)) <= 1000:
        raise ValueError("Give 1 to 1,000 characters. Is a variable unset?")
    return str(value)


KEEP = whole_number(0, 1000)
LIMIT = Value("SHARE", _limit)
_NOT_FOR_THE_JAR = ("level", "shard_size", "shard_rows", "max_bad_rows", "split", "partition_by")


class Thresholds(Options):
    """How far a dataset may differ from an earlier one."""

    heading = "Largest changes from the baseline"
    max_row_change: float = option(0.5, LIMIT, "In the row count, relative to the old one.")
    max_presence_change: float = option(0.1, LIMIT, "In the share of rows that have a feature.")
    max_label_change: float = option(0.25, LIMIT, "In a label's rate, relative to the old one.")
    max_mean_change: float = option(0.5, LIMIT, "In a feature's mean, relative to the old one.")


class _Publishing(Options):
    heading = "Publishing"
    mode: Mode = option(
        "error", choice(Mode, errorifexists="error"), "What to do when the output exists."
    )
    verify: Depth = option(
        "none", choice(Depth), "How many shards TensorFlow reads back before publishing."
    )
    run_id: str | None = option(
        None, Value("ID", _run_id), "Skip the run if this id is published, unless overwriting."
    )
    keep: int | None = option(
        None, KEEP, "With overwrite: keep this many earlier versions, from now on."
    )
    allow_empty: bool = option(False, FLAG, "Publish a dataset even if there are no rows.")


class _Shards(Options):
    heading = "Shards"
    compression: Compression = option("gzip", COMPRESSION, "How shards are compressed.")
    level: Level = option(
        "fast", choice(Level), "Choose small when storage matters more than export time."
    )
    shard_size: int | None = option(
        None, Value("SIZE", parse_shard_size), "Start a new shard at this stored size (128MiB)."
    )
    shard_rows: int | None = option(
        None, whole_number(1), "Start a new shard at this many rows, if its size has not ended it."
    )
    num_shards: int | None = option(
        None, whole_number(1, MAX_SHARDS), "Write this many shards instead of rolling by size."
    )
    engine: Literal["native", "jar"] = option(
        "native", choice(Literal["native", "jar"]), "Choose jar to write through a JVM connector."
    )
    reader: Literal["auto", "spark"] = option(
        "auto", choice(Literal["auto", "spark"]), "Choose spark to never read Parquet directly."
    )


class _Records(Options):
    heading = "Records"
    record_type: RecordType = option(
        "Example",
        choice(RecordType),
        "SequenceExample holds arrays of arrays; ByteArray writes one binary column as it is.",
    )
    sparse: tuple[str, ...] = option(
        (), NAMES, "Vector columns to write as index and value instead of dense floats."
    )
    equal_lengths: tuple[tuple[str, str], ...] | None = option(
        None,
        Value("A:B,...|none", _pairs),
        "Lists that must be equally long in each row (index:value, where both exist).",
    )
    fill_nulls: Mapping[str, Any] | None = option(
        None,
        Value("NAME=VALUE,...", _fills, repeats=True),
        "Write this value for each null inside an array or map: items.price=0.",
    )
    allow_rounding: tuple[str, ...] = option(
        (), NAMES, "Doubles, decimals or vectors whose whole numbers float32 may change."
    )
    max_bad_rows: int = option(
        0, whole_number(0, MAX_BAD_ROWS), "Set up to this many bad rows aside in a rejects file."
    )


class _Routing(Options):
    heading = "Splits, shuffling and partitions"
    split: Mapping[str, float] | None = option(
        None,
        Value("NAME=SHARE,...", parse_shares),
        "Deal rows into sub-folders: train=0.9,eval=0.1.",
    )
    split_by: tuple[str, ...] = option((), NAMES, "Keep all rows of one key in one split.")
    shuffle: bool = option(False, FLAG, "Mix the rows across the whole dataset.")
    seed: int = option(0, whole_number(0), "Another seed gives another shuffle.")
    partition_by: tuple[str, ...] = option((), NAMES, "Write a column=value folder for each value.")
    all_partitions: bool = option(
        False, FLAG, "With overwrite: delete partitions that the run lacks."
    )


class _Gate(Options):
    heading = "The gate"
    schema: str | None = option(None, PATH, "Publish only if the rows meet this schema file.")
    min_rows: int = option(0, whole_number(0), "Publish only if there are this many rows.")
    baseline: str | None = option(None, PATH, "Publish only if the rows are like this dataset's.")


class WriteOptions(Thresholds, _Gate, _Routing, _Records, _Shards, _Publishing):
    def __post_init__(self) -> None:
        super().__post_init__()
        changed = self.changed()
        needs = {"split_by": "split", "seed": "shuffle", "all_partitions": "partition_by"}
        needs |= {field.name: "baseline" for field in dataclasses.fields(Thresholds)}
        for name in (name for name in needs if name in changed and needs[name] not in changed):
            raise UsageError(f"{name} has no effect without {needs[name]}.")
        for name in (n for n in ("all_partitions", "keep") if n in changed):
            if self.mode != "overwrite":
                raise UsageError(f"{name} needs the mode overwrite.")
        for name in (name for name in _NOT_FOR_THE_JAR if name in changed and self.engine == "jar"):
            raise UsageError(f"the jar engine cannot honour {name}. Use the native engine.")
        for name in (n for n in ("shard_size", "shard_rows") if n in changed and self.num_shards):
            raise UsageError(f"{name} and num_shards contradict each other. Give one of them.")
        if self.level == "small" and self.compression == "none":
            raise UsageError("level small needs compression. Choose gzip or zlib.")

    @property
    def shard_limit(self) -> int:
        return MAX_SHARD_BYTES if self.num_shards else self.shard_size or DEFAULT_SHARD_BYTES
