"""Writing one converted file, and reading it back to see that it holds what was written."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from pyspark_tfrecords.codec.arrow.arrays import numbers, validity
from pyspark_tfrecords.codec.arrow.convert import strings
from pyspark_tfrecords.codec.arrow.flatten import as_list
from pyspark_tfrecords.conversion.json_text import json_lines
from pyspark_tfrecords.errors import InfrastructureError
from pyspark_tfrecords.inputs.parquet.types import SPARK_SCHEMA
from pyspark_tfrecords.schema.columns import VECTORS, Column
from pyspark_tfrecords.schema.spark_types import as_spark_holds, columns_to_spark
from pyspark_tfrecords.storage.location import Location, Stream, writing_to
from pyspark_tfrecords.tasks import checkpoint


def write_parquet(
    file: Location, batches: Iterable[pa.RecordBatch], columns: Sequence[Column]
) -> int:
    """Write a row group for each batch, of which there is at least one. Returns the rows."""
    digests, rows, writer = [], 0, None
    with writing_to(file) as stream:
        try:
            for batch in batches:
                writer = writer or pq.ParquetWriter(
                    _Sink(stream),
                    batch.schema.with_metadata(_notes(columns)),
                    write_page_checksum=True,
                )
                if batch.num_rows:
                    writer.write_batch(batch, row_group_size=batch.num_rows)
                    digests.append(_digest(batch.columns))
                    rows += batch.num_rows
        finally:
            if writer:
                writer.close()
    with file.open() as handle:
        stored = pq.ParquetFile(handle, page_checksum_verification=True)
        _check(file, digests == list(_row_group_digests(stored)))
    return rows


def _notes(columns: Sequence[Column]) -> dict[bytes, str]:
    """Only Spark's own schema in the footer tells it that a struct is a vector."""
    if not any(part.type in VECTORS for column in columns for part in column.walk()):
        return {}
    return {SPARK_SCHEMA: json.dumps(columns_to_spark(list(map(as_spark_holds, columns))))}


class _Sink(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(data)
        return len(data)


def _row_group_digests(stored: pq.ParquetFile) -> Iterator[str]:
    for number in range(stored.num_row_groups):
        checkpoint()
        table = stored.read_row_group(number, use_threads=False)
        yield _digest(
            [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        )


def _digest(arrays: Iterable[pa.Array]) -> str:
    digest = xxhash.xxh3_64()
    for part in (part for array in arrays for part in _parts(array)):
        digest.update(part.data)
    return digest.hexdigest()


def _parts(array: pa.Array) -> Iterator[Any]:
    """Arrays that hold all of the values, and nothing of how Arrow has laid them out."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else as_list(array)
    if array.null_count:
        yield validity(array)
        array = array.drop_null()
    if isinstance(array, pa.StructArray):
        yield from (part for field in array.flatten() for part in _parts(field))
    elif array.type.num_fields:
        yield numbers(pc.list_value_length(array))
        yield from _parts(array.flatten())
    elif array.type in (pa.string(), pa.binary()):
        yield from strings(array)
    elif pa.types.is_boolean(array.type):
        yield numbers(array.cast(pa.uint8()))
    elif len(array):
        yield numbers(array, ("u1", (array.type.bit_width // 8,)))


def write_jsonl(
    file: Location, batches: Iterable[pa.RecordBatch], columns: Sequence[Column]
) -> int:
    """Write a line for each row. Returns the rows."""
    written, sizes, rows = xxhash.xxh3_64(), [], 0
    with writing_to(file) as stream:
        for batch in (batch for batch in batches if batch.num_rows):
            stream.write(text := json_lines(batch).data)
            written.update(text)
            sizes.append(len(text))
            rows += batch.num_rows
    read, lines, decoder = xxhash.xxh3_64(), 0, msgspec.json.Decoder(msgspec.Raw)
    with file.open() as handle, suppress(msgspec.DecodeError):
        for size in sizes:
            checkpoint()
            read.update(text := handle.read(size))
            lines += len(decoder.decode_lines(text))
        read.update(handle.read(1))
    _check(file, (read.digest(), lines) == (written.digest(), rows))
    return rows


def _check(file: Location, is_as_written: bool) -> None:
    if not is_as_written:
        raise InfrastructureError(
            f"{file} does not hold what was written to it. Nothing was published. Try again."
        )
