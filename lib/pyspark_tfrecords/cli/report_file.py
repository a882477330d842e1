"""`--report`: the outcome as a file, since a cluster may hide both stdout and the exit status."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click
import msgspec

from pyspark_tfrecords.cli.side_files import check_not_among
from pyspark_tfrecords.errors import TFRecordsError, UsageError
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.storage.location import Location

if TYPE_CHECKING:
    from pyspark_tfrecords.spark.cluster import Cluster

_LARGEST_REPORT = 64 << 20
_KEYS = ({"status", "path"}, {"status", "retry_may_help"}, {"path", "checks"})  # of each kind


class ReportFile:
    path: str | None = None
    _location: Location | None = None

    def begin(self, cluster: "Cluster", paths: Sequence[str]) -> None:
        """Replace an earlier run's report at once: this run may be killed before it can.

        `paths` are the run's inputs and output, which the report must not become a part of.
        """
        if path := self.path:
            self.path = None  # until the place has proved fit, not even a failure goes there
            location = cluster.locate(path)
            check_not_among(location, paths, cluster.locate)
            _check_replaceable(location)
            self.path, self._location = path, location
            _store(location, {"status": "running", "retry_may_help": True})

    def write(self, outcome: object) -> None:
        """Store the outcome, which stands even if that fails."""
        try:
            if self.path:
                _store(self._location or _check_replaceable(locate(self.path)), outcome)
        except (OSError, TFRecordsError) as error:
            click.echo(f"warning: the report was not written: {error}", err=True)


def _check_replaceable(location: Location) -> Location:
    if (entry := location.stat()) is None or not entry.size:
        return location
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        keys = msgspec.json.decode(
            location.read(_LARGEST_REPORT), type=dict[str, msgspec.Raw]
        ).keys()
        if any(kind <= keys for kind in _KEYS):
            return location
    raise UsageError(f"{location} exists and is not an earlier report. Give --report another path.")


def _store(location: Location, outcome: object) -> None:
    (location.parent or location).make_folder()
    location.write(msgspec.json.encode(outcome) + b"\n")


report_flag = click.option(
    "--report",
    metavar="PATH",
    help="Also write the outcome here as JSON, even on failure.",
    is_eager=True,
    expose_value=False,
    callback=lambda context, _, path: setattr(context.obj, "path", path),
)
