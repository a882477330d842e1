"""gzip and zlib streams that can also be read from the middle.

After a full flush, deflate data refers to nothing before it and starts on a byte boundary, so each
block between two flushes inflates by itself.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from isal import igzip_lib, isal_zlib
from zlib_ng import zlib_ng

from pyspark_tfrecords.codec.framing import DamagedError, starts_with_frame
from pyspark_tfrecords.options.output import Compression, Level

BLOCK_BYTES = 8 << 20

CHUNK_BYTES = 1 << 20
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INFLATE_FLAGS = {"gzip": igzip_lib.DECOMP_GZIP, "zlib": igzip_lib.DECOMP_ZLIB}
_LEVELS: dict[Level, tuple[Any, dict[str, int]]] = {
    "fast": (isal_zlib, {"level": 2}),
    # The first level at which zlib-ng is as tight as the jars' zlib.
    "small": (zlib_ng, {"level": 7, "memLevel": 9}),
}


class BadStreamError(DamagedError):
    """The damage is in the compressed stream and not in the records inside it."""


class Compressor:
    """Compresses a shard as one gzip member: TensorFlow up to 2.4 stops after the first."""

    def __init__(self, compression: Compression, level: Level) -> None:
        self._stream: Any = None
        if compression != "none":
            self._library, settings = _LEVELS[level]
            self._stream = self._library.compressobj(wbits=_WINDOW_BITS[compression], **settings)

    def compress(self, data: Any) -> Any:
        return self._stream.compress(data) if self._stream else data

    def end_block(self) -> bytes:
        return self._stream.flush(self._library.Z_FULL_FLUSH) if self._stream else b""

    def finish(self) -> bytes:
        return self._stream.flush() if self._stream else b""


def detect(head: bytes) -> Compression | None:
    """The compression of a file that starts with these bytes, or None if it is no TFRecord."""
    # Plain is tried first: a record of 35,615 bytes begins with gzip's magic number.
    if starts_with_frame(head):
        return "none"
    if head[:3] == b"\x1f\x8b\x08":
        return "gzip"
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return None


def inflate(
    chunks: Iterable[bytes], compression: Compression, *, one_member: bool = False
) -> Iterator[bytes]:
    """Inflate a whole file in bounded pieces, checking each member's trailer."""
    if compression == "none":
        yield from chunks
        return
    inflater = igzip_lib.IgzipDecompressor(_INFLATE_FLAGS[compression])
    for chunk in chunks:
        while chunk:
            if inflater.eof:
                if one_member or compression == "zlib":
                    raise BadStreamError(f"more bytes follow the end of the {compression} stream")
                inflater = igzip_lib.IgzipDecompressor(_INFLATE_FLAGS[compression])
            yield from _drain(inflater, chunk, compression)
            chunk = inflater.unused_data if inflater.eof else b""
    if not inflater.eof:
        raise BadStreamError(f"the {compression} stream stops before its trailer; the file is cut")


def inflate_block(chunks: Iterable[bytes], compression: Compression) -> Iterator[bytes]:
    """Inflate what lies between two flushes."""
    if compression == "none":
        yield from chunks
        return
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
    for chunk in chunks:
        if not inflater.eof:
            yield from _drain(inflater, chunk, compression)


def _drain(inflater: Any, chunk: bytes, compression: Compression) -> Iterator[bytes]:
    try:
        while True:
            data = inflater.decompress(chunk, CHUNK_BYTES)
            yield data
            if inflater.eof or (inflater.needs_input and len(data) < CHUNK_BYTES):
                return
            chunk = b""
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise BadStreamError(f"the {compression} stream is corrupt ({error})") from None
