"""`--report`: the outcome as a file, since a cluster may hide both stdout and the exit status."""

from collections.abc import Sequence
from contextlib import suppress

import click
import msgspec

from pyspark_tfrecords.cli.side_files import check_not_among
from pyspark_tfrecords.errors import TFRecordsError, UsageError
from pyspark_tfrecords.storage.filesystem import Locate, locate
from pyspark_tfrecords.storage.location import Location

_LARGEST_REPORT = 64 << 20
_KEYS = ({"status", "path"}, {"status", "retry_may_help"}, {"path", "checks"})  # of each kind


class ReportFile:
    path: str | None = None
    _location: Location | None = None

    def __init__(self, arguments: Sequence[str] = ()) -> None:
        self._arguments = arguments

    def begin(self, locate: Locate, paths: Sequence[str]) -> None:
        """Replace an earlier run's report at once: this run may be killed before it can.

        `paths` are the run's inputs and output, which the report must not become a part of.
        """
        path, self.path = self.path, None  # until the place has proved fit, nothing goes there
        if path:
            check_not_among(location := locate(path), paths, locate)
            self._location = _check_replaceable(location)
            _store(location, {"status": "running", "retry_may_help": True})

    def write(self, outcome: object) -> None:
        """Store the outcome, which stands even if that fails."""
        try:
            if self.path:  # the command was not understood, so any argument may be an input
                others = [
                    text for text in self._arguments if ("://" in text) == ("://" in self.path)
                ]
                if self.path in others:
                    others.remove(self.path)
                self.begin(locate, list(filter(str.strip, others)))
            if self._location:
                _store(self._location, outcome)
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
