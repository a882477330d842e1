"""A shard as TensorFlow sees it: read by `TFRecordDataset`, parsed by TensorFlow's own ops."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.codec.framing import DamagedError
from pyspark_tfrecords.codec.values import NO_COUNTS, Values
from pyspark_tfrecords.jit.kernels import Counts
from pyspark_tfrecords.options.output import Compression, RecordType
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.tf_support import COMPRESSION_TYPES, DTYPES, tensorflow


def read_with_tensorflow(
    path: str,
    compression: Compression,
    record_type: RecordType,
    features: Sequence[Feature],
    batch_rows: int,
) -> Iterator[tuple[int, Iterable[Values]]]:
    """For each parsed batch, its rows and each feature's values, which are copied out on demand.

    Absent reads as empty.
    """
    tf = tensorflow()
    parse = {"Example": _example, "SequenceExample": _sequence, "ByteArray": _bytes}[record_type]
    records = tf.data.TFRecordDataset([path], COMPRESSION_TYPES[compression], buffer_size=1 << 18)
    try:
        for batch in records.batch(batch_rows):
            yield len(batch), parse(tf, batch, features) if features else []
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise DamagedError(error.message.rpartition("}} ")[2]) from None


def _lengths(splits: Any) -> Counts:
    return np.asarray(np.diff(splits.numpy()), np.int32)


def _data(tf: Any, values: Any) -> tuple[NDArray[Any], Counts]:
    """A tensor's values and string sizes, untouched: arithmetic could flush denormals."""
    if values.dtype != tf.string:
        return values.numpy(), NO_COUNTS
    text = tf.raw_ops.ReduceJoin(inputs=values, reduction_indices=0).numpy()
    return np.frombuffer(text, np.uint8), tf.raw_ops.StringLength(input=values).numpy()


def _ragged(tf: Any, features: Sequence[Feature], prefix: str = "") -> dict[str, Any]:
    """Arguments that make a parsing op return these features as ragged tensors, and no others."""
    none = tf.constant([], tf.string)
    return {
        f"{prefix}sparse_keys": none,
        f"{prefix}dense_keys": none,
        f"{prefix}ragged_keys": tf.constant([feature.name for feature in features], tf.string),
        f"{prefix}ragged_value_types": [tf.as_dtype(DTYPES[feature.kind]) for feature in features],
        f"{prefix}ragged_split_types": [tf.int64] * len(features),
    }


def _bytes(tf: Any, batch: Any, features: Sequence[Feature]) -> Iterator[Values]:
    yield Values(np.ones(len(batch), np.int32), *_data(tf, batch))


def _example(tf: Any, batch: Any, features: Sequence[Feature]) -> Iterator[Values]:
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=batch,
        names=tf.constant([], tf.string),
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        dense_shapes=[],
        **_ragged(tf, features),
    )
    parts = zip(parsed.ragged_row_splits, parsed.ragged_values, strict=True)
    return (Values(_lengths(splits), *_data(tf, values)) for splits, values in parts)


def _sequence(tf: Any, batch: Any, features: Sequence[Feature]) -> Iterator[Values]:
    parsed = tf.raw_ops.ParseSequenceExampleV2(
        serialized=batch,
        debug_name=tf.constant([], tf.string),
        feature_list_dense_missing_assumed_empty=tf.constant([], tf.bool),
        context_dense_defaults=[],
        **_ragged(tf, [f for f in features if f.shape != "sequence"], "context_"),
        **_ragged(tf, [f for f in features if f.shape == "sequence"], "feature_list_"),
    )
    context = (
        Values(_lengths(splits), *_data(tf, values))
        for splits, values in zip(
            parsed.context_ragged_row_splits, parsed.context_ragged_values, strict=True
        )
    )
    sequences = (
        Values(_lengths(outer), *_data(tf, values), _lengths(inner))
        for outer, inner, values in zip(
            parsed.feature_list_ragged_outer_splits,
            parsed.feature_list_ragged_inner_splits,
            parsed.feature_list_ragged_values,
            strict=True,
        )
    )
    return (next(sequences if f.shape == "sequence" else context) for f in features)
