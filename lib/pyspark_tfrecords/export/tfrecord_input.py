"""TFRecord files, ours or anyone's, as the input of an export."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.inputs.tfrecord_types import typed_records
from pyspark_tfrecords.inputs.tfrecords import source_of
from pyspark_tfrecords.options.inputs import InputOptions, TFRecordOptions
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.opening import MixedSplitsError, open_dataset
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
    folders = dataset.folders.like(stored)
    if is_raw:  # such a record has room for nothing else
        routed = {name.lower() for name in (*writing.partition_by, *writing.split_by)}
        folders = folders.without_names(
            c.name for c in folders.columns if c.name.lower() not in routed
        )
    dataset, words = replace(dataset, folders=folders), selection.words(options.where)
    found, layout = typed_records(
        dataset,
        reading,
        own.input_schema,
        words,
        cluster.verifier(),
        stored=stored,
        salvage=bool(writing.max_bad_rows),
    )
    if is_whole and found.layout.record_type == "ByteArray" and not is_raw:
        raise UsageError(
            f"{dataset.name} holds ByteArray records. Copy them with --record-type ByteArray, or "
            "make them a feature with --select byteArray."
        )
    names = [column.name for column in (*layout.columns, *dataset.folders.columns)]
    used = selection.may_use(names, options.where) if selection.items else []
    source = source_of(dataset, layout, used, is_stated=bool(own.input_schema))
    files = [(file.location, file.size) for file in dataset.files]
    return replace(source, notes=dataset.notes), files
