"""Reading a manifest, and checking that it agrees with itself before anything relies on it."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.manifest import FORMAT_VERSION, Manifest, Root, Shard
from pyspark_tfrecords.errors import DataError, TFRecordsError
from pyspark_tfrecords.options.output import HEADER_BYTES, RecordType, parse_shares
from pyspark_tfrecords.schema.columns import MAX_DEPTH, PARTITION_TYPES, VECTORS, Column, to_arrow
from pyspark_tfrecords.schema.features import Feature, plan_layout
from pyspark_tfrecords.storage.location import Location

_CHILD_NAMES = {"array": ("element",), "map": ("key", "value")}
_INT32_LIMIT, _INT64_LIMIT = 2**31, 2**63


class _Header(msgspec.Struct):
    format_version: int
    token: str | None = None
    shards: msgspec.Raw = msgspec.Raw()  # a root has neither


def decode_manifest(data: bytes, source: Location) -> Manifest | Root:
    try:
        header = msgspec.json.decode(data, type=_Header)
        if (version := header.format_version) > FORMAT_VERSION:
            raise DataError(
                f"{source} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade pyspark-tfrecords."
            )
        kind: Any = Root if header.token is None else Manifest
        found: Manifest | Root = msgspec.json.decode(data, type=kind)
        for problem in _problems(found, header):
            raise msgspec.ValidationError(problem)
        return found
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise DataError(
            f"{source} is not a sound manifest: {error}. Restore it, or delete it to treat the "
            "folder as plain TFRecord files."
        ) from None


def read_manifest(folder: Location) -> Manifest | Root | None:
    stored = (folder / naming.MANIFEST).read_versioned()
    return decode_manifest(stored.data, folder / naming.MANIFEST) if stored else None


def _problems(found: Manifest | Root, header: _Header) -> Iterator[str]:
    """The ways in which a manifest disagrees with itself."""
    yield from _partition_problems(found.partition_columns)
    if isinstance(found, Manifest):
        yield from _shard_problems(found)
        yield from _feature_problems(found)
        yield from _column_problems([c for commit in found.commits for c in commit.widened])
    elif len(header.shards) or not found.partition_columns:
        yield "it has no token"
    elif found.contract:
        yield from _column_problems(found.contract.columns)


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _partition_problems(columns: Sequence[Column]) -> Iterator[str]:
    for column in columns:
        if column.type not in PARTITION_TYPES or column.children:
            yield f'the partition column "{column.name}" is of a type that cannot name a folder'
    for name in _repeated([column.name for column in columns]):
        yield f'the partition column "{name}" is listed twice'


def _shard_problems(manifest: Manifest) -> Iterator[str]:
    for path in _repeated([shard.path for shard in manifest.shards]):
        yield f'the shard "{path}" is listed twice'
    folders = {""}
    if manifest.split:
        folders = set(manifest.split.shares)
        try:
            parse_shares(manifest.split.shares)
        except ValueError:
            yield "its split rule has names or shares that no export can have"
    for shard in manifest.shards:
        if shard.path.rpartition("/")[0] not in folders or "\0" in shard.path:
            yield f'the shard "{shard.path}" lies in no folder of the dataset or its splits'
        if not _has_sound_blocks(shard, HEADER_BYTES[manifest.compression]):
            yield f'the blocks of "{shard.path}" do not lie in order between its header and its end'
    if (committed := sum(commit.rows for commit in manifest.commits)) != manifest.rows:
        yield f"its commits add up to {committed:,} rows and its shards to {manifest.rows:,}"
    if manifest.rows >= _INT64_LIMIT:
        yield "it counts more rows than there can be"


def _has_sound_blocks(shard: Shard, header: int) -> bool:
    offsets = [block.offset for block in shard.blocks]
    in_order = offsets[:1] == [header] and offsets == sorted(set(offsets))
    return in_order and offsets[-1] <= shard.bytes < _INT64_LIMIT


def _feature_problems(manifest: Manifest) -> Iterator[str]:
    planned = _planned(manifest.columns, manifest.record_type)
    if isinstance(planned, str):
        yield planned
        return
    for feature, expected in itertools.zip_longest(manifest.features, planned):
        if not (feature and expected) or _identity(feature) != _identity(expected):
            yield f'its features and its columns disagree at "{(feature or expected).name}"'
            return
    # A partition that is being deleted has no shards, and the counts of the run that deletes it.
    rows = manifest.rows if manifest.shards else _INT64_LIMIT
    for feature in manifest.features:
        if not (_has_sound_lengths(feature, rows) and _has_sound_statistics(feature)):
            yield f'the counts of the feature "{feature.name}" do not add up'


def _identity(feature: Feature) -> tuple[object, ...]:
    return feature.name, feature.kind, feature.shape, feature.column


@functools.lru_cache(maxsize=4)  # the days of a dataset mostly have the same columns
def _planned(columns: tuple[Column, ...], record_type: RecordType) -> tuple[Feature, ...] | str:
    """The features that an export makes of these columns, or why it would make none."""
    for problem in _column_problems(columns):
        return problem
    try:
        return plan_layout(columns, record_type).features
    except TFRecordsError:
        return f"its columns cannot be those of {record_type} records"


def _column_problems(columns: Sequence[Column]) -> Iterator[str]:
    for column in (column for column in columns if not _is_sound(column, 0)):
        yield f'the column "{column.name}" has a type that does not exist'


def _is_sound(column: Column, depth: int) -> bool:
    names = tuple(child.name for child in column.children)
    if column.type != "struct" and names != _CHILD_NAMES.get(column.type, ()):
        return False
    if column.sparse and (depth or column.type not in VECTORS):
        return False
    if (column.shape or column.permutation) and (depth or not _is_tensor(column)):
        return False
    if depth > MAX_DEPTH or not 0 <= (column.size or 0) < _INT32_LIMIT:
        return False
    if column.children:
        return all(_is_sound(child, depth + 1) for child in column.children)
    try:
        to_arrow(column)
    except (KeyError, TypeError, ValueError, OverflowError, pa.ArrowException):
        return False
    return True


def _is_tensor(column: Column) -> bool:
    has_axes = sorted(column.permutation) in ([], list(range(len(column.shape))))
    is_flat = column.type == "array" and not column.children[0].children
    return is_flat and has_axes and min(column.shape) >= 0


def _has_sound_lengths(feature: Feature, rows: int) -> bool:
    lengths = feature.min_length, feature.max_length
    if not feature.present:
        return lengths == (0, 0)
    if feature.shape == "scalar" and lengths != (1, 1):
        return False
    return 0 < feature.present <= rows and 0 <= lengths[0] <= lengths[1] < _INT32_LIMIT


def _has_sound_statistics(feature: Feature) -> bool:
    if (seen := feature.statistics) is None:
        return True
    counts = [seen.finite, seen.nan, seen.infinite, *(seen.counts or {}).values()]
    if min(counts) < 0 or max(counts) >= _INT64_LIMIT:
        return False
    if seen.counts and not 0 < sum(seen.counts.values()) == seen.finite:
        return False
    if seen.min is None or seen.max is None or seen.mean is None:
        return not seen.finite
    return seen.finite > 0 and seen.min <= seen.max
