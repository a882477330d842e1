"""A run's change to one dataset: what the mode makes of the folder, and committing to it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.publish import LostRaceError, publish
from pyspark_tfrecords.dataset.staging import Staging
from pyspark_tfrecords.dataset.versions import keeping, lineage_now
from pyspark_tfrecords.export.outputs import modes
from pyspark_tfrecords.export.outputs.manifests import manifest_after, staged_files, with_lineage
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.tasks import attempts
from pyspark_tfrecords.writing.plan import Plan
from pyspark_tfrecords.writing.rejects import Reject
from pyspark_tfrecords.writing.shard_writer import StagedShard

_MOST_ATTEMPTS = 50  # each one that fails means that another run has published


@dataclass
class Transaction:
    found: Contents
    staging: Staging
    options: WriteOptions
    skip: str | None = None  # why the run leaves the dataset as it is
    base: Manifest | None = None  # the dataset that the run adds to
    published: Manifest | None = None

    def apply_mode(self) -> None:
        """Set `skip` and `base`. Raises if the mode may not write here."""
        self.skip = self.skip or modes.reason_to_skip(self.found, self.options)
        self.base = None if self.skip else modes.base_manifest(self.found, self.options)

    def commit(self, plan: Plan, staged: Sequence[StagedShard], rejects: Sequence[Reject]) -> None:
        """Publish the shards. An append that another run has overtaken commits on top of it."""
        self._persist(lambda token: self._attempt(plan, token, staged, rejects), self._may_retry)
        if self.skip:
            self.leave()

    @property
    def replaces(self) -> bool:
        return self.options.mode == "overwrite"

    def _may_retry(self) -> bool:
        return self.options.mode == "append"

    def _persist(self, attempt: Callable[[str], None], may_retry: Callable[[], bool]) -> None:
        """Call `attempt` under the folder's lock, each time with a token for its files' names."""
        token = self.staging.token
        for number in attempts(_MOST_ATTEMPTS):
            try:
                with self.found.folder.lock():
                    attempt(token)
                return
            except LostRaceError:
                if not (number < _MOST_ATTEMPTS and may_retry() and self.staging.is_open()):
                    raise
            # The winner may still be deleting what this attempt moved in, so no name is reused.
            token = naming.new_token()

    def _attempt(
        self, plan: Plan, token: str, staged: Sequence[StagedShard], rejects: Sequence[Reject]
    ) -> None:
        now, appends = inspect(self.found.folder), self.options.mode == "append"
        has_changed = now.stored != self.found.stored
        if (has_changed and not appends) or not self.staging.is_open():
            raise LostRaceError(now.folder)
        if has_changed:
            self.found = now
            self.apply_mode()
            if self.skip:
                return
        manifest = manifest_after(plan, self.base, token, staged, len(rejects))
        manifest = self._as_successor(manifest, now.manifest, plan)
        files = staged_files(manifest, staged)
        if rejects:
            name = naming.rejects_name(token)
            files[name] = self.staging.location / name
            files[name].write(msgspec.json.Encoder().encode_lines(rejects))
        replacing = None if appends else [*self.found.hadoop_files, *self.found.unlisted]
        publish(now, self.staging, manifest, files, replacing)
        self.published = manifest

    def _as_successor(self, manifest: Manifest, before: Manifest | None, plan: Plan) -> Manifest:
        """The manifest with its lineage, and with the earlier versions that it keeps."""
        operation = self.options.mode if self.base or self.found.exists else "write"
        lineage = lineage_now(operation, before, manifest.rows, manifest.commits[-1].rows)
        manifest = with_lineage(manifest, replace(lineage, input=plan.origin))
        if self.base:
            return replace(manifest, keep=self.base.keep, kept=self.base.kept)
        return keeping(manifest, before, self.options.keep)

    def leave(self) -> None:
        """Keep the dataset's rows. If the run that made it died while publishing, finish for it."""
        if self.found.manifest and not self.found.sealed:
            with self.found.folder.lock(), suppress(LostRaceError):  # then the winner finishes
                now = inspect(self.found.folder)
                if now.manifest and not (now.sealed or now.unlisted):
                    self.staging.open()
                    # A new manifest also fences off any run that is still moving files in.
                    publish(now, self.staging, replace(now.manifest, token=self.staging.token), {})
        self.staging.remove()

    def may_commit(self) -> bool:
        """Whether the run has committed, or has left files in for a commit that may yet land."""
        now = inspect(self.found.folder)
        return self.staging.token in {*now.published_runs, *now.leftovers.values()}

    def was_beaten(self) -> bool:
        """Whether another run has replaced the dataset, and deleted our staging folder with it."""
        with suppress(OSError):
            now = inspect(self.found.folder)
            is_lost = not (self.skip or self.staging.token in now.published_runs)
            return now.stored != self.found.stored and is_lost and not self.staging.is_open()
        return False
