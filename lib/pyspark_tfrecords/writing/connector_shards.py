"""Taking a file that a connector wrote as a staged shard, by reading it through."""

from pyspark_tfrecords.codec.arrow.flatten import FlatBatch
from pyspark_tfrecords.codec.compression import BLOCK_BYTES
from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.framing import fingerprint
from pyspark_tfrecords.codec.profiler import FeatureProfiler
from pyspark_tfrecords.dataset.manifest import Block, Shard
from pyspark_tfrecords.dataset.shard_file import blaming, compression_of, read_file
from pyspark_tfrecords.errors import DataError, UsageError
from pyspark_tfrecords.jit.crc32c import crc32c
from pyspark_tfrecords.options.output import HEADER_BYTES, MAX_SHARD_BYTES, Compression
from pyspark_tfrecords.schema.features import Feature, Layout
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.writing.shard_writer import StagedShard


def stage_connector_file(layout: Layout, compression: Compression, file: Location) -> StagedShard:
    if (actual := compression_of(file)) != compression:
        raise DataError(
            f"the connector was asked for {compression} and wrote {actual or 'another'}. "
            "Builds of spark-tensorflow-connector before 1.15.0 ignore the codec; use a later one."
        )
    crc = stored = 0
    for chunk in file.chunks():
        crc, stored = crc32c(chunk, crc), stored + len(chunk)
    if stored > MAX_SHARD_BYTES:
        raise UsageError("the connector wrote a shard of more than 4 GiB. Raise num_shards.")
    features, rows, size, code = read_through(layout, file)
    file.sync()
    shard = Shard(file.name, rows, stored, crc, size, (Block(HEADER_BYTES[compression], rows),))
    return StagedShard(file, shard, features, None, {}, code)


def read_through(layout: Layout, file: Location) -> tuple[tuple[Feature, ...], int, int, int]:
    """What is seen of each feature in the file; its rows, inflated size and fingerprint."""
    decoder, profiler, rows, size, code = Decoder(layout), FeatureProfiler(layout.features), 0, 0, 0
    with blaming(file):
        for frames in decoder.runs(read_file(file, BLOCK_BYTES)):
            flat = FlatBatch(decoder.decode(frames))
            profiler.add(flat.values, flat.lengths)
            rows, size = rows + len(frames), size + len(frames.bytes)
            code += fingerprint(frames)
    return profiler.features() if rows else layout.features, rows, size, code
