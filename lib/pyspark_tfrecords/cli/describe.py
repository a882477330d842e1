"""`tfrecords describe`: what a dataset holds."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from pyspark_tfrecords.cli import render
from pyspark_tfrecords.dataset.shard_file import compression_of
from pyspark_tfrecords.errors import abridge
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.options.reading import ReadOptions, SpecOptions
from pyspark_tfrecords.quality.expectations import schema_text
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.reading.profile import Profile, profile
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.layouts import select
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.tasks import Threads, overlap_io
from pyspark_tfrecords.training.forms import forms_of, spec_source


class Description(msgspec.Struct, kw_only=True):
    path: str
    record_type: RecordType
    rows: int
    shards: int
    bytes: int
    compression: str
    from_manifest: bool
    splits: dict[str, int]  # rows
    partition_columns: list[str]
    partitions: int
    passed_over: list[str]  # files that are plainly no shards
    observed_rows: int  # that the features were observed in
    features: tuple[Feature, ...]
    feature_description: str | None


def show_description(
    paths: Sequence[str], options: ReadOptions, schema_path: str | None, as_json: bool
) -> None:
    dataset = open_dataset(paths, options, locate, one_split=False)
    found = _describe(profile(dataset, options, Threads(), statistics=True), options)
    if schema_path:
        locate(schema_path).write(schema_text(found.features, found.observed_rows).encode())
    render.emit(found, _text(found), as_json)


def _describe(found: Profile, options: ReadOptions) -> Description:
    dataset, layout = found.dataset, select(found.layout, options.features)
    compressions = {manifest.compression for manifest in dataset.manifests.values()}
    foreign = [file.location for file in dataset.files if not file.shard and file.size]
    compressions.update(filter(None, overlap_io(compression_of, foreign)))
    splits: Counter[str] = Counter()
    for file in (file for file in dataset.files if file.split):
        splits[file.split or ""] += file.rows or 0
    forms = forms_of(layout, found.observed_rows, SpecOptions())
    return Description(
        path=dataset.name,
        record_type=layout.record_type,
        rows=found.rows,
        shards=len(dataset.files),
        bytes=sum(file.size for file in dataset.files),
        compression=", ".join(sorted(compressions)),
        from_manifest=dataset.is_ours,
        splits=dict(splits),
        partition_columns=[column.name for column in dataset.folders.columns],
        partitions=len({tuple(row.values()) for row in dataset.folders.values.values() if row}),
        passed_over=list(map(str, dataset.passed_over)),
        observed_rows=found.observed_rows,
        features=layout.features,
        feature_description=None if layout.record_type == "ByteArray" else spec_source(forms),
    )


def _text(found: Description) -> str:
    pairs = [
        ("records", f"{found.rows:,} {found.record_type}"),
        ("shards", f"{found.shards:,}"),
        ("size", f"{render.size(found.bytes)}, compression {found.compression}"),
    ]
    if found.splits:
        pairs.append(("splits", ", ".join(f"{name} {n:,}" for name, n in found.splits.items())))
    if found.partition_columns:
        pairs.append(("folders", f"{found.partitions:,}, by {', '.join(found.partition_columns)}"))
    if found.passed_over:
        pairs.append(("not read", abridge(path.rpartition("/")[2] for path in found.passed_over)))
    if found.observed_rows != found.rows:
        pairs.append(("note", f"the table is of all {found.observed_rows:,} rows of the dataset"))
    for feature in found.features:
        if (seen := feature.statistics) and seen.counts:
            shares = (f"{value}: {count / seen.finite:.2%}" for value, count in seen.counts.items())
            pairs.append(("label", ", ".join(shares)))
        if seen and seen.finite and (feature.name, feature.kind) == ("index", "int64"):
            pairs.append(
                ("index", f"at most {seen.max:,}: an embedding needs {(seen.max or 0) + 1:,} rows")
            )
    headings = ("feature", "kind", "shape", "present", "length", "min", "max", "mean", "nan/inf")
    table = render.table(
        headings, [_row(feature, found.observed_rows) for feature in found.features]
    )
    return "\n\n".join(
        filter(None, [render.facts(found.path, pairs), table, found.feature_description])
    )


def _row(feature: Feature, rows: int) -> list[str]:
    # Rounded down, so that 100% means every row.
    present = "100%" if feature.present == rows else f"{feature.present * 1000 // rows / 10}%"
    length = "-".join(dict.fromkeys(map(str, (feature.min_length, feature.max_length))))
    numbers = [""] * 4
    if seen := feature.statistics:
        numbers = [render.number(value) for value in (seen.min, seen.max, seen.mean)]
        numbers.append(f"{seen.nan:,}/{seen.infinite:,}" if seen.nan or seen.infinite else "")
    return [render.one_line(feature.name), feature.kind, feature.shape, present, length, *numbers]
