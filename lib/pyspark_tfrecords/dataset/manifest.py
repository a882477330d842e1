"""`_manifest.json`: the one list of what a dataset is. docs/format.md describes each key."""

from typing import Annotated

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.options.output import Compression, Level, RecordType
from pyspark_tfrecords.schema.columns import Column, settled
from pyspark_tfrecords.schema.features import Feature, Layout

FORMAT_VERSION = 1

Count = Annotated[int, msgspec.Meta(ge=0)]
Hexadecimal = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]+\Z")]


def _check_inside(path: str) -> None:
    if "\\" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f'the path "{path}" leads out of the folder')


class Block(msgspec.Struct, frozen=True, array_like=True):
    offset: Count  # in the stored bytes
    rows: Count


class Shard(msgspec.Struct, frozen=True):
    path: str
    rows: Count
    bytes: Count
    crc32c: Count
    uncompressed_bytes: Count
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        _check_inside(self.path)
        if sum(block.rows for block in self.blocks) != self.rows:
            raise ValueError(f'the blocks of "{self.path}" do not add up to its rows')

    @property
    def split(self) -> str | None:
        folder = self.path.rpartition("/")[0].rpartition("/")[2]
        return folder if folder and "=" not in folder else None


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where rows came from. A query's text may hold personal values, so it is never here."""

    format: str
    paths: tuple[str, ...] = ()
    more_paths: Count = 0  # that are not listed
    table: str | None = None


class Lineage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a commit did, as it was then."""

    operation: str  # write, append, overwrite, rewrite, rollback or delete
    time: str | None = None  # the first release recorded neither of these two
    release: str | None = None
    input: Origin | None = None
    written_rows: Count
    removed_rows: Count = 0
    total_rows: Count
    previous: str | None = None  # the token of the commit that was the latest until this one
    restored: str | None = None  # the version that a rollback went back to
    undid: str | None = None  # the version that a rollback undid in all of its partitions
    finishes: str | None = None  # the version of an interrupted rewrite that this one completes


class Commit(msgspec.Struct, frozen=True, omit_defaults=True):
    token: str
    rows: Count  # in the shards that it wrote: none, once a later commit has written them anew
    run_id: str | None = None
    rejected_rows: Count = 0
    run_token: str | None = None  # differs from `token` if the run took several attempts
    fingerprint: Hexadecimal | None = None  # of the records, in any order
    level: Level | None = None
    seed: int | None = None  # if it shuffled
    rejects_deleted: bool = False
    widened: tuple[Column, ...] = ()  # the columns that an append changed, as they were before
    lineage: Lineage | None = None

    @property
    def version(self) -> str:
        """Its name in `history`, which all partitions of one run share."""
        return (self.lineage and self.lineage.finishes) or self.run_token or self.token

    @property
    def has_rejects_file(self) -> bool:
        return bool(self.rejected_rows) and not self.rejects_deleted


class SplitRule(msgspec.Struct, frozen=True):
    shares: dict[str, float]  # in the order in which they divide the range of the hash
    by: tuple[str, ...] = ()  # with none, all features decide


def split_flags(rule: SplitRule | None) -> str:
    """The rule as flags of the command. Two rules deal rows alike only if this text is equal."""
    if rule is None:
        return "no --split"
    shares = ",".join(f"{name}={share}" for name, share in rule.shares.items())
    return f"--split {shares}" + (f" --split-by {','.join(rule.by).lower()}" if rule.by else "")


class Contract(msgspec.Struct, frozen=True, kw_only=True):
    """What the partitions of a dataset agree on."""

    raw: bool  # the records are ByteArray
    split: SplitRule | None
    feature_types: dict[str, str]  # of the features that have had a value
    columns: tuple[Column, ...]  # text input takes these types where that is exact


class Root(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest above partition folders, each of which has its own."""

    format_version: int = FORMAT_VERSION
    partition_columns: tuple[Column, ...]
    contract: Contract | None = None  # the first release wrote none


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    token: str  # of the run that wrote this manifest, so that no two are alike
    record_type: RecordType
    compression: Compression
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    split: SplitRule | None = None
    partition_columns: tuple[Column, ...] = ()  # their values are in the names of the folders
    keep: Count = 0  # how many earlier versions an overwrite retains
    kept: tuple[str, ...] = ()  # for each, newest first, the token of the manifest that replaced it
    commits: tuple[Commit, ...]
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def layout(self) -> Layout:
        return Layout(self.record_type, tuple(map(settled, self.columns)), self.features)

    @property
    def is_deleted(self) -> bool:
        """Whether this is a partition that is being deleted, or has only earlier versions."""
        lineage = self.commits[-1].lineage if self.commits and not self.shards else None
        return lineage is not None and lineage.operation == "delete"

    @property
    def paths(self) -> set[str]:
        """Every file that belongs to the dataset, bar the manifest and _SUCCESS."""
        rejects = {naming.rejects_name(c.token) for c in self.commits if c.has_rejects_file}
        return rejects | {shard.path for shard in self.shards}

    def __repr__(self) -> str:
        return (
            f"<Manifest: {self.rows:,} {self.record_type} records, {len(self.features)} features, "
            f"{len(self.shards)} shards, compression {self.compression}>"
        )


def encode_manifest(manifest: Manifest | Root) -> bytes:
    """JSON with a line for each column, feature, commit and shard."""

    def lines(value: object) -> bytes:
        if not (isinstance(value, tuple) and value):
            return msgspec.json.encode(value)
        return b"[\n  " + b",\n  ".join(map(msgspec.json.encode, value)) + b"\n ]"

    keys = msgspec.structs.asdict(manifest).items()
    return b"{\n" + b",\n".join(b' "%s": %s' % (k.encode(), lines(v)) for k, v in keys) + b"\n}\n"
