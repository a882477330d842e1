"""Options for reading a dataset back."""

import operator
from collections.abc import Mapping
from typing import Any, Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.base import (
    FLAG,
    NAMES,
    PATH,
    Options,
    Value,
    choice,
    option,
    whole_number,
)
from pyspark_tfrecords.options.output import COMPRESSION, Compression, Depth, RecordType, Thresholds

ListForm = Literal["ragged", "sparse", "padded"]


def _partitions(value: Any) -> dict[str, tuple[Any, ...]]:
    """Parse "dt=2027-01-01..2027-01-07,2027-02-01/country=DE", or a dict of values or lists."""
    if isinstance(value, list | tuple) and all(isinstance(text, str) for text in value):
        value = "/".join(value)  # the flag was repeated
    if isinstance(value, str):
        parts, value = [part.partition("=") for part in value.split("/")], {}
        for column, is_pair, values in parts:
            if not is_pair:
                raise ValueError("Give column=value, column=first..last or column=a,b.")
            value.setdefault(column, []).extend(values.split(","))
    many = (list, tuple, set, frozenset, range)
    return {k: tuple(v) if isinstance(v, many) else (v,) for k, v in dict(value).items()}


PARTITIONS = Value("COL=A..B", _partitions, repeats=True)


def _indexed(value: Any) -> Any:
    return operator.index(value) if hasattr(value, "__index__") else value


def _shard(value: Any) -> tuple[int, int]:
    if hasattr(value, "input_pipeline_id"):
        value = value.input_pipeline_id, value.num_input_pipelines
    index, count = (whole_number(0).parse(_indexed(number)) for number in value)
    if not 0 <= index < count:
        raise ValueError("Give (i, n) with 0 <= i < n, or a tf.distribute.InputContext.")
    return index, count


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("Give a name.")
    return value


def _label(value: Any) -> str | tuple[str, ...]:
    if not isinstance(value, str) and not (value := tuple(map(_text, value))):
        raise ValueError("Give a name, or a list of names.")
    return value


def _lengths(value: Any) -> dict[str, tuple[int, ...]]:
    if not isinstance(value, Mapping):
        raise ValueError('Give a length for each name, as in {"index": 64}.')
    length = whole_number(1, 2**31 - 1).parse
    return {
        _text(name): tuple(map(length, given if isinstance(given, list | tuple) else [given]))
        for name, given in value.items()
    }


def _step(value: Any) -> Any:
    """A number, or a variable of TensorFlow or Keras, which is read when an iteration begins."""
    if hasattr(value, "assign"):
        return value
    if type(value).__module__.startswith("tensorflow"):  # as an accumulating optimizer's count is
        raise ValueError(
            "This tensor will not follow the training. Give a variable, or int() of it."
        )
    return whole_number(0).parse(_indexed(value))


def _schema(value: Any) -> Any:
    if not (isinstance(value, str) or hasattr(value, "empty_table")) or not len(value):
        raise ValueError('Give text such as "label long, index array<long>", or a pyarrow.Schema.')
    return value


class PickOptions(Options):
    """Which part of a dataset is meant."""

    split: str | None = option(
        None, Value("NAME", _text), "Only this split; or several, with commas."
    )
    partitions: Mapping[str, tuple[Any, ...]] | None = option(
        None, PARTITIONS, "Only these partitions: dt=A..B, dt=A.., dt=..B or dt=newest:N."
    )


class ReadOptions(PickOptions):
    features: tuple[str, ...] = option((), NAMES, "Only these features or columns.")
    record_type: RecordType | None = option(
        None, choice(RecordType), "What the records must be. ByteArray gives the bytes of any."
    )


class SpecOptions(ReadOptions):
    lists: ListForm = option("ragged", choice(ListForm), "The kind of tensor that lists become.")
    defaults: Mapping[str, Any] | None = option(
        None, Value("", dict), "Values for scalars that some rows lack."
    )


