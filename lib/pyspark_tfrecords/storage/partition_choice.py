"""Which partitions `partitions=` means: values, ranges, open ranges, and the newest few."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, TypeVar

from pyspark_tfrecords.errors import DataError, UsageError, abridge, suggest
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partitions import folder_name, folders_of_column, parse_folders

T = TypeVar("T")
FolderValues = Mapping[str, str | None]

_MOST_IN_A_RANGE = 100_000
_END = r"(\d[\d-]{0,17})"
_OPEN_END = r"(-?\d[\d:T -]{0,30})"
_COMPACT_TIME = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])([0-3][0-9]([0-9]{2}){0,3})?")
_NUMBER, _DAY = "a whole number", "0000-00-00"


class Wanted:
    """What is asked of one column. Its `named` values must exist; others count if they do."""

    def __init__(self, column: str, values: Sequence[Any]) -> None:
        self.column, self.text, self.newest = column, ",".join(map(str, values)), 0
        self._ranges: list[tuple[str | None, str | None]] = []
        names = []
        for value in values:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if count := re.fullmatch(r"newest:(\d{1,9})", text):
                self.newest = max(self.newest, int(count[1]))
            elif ends := re.fullmatch(rf"{_OPEN_END}\.\.|\.\.{_OPEN_END}", text):
                self._ranges.append((ends[1], ends[2]))
            else:
                names += [
                    folder_name(column, v) for v in ([None] if value is None else _each(text))
                ]
            if text == "newest:" or (count and not int(count[1])):
                raise UsageError(f'"{column}={text}" chooses nothing. Is a variable unset?')
        for end in (end for ends in self._ranges for end in ends if end and not _place(end)):
            raise UsageError(
                f'"{end}" is neither a day nor a whole number, so it cannot end a range.'
            )
        # Values are compared and not names, since writers differ in what they escape.
        self.named = {parse_folders(name)[column]: name for name in names}

    @property
    def is_open(self) -> bool:
        return bool(self._ranges or self.newest)

    def may_take(self, value: str | None) -> bool:
        return bool(self.newest) or self._covers(value)

    def among(
        self, values: Collection[str | None], exists: Callable[[str], bool]
    ) -> set[str | None]:
        """Those of the values that are wanted. Only one that `exists` counts among the newest."""
        known = [value for value in values if value is not None]
        self._check_times(known if self.is_open else ())
        taken, left = set(filter(self._covers, values)), self.newest
        for value in (
            sorted(known, key=lambda v: self._key(v, known[0]), reverse=True) if left else ()
        ):
            if left and exists(value):
                taken.add(value)
                left -= 1
        return taken

    def _covers(self, value: str | None) -> bool:
        if value is None or value in self.named:
            return value in self.named
        return any(
            self._key(value, first) >= self._key(first, first)
            if first
            else self._key(value, last or "") <= self._key(last or "", last or "")
            for first, last in self._ranges
        )

    def _key(self, value: str, like: str) -> int:
        """The value's place among those that are spelt `like` the other."""
        ours, theirs = _place(value), _place(like)
        if not (ours and theirs) or ours[0] != theirs[0]:
            raise self._unordered(value, like)
        return ours[1]

    def _check_times(self, values: Sequence[str]) -> None:
        """As numbers, 202701011 would lie beyond every day, and 20270102 before every hour."""
        times = [value for value in values if _COMPACT_TIME.fullmatch(value)]
        ends = [end for pair in self._ranges for end in pair if end]
        for value in times if 2 * len(times) >= len(values) else ():
            for other in (*ends, times[0]):
                if len(other) != len(value):
                    raise self._unordered(value, other)

    def _unordered(self, value: str, like: str) -> UsageError:
        other = f' beside "{like}"' if like != value else ""
        return UsageError(
            f"{folder_name(self.column, value)} cannot be put in order{other}. Open ranges and "
            "newest:N need whole numbers, or days that are all spelt alike. Correct the spelling, "
            "or name the partitions one by one."
        )


def _place(text: str) -> tuple[str, int] | None:
    """How a value is spelt, and its place among those spelt so. A time must begin with its year."""
    if re.fullmatch(r"-?[0-9]{1,19}", text):
        return _NUMBER, int(text)
    spelling = re.sub(r"[0-9]", "0", text)
    if not re.match(r"0000-00(?!0)", spelling) or (spelling == _DAY and not _is_day(text)):
        return None
    return spelling, int(re.sub(r"[^0-9]", "", text))


def _is_day(text: str) -> bool:
    with suppress(ValueError):
        return bool(date.fromisoformat(text))
    return False


