"""Text files as a source of rows: the second pass, over the segments that the survey found."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import MAX_PARTS_PER_STREAM, Part, Source, share_out
from pyspark_tfrecords.inputs.text.decoding import TextFile
from pyspark_tfrecords.inputs.text.rows import LineError, Segment, SplitterFor, TextRows, place_of
from pyspark_tfrecords.jit.kernels import Ints
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.storage.folder_columns import FolderColumns
from pyspark_tfrecords.tasks import Runner
from pyspark_tfrecords.writing.rejects import Rejects

_MOST_CELLS = 1 << 23

Parser = Callable[[TextRows, Rejects], tuple[pa.RecordBatch, Ints]]  # with each row's line


@dataclass(frozen=True)
class TextInput:
    """What the reader of each format is given."""

    files: Sequence[TextFile]
    folders: FolderColumns
    stored: Mapping[str, Column]  # the output's columns so far, by name
    required: Sequence[str]  # those of them that are added, as nulls, if the input lacks them
    selection: Selection
    runner: Runner

    def picks(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """The files' columns that are wanted, with the names that they will be written under."""
        taken = set(map(str.lower, names))
        more = [c.name for c in self.folders.columns if c.name.lower() not in taken]
        picks = self.selection.resolve_names([*names, *more]) or ()
        return [pick for pick in picks if pick[0] not in more] or [(n, n) for n in names]


def text_source(
    text: TextInput,
    columns: Sequence[Column],
    segments: Sequence[Segment],
    splitter: SplitterFor,
    parse: Parser,
    notes: Sequence[str] = (),
) -> Source:
    folders = text.folders.without(columns)
    columns = (*columns, *folders.columns)
    # Short rows with many possible keys would otherwise make a vast table of nulls.
    step = max(_MOST_CELLS // max(sum(1 for column in columns for _ in column.walk()), 1), 1)

    def cut(parts: int) -> list[Part]:
        runs = share_out([segment.rows for segment in segments], parts, lambda _: True)
        spans = ([(segments[item], start, stop) for item, start, stop in run] for run in runs)
        return [functools.partial(_read, splitter, parse, folders, step, run) for run in spans]

    size = sum(segment.end - segment.start for segment in segments)
    return Source(tuple(columns), size, max(1, len(segments) * MAX_PARTS_PER_STREAM), cut, notes)


def _read(
    splitter: SplitterFor,
    parse: Parser,
    folders: FolderColumns,
    step: int,
    run: list[tuple[Segment, int, int]],
    rejects: Rejects,
) -> Iterator[pa.RecordBatch]:
    for surveyed, start, stop in run:
        segment = replace(surveyed)
        try:
            for rows in segment.read(splitter(segment.file)):
                first = segment.rows - len(rows)
                for at in range(max(start - first, 0), min(stop - first, len(rows)), step):
                    some = rows.take(slice(at, min(at + step, stop - first)))
                    batch, lines = parse(some, rejects)
                    places = functools.partial(place_of, segment.file, lines.copy())
                    rejects.came_from(len(lines), places)
                    yield folders.add_to(batch, segment.file.location)
                if segment.rows >= stop and stop < surveyed.rows:
                    break
            else:
                if (segment.rows, segment.end) != (surveyed.rows, surveyed.end):
                    raise LineError(0, None)
        except LineError:
            raise DataError(
                f"{segment.file.location} changed while it was read. Export it when it is whole."
            ) from None
