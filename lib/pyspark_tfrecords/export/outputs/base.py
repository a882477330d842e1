"""Where a run publishes: a dataset in one folder. `partitioned` has the other kind of output."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Root
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.export.outputs.intents import Intents
from pyspark_tfrecords.export.outputs.placement import check_place
from pyspark_tfrecords.export.outputs.transaction import Transaction
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.location import Location


class Output:
    """The steps of a run that both kinds of output share. Transactions go by partition.

    Making one touches no storage, so any process that has the run's token can take up the run.
    """

    def __init__(self, folder: Location, staging: Staging, options: WriteOptions) -> None:
        self.folder, self.staging, self._options = folder, staging, options
        self.transactions: dict[str, Transaction] = {}
        self.is_new = False  # the folder was not there before the run

    @functools.cached_property
    def intents(self) -> Intents:
        return Intents(self.staging.folder, self.staging.token, self._options)

    def start(self) -> None:
        """Note what the folder holds, and raise if the run may not write there. Changes nothing."""
        check_place(self.folder)
        self.is_new = self.is_new or self.folder.stat() is None
        _ = self.intents  # listed now: those that come later are not of interrupted runs

    @property
    def base_columns(self) -> tuple[Column, ...]:
        """The columns that the rows must have, where that is known before they are written."""
        return ()

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        """The types that inferred columns take, where that is exact."""
        return self.base_columns

    def open(self, until: ExitStack | None) -> None:
        self.staging.open(until, self._options.run_id)

    def begin(self, fingerprints: Mapping[str, str]) -> None:
        """Apply the mode to each partition, now that the run's rows are known."""
        found = self._contents(list(fingerprints))
        recognised = self.intents.recognise(found, fingerprints)
        for name, contents in found.items():
            skip = "an interrupted run has published these rows" if name in recognised else None
            self.transactions[name] = Transaction(
                contents, self.staging_in(name), self._options, skip
            )
            self.transactions[name].apply_mode()

    def _contents(self, partitions: list[str]) -> dict[str, Contents]:
        raise NotImplementedError

    def staging_in(self, partition: str) -> Staging:
        return self.staging

    def check(self, planned: Root) -> None:
        """Raise if what the run plans to publish does not fit in with the other partitions."""

    def before_publishing(self, planned: Root) -> None:
        self.intents.declare()

    def after_publishing(self) -> None:
        self.intents.clear_settled()

    def acknowledge(self) -> None:
        self.intents.withdraw()

    def keep_for_inspection(self) -> None:
        self.staging.mark_failed()

    def abandon(self, *, interrupted: bool = False) -> None:
        """Clear up after a failure. After a signal, a thread may still be about to commit."""
        keep = True
        with suppress(OSError):
            keep = interrupted or any(one.may_commit() for one in self.transactions.values())
        self.intents.give_up(may_have_committed=keep)


class PlainOutput(Output):
    """A dataset with no partitions. Its mode is applied before the run writes, and again after."""

    def __init__(self, folder: Location, options: WriteOptions, token: str) -> None:
        super().__init__(folder, Staging(folder, token), options)

    def start(self) -> None:
        super().start()
        self._found = inspect(self.folder)
        self.transactions[""] = Transaction(self._found, self.staging, self._options)
        if not (self._options.mode == "error" and self.intents.may_be_rerun(self._found)):
            self.transactions[""].apply_mode()

    @property
    def base_columns(self) -> tuple[Column, ...]:
        return base.columns if (base := self.transactions[""].base) else ()

    def open(self, until: ExitStack | None) -> None:
        for other in map(self.staging.of_run, self._found.runs - {self.staging.token}):
            if other.has_failed():  # it was kept for inspection
                other.remove()
        super().open(until)

    def _contents(self, partitions: list[str]) -> dict[str, Contents]:
        return {"": inspect(self.folder) if self._options.mode == "append" else self._found}

    def abandon(self, *, interrupted: bool = False) -> None:
        super().abandon(interrupted=interrupted)
        self.staging.abandon()
        if self.is_new:
            self.folder.delete_if_empty()
