"""Keeping a report or a schema file from replacing the data of its run, or passing for a part."""

from collections.abc import Sequence
from contextlib import suppress

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.storage.filesystem import Locate
from pyspark_tfrecords.storage.listing import is_hidden, is_matched, matches, split_paths
from pyspark_tfrecords.storage.location import Location


def check_not_among(file: Location, paths: Sequence[str], locate: Locate) -> None:
    """Refuse a file that is one of `paths`, or lies in one of them under a name that is read."""
    named = [location for path in paths for location in split_paths(path, locate)]
    places = [file, *file.ancestors()]
    named += [place for place in places if any(is_matched(place, pattern) for pattern in named)]
    for pattern in list(named):
        with suppress(DataError):
            named += (location for location, _ in matches(pattern))
    if naming.is_reserved(file.name):
        raise UsageError(f"{file} is named as a dataset's own files are. Give another name.")
    for location in (location for location in named if file.is_within(location)):
        names = file.canonical()[len(location.canonical()) :].split("/")
        if not any(map(is_hidden, names)):
            raise UsageError(
                f"{file} would replace or join the data in {location}. Give a path outside it, or "
                "a name that starts with _, such as _report.json."
            )
