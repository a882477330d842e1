"""Every option, defined and validated once for the command, the functions and the data source."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from pyspark_tfrecords.errors import UsageError, suggest

Mode = Literal["error", "overwrite", "append", "ignore"]
Compression = Literal["gzip", "zlib", "none"]
Level = Literal["fast", "small"]
RecordType = Literal["Example", "SequenceExample", "ByteArray"]
Depth = Literal["full", "sample", "none"]

MAX_SHARD_BYTES = 4 << 30
DEFAULT_SHARD_BYTES = 128 << 20
MAX_SHARDS = 100_000


@dataclass(frozen=True)
class Value:
    """How an option's value is shown in help, and read from text or a Python object."""

    metavar: str
    parse: Callable[[Any], Any]
    repeats: bool = False  # the flag may be given several times


def choice(literal: Any, **aliases: str) -> Value:
    names = get_args(literal)
    known = {name.lower(): name for name in names} | aliases

    def parse(value: Any) -> str:
        if (name := known.get(str(value).lower())) is None:
            raise ValueError(suggest(str(value), names))
        return str(name)

    return Value("|".join(names), parse)


def whole_number(least: int, most: int = 2**63 - 1) -> Value:
    def parse(value: Any) -> int:
        if not re.fullmatch(r"[+-]?\d{1,20}", str(value)) or not least <= int(value) <= most:
            raise ValueError(f"Give a whole number from {least:,} to {most:,}.")
        return int(value)

    return Value("N", parse)


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("Give true or false.")
    return str(value).lower() == "true"


def _shard_size(value: Any) -> int:
    if match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([kmg])(i?))?b?", str(value).lower()):
        power = " kmg".index(match[2] or " ")
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 1024 <= size <= MAX_SHARD_BYTES:
            return size
    raise ValueError("Give a size from 1KiB to 4GiB, such as 128MiB.")


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(str(name).strip() for name in names)


def _pairs(value: Any) -> tuple[tuple[str, ...], ...]:
    if value is False or str(value).lower() == "none":
        return ()
    listed = _names(value) if isinstance(value, str) else value
    pairs = tuple(tuple(pair.split(":") if isinstance(pair, str) else pair) for pair in listed)
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("Give pairs such as ids:weights, or none.")
    return pairs


FLAG = Value("", _flag)
NAMES = Value("COL,...", _names)
COMPRESSION = choice(Compression, uncompressed="none")


def option(default: Any, value: Value, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"value": value, "help": help})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of the option sets: parses each field on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            if given is None or given is field.default:
                object.__setattr__(self, field.name, field.default)
                continue
            try:
                object.__setattr__(self, field.name, field.metadata["value"].parse(given))
            except (ValueError, TypeError) as error:
                raise UsageError(f"{field.name} cannot be {given!r}. {error}") from None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Build from names in snake_case or camelCase, refusing unknown ones."""
        names = {_squash(field.name): field.name for field in dataclasses.fields(cls)}
        for name in given:
            if _squash(name) not in names:
                raise UsageError(f'unknown option "{name}". {suggest(name, names.values())}')
        return cls(**{names[_squash(name)]: value for name, value in given.items()})


def _squash(name: str) -> str:
    return name.lower().replace("_", "")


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard_size and self.num_shards:
            raise UsageError("shard_size and num_shards contradict each other. Give one of them.")
        if self.level == "small" and self.compression == "none":
            raise UsageError("level small needs compression. Choose gzip or zlib.")

    @property
    def shard_limit(self) -> int:
        return MAX_SHARD_BYTES if self.num_shards else self.shard_size or DEFAULT_SHARD_BYTES


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options):
    sample: bool = option(False, FLAG, "Read only a few shards in full; glance at the others.")
    compression: Compression | None = option(
        None, COMPRESSION, "Fail unless the files are compressed this way."
    )

    @property
    def depth(self) -> Depth:
        return "sample" if self.sample else "full"


InputFormat = Literal["parquet", "orc", "csv", "json", "delta", "hudi", "iceberg"]


@dataclass(frozen=True, kw_only=True)
class InputOptions(Options):
    format: InputFormat | None = option(
        None, choice(InputFormat), "The input's format, where its name and content do not tell."
    )
    select: str | None = option(
        None, Value("COL,...", str), "Columns to export: names, or Spark SQL expressions with AS."
    )
    where: str | None = option(None, Value("EXPR", str), "Export only rows that match.")
