"""Finishing a rewrite that was interrupted, so that `price * 2 AS price` is never applied twice.

A run leaves a marker before it publishes, named after itself and a hash of its filter and
selection. The marker lists its partitions, and stays until one run has covered them all.
"""

import hashlib
import re
from collections.abc import Collection

from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.options.maintenance import RewriteOptions
from pyspark_tfrecords.storage.location import Location

_DRAWS = re.compile(r"(?i)\b(randn?|random|randstr|uniform|uuid|shuffle|monotonically_\w+)\s*\(")


class Reruns:
    def __init__(self, root: Location, options: RewriteOptions) -> None:
        digest = hashlib.sha256(repr((options.where, options.select)).encode()).hexdigest()[:8]
        self._root, self._prefix = root, f"_rewriting-{digest}-"
        # Any other filter is safe to apply again, and may have more rows to remove by now.
        self._is_needed = bool(options.select or _DRAWS.search(options.where or ""))
        self._markers = [name for name, _ in root.entries() if name.startswith(self._prefix)]

    def version_in(self, manifest: Manifest | None) -> str | None:
        """The version in which an interrupted run has done this to the partition, if it has."""
        commits = manifest.commits if manifest else ()
        return next(
            (c.version for c in commits if f"{self._prefix}{c.run_token}" in self._markers), None
        )

    def declare(self, run: str, partitions: Collection[str]) -> None:
        if self._is_needed:
            self._markers.append(self._prefix + run)
            (marker := self._root / self._markers[-1]).write("\n".join(partitions).encode())
            marker.sync()
            self._root.sync()

    def withdraw(self, covered: Collection[str] | None) -> None:
        """Delete the markers, if they name only `covered` partitions. None stands for all."""
        stored = ((self._root / name).read_versioned() for name in self._markers)
        named = (name for one in stored if one for name in one.data.decode().splitlines())
        if covered is None or all(name in covered for name in named):
            self._root.delete(self._markers)
