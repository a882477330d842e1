"""`--select`: the columns that a rewrite leaves, and the route by which rows reach the writer."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.export.planning import write_layout
from pyspark_tfrecords.inputs.selection import Selection, result_name, unquote
from pyspark_tfrecords.maintenance.rewriting.sharding import Stretch
from pyspark_tfrecords.maintenance.rewriting.writing import PLACE, Deal, dealt_directly, parts_of
from pyspark_tfrecords.options.output import RecordType, WriteOptions
from pyspark_tfrecords.reading.batches import Projection
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Layout, plan_layout
from pyspark_tfrecords.schema.layouts import flat_layout
from pyspark_tfrecords.schema.spark_types import as_before
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.folder_columns import NO_FOLDERS, FolderColumns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Copied:
    """Columns that are only picked or renamed. Their features' values are copied bit for bit."""

    record_type: RecordType
    columns: tuple[Column, ...]  # under their new names
    names: tuple[str, ...]  # of the stored features, for each of the new ones

    @property
    def layout(self) -> Layout:
        """What the writer is given: a column for each feature, so that no value is converted."""
        return flat_layout(self.record_type, plan_layout(self.columns, self.record_type).features)

    def leaves_alone(self, stored: Layout) -> bool:
        return (self.columns, self.names) == (
            stored.columns,
            tuple(f.name for f in stored.features),
        )

    def deal(self, stretches: Sequence[Stretch], cluster: Cluster) -> Deal:
        new = self.layout.features
        old = [
            msgspec.structs.replace(f, name=name) for f, name in zip(new, self.names, strict=True)
        ]
        distinct = list({feature.name: feature for feature in old}.values())
        layout = flat_layout(self.record_type, distinct)
        wanted = Projection(layout, NO_FOLDERS, layout.columns)
        picks = [(name, feature.name) for name, feature in zip(self.names, new, strict=True)]
        return dealt_directly(parts_of(wanted, picks, stretches), cluster.runner())


@dataclass(frozen=True, eq=False)
class Computed:
    """Columns of which some are expressions. The rows go through Spark in their own types."""

    record_type: RecordType
    selection: Selection
    wanted: Projection
    known: Sequence[str]
    folders: Sequence[str]  # the partition columns, in lower case
    cluster: Cluster

    @functools.cached_property
    def columns(self) -> tuple[Column, ...]:
        from pyspark_tfrecords.spark.write import frame_columns

        return as_before(frame_columns(self._frame([]))[:-1], self.wanted.columns)

    @property
    def layout(self) -> Layout:
        # A stored decimal is read by its shortest digits, which float32 then changes back.
        same = [column.name for column in self.columns if column in self.wanted.columns]
        rounded = [
            c.name for c in self.columns if c.name in same and any(p.scale for p in c.walk())
        ]
        options = WriteOptions(
            record_type=self.record_type, equal_lengths=(), allow_rounding=tuple(rounded)
        )
        return write_layout(self.columns, options)

    def leaves_alone(self, stored: Layout) -> bool:
        """As far as the columns tell. Only the records show whether their values change."""
        return self.columns == stored.columns

    def deal(self, stretches: Sequence[Stretch], cluster: Cluster) -> Deal:
        from pyspark_tfrecords.spark.write import hand_over

        return functools.partial(hand_over, self._frame(stretches))

    def _frame(self, stretches: Sequence[Stretch]) -> "DataFrame":
        from pyspark_tfrecords.spark.read.frames import frame_of_parts
        from pyspark_tfrecords.spark.read.query import apply_query

        parts = parts_of(self.wanted, [(c.name, c.name) for c in self.wanted.columns], stretches)
        frame = frame_of_parts(self.cluster.spark, parts, (*self.wanted.columns, PLACE))
        frame = apply_query(frame, Selection((*self.selection.items, PLACE.name)), None, self.known)
        # A star takes in the partition columns, and the place a second time.
        names = frame.columns
        kept = [
            n for n, name in enumerate(names) if name.lower() not in (*self.folders, PLACE.name)
        ]
        kept.append(len(names) - 1)
        numbered = frame.toDF(*(f"c{position}" for position in range(len(names))))
        return numbered.select(*(f"c{n}" for n in kept)).toDF(*(names[n] for n in kept))


Route = Copied | Computed


def routes_for(
    select: str | None, layouts: Sequence[Layout], folders: FolderColumns, cluster: Cluster
) -> list[Route]:
    """The route of each partition. With expressions, all partitions get the same columns."""
    if not layouts:
        return []
    selection, stored = Selection.parse(select), [c for layout in layouts for c in layout.columns]
    folders = folders.without(stored)
    known = list(dict.fromkeys(column.name for column in (*stored, *folders.columns)))
    in_folders = [column.name.lower() for column in folders.columns]
    for item in selection.items:
        name = result_name(item)
        if name in in_folders and unquote(item).lower() != name:
            raise UsageError(
                f'"{name}" is a partition column, and rows keep their partition. To change it, '
                "export to a new folder."
            )
    picks = selection.resolve_names(known) if select else []
    if picks is not None and all(
        (a.lower() in in_folders) == (b.lower() in in_folders) for a, b in picks
    ):
        return [_copied(layout, picks) for layout in layouts]
    from pyspark_tfrecords.maintenance.rewriting.filtering import projection_for

    wanted, _ = projection_for(selection, layouts, folders)
    route = Computed(wanted.layout.record_type, selection, wanted, known, in_folders, cluster)
    return [route] * len(layouts)


def _copied(layout: Layout, picks: Sequence[tuple[str, str]]) -> Copied:
    """A partition that lacks a picked column goes without it."""
    by_name, features = {column.name: column for column in layout.columns}, defaultdict(list)
    for feature in layout.features:
        features[feature.column[0]].append(feature.name)
    picks = [pick for pick in picks if pick[0] in by_name] if picks else [(n, n) for n in by_name]
    return Copied(
        layout.record_type,
        tuple(by_name[source].named(name) for source, name in picks),
        tuple(name for source, _ in picks for name in features[source]),
    )
