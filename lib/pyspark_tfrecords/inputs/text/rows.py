"""The rows of a range of a text file, each with its line number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyspark_tfrecords.inputs.text.decoding import MAX_LINE_BYTES, TextFile
from pyspark_tfrecords.inputs.text.lines import LINE, START, STOP, Splitter
from pyspark_tfrecords.jit.kernels import Bytes, Ints, IntTable
from pyspark_tfrecords.writing.rejects import MAX_ROW_CHARACTERS, Place, Rejects

SplitterFor = Callable[[TextFile], Splitter]

_MOST_ROWS = 1 << 15


class LineError(Exception):
    """Text that cannot be read past. Its line is known once earlier segments have been counted."""

    def __init__(self, line: int, cause: str | None) -> None:
        super().__init__(line, cause)  # no cause: the bytes are not UTF-8


@dataclass(frozen=True)
class TextRows:
    file: TextFile
    data: Bytes
    table: IntTable  # as `lines` describes, but with line numbers

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Any) -> "TextRows":
        return TextRows(self.file, self.data, np.ascontiguousarray(self.table[rows]))

    @property
    def lines(self) -> Ints:
        return self.table[:, LINE]

    @property
    def bytes(self) -> Bytes:
        return self.data[self.table[0, START] : self.table[-1, STOP]]

    def row(self, row: int) -> Bytes:
        return self.data[self.table[row, START] : self.table[row, STOP]]

    def reject(self, row: int, cause: str, rejects: Rejects) -> None:
        text = self.row(row)[: 4 * MAX_ROW_CHARACTERS].tobytes().decode(errors="backslashreplace")
        rejects.add(place_of(self.file, self.lines, row), cause, text)

    def check_utf8(self) -> None:
        try:
            str(self.bytes.data, "utf-8")
        except UnicodeDecodeError as error:
            row = np.searchsorted(self.table[:, START], self.table[0, START] + error.start, "right")
            raise LineError(int(self.lines[row - 1]), None) from None


def place_of(file: TextFile, lines: Ints, row: int) -> Place:
    return Place(str(file.location), int(lines[row]))


@dataclass
class Segment:
    """The rows that start from `start` up to `stop`. Reading them moves `end` and `lines` on."""

    file: TextFile
    start: int
    stop: int
    first_line: int = 0
    end: int = 0
    lines: int = 0
    rows: int = 0

    def read(self, split: Splitter) -> Iterator[TextRows]:
        self.end, self.lines, self.rows = self.start, 0, 0
        chunks, rest, at_end = self.file.chunks(self.start), b"", False
        while not at_end and self.end < self.stop:
            chunk = next(chunks, b"")
            data, at_end = np.frombuffer(rest + chunk, np.uint8), not chunk
            while len(data) and self.end < self.stop:
                table = np.empty((_MOST_ROWS, 4), np.int64)
                rows, used, lines = split(data, min(self.stop - self.end, len(data)), at_end, table)
                table[:rows, LINE] += self.first_line + self.lines
                self.end += used
                self.lines += lines
                self.rows += rows
                if rows:
                    yield TextRows(self.file, data, table[:rows])
                data = data[used:]
                if rows < _MOST_ROWS:
                    break
            rest = data.tobytes()
            if len(rest) > MAX_LINE_BYTES:
                cause = f"the row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                raise LineError(
                    self.lines, f"{cause}. Is a quote left open, or the format another?"
                )
        if rest and self.end < self.stop:
            raise LineError(
                self.lines, "the file ends inside this row, with a quote or bracket open."
            )
