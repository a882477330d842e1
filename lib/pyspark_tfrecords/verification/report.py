"""What verification found."""

import msgspec

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.output import Depth
from pyspark_tfrecords.quality.problems import Check, Problem

_SHOWN = 10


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
