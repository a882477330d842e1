"""Publishing a dataset in each partition folder, under a root manifest that they all agree with."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Contract, Manifest, Root, encode_manifest
from pyspark_tfrecords.dataset.manifest_reader import decode_manifest, read_manifest
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.errors import OutputExistsError
from pyspark_tfrecords.export.outputs import modes
from pyspark_tfrecords.export.outputs.base import Output
from pyspark_tfrecords.export.outputs.contract import check_agrees, conflict, contract_of, merged
from pyspark_tfrecords.export.outputs.deletion import (
    check_not_linked,
    delete_empty_folders,
    delete_partition,
    is_settled,
)
from pyspark_tfrecords.export.outputs.placement import check_one_spelling, check_only_partitions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.storage.partitions import folders_of_column
from pyspark_tfrecords.tasks import overlap_io


class PartitionedOutput(Output):
    """A dataset of partitions. A run opens only its own, unless the root's contract is in doubt.

    Each partition is staged in its own folder. `staging`, under `_runs/`, holds the run's markers.
    """

    def __init__(self, folder: Location, options: WriteOptions, token: str) -> None:
        super().__init__(folder, Staging(folder / naming.RUNS, token), options)
        self._others: list[Contents] = []  # that all_partitions deletes

    def start(self) -> None:
        super().start()
        root = self._as_root(read_manifest(self.folder))
        if root is None:
            check_only_partitions(self.folder, self._options.partition_by)
        self._contract = root and root.contract
        if root and not root.contract and (stored := list(self._stored_contracts().values())):
            self._contract = merged(stored[-1], stored)

    def _as_root(self, found: Manifest | Root | None) -> Root | None:
        state = "a dataset with no partitions"
        if isinstance(found, Root):
            state = f"partitioned by {','.join(column.name for column in found.partition_columns)}"
        wanted = f"partitioned by {','.join(self._options.partition_by)}"
        if isinstance(found, Manifest) or (found and state.lower() != wanted.lower()):
            raise OutputExistsError(f"{self.folder} is {state}. Write to another folder.")
        return found

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return self._contract.columns if self._contract and not self._options.all_partitions else ()

    def _contents(self, partitions: list[str]) -> dict[str, Contents]:
        found = overlap_io(lambda partition: inspect(self.folder / partition), partitions)
        return dict(zip(partitions, found, strict=True))

    def staging_in(self, partition: str) -> Staging:
        return Staging(self.folder / partition, self.staging.token, self.staging.folder)

    def _all_partitions(self) -> list[str]:
        folders = [self.folder]
        for column in self._options.partition_by:
            folders = folders_of_column(folders, column)
        return [folder.path[len(self.folder.path) + 1 :] for folder in folders]

    def _stored_contracts(self, without: Collection[str] = ()) -> dict[str, Contract]:
        """The contract of each partition that has a manifest."""
        names = [name for name in self._all_partitions() if name not in without]
        found = zip(names, overlap_io(read_manifest, [self.folder / n for n in names]), strict=True)
        return {n: contract_of(m) for n, m in found if isinstance(m, Manifest) and m.shards}

    def check(self, planned: Root) -> None:
        root = self._root_after(planned, self._as_root(read_manifest(self.folder)))
        if not self._options.all_partitions:
            check_one_spelling(self.folder, root.partition_columns, self.transactions)
            return
        others = [name for name in self._all_partitions() if name not in self.transactions]
        for name, found in self._contents(others).items():
            check_not_linked(self.folder, name)
            modes.base_manifest(found, self._options)
            if not is_settled(found, self._options.keep):
                self._others.append(found)

    def _root_after(self, planned: Root, root: Root | None) -> Root:
        """The root once the run has published. Raises if a partition that stays would differ."""
        root = root or Root(partition_columns=planned.partition_columns)
        names = [column.name for column in root.partition_columns]
        if names != [column.name for column in planned.partition_columns]:
            raise OutputExistsError(
                f"{self.folder} is partitioned by {','.join(names)}. Spell it so."
            )
        if (ours := planned.contract) is None:
            return root
        if self._options.all_partitions:
            return planned
        if root.contract and not conflict(root.contract, ours):
            return replace(root, contract=merged(root.contract, [ours]))
        replaced = {name for name, one in self.transactions.items() if one.replaces}
        # Intents first: a run that ends meanwhile is then found in its partitions.
        coming = {
            f"{name}, which another run is publishing": intent.contract
            for intent in self.intents.of_live_runs()
            for name in intent.fingerprints
            if intent.contract and name not in replaced
        }
        others = self._stored_contracts(replaced) | coming
        check_agrees(ours, others)
        return replace(root, contract=merged(ours, others.values()))

    def before_publishing(self, planned: Root) -> None:
        self.intents.declare(planned.contract)
        file = self.folder / naming.MANIFEST
        with self.folder.lock():
            while True:
                stored = file.read_versioned()
                before = self._as_root(stored and decode_manifest(stored.data, file))
                root = self._root_after(planned, before)
                if root == before or file.replace_if(stored, encode_manifest(root)):
                    return

    def after_publishing(self) -> None:
        ours, keep = self.staging.token, self._options.keep
        overlap_io(lambda found: delete_partition(self.folder, found, ours, keep), self._others)
        super().after_publishing()
        beaten = {run for one in self.transactions.values() for run in one.found.runs}
        for name, _ in self.staging.folder.entries():
            if token := naming.staging_token(name):
                run = self.staging.of_run(token)
                is_beaten = token in beaten and self._options.mode == "overwrite"
                run.remove() if is_beaten else run.remove_if_dead()
        self.staging.remove()

    def acknowledge(self) -> None:
        super().acknowledge()
        self.staging.folder.delete_if_empty()

    def keep_for_inspection(self) -> None:
        self.staging.remove()
        self.staging.folder.delete_if_empty()

    def abandon(self, *, interrupted: bool = False) -> None:
        """Clear up in every partition, since tasks that failed have not said where they wrote."""

        def clear(partition: str) -> None:
            if (staging := self.staging_in(partition)).location.stat():
                staging.abandon()
                delete_empty_folders(self.folder, staging.folder)

        super().abandon(interrupted=interrupted)
        with suppress(OSError):
            overlap_io(clear, self._all_partitions())
            self.keep_for_inspection()
            self.folder.delete_if_empty()
