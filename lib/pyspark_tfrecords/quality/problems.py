"""One way in which data is not what it should be."""

from typing import Literal

import msgspec

Check = Literal["compression", "completeness", "schema", "content", "drift"]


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
