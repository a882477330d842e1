"""Reading what can still be found in damaged files, and counting what cannot."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pyspark_tfrecords.codec.compression import inflate, inflate_block
from pyspark_tfrecords.codec.framing import DamagedError, Frames, Gap, salvage_frames
from pyspark_tfrecords.dataset.shard_file import compression_of
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.reading.blocks import RecordRange, Run, read_runs
from pyspark_tfrecords.storage.location import Location

_STEP_BYTES = 512  # an inflater that meets damage gives nothing of the step in which it does
_TRAILER_BYTES = 8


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
        self._stored = self._inflated = 0  # bytes so far
        self._has_failed = False  # the compressed stream

    def frames(self, lose: Callable[[Loss], None]) -> Iterator[Frames]:
        gaps, rows, size = list[tuple[int, Gap]](), 0, 0
        for found in salvage_frames(self._bytes()):
            if isinstance(found, Gap):
                gaps.append((self._part.first + rows + len(gaps), found))
            else:
                yield replace(found, first=self._part.first + rows + len(gaps))
                rows, size = rows + len(found), size + len(found.bytes)
        for loss in self._losses(gaps, rows, size):
            lose(loss)

    def _bytes(self) -> Iterator[bytes]:
        origin = self._part.file.origin
        compression = origin.compression if origin else compression_of(self._file) or "none"
        chunks = self._file.chunks(*self._part.span or ())
        try:
            steps = chunks if compression == "none" else self._steps(chunks)
            for data in (inflate_block if origin else inflate)(steps, compression):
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

    def _losses(self, gaps: list[tuple[int, Gap]], rows: int, size: int) -> Iterator[Loss]:
        part, end = self._part, self._part.first + rows + len(gaps)
        if part.rows is not None:  # a manifest has counted them
            yield Loss(
                self._file, gaps[0][0] if gaps else end, max(part.rows - rows, 0), "damaged."
            )
            return
        if not rows:
            raise DataError(
                f"{self._file} has no sound record, so there is no telling how many it has lost. "
                "Restore it, or move it away."
            )
        for record, gap in gaps:
            count = 1 if gap.is_one_record else max(round(gap.size * rows / size), 1)
            guess = "" if gap.is_one_record else ", in a stretch whose records were estimated"
            yield Loss(self._file, record, count, f"damaged or cut short{guess}.")
        unread = part.stored_bytes - self._stored if self._has_failed else 0
        if unread > _TRAILER_BYTES:
            count = max(round(unread * self._inflated / max(self._stored, 1) * rows / size), 1)
            cause = "behind damage to the compressed stream, where records were estimated."
            yield Loss(self._file, end, count, cause)
        elif self._has_failed and not gaps:
            yield Loss(self._file, end, 1, "the file's end is damaged, or more has followed it.")
