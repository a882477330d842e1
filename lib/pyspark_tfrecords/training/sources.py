"""What all loaders begin with: the datasets, their features, and a stream of their rows."""

import itertools
import math
import numbers
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.reading import ReadOptions, StreamOptions
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.counted import CountedStream, Source
from pyspark_tfrecords.reading.opening import Weighted, join_datasets, open_dataset
from pyspark_tfrecords.reading.prefetch import Unforked
from pyspark_tfrecords.reading.profile import counted, profile, stated_layout
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.reading.stream import Stream
from pyspark_tfrecords.reading.uncounted import UncountedStream, can_go_uncounted
from pyspark_tfrecords.schema.columns import Column, columns_of
from pyspark_tfrecords.schema.features import Layout
from pyspark_tfrecords.schema.layouts import BYTE_ARRAY
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.tasks import Threads

T = TypeVar("T")

_unseeded: set[str] = set()  # the shuffled passes that this process has been given


@dataclass(frozen=True)
class Opened:
    dataset: Dataset  # all of a mix
    sources: Sequence[Source]
    wanted: Projection
    rows: int  # that the features were observed in

    def stream(self, options: StreamOptions) -> Stream:
        """Files that have no manifest are counted first only if the options demand it."""
        (first, *others), layout = self.sources, self.wanted.layout
        is_counted = all(file.rows is not None for file in first.files)
        if not (others or is_counted) and can_go_uncounted(first.files, options):
            return UncountedStream(first.files, layout, options)
        sources = [one._replace(files=counted(one.files, Threads())) for one in self.sources]
        return CountedStream(sources, layout, options)


def open_sources(
    paths: Weighted, options: StreamOptions, names: Sequence[str], *, raw: bool = False
) -> Opened:
    """Open the datasets to read the features `names`, or all; with `raw`, their records' bytes."""
    weighted = _weighted(paths)
    parts = [open_dataset(path, options, locate, one_split=True) for path, _ in weighted]
    dataset = join_datasets(parts)
    if raw:
        layout, rows = _taken_as_stated(BYTE_ARRAY), 1
    elif options.schema is not None:
        columns = _columns(options.schema)
        names = names or [column.name for column in columns]
        layout = _taken_as_stated(stated_layout(dataset, columns, options.record_type, names))
        rows = 1
    else:
        asked = ReadOptions(features=tuple(names), record_type=options.record_type)
        found = profile(dataset, asked, Threads())
        dataset, layout, rows = found.dataset, found.layout, found.observed_rows
    files = iter(dataset.files)
    sources = [
        Source(list(itertools.islice(files, len(part.files))), weight, part.name)
        for part, (_, weight) in zip(parts, weighted, strict=True)
    ]
    return Opened(dataset, sources, Projection.of(layout, dataset.folders, names), rows)


def _weighted(paths: Weighted) -> list[tuple[Any, float]]:
    if not isinstance(paths, Mapping):
        return [(paths, 1)]
    for path, weight in paths.items():
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise UsageError(f"the weight of {path} cannot be {weight!r}. Give 0 or more.")
    if not any(paths.values()):
        raise UsageError("the mix is empty. Give at least one path a weight above 0.")
    return [(path, float(weight)) for path, weight in paths.items() if weight]


def _columns(schema: Any) -> tuple[Column, ...]:
    if not isinstance(schema, str):
        return columns_of(schema)
    from pyspark_tfrecords.inputs.text.ddl import parse_ddl

    try:
        return parse_ddl(schema)
    except UsageError as error:
        raise UsageError(str(error).replace("--input-schema", "schema")) from None


def _taken_as_stated(layout: Layout) -> Layout:
    """The layout as if one row had been seen, which has every feature and fills every tensor."""
    sizes = {column.name: math.prod(column.shape) for column in layout.columns if column.shape}
    lengths = (sizes.get(feature.name, 0) for feature in layout.features)
    features = (
        msgspec.structs.replace(feature, present=1, min_length=length, max_length=length)
        for feature, length in zip(layout.features, lengths, strict=True)
    )
    return replace(layout, features=tuple(features))


class Batches(Unforked[T]):
    """What `batches` and `arrays` return."""

    def __init__(self, batches: Iterator[T], opened: Opened, options: StreamOptions) -> None:
        super().__init__(batches)
        self.roots = opened.dataset.roots  # so that `write` does not put the rows back there
        given = options.seed, options.epochs, options.start_epoch, options.start_step
        if options.shuffle and all(value is None for value in given):
            _warn_if_repeated(f"{opened.dataset.name} {options}")


def _warn_if_repeated(call: str) -> None:
    if call in _unseeded:
        warnings.warn(
            "this call gives the same shuffled order as an earlier one. In a loop over epochs, "
            "pass start_epoch=epoch; if the same order is meant, pass a seed.",
            stacklevel=5,
        )
    _unseeded.add(call)
