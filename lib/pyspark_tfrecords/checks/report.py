"""What verification found."""

from typing import Literal

import msgspec

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.output import Depth

Check = Literal["compression", "completeness", "schema", "content", "drift"]
_SHOWN = 10


class Problem(msgspec.Struct, frozen=True):
    check: Check
    expected: str
    actual: str
    shard: str | None = None
    feature: str | None = None
    record: int | None = None  # counted from 0 in the shard
    hint: str | None = None

    def __str__(self) -> str:
        places = [
            self.shard,
            None if self.record is None else f"record {self.record}",
            None if self.feature is None else f'feature "{self.feature}"',
        ]
        return (
            f"{self.check}: {', '.join(filter(None, places)) or 'the dataset'}\n"
            f"    expected  {self.expected}\n"
            f"    actual    {self.actual}"
        ) + (f"\n    {self.hint}" if self.hint else "")


class Report(msgspec.Struct, frozen=True):
    path: str
    depth: Depth
    checks: tuple[Check, ...]  # those that ran
    shards: int
    shards_read: int  # in full
    rows_read: int
    problems: tuple[Problem, ...] = ()

    def raise_on_problems(self, advice: str = "") -> "Report":
        if self.problems:
            raise VerificationError(self, advice)
        return self


class VerificationError(DataError):
    """Verification found problems; `report` holds all of them."""

    def __init__(self, report: Report, advice: str = "") -> None:
        super().__init__(report, advice)
        self.report, self.advice = report, advice

    def __str__(self) -> str:
        problems = self.report.problems
        lines = [f"{self.report.path} failed verification", *map(str, problems[:_SHOWN])]
        if len(problems) > _SHOWN:
            lines.append(f"and {len(problems) - _SHOWN:,} more problems")
        return "\n  ".join(lines) + (f"\n{self.advice}" if self.advice else "")