class StreamOptions(ReadOptions):
    batch_size: int | None = option(None, whole_number(1, 2**31 - 1), "Rows in a batch.")
    schema: Any = option(None, Value("", _schema), "The features' types, which spares a scan.")
    shuffle: bool = option(False, FLAG, "Shuffle blocks, and rows within the buffer.")
    shuffle_buffer: int | None = option(
        None, whole_number(1), "Rows that are mixed at a time (as many as take 128 MiB)."
    )
    seed: int | None = option(None, whole_number(0), "Picks another shuffled order (0).")
    shard: tuple[int, int] = option((0, 1), Value("", _shard), "Be worker i of n.")
    drop_remainder: bool = option(
        False, FLAG, "Give only full batches, and as many to each worker as to the next."
    )
    epochs: int | None = option(None, whole_number(-1), "Passes over the data; -1 for no end.")
    start_epoch: int | None = option(None, whole_number(0), "The first epoch, counted from 0.")
    start_step: Any = option(
        None, Value("", _step), "The batches that this worker has had since the start of epoch 0."
    )
    cache: bool = option(False, FLAG, "Keep the inflated records in memory after the first pass.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle_buffer and not self.shuffle:
            raise UsageError("shuffle_buffer has no effect without shuffle=True.")
        if self.drop_remainder and not self.batch_size:
            raise UsageError("drop_remainder needs a batch_size.")
        if self.start_step is not None and not self.batch_size:
            raise UsageError("start_step counts batches, so it needs a batch_size.")
        if self.follows_variable and self.start_epoch:
            raise UsageError(
                "a variable in start_step says the epoch too, counted from 0. Leave start_epoch "
                "out; for other orders, pass another seed."
            )

    @property
    def follows_variable(self) -> bool:
        return hasattr(self.start_step, "assign")

    def step(self) -> int:
        """`start_step` as it is now."""
        return int(self.start_step.numpy() if self.follows_variable else self.start_step or 0)


class TensorOptions(StreamOptions, SpecOptions):
    label: str | tuple[str, ...] | None = option(
        None, Value("", _label), "Yield (features, label); with several names, a dict of labels."
    )
    weight: str | None = option(None, Value("", _text), "Yield (features, label, weight).")
    pad_to: Mapping[str, tuple[int, ...]] | None = option(
        None, Value("", _lengths), "Pad these lists to fixed lengths."
    )
    truncate: bool = option(False, FLAG, "Cut lists that are longer than pad_to says.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.batch_size:
            raise UsageError("batch_size cannot be None. Give the rows of a batch.")
        if self.weight is not None and self.label is None:
            raise UsageError("weight needs a label, since it comes third, after the label.")
        if self.truncate and not self.pad_to:
            raise UsageError("truncate has no effect without pad_to.")

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the labels and the weight."""
        labels = (self.label,) if isinstance(self.label, str) else self.label or ()
        return labels if self.weight is None else (*labels, self.weight)


class ArrayOptions(TensorOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lists == "sparse":
            raise UsageError('NumPy has no sparse arrays. Give lists="ragged" or "padded".')


class LoadOptions(TensorOptions):
    spec: Mapping[str, Any] | tuple[Mapping[str, Any], ...] | None = option(
        None, Value("", lambda spec: spec), "Parse with this spec of your own."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        replaced = self.features or self.defaults or self.lists != "ragged" or self.record_type
        if self.spec is not None and (replaced or self.pad_to or self.schema is not None):
            raise UsageError(
                "a spec of your own replaces features, schema, lists, defaults, pad_to and "
                "record_type."
            )


class VerifyOptions(PickOptions):
    sample: bool = option(False, FLAG, "Read only a few shards in full; glance at the others.")
    compression: Compression | None = option(
        None, COMPRESSION, "Fail unless the files are compressed this way."
    )
    schema: str | None = option(None, PATH, "Fail unless the features meet this schema file.")
    record_type: RecordType | None = option(
        None, choice(RecordType), "What the records must be. ByteArray checks the framing alone."
    )

    @property
    def depth(self) -> Depth:
        return "sample" if self.sample else "full"


class DiffOptions(Thresholds, ReadOptions):
    exact: bool = option(False, FLAG, "Pass only if both hold the same rows, in any order.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (name for name in self.changed() if self.exact and hasattr(Thresholds, name)):
            raise UsageError(f"{name} has no effect with exact, which allows no change at all.")
