"""The options as typed keywords of the public functions, for editors and type checkers.

Each option is defined in its option set; this says only which Python values it takes. A test holds
the two together.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from pyspark_tfrecords.options.output import Compression, Depth, Level, RecordType
from pyspark_tfrecords.options.reading import ListForm

Names = str | Sequence[str] | None  # one string may list several, with commas
Path = str | PathLike[str] | None


class Write(TypedDict, total=False):
    compression: Compression
    level: Level
    record_type: RecordType
    verify: Depth
    engine: Literal["native", "jar"]
    reader: Literal["auto", "spark"]
    run_id: str | None
    keep: int | None
    allow_empty: bool
    shard_size: int | str | None
    shard_rows: int | None
    num_shards: int | None
    sparse: Names
    equal_lengths: str | Sequence[str | tuple[str, str]] | Literal[False] | None
    fill_nulls: str | Mapping[str, Any] | None
    allow_rounding: Names
    max_bad_rows: int
    split: str | Mapping[str, float] | None
    split_by: Names
    shuffle: bool
    seed: int
    partition_by: Names
    all_partitions: bool
    schema: Path
    min_rows: int
    baseline: Path
    max_row_change: float
    max_presence_change: float
    max_label_change: float
    max_mean_change: float


class Pick(TypedDict, total=False):
    split: str | None
    partitions: str | Mapping[str, Any] | None


class Verify(Pick, total=False):
    sample: bool
    compression: Compression | None
    schema: Path
    record_type: RecordType | None


class Read(Pick, total=False):
    features: Names
    record_type: RecordType | None


class Spec(Read, total=False):
    lists: ListForm
    defaults: Mapping[str, Any] | None


class Stream(Read, total=False):
    schema: Any  # Spark's DDL, or a pyarrow.Schema
    shuffle: bool
    shuffle_buffer: int | None
    seed: int | None
    shard: tuple[int, int] | Any  # or a tf.distribute.InputContext
    drop_remainder: bool
    epochs: int | None
    start_epoch: int | None
    start_step: Any  # a whole number; for `load`, also a variable
    cache: bool


class Arrays(Stream, Spec, total=False):
    label: str | Sequence[str] | None
    weight: str | None
    pad_to: Mapping[str, int | tuple[int, int]] | None
    truncate: bool


class Load(Arrays, total=False):
    spec: Mapping[str, Any] | tuple[Mapping[str, Any], Mapping[str, Any]] | None


class History(TypedDict, total=False):
    partitions: str | Mapping[str, Any] | None


class Prune(History, total=False):
    dry_run: bool
    allow_empty: bool


class Rollback(History, total=False):
    to: str | None
    dry_run: bool
    verify: Depth


class Rewrite(Prune, total=False):
    where: str | None
    select: str | None
    input_schema: str | None
    record_type: RecordType | None
    shard_size: int | str | None
    shard_rows: int | None
    num_shards: int | None
    compression: Compression | None
    level: Level | None
    shuffle: bool
    seed: int
    keep: int | None
    verify: Depth
