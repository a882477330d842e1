"""Reading the frames of a shard, whole or by block."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark_tfrecords.codec.compression import detect, inflate
from pyspark_tfrecords.codec.framing import (
    HEADER,
    DamagedError,
    Frames,
    split_frames,
    starts_with_frame,
)
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.storage.location import Location

PROBE_BYTES = 2048
NOT_TFRECORD = "it starts with neither a TFRecord nor a gzip or zlib header"


def located(error: DamagedError, file: Location) -> DataError:
    place = f"{file}" if error.record is None else f"{file}, record {error.record}"
    return DataError(f"{place}: {error.cause}. {error.remedy}")


@contextmanager
def blaming(file: Location) -> Iterator[None]:
    """Put the file's name on damage found inside."""
    try:
        yield
    except DamagedError as error:
        raise located(error, file) from None


def compression_of(location: Location) -> Compression | None:
    head = location.read(HEADER)
    return detect(head) if head else "none"


def read_file(location: Location, at_once: int = 0) -> Iterator[Frames]:
    """All frames of a file, whose compression is found from its bytes."""
    chunks = location.chunks()
    head = next(chunks, b"")
    if (compression := detect(head) if head else "none") is None:
        raise DamagedError(NOT_TFRECORD)
    yield from split_frames(inflate(itertools.chain([head], chunks), compression), 0, at_once)


def is_start_of_tfrecords(head: bytes) -> bool:
    """Whether a file that begins with these `PROBE_BYTES` begins with a record's header."""
    with suppress(DamagedError):
        if compression := detect(head):
            return starts_with_frame(next(filter(None, inflate([head], compression)), b""))
    return False


def looks_like_tfrecords(location: Location) -> bool:
    """Whether the file is empty or begins with a sound record."""
    try:
        next(read_file(location), None)
    except DamagedError as error:
        return bool(error.record)
    return True
