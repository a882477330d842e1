"""Publishing a change to a dataset that exists, by the steps of an export."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Manifest, Root
from pyspark_tfrecords.dataset.publish import LostRaceError, publish
from pyspark_tfrecords.dataset.versions import versions_in
from pyspark_tfrecords.export.job import cleaning_up, output_at
from pyspark_tfrecords.export.outputs.base import Output
from pyspark_tfrecords.export.outputs.contract import check_agrees, contract_of, merged
from pyspark_tfrecords.export.outputs.transaction import Transaction
from pyspark_tfrecords.export.planning import check_fit
from pyspark_tfrecords.maintenance.target import Target
from pyspark_tfrecords.options.output import Depth, WriteOptions
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import Runner, overlap_io, progress
from pyspark_tfrecords.verification.report import Report

# Given the manifest that is there now and a token for names: the next, and the files to move in.
Draft = Callable[[Manifest | None, str], tuple[Manifest, dict[str, Location]]]


class Change(msgspec.Struct, kw_only=True):
    """What a rewrite, a rollback or a prune did. The counts are of the partitions that changed."""

    status: Literal["published", "skipped", "dry_run"]
    path: str
    version: str | None = None  # the new one
    restored: list[str] = []  # the versions that a rollback went back to
    partitions: list[str] = []
    rows_before: int = 0
    rows: int = 0
    shards_before: int = 0
    shards: int = 0
    deleted_versions: int = 0
    deleted_rejects: int = 0  # files
    verification: Report | None = None
    seconds: float = 0
    notes: list[str] = []


@dataclass
class Revision(Transaction):
    """A change that was worked out from the dataset as it was `found`."""

    follows_appends: bool = False  # its draft takes in the shards of appends that land meanwhile

    @property
    def replaces(self) -> bool:
        return True

    def revise(self, draft: Draft) -> None:
        self._persist(
            functools.partial(self._try, draft),
            lambda: self._can_follow(inspect(self.found.folder)),
        )

    def _try(self, draft: Draft, token: str) -> None:
        now = inspect(self.found.folder)
        is_same = (now.stored, now.unlisted) == (self.found.stored, self.found.unlisted)
        if not ((is_same or self._can_follow(now)) and self.staging.is_open()):
            raise LostRaceError(now.folder)
        manifest, files = draft(now.manifest, token)
        # Only a connector's folder is replaced as an overwrite does it: it takes no appends.
        replacing = None if now.manifest else [*self.found.hadoop_files, *self.found.unlisted]
        publish(now, self.staging, manifest, files, replacing)
        self.published = manifest

    def _can_follow(self, now: Contents) -> bool:
        old, new = self.found.manifest, now.manifest
        if not (self.follows_appends and old and new) or now.unlisted:
            return False
        tokens = [commit.token for commit in new.commits[: len(old.commits)]]
        later = list(versions_in(new))[len(old.commits) :]
        return tokens == [commit.token for commit in old.commits] and all(
            version.lineage.operation == "append" for version in later
        )


@dataclass(frozen=True)
class Revising:
    """A run that changes some partitions of a dataset."""

    output: Output
    revisions: Mapping[str, Revision]

    def publish(
        self, drafts: Mapping[str, Draft], first: Callable[[], None] = lambda: None
    ) -> None:
        """Check that the partitions will agree with the others, call `first`, and commit each."""
        for name in self.revisions.keys() - drafts.keys():
            self.output.transactions.pop(name).staging.remove()
        if root := self._root(drafts):
            self.output.check(root)
            self.output.before_publishing(root)
        progress.get().stage("publish")
        first()
        overlap_io(lambda name: self.revisions[name].revise(drafts[name]), list(drafts))
        self.output.after_publishing()
        self.output.staging.remove()

    def _root(self, drafts: Mapping[str, Draft]) -> Root | None:
        """What the root must allow for the partitions whose features or split rule change."""
        contracts, token = {}, self.output.staging.token
        for name, draft in drafts.items():
            old = self.revisions[name].found.manifest
            new = draft(old, token)[0]
            if name and not (old and contract_of(old) == contract_of(new)):
                contracts[name] = contract_of(new)
        if not contracts:
            return None
        ours = merged(next(iter(contracts.values())), contracts.values())
        check_agrees(ours, contracts)
        return Root(partition_columns=new.partition_columns, contract=ours)


@contextmanager
def revising(
    target: Target, names: Iterable[str], verify: Depth, runner: Runner
) -> Iterator[Revising]:
    """Open a staging folder in each of these partitions, and clear up if the block fails."""
    # This is the one mode that neither refuses a dataset that exists nor ends other runs there.
    options = WriteOptions(mode="ignore", verify=verify, partition_by=tuple(target.columns))
    output = output_at(target.root, options, naming.new_token())
    output.start()
    revisions = {n: Revision(target.partitions[n], output.staging_in(n), options) for n in names}
    output.transactions = dict(revisions)
    with ExitStack() as running, cleaning_up(output):
        output.open(running)
        overlap_io(lambda one: one.staging.open(), [r for name, r in revisions.items() if name])
        runner.probe(functools.partial(check_fit, output.staging, options))
        yield Revising(output, revisions)
    output.acknowledge()


def joined(reports: Sequence[Report]) -> Report | None:
    if not reports:
        return None
    counts = {
        name: sum(getattr(report, name) for report in reports)
        for name in ("shards", "shards_read", "rows_read")
    }
    return msgspec.structs.replace(reports[0], **counts)
