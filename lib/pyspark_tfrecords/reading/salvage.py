"""Reading what can still be found in damaged files, and counting what cannot."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyspark_tfrecords.codec.compression import inflate, inflate_block
from pyspark_tfrecords.codec.framing import DamagedError, Frames
from pyspark_tfrecords.codec.hashing import hash_records
from pyspark_tfrecords.codec.salvage import Gap, salvage_frames
from pyspark_tfrecords.dataset.shard_file import compression_of
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.reading.blocks import RecordRange, Run, read_runs
from pyspark_tfrecords.storage.location import Location

_STEP_BYTES = 512  # an inflater that meets damage gives nothing of the step in which it does
_TRAILER_BYTES = 8
_WINDOW_ROWS = 4096  # more records than fit into the 32 KiB that deflate can refer back to


class Loss(NamedTuple):
    file: Location
    record: int  # the first that is lost, counted from 0
    rows: int
    cause: str


def salvaged_runs(ranges: Iterable[RecordRange], lose: Callable[[Loss], None]) -> Iterator[Run]:
    """The sound records of whole blocks and files. One that has no damage is read as usual."""
    for part in ranges:
        done = 0
        try:
            for run in read_runs([part]):
                done += len(run.frames)
                yield run
        except DataError:
            if part.file.location.stat() is None:
                raise
            for frames in _Salvage(part).frames(lose):
                if done < len(frames):
                    yield Run(part.file.location, frames.slice(done, len(frames)))
                done = max(done - len(frames), 0)


class _Salvage:
    def __init__(self, part: RecordRange) -> None:
        self._part, self._file = part, part.file.location
        origin = part.file.origin
        self._compression = origin.compression if origin else compression_of(self._file) or "none"
        self._stored = self._inflated = 0  # bytes so far
        self._marks = [(1, 1)]  # some of those counts, inflated first, to tell how they compare
        self._has_failed = self._has_echoes = False  # the compressed stream
        self._gaps: list[tuple[int, Gap]] = []  # each with the sound rows before it
        self._rows = self._size = self._size_before_damage = 0  # of the sound records
        self._recent = np.empty(0, np.int64)

    def frames(self, lose: Callable[[Loss], None]) -> Iterator[Frames]:
        for found in salvage_frames(self._bytes()):
            for one in [found] if isinstance(found, Gap) else self._without_echoes(found):
                if isinstance(one, Gap):
                    self._gaps.append((self._rows, one))
                    continue
                yield replace(one, first=self._part.first + self._rows + len(self._gaps))
                self._rows, self._size = self._rows + len(one), self._size + len(one.bytes)
                self._size_before_damage += 0 if self._gaps else len(one.bytes)
        lost = 0
        for before, rows, cause in self._losses():
            lose(Loss(self._file, self._part.first + before + lost, rows, cause))
            lost += rows

    def _without_echoes(self, frames: Frames) -> Iterator[Frames | Gap]:
        """Damaged deflate data, such as zeros, can repeat earlier records with their checksums.

        So behind damage, a record that equals one just before it counts as damage too.
        """
        if self._compression == "none":
            yield frames
            return
        codes = np.concatenate([self._recent, hash_records(frames)])
        is_new = np.full(len(codes), not self._gaps)
        is_new[np.unique(codes, return_index=True)[1]] = True
        is_new, self._recent = is_new[len(self._recent) :], codes[-_WINDOW_ROWS:]
        self._has_echoes |= not is_new.all()
        cuts = [0, *(np.flatnonzero(np.diff(is_new)) + 1).tolist(), len(frames)]
        for start, stop in itertools.pairwise(cuts):
            run = frames.slice(start, stop)
            yield run if is_new[start] else Gap(len(run.bytes))

    def _bytes(self) -> Iterator[bytes]:
        start, stop = self._part.span or (0, None)
        chunks = self._file.chunks(start, None if stop == self._part.file.size else stop)
        steps = chunks if self._compression == "none" else self._steps(chunks)
        try:
            for data in (inflate_block if self._part.span else inflate)(steps, self._compression):
                self._inflated += len(data)
                yield data
        except DamagedError:
            self._has_failed = True

    def _steps(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The bytes in small steps. The trailer is one by itself, as any damage fails its check."""
        trailer = self._part.stored_bytes - _TRAILER_BYTES
        for chunk in chunks:
            cut = min(max(trailer - self._stored, 0), len(chunk))
            edges = sorted({*range(0, cut, _STEP_BYTES), cut, len(chunk)})
            for start, stop in itertools.pairwise(edges):
                yield chunk[start:stop]
                self._stored += stop - start
                if self._inflated > 1.01 * self._marks[-1][0]:
                    self._marks.append((self._inflated, self._stored))

    def _losses(self) -> Iterator[tuple[int, int, str]]:
        """For each, the sound rows before it, the rows lost, and the cause."""
        if not self._rows and self._part.rows is None:
            raise DataError(
                f"{self._file} has no sound record, so there is no telling how many it has lost. "
                "Restore it, or move it away."
            )
        per_byte, left = self._rows / max(self._size, 1), self._total_loss()
        for before, gap in self._gaps:
            rows = 1 if gap.is_one_record else max(round(gap.size * per_byte), 1)
            if left is not None:
                left -= (rows := min(rows, left))
            yield before, rows, "damaged or cut short."
        if left or (left is None and self._has_failed and not self._gaps):
            yield self._rows, left or 1, "lost to damage, or to a cut in the file."

    def _total_loss(self) -> int | None:
        """By the manifest; or by the file's size, if its gaps do not tell. Otherwise None."""
        if self._part.rows is not None:
            if self._rows > self._part.rows and self._compression != "none":
                raise DataError(f"{self._file} has more records than were written. Restore it.")
            return max(self._part.rows - self._rows, 0)
        is_left_unread = self._part.stored_bytes - self._stored > _TRAILER_BYTES
        if not (self._has_failed and (is_left_unread or self._has_echoes)):
            return None
        mark = bisect.bisect(self._marks, (self._size_before_damage, 0))
        inflated, stored = self._marks[min(max(mark - 1, 1), len(self._marks) - 1)]
        rows = self._part.stored_bytes * inflated / stored * self._rows / self._size
        return max(round(rows) - self._rows, 1)
