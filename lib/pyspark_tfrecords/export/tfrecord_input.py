"""TFRecord files, ours or anyone's, as the input of an export."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.inputs.text.ddl import parse_ddl
from pyspark_tfrecords.inputs.tfrecords import source_of, typed_layout
from pyspark_tfrecords.options.inputs import InputOptions, TFRecordOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.opening import MixedSplitsError, open_dataset
from pyspark_tfrecords.reading.profile import profile
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.spark.cluster import Cluster
from pyspark_tfrecords.storage.listing import File


def open_tfrecords(
    paths: Sequence[str],
    options: InputOptions,
    writing: WriteOptions,
    selection: Selection,
    stored: Sequence[Column],
    cluster: Cluster,
) -> tuple[Source, list[File]]:
    """The rows, with the columns that `selection` and the filter may use, and their files."""
    own = options.for_reader(TFRecordOptions, "TFRecord")
    is_whole = not (options.select or options.sql)
    is_raw = is_whole and writing.record_type == "ByteArray"
    reading = ReadOptions(
        split=own.split,
        partitions=options.partitions,
        record_type=own.record_type or ("ByteArray" if is_raw else None),
    )
    try:
        dataset = open_dataset(paths, reading, cluster.locate, one_split=True)
    except MixedSplitsError as error:
        name, splits = error.args
        raise UsageError(
            f"{name} is split into {', '.join(splits)}. Read one with --input-option "
            f"split={splits[0]}, or mix them with --input-option split={','.join(splits)}."
        ) from None
    dataset = replace(dataset, folders=dataset.folders.like(stored))
    found = profile(dataset, reading, cluster.verifier(), salvage=bool(writing.max_bad_rows))
    if is_whole and found.layout.record_type == "ByteArray" and not is_raw:
        raise UsageError(
            f"{dataset.name} holds ByteArray records. Copy them with --record-type ByteArray, or "
            "make them a feature with --select byteArray."
        )
    layout = typed_layout(dataset, found.layout, parse_ddl(own.input_schema), stored)
    names = [column.name for column in (*layout.columns, *dataset.folders.columns)]
    used = selection.may_use(names, options.where) if selection.items else []
    source = source_of(dataset, layout, used, is_stated=bool(own.input_schema))
    return replace(source, notes=dataset.notes), [
        (file.location, file.size) for file in dataset.files
    ]
