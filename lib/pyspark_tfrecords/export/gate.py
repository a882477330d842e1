"""What a run's rows must be like to be published."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark_tfrecords.checks.drift import Side, changes
from pyspark_tfrecords.checks.report import Problem
from pyspark_tfrecords.checks.schema import Schema, read_schema, schema_problems
from pyspark_tfrecords.dataset.catalog import Locate, open_dataset
from pyspark_tfrecords.dataset.profile import profile
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.records.features import Feature
from pyspark_tfrecords.tasks import Runner


@dataclass(frozen=True)
class Gate:
    options: WriteOptions
    schema: Schema | None
    baseline: Side | None

    @classmethod
    def open(cls, options: WriteOptions, locate: Locate, runner: Runner) -> "Gate":
        """Before the run, so that a wrong path costs nothing and the output can be the baseline."""
        schema, baseline = read_schema(locate(options.schema)) if options.schema else None, None
        if options.baseline:
            dataset = open_dataset(options.baseline, ReadOptions(), locate, one_split=False)
            found = profile(dataset, ReadOptions(), runner, statistics=True)
            baseline = Side(found.rows, found.layout.features, found.observed_rows)
        return cls(options, schema, baseline)

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(n for n in ("min_rows", "schema", "baseline") if getattr(self.options, n))

    def problems(self, features: Sequence[Feature], rows: int) -> list[Problem]:
        problems = schema_problems(self.schema, features, rows) if self.schema else []
        if rows < self.options.min_rows:
            problems.append(
                Problem("completeness", f"{self.options.min_rows:,} rows or more", f"{rows:,}")
            )
        if self.baseline:
            found = changes(self.baseline, Side(rows, features, rows), self.options)
            problems += (change.as_problem() for change in found if change.too_much)
        return problems
