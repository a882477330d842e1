"""Learning the features of records that come with no schema, from every record."""

from collections.abc import Collection

import numpy as np

from pyspark_tfrecords.codec.profiler import LengthProfiler
from pyspark_tfrecords.codec.scanner import KIND, LENGTH, MIXED_KINDS, Cells, Key
from pyspark_tfrecords.codec.wire import BYTES, FLOAT, INT64
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.schema.features import Feature, Kind, Shape
from pyspark_tfrecords.schema.layouts import LEAVE_OUT

KIND_NAMES: dict[int, Kind] = {BYTES: "bytes", FLOAT: "float", INT64: "int64"}


def key_of(feature: Feature) -> Key:
    return Key(feature.name.encode(), feature.shape == "sequence")


def name_of(key: Key) -> str:
    return key.name.decode()


class Survey:
    """Learns the kind and lengths of each of a scanner's `keys`, which grow as it finds more."""

    def __init__(self, keys: list[Key]) -> None:
        self._keys = keys
        self._lengths = LengthProfiler()
        self._kinds = np.zeros(0, np.int32)  # a bit for each kind seen

    def add(self, cells: Cells) -> None:
        self._lengths.add(np.ascontiguousarray(cells[:, :, LENGTH]))
        self._kinds = np.pad(self._kinds, (0, len(cells) - len(self._kinds)))
        self._kinds |= np.bitwise_or.reduce(1 << cells[:, :, KIND], axis=1)

    @property
    def record_type(self) -> RecordType:
        return "SequenceExample" if any(key.is_sequence for key in self._keys) else "Example"

    def features(self, names: Collection[str] = ()) -> tuple[Feature, ...]:
        """The features seen. If there are `names`, a mix of kinds in any other does not matter."""
        seen = zip(self._keys, self._kinds.tolist(), strict=False)
        wanted = ((key, kinds if not names or name_of(key) in names else 0) for key, kinds in seen)
        features = self._lengths.onto([_feature(key, kinds) for key, kinds in wanted])
        return tuple(feature for feature in features if feature.present)


def _feature(key: Key, seen: int) -> Feature:
    kinds = [kind for code, kind in KIND_NAMES.items() if seen >> code & 1]
    if len(kinds) > 1 or seen >> MIXED_KINDS & 1:
        raise SchemaError(
            f'feature "{name_of(key)}" holds values of several kinds. Mend them, or {LEAVE_OUT}'
        )
    shape: Shape = "sequence" if key.is_sequence else "list"
    return Feature(name_of(key), kinds[0] if kinds else "bytes", shape, (name_of(key),))
