"""Planning a run: its features and routing, and whether the machines can do their share."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from pyspark_tfrecords.codec.arrow.fills import plan_fills
from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import UsageError, no_such_column, suggest
from pyspark_tfrecords.export.outputs.modes import split_rule
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import VECTORS, Column, Path, leaf_columns
from pyspark_tfrecords.schema.features import Feature, Layout, plan_layout
from pyspark_tfrecords.schema.widening import widen
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tf_support import require_tensorflow
from pyspark_tfrecords.writing.plan import Plan, check_shared
from pyspark_tfrecords.writing.routing import Routing


def check_fit(staging: Staging, options: WriteOptions) -> None:
    """Raise unless this machine can do a task's share of the run."""
    if options.verify != "none":
        require_tensorflow()
    check_shared(staging)
    (staging.location / f"probe-{naming.new_token()}").write(b"")


def make_plan(
    folder: Location,
    staging: Staging,
    columns: Sequence[Column],
    unexported: Sequence[str],
    stored: Sequence[Column],
    options: WriteOptions,
) -> Plan:
    """Plan features and routing. `unexported` columns only route; `stored` are appended to."""

    def named(name: str) -> Column:
        found = [c for c in columns if c.name == name] or [
            c for c in columns if c.name.lower() == name.lower()
        ]
        if not found:
            raise no_such_column(name, [column.name for column in columns])
        return found[0]

    routing = Routing(
        tuple(map(named, options.partition_by)),
        split_rule(options),
        tuple(map(named, options.split_by)),
    )
    exported = [
        c for c in columns if c not in routing.partition_columns and c.name not in unexported
    ]
    layout = write_layout(mark_sparse(exported, options.sparse), options)
    if stored:
        layout = write_layout(widen(stored, layout.columns), options)
    return Plan(folder, staging, layout, routing, options)


def mark_sparse(columns: Sequence[Column], names: Sequence[str]) -> tuple[Column, ...]:
    vectors = [column.name for column in columns if column.type in VECTORS]
    for name in names:
        if name not in vectors:
            advice = suggest(name, vectors) if vectors else "The input has none."
            raise UsageError(f'sparse names "{name}", which is not a vector column. {advice}')
    return tuple(replace(c, sparse=True) if c.name in names else c for c in columns)


def write_layout(columns: tuple[Column, ...], options: WriteOptions) -> Layout:
    """The layout of these columns, with the rules that the options set for their values."""
    layout = plan_layout(columns, options.record_type)
    lists = {f.name: f.column for f in layout.features if f.shape != "scalar"}
    return dataclasses.replace(
        layout,
        equal_lengths=_pairs(layout.features, options.equal_lengths),
        fills=plan_fills(options.fill_nulls, columns, lists) if options.fill_nulls else {},
        may_round=_may_round(columns, options.allow_rounding),
    )


def _may_round(columns: Sequence[Column], names: Sequence[str]) -> frozenset[Path]:
    """The paths that `allow_rounding` names. A column's name stands for all inside it."""
    paths = [path for column in columns if names for path, _ in leaf_columns(column)]
    known = dict.fromkeys(name for path in paths for name in (path[0], ".".join(path)))
    for name in (name for name in names if name not in known):
        raise UsageError(
            f'allow_rounding names "{name}", which is no column. {suggest(name, known)}'
        )
    return frozenset(path for path in paths if path[0] in names or ".".join(path) in names)


def _pairs(
    features: Sequence[Feature], pairs: Sequence[tuple[str, str]] | None
) -> tuple[tuple[int, int], ...]:
    lists = {f.name: position for position, f in enumerate(features) if f.shape != "scalar"}
    if pairs is None:
        pairs = [("index", "value")] if {"index", "value"} <= lists.keys() else []
    for name in (name for pair in pairs for name in pair if name not in lists):
        raise UsageError(f'equal_lengths names "{name}", which is no list. {suggest(name, lists)}')
    return tuple((lists[left], lists[right]) for left, right in pairs)
