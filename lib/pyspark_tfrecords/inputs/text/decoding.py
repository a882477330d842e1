"""A text file as a stream of UTF-8 bytes, whatever its compression and encoding."""

import bz2
import codecs
import lzma
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from isal import igzip, isal_zlib

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.storage.location import Location, is_storage_fault

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|lz4)$")

CHUNK_BYTES = 2 << 20
MAX_LINE_BYTES = 32 << 20
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 8

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": igzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}


def not_text(place: object, encoding: str) -> DataError:
    return DataError(
        f"{place} holds bytes that are not {encoding.upper()}. Name its encoding with --encoding, "
        "such as cp1252 or utf-16."
    )


@dataclass(frozen=True)
class TextFile:
    """A text file, read as UTF-8. Positions count the bytes after decoding."""

    location: Location
    size: int  # as stored
    magic: bytes | None  # of its compression
    encoding: str
    start: int = 0  # of the first row
    first_line: int = 1  # the number of the line at `start`

    @property
    def is_seekable(self) -> bool:
        return self.magic is None and self.encoding == "utf-8"

    def chunks(self, start: int, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        if self.is_seekable:
            yield from self.location.chunks(start, size=size)
            return
        for chunk in self._decoded(size):
            if start < len(chunk):
                yield chunk[start:]
            start = max(start - len(chunk), 0)

    def _decoded(self, size: int) -> Iterator[bytes]:
        try:
            with self.location.open() as stored:
                file = _OPENERS[self.magic](stored) if self.magic else stored
                chunks = iter(lambda: file.read(size), b"")
                if self.encoding != "utf-8":
                    chunks = (text.encode() for text in codecs.iterdecode(chunks, self.encoding))
                yield from chunks
        except UnicodeError:
            raise not_text(self.location, self.encoding) from None
        except (OSError, EOFError, lzma.LZMAError, isal_zlib.error) as error:  # type: ignore[misc]
            if is_storage_fault(error):
                raise
            raise DataError(f"{self.location} does not decompress: {error}. Replace it.") from None

    def head(self, limit: int = _HEAD_BYTES) -> bytes:
        """The first lines, whole unless they pass `limit` bytes: enough to tell the format by."""
        chunks: list[bytes] = []
        size = line_feeds = returns = 0
        for chunk in self.chunks(self.start, _HEAD_BYTES):
            if max(line_feeds, returns) >= _HEAD_LINES or size > limit:
                head = b"".join(chunks)
                return head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or None]
            chunks.append(chunk)
            size += len(chunk)
            line_feeds, returns = line_feeds + chunk.count(b"\n"), returns + chunk.count(b"\r")
        return b"".join(chunks)


def open_text(location: Location, size: int, encoding: str) -> TextFile:
    first = location.read(16)
    magic = next((magic for magic in _OPENERS if first.startswith(magic)), None)
    file = TextFile(location, size, magic, encoding)
    if not file.is_seekable:
        first = next(file.chunks(0, 16), b"")
    return TextFile(location, size, magic, encoding, 3 * first.startswith(codecs.BOM_UTF8))


def extension_of(file: Location) -> str:
    """The file's extension in lower case, not counting that of its compression."""
    return _COMPRESSED.sub("", file.name.lower()).rpartition(".")[2]
