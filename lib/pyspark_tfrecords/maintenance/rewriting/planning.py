"""How a partition would be written, and whether that would change it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark_tfrecords.dataset.versions import stored_fingerprint
from pyspark_tfrecords.export.outputs.manifests import fingerprint_of
from pyspark_tfrecords.maintenance.rewriting.drafts import Rewritten, Tidying
from pyspark_tfrecords.maintenance.rewriting.holdings import (
    Holding,
)
from pyspark_tfrecords.maintenance.rewriting.selecting import Computed, Route
from pyspark_tfrecords.maintenance.rewriting.sharding import Lot, lots_of, size_limit
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.writing.shard_writer import StagedShard


@dataclass(frozen=True)
class Planned:
    """How one partition would be written."""

    holding: Holding
    route: Route
    writing: WriteOptions
    lots: list[Lot]
    tidying: Tidying

    @classmethod
    def of(cls, holding: Holding, route: Route, tidying: Tidying) -> "Planned":
        options = tidying.options
        compression = options.compression or holding.compression or "gzip"
        writing = options.for_writing(
            record_type=route.record_type,
            compression=compression,
            level=options.level or (holding.level if compression != "none" else None),
            shard_size=size_limit(options),
            num_shards=None,
        )
        return cls(holding, route, writing, list(lots_of(holding, options)), tidying)

    @property
    def will_change(self) -> bool:
        holding, options, manifest = self.holding, self.tidying.options, self.holding.manifest
        seeds = [commit.seed for commit in manifest.commits if commit.rows] if manifest else []
        is_stored_so = not holding.rows or (
            options.level in (None, holding.level)
            and (not options.shuffle or seeds == [options.seed])
            and all(lot.is_sharded_so for lot in self.lots)
        )
        is_same = (
            holding.rows == holding.rows_before
            and self.writing.compression == holding.compression
            and self.route.leaves_alone(holding.layout)
        )
        return not (manifest and is_stored_so and is_same)

    @property
    def may_change(self) -> bool:
        return self.will_change or isinstance(self.route, Computed)

    @property
    def loses_its_version(self) -> bool:
        keep, manifest = self.tidying.options.keep, self.holding.manifest
        would_keep = manifest and (manifest.keep if keep is None else keep)
        return bool(would_keep) and self.holding.rows < self.holding.rows_before

    def has_changed(self, staged: Sequence[StagedShard]) -> bool:
        """Expressions may leave every record as it was."""
        commits = self.holding.manifest.commits if self.holding.manifest else ()
        return self.will_change or fingerprint_of(staged) != stored_fingerprint(commits)

    def as_written(self, staged: Sequence[StagedShard], folders: tuple[Column, ...]) -> Rewritten:
        return Rewritten(
            self.holding, self.route.columns, folders, self.writing, staged, self.tidying
        )
