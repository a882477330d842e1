"""`--report`: the outcome as a file, since a cluster may hide both stdout and the exit status."""

from typing import TYPE_CHECKING

import click
import msgspec

from pyspark_tfrecords.dataset.filesystem import locate
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import TFRecordsError

if TYPE_CHECKING:
    from pyspark_tfrecords.spark.session import Cluster


class ReportFile:
    path: str | None = None
    _location: Location | None = None

    def begin(self, cluster: "Cluster") -> None:
        """Replace an earlier run's report at once: this run may be killed before it can."""
        if self.path:
            self._location = cluster.locate(self.path)
            self._store(self._location, {"status": "running", "retry_may_help": True})

    def write(self, outcome: object) -> None:
        """The outcome stands even if it cannot be stored."""
        try:
            if self.path:
                self._store(self._location or locate(self.path), outcome)
        except (OSError, TFRecordsError) as error:
            click.echo(f"warning: the report was not written: {error}", err=True)

    @staticmethod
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
