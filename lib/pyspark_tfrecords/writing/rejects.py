"""Bad rows: each either stops the job or is set aside, and is named by where it came from."""

from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from pyspark_tfrecords.errors import DataError

MAX_ROW_CHARACTERS = 10_000


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str | None = None
    line: int | None = None  # both count from 1
    row_number: int | None = None


class Reject(Place, frozen=True, kw_only=True, omit_defaults=True):
    cause: str
    row: str

    def __str__(self) -> str:
        number = f"line {self.line}" if self.line else f"row {self.row_number}"
        return f"{self.file}, {number}: {self.cause}" if self.file else self.cause


Places = Callable[[int], Place]  # of each row in a batch


class Rejects:
    """One task's bad rows. Readers say where their rows came from, so the writer can name them."""

    def __init__(self, limit: int) -> None:
        self.rows: list[Reject] = []
        self.limit = limit
        self._origins: deque[tuple[int, Places]] = deque()
        self._done = 0  # rows of the oldest origin that the writer has dealt with

    def add(self, place: Place, cause: str, row: str) -> None:
        where = msgspec.structs.asdict(place)
        self.rows.append(Reject(**where, cause=cause, row=row[:MAX_ROW_CHARACTERS]))
        check_limit(self.rows, self.limit)

    def came_from(self, rows: int, places: Places) -> None:
        """Note where the next `rows` rows that the reader yields came from."""
        self._origins.append((rows, places))

    def place_of(self, row: int) -> Place:
        """Where a row came from, counting from the first that the writer has not dealt with."""
        row += self._done
        for rows, places in self._origins:
            if row < rows:
                return places(row)
            row -= rows
        return Place()

    def advance(self, rows: int) -> None:
        self._done += rows
        while self._origins and self._origins[0][0] <= self._done:
            self._done -= self._origins.popleft()[0]


def check_limit(rejects: Sequence[Reject], limit: int) -> None:
    if len(rejects) <= limit:
        return
    if limit == 0:
        raise DataError(f"{rejects[0]} To set such rows aside, use --max-bad-rows N.")
    raise DataError(f"more than {limit:,} rows are bad (--max-bad-rows). One is {rejects[0]}")
