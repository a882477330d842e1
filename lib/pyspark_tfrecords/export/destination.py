"""Where a run publishes: one dataset, or a dataset in each partition folder."""

from collections.abc import Sequence

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.publish import LostRaceError, clear_failed_runs
from pyspark_tfrecords.export.partitioned import Partitioned
from pyspark_tfrecords.export.target import Target
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column


class Whole:
    """A dataset with no partitions. It is noted before the run writes."""

    def __init__(self, folder: Location, options: WriteOptions) -> None:
        self.folder, self._was_there = folder, folder.stat() is not None
        self.noted = {"": Target.note(folder, naming.new_token(), options)}
        self.staging = self.noted[""].staging

    def open(self) -> None:
        clear_failed_runs(self.noted[""].found)
        self.staging.open()

    def note(self, partitions: Sequence[str], columns: tuple[Column, ...]) -> dict[str, Target]:
        return self.noted

    def before_publishing(self) -> None:
        """Nothing stands above the dataset."""

    def after_publishing(self, model: Manifest) -> None:
        """Nothing stands beside it."""

    def keep_for_inspection(self) -> None:
        self.staging.mark_failed()

    def abandon(self) -> None:
        self.staging.abandon()
        if not self._was_there:
            self.folder.delete_if_empty()


Destination = Whole | Partitioned


def open_destination(folder: Location, options: WriteOptions) -> Destination:
    return (Partitioned if options.partition_by else Whole)(folder, options)


def lost_race(destination: Destination) -> LostRaceError | None:
    beaten = (target for target in destination.noted.values() if target.was_beaten())
    return next((LostRaceError(target.found.folder) for target in beaten), None)
