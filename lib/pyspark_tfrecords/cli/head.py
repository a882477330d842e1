"""`tfrecords head`: records as they are stored, feature by feature."""

import base64
import json
import math
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np

from pyspark_tfrecords.cli import render
from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.scanner import Scanner
from pyspark_tfrecords.codec.values import ABSENT, Values, offsets_of
from pyspark_tfrecords.dataset.shard_file import blaming
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.reading.blocks import Run, plan_ranges, read_runs
from pyspark_tfrecords.reading.chunks import Chunk
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.reading.profile import inferred_layout, profile, survey_frames
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.features import Feature, Layout
from pyspark_tfrecords.schema.layouts import BYTE_ARRAY
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.tasks import Threads

_SHOWN_VALUES = 200


def show_records(
    paths: Sequence[str], options: ReadOptions, start: int, count: int, as_json: bool
) -> None:
    dataset = open_dataset(paths, options, locate, one_split=False)
    runs = list(read_runs(plan_ranges(dataset.files), skip=start, limit=count, run_bytes=0))
    if not runs:
        if start:
            raise UsageError(f"{dataset.name} has no record {start:,}. Records count from 0.")
        return
    layout = _layout(dataset, runs, options, trust_manifest=True)
    try:
        records = list(_records(dataset, runs, layout, options))
    except DataError:  # a record that verification named may not fit its manifest
        layout = _layout(dataset, runs, options, trust_manifest=False)
        records = list(_records(dataset, runs, layout, options))
    kinds = {feature.name: feature.kind for feature in layout.features}
    for number, record in enumerate(records, start):
        if as_json:
            click.echo(json.dumps(_plain(record)))
        else:
            click.echo(render.printable(_text(number, record, kinds)))


def _layout(
    dataset: Dataset, runs: Sequence[Run], options: ReadOptions, trust_manifest: bool
) -> Layout:
    if options.record_type == "ByteArray":
        return BYTE_ARRAY
    if trust_manifest and dataset.is_ours:
        return profile(dataset, options, Threads()).layout
    seen = []
    for file, frames in runs:
        with blaming(file):
            seen.append(survey_frames(frames, Scanner(), options.features))
    return inferred_layout(seen, options)


def _records(
    dataset: Dataset, runs: Sequence[Run], layout: Layout, options: ReadOptions
) -> Iterator[dict[str, Any]]:
    wanted, chunk = Projection.of(layout, dataset.folders, options.features), Chunk.of(runs)
    pairs = zip(wanted.layout.features, chunk.decode(Decoder(wanted.layout)), strict=True)
    cells = {feature.name: _cells(feature, values) for feature, values in pairs}
    cells |= {name: array.to_pylist() for name, array in wanted.folder_arrays(chunk).items()}
    for row in range(len(chunk)):
        yield {name: column[row] for name, column in cells.items() if column[row] is not None}


def _cut(items: Any, lengths: Any) -> list[Any]:
    edges = offsets_of(lengths).tolist()
    spans = zip(lengths.tolist(), edges, edges[1:], strict=False)
    return [None if length == ABSENT else items[start:stop] for length, start, stop in spans]


def _cells(feature: Feature, values: Values) -> list[Any]:
    items: list[Any]
    if feature.kind == "bytes":
        items = _cut(values.data.tobytes(), values.sizes)
    elif feature.kind == "float":  # by the shortest digits that give the same float32
        items = values.data.astype(str).astype(np.float64).tolist()
    else:
        items = values.data.tolist()
    rows = _cut(_cut(items, values.steps) if feature.shape == "sequence" else items, values.lengths)
    return [row and row[0] for row in rows] if feature.shape == "scalar" else rows


def _plain(value: Any) -> Any:
    """The value in types that JSON can hold."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, int | float | str) else str(value)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:_SHOWN_VALUES]))}]"
    if isinstance(value, bytes) and isinstance(text := _plain(value), str):
        return repr(text[:1000])
    return repr(value[:1000]) if isinstance(value, bytes) else str(value)


def _text(number: int, record: dict[str, Any], kinds: dict[str, Any]) -> str:
    room = max(
        shutil.get_terminal_size((120, 0)).columns - max(map(len, record), default=0) - 13, 40
    )
    rows = []
    for name, value in record.items():
        if len(text := _shown(value)) > room or (
            isinstance(value, list) and len(value) > _SHOWN_VALUES
        ):
            size = f"... ({len(value):,} {'values' if isinstance(value, list) else 'bytes'})"
            text = text[: room - len(size)] + size
        rows.append((f"  {render.one_line(name)}", kinds.get(name, "folder"), text))
    return render.table((f"record {number}", "", ""), rows)
