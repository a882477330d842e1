"""What a run's rows must be like to be published. Each partition is judged by itself."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.quality.drift import DatasetStats, changes
from pyspark_tfrecords.quality.expectations import Schema, read_schema, schema_problems
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.reading.profile import profile
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.layouts import merge_features
from pyspark_tfrecords.storage.filesystem import Locate
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partitions import parse_folders
from pyspark_tfrecords.tasks import Runner

_Values = frozenset[tuple[str, str | None]]  # of a partition, by column


@dataclass(frozen=True)
class Gate:
    options: WriteOptions
    schema: Schema | None
    baseline: dict[_Values, DatasetStats]  # by partition

    @classmethod
    def open(cls, options: WriteOptions, locate: Locate, runner: Runner) -> "Gate":
        """Read the rules before the run, so that a wrong path costs nothing."""
        schema, baseline = read_schema(locate(options.schema)) if options.schema else None, {}
        if options.baseline:
            dataset = open_dataset(options.baseline, ReadOptions(), locate, one_split=False)
            for values, part in _by_partition(dataset, options.partition_by).items():
                found = profile(part, ReadOptions(), runner, statistics=True)
                baseline[values] = DatasetStats(
                    found.rows, found.layout.features, found.observed_rows
                )
        return cls(options, schema, baseline)

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(n for n in ("min_rows", "schema", "baseline") if getattr(self.options, n))

    def problems(self, partition: str, features: Sequence[Feature], rows: int) -> list[Problem]:
        problems = schema_problems(self.schema, features, rows) if self.schema else []
        if rows < self.options.min_rows:
            problems.append(
                Problem("completeness", f"{self.options.min_rows:,} rows or more", f"{rows:,}")
            )
        if self.baseline:
            found = changes(
                self._baseline_for(partition), DatasetStats(rows, features, rows), self.options
            )
            problems += (change.as_problem() for change in found if change.too_much)
        return [msgspec.structs.replace(p, shard=partition or None) for p in problems]

    def _baseline_for(self, partition: str) -> DatasetStats:
        """The average of the baseline's partitions that share the most values with this one."""
        ours = _values(partition, self.options.partition_by)
        most = max(len(values & ours) for values in self.baseline)
        alike = [side for values, side in self.baseline.items() if len(values & ours) == most]
        return DatasetStats(
            round(sum(side.rows for side in alike) / len(alike)),
            merge_features(side.features for side in alike),
            sum(side.observed_rows for side in alike),
        )


def _values(path: str, columns: Sequence[str]) -> _Values:
    found = {name.lower(): value for name, value in parse_folders(path).items()}
    return frozenset((name, found[name]) for name in map(str.lower, columns) if name in found)


def _by_partition(dataset: Dataset, columns: Sequence[str]) -> dict[_Values, Dataset]:
    parts: dict[_Values, Dataset] = defaultdict(lambda: replace(dataset, files=[], manifests={}))

    def part_at(folder: Location) -> Dataset:
        return parts[_values(folder.path, columns)]

    for folder, manifest in dataset.manifests.items():
        part_at(folder).manifests[folder] = manifest
    for file in dataset.files:
        part_at(file.location.parent or file.location).files.append(file)
    return parts
