"""`_manifest.json`: the one list of what a dataset is. docs/format.md describes each key."""

from typing import Annotated

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.options.output import Compression, RecordType
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Feature, Layout

FORMAT_VERSION = 1

Count = Annotated[int, msgspec.Meta(ge=0)]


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


class Commit(msgspec.Struct, frozen=True):
    token: str
    rows: Count
    run_id: str | None = None
    rejected_rows: Count = 0
    run_token: str | None = None  # differs from `token` if the run took several attempts
    fingerprint: str | None = None  # of the records, in any order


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
    commits: tuple[Commit, ...]
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def layout(self) -> Layout:
        return Layout(self.record_type, self.columns, self.features)

    @property
    def paths(self) -> set[str]:
        """Every file that belongs to the dataset, bar the manifest and _SUCCESS."""
        rejects = {naming.rejects_name(c.token) for c in self.commits if c.rejected_rows}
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
