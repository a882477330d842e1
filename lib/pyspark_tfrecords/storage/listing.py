"""From the paths that people give (files, folders, globs) to the files that they mean."""

import fnmatch
import re
from collections.abc import Callable, Iterator

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.storage.filesystem import PathLike
from pyspark_tfrecords.storage.location import Location

_WILDCARD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MAX_ALTERNATIVES = 10_000

File = tuple[Location, int]  # with its size


def split_paths(path: PathLike, locate: Callable[[PathLike], Location]) -> list[Location]:
    """A comma-separated list of paths, unless the whole is a name that exists."""
    parts = re.findall(r"(?:\{[^{}]*\}|[^,])+", path) if isinstance(path, str) else []
    if len(parts) < 2 or locate(path).stat():
        return [locate(path)]
    return [locate(part.strip()) for part in parts]


def matches(pattern: Location) -> list[tuple[Location, int | None]]:
    """What a path names, each with its size or None for a folder. A name that exists is no glob."""
    if not (found := list(_matches(pattern))):
        verb = "matches nothing" if _WILDCARD.search(pattern.path) else "does not exist"
        raise DataError(f"{pattern} {verb}. Check the path.")
    return found


def _matches(pattern: Location) -> Iterator[tuple[Location, int | None]]:
    if entry := pattern.stat():
        yield pattern, entry.size
    elif _WILDCARD.search(pattern.path) and (parent := pattern.parent):
        names = _alternatives(pattern.name)
        for folder in (location for location, size in _matches(parent) if size is None):
            for name, size in folder.entries():
                if _fits(name, names):
                    yield folder / name, size


def glob_root(pattern: Location) -> Location:
    """The innermost folder of a glob that has no wildcard in its path."""
    return next((one for one in pattern.ancestors() if not _WILDCARD.search(one.path)), pattern)


def is_matched(location: Location, pattern: Location) -> bool:
    """Whether the glob would match this path if it existed."""
    names, globs = (str(path).split("/") for path in (location, pattern))
    return len(names) == len(globs) and all(map(_fits, names, map(_alternatives, globs)))


def _fits(name: str, globs: list[str]) -> bool:
    return name in globs or (
        not is_hidden(name) and any(fnmatch.fnmatchcase(name, g) for g in globs)
    )


def _alternatives(name: str) -> list[str]:
    """Expand the `{a,b}` of Hadoop's globs."""
    names = [name]
    while any(map(_BRACES.search, names)):
        names = [
            (text[: found.start()] + choice + text[found.end() :]) if found else text
            for text in names
            for found in [_BRACES.search(text)]
            for choice in (found[1].split(",") if found else [""])
        ]
        if len(names) > _MAX_ALTERNATIVES:
            raise DataError(f"{name} has over {_MAX_ALTERNATIVES:,} alternatives. Use * instead.")
    return names


def is_hidden(name: str) -> bool:
    """Whether readers skip this name, by Spark's rule."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