def _each(text: str) -> list[str]:
    """The value; or all the days or whole numbers of a range `first..last`."""
    if not (ends := re.fullmatch(rf"{_END}\.\.{_END}", text)):
        return [text]
    try:
        first, last = (date.fromisoformat(end).toordinal() for end in ends.groups())
        spelling = "%Y-%m-%d" if "-" in ends[1] else "%Y%m%d"
    except ValueError:
        if "-" in text:
            raise UsageError(f'"{text}" is not a range of days or of whole numbers.') from None
        first, last, spelling = int(ends[1]), int(ends[2]), ""
    if not 0 <= last - first < _MOST_IN_A_RANGE:
        raise UsageError(
            f'the range "{text}" must run upward, over fewer than {_MOST_IN_A_RANGE:,} values.'
        )
    width = len(ends[1]) if ends[1].startswith("0") else 0
    return [
        date.fromordinal(number).strftime(spelling) if spelling else str(number).zfill(width)
        for number in range(first, last + 1)
    ]


class Choice:
    """The values that some folder columns may have. With no columns, it takes everything."""

    def __init__(self, chosen: Mapping[str, Sequence[Any]] | None) -> None:
        self.wanted = [Wanted(column, values) for column, values in (chosen or {}).items()]

    def __bool__(self) -> bool:
        return bool(self.wanted)

    def rules_out(self, values: FolderValues) -> bool:
        """Whether nothing below a folder with these values can be chosen."""
        given = _in_lower_case(values)
        return any(
            not one.may_take(given[name])
            for one in self.wanted
            if (name := one.column.lower()) in given
        )

    def pick(self, folders: Mapping[T, FolderValues], has_rows: Callable[[T], bool]) -> list[T]:
        """The chosen folders. The newest are those of the folders that the other columns leave."""
        rows = {folder: _in_lower_case(values) for folder, values in folders.items()}
        depths = {name: n for row in rows.values() for n, name in enumerate(row)}
        for one in sorted(
            self.wanted, key=lambda w: (w.newest > 0, depths.get(w.column.lower(), 0))
        ):
            groups: dict[str | None, list[T]] = {}
            for folder, row in rows.items():
                if (name := one.column.lower()) in row:
                    groups.setdefault(row[name], []).append(folder)
            if one.newest:
                _check_not_cyclic(one, [rows[folder] for its in groups.values() for folder in its])
            taken = one.among(groups, lambda value: any(map(has_rows, groups[value])))  # noqa: B023
            left = {folder for value in taken for folder in groups[value]}
            rows = {folder: row for folder, row in rows.items() if folder in left}
        return list(rows)

    def missing(self, taken: Sequence[FolderValues]) -> str:
        """What was asked for and is in none of the folders that were taken; or nothing."""
        there = {pair for values in taken for pair in _in_lower_case(values).items()}
        lacking = [
            name
            for one in self.wanted
            for value, name in one.named.items()
            if (one.column.lower(), value) not in there
        ]
        unmatched = [f"{one.column}={one.text}" for one in self.wanted if one.is_open]
        return abridge(lacking or ([] if taken else unmatched[:1]))

    def folders(
        self, root: Location, columns: Sequence[str], has_rows: Callable[[Location], bool]
    ) -> list[Location]:
        """The folders in which the chosen partitions would be.

        A level with only named values is not listed, so a choice of days costs what those cost.
        """
        wanted, folders = {one.column: one for one in self.wanted}, [root]
        for name in wanted.keys() - set(columns):
            raise UsageError(f'"{name}" is not a partition column. {suggest(name, columns)}')
        for name in columns:
            if (one := wanted.get(name)) and not one.is_open:
                folders = [folder / inner for folder in folders for inner in one.named.values()]
            else:
                folders = folders_of_column(folders, name)
        return self.pick({folder: values_below(root, folder) for folder in folders}, has_rows)

    def check_found(self, root: Location, found: Sequence[Location]) -> None:
        if missing := self.missing([values_below(root, folder) for folder in found]):
            raise DataError(f"{root} has no partition {missing}. Export it, or leave it out.")


def _check_not_cyclic(wanted: Wanted, rows: Sequence[FolderValues]) -> None:
    """Under several months, the highest days are not the newest."""
    name = wanted.column.lower()
    if not all(re.fullmatch(r"[0-9]{0,2}", row[name] or "") for row in rows):
        return
    for outer in itertools.takewhile(name.__ne__, rows[0] if rows else ()):
        values = {row.get(outer) for row in rows}
        if len(values) > 1 and all(value and _place(value) for value in values):
            raise UsageError(
                f'"{wanted.column}" may start anew in each "{outer}", so its highest values need '
                f'not be the newest. Choose one "{outer}" too, as in {outer}=newest:1.'
            )


def values_below(root: Location, folder: Location) -> FolderValues:
    return parse_folders(folder.path[len(root.path) :])


def _in_lower_case(values: FolderValues) -> FolderValues:
    return {name.lower(): value for name, value in values.items()}
