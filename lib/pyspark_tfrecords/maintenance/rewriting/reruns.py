"""Finishing a rewrite that was interrupted, so that `price * 2 AS price` is never applied twice.

A run leaves a marker before it publishes, named after itself and a hash of its filter and
selection, and deletes that as its last act.
"""

import hashlib

from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.storage.location import Location


class Reruns:
    def __init__(self, root: Location, options: RewriteOptions) -> None:
        digest = hashlib.sha256(repr((options.where, options.select)).encode()).hexdigest()[:8]
        self._root, self._options, self._prefix = root, options, f"_rewriting-{digest}-"
        self._markers = [name for name, _ in root.entries() if name.startswith(self._prefix)]

    def has_done(self, manifest: Manifest | None) -> bool:
        """Whether an interrupted run has applied the same filter and selection to the partition."""
        commits = manifest.commits if manifest else ()
        # A filter alone is applied again where rows have been appended since.
        recent = commits if self._options.select else commits[-1:]
        return any(f"{self._prefix}{commit.run_token}" in self._markers for commit in recent)

    def declare(self, run: str) -> None:
        if self._options.where or self._options.select:
            self._markers.append(self._prefix + run)
            (marker := self._root / self._markers[-1]).write(b"")
            marker.sync()
            self._root.sync()

    def withdraw(self) -> None:
        self._root.delete(self._markers)
