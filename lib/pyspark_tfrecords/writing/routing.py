"""Which partition and which split each row goes to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyspark_tfrecords.codec.arrow.arrays import numbers, without_views
from pyspark_tfrecords.codec.framing import Frames
from pyspark_tfrecords.codec.hashing import SPARK_SEED, hash_records, hash_strings
from pyspark_tfrecords.dataset.manifest import SplitRule
from pyspark_tfrecords.errors import DataError, SchemaError
from pyspark_tfrecords.jit.kernels import Ints
from pyspark_tfrecords.schema.columns import FLOATS, PARTITION_TYPES, Column
from pyspark_tfrecords.storage.partitions import folder_name

_KEY_TYPES = (*PARTITION_TYPES, *FLOATS, "binary", "decimal")
_LONGEST_NAME = 255


@dataclass(frozen=True)
class Routing:
    partition_columns: tuple[Column, ...] = ()
    split: SplitRule | None = None
    key_columns: tuple[Column, ...] = ()  # those of `split.by`

    def __post_init__(self) -> None:
        for column in (c for c in self.partition_columns if c.type not in PARTITION_TYPES):
            raise _unfit(column, "name a folder")
        for column in (c for c in self.key_columns if c.type not in _KEY_TYPES or c.scale):
            raise _unfit(column, "be a key")

    def partitions(self, batch: pa.RecordBatch) -> tuple[Ints, list[str]]:
        """Each row's place in a list of partition paths, each of which some row has."""
        places, paths = np.zeros(batch.num_rows, np.int64), [""]
        for column in self.partition_columns:
            encoded = pc.dictionary_encode(_decoded(batch[column.name]), null_encoding="encode")
            names = _folder_names(column.name, encoded.dictionary)
            places = places * len(names) + numbers(encoded.indices)
            used: Sequence[int] = range(len(names))
            if len(paths) > 1:
                found, places = np.unique(places, return_inverse=True)
                used = found.tolist()
            paths = [f"{paths[n // len(names)]}/{names[n % len(names)]}".lstrip("/") for n in used]
        return places, paths

    def splits(self, batch: pa.RecordBatch, frames: Frames) -> tuple[Ints, list[str]]:
        """Each row's place in the list of splits. docs/training-data.md gives the rule."""
        if self.split is None:
            return np.zeros(batch.num_rows, np.int64), [""]
        keys = [column.name for column in self.key_columns]
        codes = _hash_keys(batch, keys) if keys else hash_records(frames)
        fractions = (codes.view(np.uint64) >> np.uint64(11)) / 2**53
        bounds = np.cumsum(list(self.split.shares.values()))[:-1]
        return np.searchsorted(bounds, fractions, "right"), list(self.split.shares)


def _unfit(column: Column, purpose: str) -> SchemaError:
    return SchemaError(
        f'column "{column.name}" is {column.describe()}, which cannot {purpose}. '
        "Cast it to a string, a whole number or a date."
    )


def _decoded(array: pa.Array) -> pa.Array:
    array = without_views(array)
    array = array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array
    return array.cast(pa.string()) if isinstance(array, pa.NullArray) else array


def _folder_names(column: str, values: pa.Array) -> list[str]:
    try:
        names = [folder_name(column, value) for value in values.cast(pa.string()).to_pylist()]
    except UnicodeDecodeError:
        raise DataError(f'column "{column}" holds bytes that are not UTF-8. Mend them.') from None
    for name in (name for name in names if len(name.encode()) > _LONGEST_NAME):
        raise DataError(f'"{name[:60]}..." is too long for a folder. Shorten or hash the column.')
    return names


def _hash_keys(batch: pa.RecordBatch, names: Sequence[str]) -> Ints:
    """Hash keys as text, so that 7 goes where "7" and 7.0 go, whatever the input format."""
    codes = np.full(batch.num_rows, SPARK_SEED, np.int64)
    for name in names:
        keys = _decoded(batch[name])
        try:
            keys = keys.cast(pa.int64()) if pa.types.is_floating(keys.type) else keys
        except pa.ArrowInvalid:
            raise DataError(f'the key "{name}" holds a fraction. Cast it to a string.') from None
        is_text = "binary" in str(keys.type) or "string" in str(keys.type)
        codes = hash_strings(keys if is_text else keys.cast(pa.string()), codes)
    return codes
