"""Opening a Parquet file, and reading and checking its footer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.parquet import chunks as chunk
from pyspark_tfrecords.inputs.parquet.types import FileTypes, check_nullability, file_types
from pyspark_tfrecords.storage.location import Location, is_storage_fault
from pyspark_tfrecords.tasks import overlap_io

VALUE_BYTES = 8  # the least that a decoded value is taken to cost
_FETCHED = 512
_TAIL_BYTES = 64 << 10
_TRAILER_BYTES = 8  # the footer's size, and the magic number
_HARMLESS_BYTES = 16 << 20
_SPARKS_WRITER = "parquet-mr version"
# Other writers may be careless with what readers do not need.
_EXACT_WRITERS = (_SPARKS_WRITER, "parquet-cpp-arrow")
WITH_KEYS = "use --reader spark in a Spark that has the keys"


class EncryptedError(DataError):
    """What is wanted of a file needs keys, which only Spark's reader can be given."""


@dataclass(frozen=True)
class Footer:
    """A file's metadata. Each array has a row for each row group and a column for each leaf."""

    types: FileTypes
    group_rows: list[int]
    encrypted: NDArray[np.bool_]
    num_values: NDArray[np.int64]
    decoded_bytes: NDArray[np.int64]
    # Strings that may be far larger than `decoded_bytes` says, and how they are encoded; else 0.
    unsized: NDArray[np.int64]


def open_parquet(handle: Any, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        handle,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # or dates past 2262 wrap around
        pre_buffer=False,  # this and the small buffer keep memory flat
        buffer_size=1 << 20,
        **options,
    )


@contextmanager
def blaming(file: Location) -> Iterator[None]:
    """Turn a failure to decode `file` into a DataError that names it."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        if is_storage_fault(error) or isinstance(error, MemoryError):
            raise
        cause = str(error).strip().rstrip(".")
        if isinstance(error, UnicodeDecodeError):
            cause = f"the text {error.object[:100]!r} in its footer is not UTF-8"
        problem = f"{file} is not a sound Parquet file: {cause}. Replace or remove it."
        raise DataError(problem) from None


def read_footers(files: Sequence[Location]) -> Iterator[Footer]:
    """Fetch footers in threads, but parse them in this one: threads would fight over the GIL."""
    for some in (files[start : start + _FETCHED] for start in range(0, len(files), _FETCHED)):
        yield from map(_parse, some, overlap_io(_footer_bytes, some))


def _parse(file: Location, footer: bytes) -> Footer:
    with blaming(file):
        parquet = open_parquet(pa.BufferReader(footer))
        metadata, notes = parquet.metadata, parquet.metadata.metadata or {}
        types = file_types(schema := parquet.schema_arrow, notes)
        rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        chunks = chunk.read_chunks(footer, len(rows), len(types.owners))
        encrypted, values = chunks[..., chunk.ENCRYPTED] > 0, chunks[..., chunk.NUM_VALUES]
        too_few = (values < np.array(rows)[:, None]) & ~encrypted
        if sum(rows) != metadata.num_rows or min(rows, default=0) < 0 or too_few.any():
            raise ValueError("the row counts in its footer disagree")
        if metadata.created_by.startswith(_EXACT_WRITERS):
            _cross_check(footer, parquet, chunks)
        if metadata.created_by.startswith(_SPARKS_WRITER):
            check_nullability(schema, notes)
        decoded = _decoded_bytes(chunks, parquet.schema)
    return Footer(types, rows, encrypted, values.copy(), decoded, _unsized(chunks))


def _cross_check(footer: bytes, parquet: pq.ParquetFile, chunks: NDArray[np.int64]) -> None:
    """Check the names and codecs that a footer states twice, since it has no checksum."""
    for positions in chunks[:1, :, chunk.PATH_AT].tolist():
        for at, path in zip(positions, parquet.reader.column_paths, strict=True):
            if at and not chunk.has_path(footer, at, path):
                raise ValueError(f'its footer has two names for the column "{".".join(path)}"')
    plain = chunks[(chunks[..., chunk.CODEC] == 0) & (chunks[..., chunk.ENCRYPTED] == 0)]
    if (plain[:, chunk.COMPRESSED_BYTES] != plain[:, chunk.UNCOMPRESSED_BYTES]).any():
        raise ValueError("its footer names no codec for a compressed column")


def _footer_bytes(file: Location) -> bytes:
    """The footer and the trailer after it."""
    with blaming(file), file.open() as handle:
        size = handle.size()
        tail: bytes = handle.read_at(min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
        if tail.endswith(b"PARE"):
            raise EncryptedError(f"{file} is encrypted. Decrypt it, or {WITH_KEYS}.")
        length = int.from_bytes(tail[-_TRAILER_BYTES:-4], "little") + _TRAILER_BYTES
        if not tail.endswith(b"PAR1") or length > size:
            raise ValueError("it does not end with a footer, so it may have been cut short")
        return tail[-length:] if length <= len(tail) else handle.read_at(length, size - length)


def _decoded_bytes(chunks: NDArray[np.int64], schema: Any) -> NDArray[np.int64]:
    widths = np.full(chunks.shape[1], VALUE_BYTES)
    is_fixed = chunks[..., chunk.PHYSICAL_TYPE] == chunk.FIXED_LEN_BYTE_ARRAY
    for leaf in np.flatnonzero(is_fixed.any(axis=0)):
        widths[leaf] = max(schema.column(leaf).length, VALUE_BYTES)
    stated = chunks[..., [chunk.UNCOMPRESSED_BYTES, chunk.STRING_BYTES]].max(axis=2)
    return np.asarray(np.maximum(stated, chunks[..., chunk.NUM_VALUES] * widths))


def _unsized(chunks: NDArray[np.int64]) -> NDArray[np.int64]:
    is_string = chunks[..., chunk.PHYSICAL_TYPE] == chunk.BYTE_ARRAY
    # No string is longer than its chunk.
    at_most = chunks[..., chunk.NUM_VALUES] * chunks[..., chunk.UNCOMPRESSED_BYTES].astype(float)
    encodings = chunks[..., chunk.ENCODINGS]
    # Of strings that share prefixes, Arrow's writer counts only what is not shared.
    unstated = (chunks[..., chunk.STRING_BYTES] == 0) | (encodings & chunk.PREFIX_ENCODING > 0)
    repeating = encodings & (chunk.DICTIONARY_ENCODINGS | chunk.PREFIX_ENCODING)
    return np.where(is_string & unstated & (at_most > _HARMLESS_BYTES), repeating, 0)
