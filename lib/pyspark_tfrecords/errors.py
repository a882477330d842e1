"""What can go wrong, sorted by who can put it right. `exit_code` is the command's exit status."""

import difflib
from collections.abc import Iterable, Sequence
from typing import ClassVar


class TFRecordsError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code: ClassVar[int]


class DataError(TFRecordsError):
    """The data is at fault: the same input will fail again."""

    exit_code = 1


class SchemaError(DataError):
    """The columns cannot become features, or do not fit the dataset that they are added to."""


class UsageError(TFRecordsError):
    """The call is at fault."""

    exit_code = 2


class OutputExistsError(UsageError):
    """The output folder holds something that this mode may not replace."""


class InfrastructureError(TFRecordsError):
    """Storage, the cluster or the installation is at fault: a retry may help."""

    exit_code = 3


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = {candidate.lower(): candidate for candidate in known}
    near = [names[match] for match in difflib.get_close_matches(name.lower(), names)]
    if near:
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from {abridge(names.values())}."


def abridge(items: Iterable[str], most: int = 12) -> str:
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def no_such_column(name: str, names: Sequence[str]) -> UsageError:
    return UsageError(f'there is no column "{name}". {suggest(name, names)}')
