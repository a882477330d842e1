"""Handing decoded values to TensorFlow: a few flat arrays a chunk, cut into batches in the graph.

Each form crosses as its values (for text, one string and where each value starts), then the row
splits of each of its ragged levels, outermost first.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.records.decode import MisfitError
from pyspark_tfrecords.records.restore import spread
from pyspark_tfrecords.records.values import ABSENT, Values, offsets_of
from pyspark_tfrecords.training.forms import Form
from pyspark_tfrecords.training.runtime import DTYPES, tensorflow


def _levels(form: Form) -> int:
    return 0 if form.tensor == "dense" else 1 + (form.feature.shape == "sequence")


def signature(form: Form) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """The dtype and shape of each array that `arrays` gives."""
    tf = tensorflow()
    if form.feature.kind == "bytes":
        yield from ((tf.string, ()), (tf.int64, (None,)), (tf.int64, (None,)))
    else:
        yield tf.as_dtype(DTYPES[form.feature.kind]), (None,)
    yield from [(tf.int64, (None,))] * _levels(form)


def arrays(form: Form, values: Values) -> Iterator[NDArray[Any] | bytes]:
    present = None
    if form.default is not None:
        present = values.lengths != ABSENT
    elif form.tensor == "dense" and len(
        wrong := np.flatnonzero(values.lengths != (form.shape or 1))
    ):
        cause = f'feature "{form.feature.name}" is not of the length that its manifest gives'
        raise MisfitError(cause, int(wrong[0]))
    if form.feature.kind == "bytes":
        starts, sizes = offsets_of(values.sizes)[:-1], values.sizes.astype(np.int64)
        if present is not None:
            starts = spread(starts, present, len(values.data))
            sizes = spread(sizes, present, len(form.default))
        yield from (b"".join([values.data.data, form.default or b""]), starts, sizes)
    else:
        yield values.data if present is None else spread(values.data, present, form.default)
    yield from map(offsets_of, (values.lengths, values.steps)[: _levels(form)])


def batch_of(form: Form, parts: Iterator[Any], start: Any, stop: Any, rows: int | None) -> Any:
    """In the graph: rows `start` to `stop` of the form whose arrays come next in `parts`."""
    tf = tensorflow()
    data = [next(parts) for _ in range(3 if form.feature.kind == "bytes" else 1)]
    splits = []
    for _ in range(_levels(form)):
        level = next(parts)[start : stop + 1]
        start, stop = level[0], level[-1]
        splits.append(level - start)
    if form.shape:
        start, stop = start * form.shape[0], stop * form.shape[0]
    if form.feature.kind == "bytes":
        flat = tf.strings.substr(data[0], data[1][start:stop], data[2][start:stop])
    else:
        flat = data[0][start:stop]
    if not splits:
        shaped = tf.reshape(flat, [-1, *form.shape]) if form.shape else flat
        shaped.set_shape([rows, *form.shape])
        return shaped
    flat.set_shape([None])
    splits[0].set_shape([rows and rows + 1])
    ragged = tf.RaggedTensor.from_nested_row_splits(flat, splits, validate=False)
    if form.tensor == "ragged":
        return ragged
    return ragged.to_sparse() if form.tensor == "sparse" else ragged.to_tensor()


def batch_all(forms: Sequence[Form], parts: Sequence[Any], *rows: Any) -> dict[str, Any]:
    remaining = iter(parts)
    return {form.feature.name: batch_of(form, remaining, *rows) for form in forms}
