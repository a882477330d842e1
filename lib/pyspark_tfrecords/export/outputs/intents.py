"""Recognising the rows that an interrupted run has already published, so that a rerun adds none.

A run writes an intent before it publishes, and deletes it as its very last act. So the commits of
an intent that is still there belong to a run that nobody saw succeed.
"""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress

import msgspec

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Commit, Contract
from pyspark_tfrecords.dataset.staging import may_be_alive
from pyspark_tfrecords.errors import DataError, UsageError, abridge
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.storage.location import Location


class Intent(msgspec.Struct, frozen=True):
    runs: frozenset[str] = frozenset()  # its own token, and those of the runs that it repeats
    fingerprints: dict[str, str] = {}  # of its rows, by partition
    contract: Contract | None = None

    def commits_in(self, found: Contents) -> list[Commit]:
        commits = found.manifest.commits if found.manifest else ()
        return [commit for commit in commits if commit.run_token in self.runs]


class Intents:
    """The intents in one folder, as one run sees them."""

    def __init__(self, folder: Location, token: str, options: WriteOptions) -> None:
        self._folder, self._own = folder, folder / naming.intent_name(token)
        # Where there are no locks, a run counts as interrupted if it outlasts this one's writing.
        self._interrupted = [file for file in self._files() if not file.is_locked()]
        # Any other run is safe to repeat as it is.
        self._recognises = options.mode in ("error", "append") and not options.run_id
        self._mode = options.mode
        self._runs = {token} if self._recognises else set()
        self._fingerprints: dict[str, str] = {}
        self._settled: list[Location] = []
        self._lock = ExitStack()
        self.notes: list[str] = []

    def _files(self) -> list[Location]:
        return [self._folder / name for name, _ in self._folder.entries() if naming.is_intent(name)]

    def of_live_runs(self) -> list[Intent]:
        return [_read(file) for file in self._files() if file != self._own and may_be_alive(file)]

    def may_be_rerun(self, found: Contents) -> bool:
        """Whether an interrupted run has published in this folder."""
        return self._recognises and any(_read(f).commits_in(found) for f in self._interrupted)

    def recognise(self, found: Mapping[str, Contents], fingerprints: Mapping[str, str]) -> set[str]:
        """The partitions in which an interrupted run has published exactly this run's rows."""
        recognised: set[str] = set()
        self._fingerprints = dict(fingerprints)
        for file in self._interrupted:
            intent = _read(file)
            left = {name: commits for name in found if (commits := intent.commits_in(found[name]))}
            same = {n for n in left if any(c.fingerprint == fingerprints[n] for c in left[n])}
            if self._recognises and same:
                _check_all_alike(same, left.keys() - same)
                recognised |= same
                self._runs |= intent.runs
            elif same and same == left.keys() and self._mode == "append":
                raise UsageError(
                    f"an interrupted run with no run id has published these rows in "
                    f"{_places(found, same)}. Finish it: run this again with no run id."
                )
            elif left and self._mode != "overwrite":
                self.notes.append(
                    f"an interrupted run has published rows in {_places(found, left)}; they stay"
                )
                continue
            supersedes = self._mode == "overwrite" or intent.fingerprints == fingerprints
            if (
                supersedes or not may_be_alive(file)
            ) and intent.fingerprints.keys() <= found.keys():
                self._settled.append(file)
        return recognised

    def declare(self, contract: Contract | None = None) -> None:
        """Write this run's intent, which takes over from those that it has recognised."""
        if self._runs or contract:
            intent = Intent(frozenset(self._runs), self._fingerprints, contract)
            self._own.write_locked(msgspec.json.encode(intent), self._lock)
            self._own.sync()

    def clear_settled(self) -> None:
        """Delete the earlier intents that this run, having published, has made needless."""
        self._folder.delete([file.name for file in self._settled])

    def withdraw(self) -> None:
        with self._lock:
            self._folder.delete([self._own.name])

    def give_up(self, *, may_have_committed: bool) -> None:
        """End a run that has failed. Its intent stays if a rerun has rows to recognise."""
        with self._lock, suppress(OSError):
            if not may_have_committed and len(self._runs) < 2:
                self.withdraw()


def _read(file: Location) -> Intent:
    stored = file.read_versioned()  # in one request, since its run may delete it at any moment
    with suppress(msgspec.DecodeError):  # gone or cut short, it stands for no commit
        return msgspec.json.decode(stored.data if stored else b"", type=Intent)
    return Intent()


def _places(found: Mapping[str, Contents], names: Collection[str]) -> str:
    return abridge((name or str(found[name].folder) for name in sorted(names)), 3)


def _check_all_alike(same: set[str], different: set[str]) -> None:
    if different:
        raise DataError(
            f"an interrupted run has published this run's rows in {abridge(sorted(same), 3)}, but "
            f"other rows in {abridge(sorted(different), 3)}. Nothing was changed. If this run "
            "repeats it with changed input, export those partitions whole, with the mode "
            "overwrite. To add all of these rows even so, append with a run id."
        )
