"""Handing decoded values to TensorFlow: a few flat arrays a chunk, cut into batches in the graph.

Dense features of one kind and shape cross as a group, since each array and each op has a fixed
cost; any other feature is a group by itself. A group is a matrix with a row of values for each
feature (for text: one string, and matrices of starts and sizes), then the row splits of each of its
ragged levels, outermost first.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspark_tfrecords.records.decode import MisfitError
from pyspark_tfrecords.records.restore import spread
from pyspark_tfrecords.records.values import ABSENT, Values, offsets_of
from pyspark_tfrecords.training.forms import Form
from pyspark_tfrecords.training.runtime import DTYPES, tensorflow


class Crossing:
    def __init__(self, forms: Sequence[Form]) -> None:
        groups: dict[object, list[int]] = defaultdict(list)
        for position, form in enumerate(forms):
            is_dense = form.tensor == "dense"
            groups[(form.feature.kind, form.shape) if is_dense else position].append(position)
        self._forms, self._groups = forms, list(groups.values())

    def specs(self) -> Iterator[Any]:
        """Of what `arrays` gives."""
        tf = tensorflow()
        for group in self._groups:
            form, matrix = self._forms[group[0]], (len(group), None)
            if form.feature.kind == "bytes":
                yield from (tf.TensorSpec((), tf.string), *[tf.TensorSpec(matrix, tf.int64)] * 2)
            else:
                yield tf.TensorSpec(matrix, DTYPES[form.feature.kind])
            yield from [tf.TensorSpec((None,), tf.int64)] * _levels(form)

    def arrays(self, values: Sequence[Values]) -> Iterator[NDArray[Any] | bytes]:
        for group in self._groups:
            members = [_filled(self._forms[position], values[position]) for position in group]
            form, first = self._forms[group[0]], values[group[0]]
            if form.feature.kind == "bytes":
                texts, starts, sizes = zip(*members, strict=True)
                bases = offsets_of(np.array([len(text) for text in texts]))[:-1, None]
                yield from (b"".join(texts), np.stack(starts) + bases, np.stack(sizes))
            else:
                rows = [member[0] for member in members]
                yield np.stack(rows) if len(rows) > 1 else rows[0][None]
            yield from map(offsets_of, (first.lengths, first.steps)[: _levels(form)])

    def batch(
        self, parts: Sequence[Any], start: Any, stop: Any, rows: int | None
    ) -> dict[str, Any]:
        """In the graph: rows `start` to `stop`, of which there are `rows` if that is known."""
        remaining, found = iter(parts), dict[int, Any]()
        for group in self._groups:
            tensors = _cut(self._forms[group[0]], len(group), remaining, start, stop, rows)
            found.update(zip(group, tensors, strict=True))
        return {form.feature.name: found[position] for position, form in enumerate(self._forms)}


def _levels(form: Form) -> int:
    return 0 if form.tensor == "dense" else 1 + (form.feature.shape == "sequence")


def _filled(form: Form, values: Values) -> tuple[NDArray[Any], ...]:
    """The values, or text with starts and sizes; the default stands in for what is absent."""
    present = None if form.default is None else values.lengths != ABSENT
    if present is None and form.tensor == "dense":
        for row in np.flatnonzero(values.lengths != (form.shape[0] if form.shape else 1)).tolist():
            cause = f'feature "{form.feature.name}" is not of the length that its manifest gives'
            raise MisfitError(cause, row)
    if form.feature.kind != "bytes":
        return (values.data if present is None else spread(values.data, present, form.default),)
    starts, sizes = offsets_of(values.sizes)[:-1], values.sizes.astype(np.int64)
    if present is None:
        return values.data, starts, sizes
    text = np.concatenate([values.data, np.frombuffer(form.default, np.uint8)])
    return (
        text,
        spread(starts, present, len(values.data)),
        spread(sizes, present, len(form.default)),
    )


def _cut(
    form: Form, count: int, parts: Iterator[Any], start: Any, stop: Any, rows: int | None
) -> list[Any]:
    """A batch of each of the `count` features of the group whose arrays come next in `parts`."""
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
        matrix = tf.strings.substr(data[0], data[1][:, start:stop], data[2][:, start:stop])
    elif count == 1:  # a slice along the first axis need not be copied
        matrix = tf.reshape(data[0], [-1])[start:stop]
    else:
        matrix = data[0][:, start:stop]
    if not splits:
        shaped = tf.reshape(matrix, [count, rows or -1, *form.shape])
        return list(tf.unstack(shaped, count)) if count > 1 else [tf.squeeze(shaped, 0)]
    splits[0].set_shape([rows and rows + 1])
    ragged = tf.RaggedTensor.from_nested_row_splits(
        tf.reshape(matrix, [-1]), splits, validate=False
    )
    if form.tensor == "ragged":
        return [ragged]
    return [ragged.to_sparse() if form.tensor == "sparse" else ragged.to_tensor()]
