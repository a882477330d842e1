"""One dataset's folder, and what a run is to do with it."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.publish import Staging, publish
from pyspark_tfrecords.export import modes
from pyspark_tfrecords.options.output import WriteOptions


@dataclass(frozen=True)
class Target:
    """One dataset's folder, as a run found it."""

    found: Contents
    staging: Staging
    skip: str | None  # why the run leaves it as it is
    base: Manifest | None  # the dataset that the run adds to

    @classmethod
    def note(cls, folder: Location, token: str, options: WriteOptions) -> "Target":
        found = inspect(folder)
        skip = modes.reason_to_skip(found, options)
        base = None if skip else modes.base_manifest(found, options)
        if options.mode == "append":
            found.litter.clear()  # it may be a running job's, and appending deletes nothing
        return cls(found, Staging(folder, token), skip, base)

    def leave(self) -> None:
        """If the run that made the dataset died while publishing, finish for it.

        Publishing the same dataset again also fences off any run that is still moving files in.
        """
        found = self.found
        if found.manifest and not found.sealed and not found.unlisted:
            self.staging.open()
            publish(found, self.staging, replace(found.manifest, token=self.staging.token), {})
        else:
            self.staging.remove()

    def was_beaten(self) -> bool:
        """The winner deletes our staging folder, which makes tasks and checks fail in many ways."""
        with suppress(OSError):
            now = inspect(self.found.folder)
            ours = now.manifest is not None and now.manifest.token == self.staging.token
            return now.stored != self.found.stored and not ours and not self.staging.is_open()
        return False
