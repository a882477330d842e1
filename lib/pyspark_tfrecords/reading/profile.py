"""A dataset's features and row count: from its manifests, or else from every one of its records."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from pyspark_tfrecords.codec.decode import Decoder
from pyspark_tfrecords.codec.framing import Frames
from pyspark_tfrecords.codec.profiler import ValueProfiler
from pyspark_tfrecords.codec.scanner import Scanner
from pyspark_tfrecords.codec.survey import Survey
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.dataset.shard_file import blaming
from pyspark_tfrecords.errors import DataError, SchemaError, UsageError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.reading.blocks import plan_ranges, read_runs
from pyspark_tfrecords.reading.salvage import salvaged_runs
from pyspark_tfrecords.reading.stored import Dataset, StoredFile
from pyspark_tfrecords.schema.columns import Column
from pyspark_tfrecords.schema.features import Feature, Layout
from pyspark_tfrecords.schema.layouts import (
    BYTE_ARRAY,
    flat_layout,
    is_named,
    layout_of,
    merge_features,
)
from pyspark_tfrecords.schema.merging import check_stated, merge_layouts
from pyspark_tfrecords.tasks import Runner, checkpoint, progress


@dataclass(frozen=True)
class Profile:
    dataset: Dataset  # with the rows of every file
    layout: Layout  # with what was observed
    observed_rows: int  # what those observations are of: all splits, where there are several

    @property
    def rows(self) -> int:
        return sum(file.rows or 0 for file in self.dataset.files)


def profile(
    dataset: Dataset,
    options: ReadOptions,
    runner: Runner,
    *,
    statistics: bool = False,
    salvage: bool = False,
) -> Profile:
    """With `salvage`, damaged records are passed over, for whoever reads them next to count."""
    raw = options.record_type == "ByteArray"
    stored = stored_layout(dataset, options.record_type, options.features)
    if dataset.is_ours:
        rows = sum(manifest.rows for manifest in dataset.manifests.values())
        return Profile(dataset, stored or _raw_layout(rows), rows)
    progress.get().stage("survey")
    files, seen = _survey(dataset.files, runner, raw, options.features, statistics, salvage)
    rows = sum(file.rows or 0 for file in files)
    layout = _raw_layout(rows) if raw else inferred_layout(seen, options)
    if not layout.features and not rows:
        raise DataError(f"{dataset.name} holds no records, so it has no features to read.")
    return Profile(replace(dataset, files=files), layout, rows)


def counted(files: Sequence[StoredFile], runner: Runner) -> list[StoredFile]:
    """The files with their row counts. Those that have none yet are scanned."""
    found = iter(_survey([file for file in files if file.rows is None], runner, True)[0])
    return [next(found) if file.rows is None else file for file in files]


def _survey(
    files: Sequence[StoredFile],
    runner: Runner,
    raw: bool,
    names: Sequence[str] = (),
    statistics: bool = False,
    salvage: bool = False,
) -> tuple[list[StoredFile], list[tuple[Feature, ...]]]:
    step = max(-(-len(files) // (4 * runner.slots)), 1)
    groups = [files[start : start + step] for start in range(0, len(files), step)]
    found = runner.map(functools.partial(_survey_files, raw, names, statistics, salvage), groups)
    counts = zip(files, (count for counts, _ in found for count in counts), strict=True)
    measured = [replace(file, rows=rows, inflated_size=size) for file, (rows, size) in counts]
    return measured, [features for _, features in found]


def stored_layout(
    dataset: Dataset, record_type: RecordType | None, names: Sequence[str]
) -> Layout | None:
    """The layout that the manifests give together; None without any, or for plain bytes."""
    if record_type == "ByteArray" or not dataset.manifests:
        return None
    layout = merge_layouts(list(map(_layout_of, dataset.manifests.values())), names)
    check_record_type(dataset.name, layout.record_type, record_type)
    return layout


def stated_layout(
    dataset: Dataset, schema: Sequence[Column], record_type: RecordType | None, names: Sequence[str]
) -> Layout:
    """The layout of the columns that a reader states, for which nothing is scanned."""
    in_folders = {column.name for column in dataset.folders.columns}
    columns = [column for column in schema if column.name not in in_folders]
    if (stored := stored_layout(dataset, record_type, names)) is None:
        return layout_of(columns, record_type)
    if stored.record_type == "ByteArray":
        return layout_of(columns, "ByteArray")
    check_stated([column for column in columns if column.name in names], stored)
    # Spark's schema cannot say that a vector was written sparse; the manifest does.
    sparse = {column.name: column for column in stored.columns if column.sparse}
    layout = layout_of([sparse.get(column.name, column) for column in columns], record_type)
    # The names of its features depend on the other columns that it was written with.
    written = {f.column: f for f in stored.features if f.column[0] in sparse}
    return replace(layout, features=tuple(written.get(f.column, f) for f in layout.features))


def _layout_of(manifest: Manifest) -> Layout:
    """The manifest's layout, without the borrowed counts of a partition that is being deleted."""
    if manifest.shards:
        return manifest.layout
    unseen = (Feature(f.name, f.kind, f.shape, f.column) for f in manifest.features)
    return replace(manifest.layout, features=tuple(unseen))


def check_record_type(name: str, stored: RecordType, asked: RecordType | None) -> None:
    """Refuse to read the records at `name` as what they are not. Any can be read as bytes."""
    if asked not in (None, "ByteArray", stored):
        raise UsageError(f"{name} holds {stored} records, not {asked}. Leave record_type out.")


def _raw_layout(rows: int) -> Layout:
    (feature,) = BYTE_ARRAY.features
    seen = msgspec.structs.replace(feature, present=rows, min_length=1, max_length=1)
    return replace(BYTE_ARRAY, features=(seen,))


def inferred_layout(groups: Sequence[Sequence[Feature]], options: ReadOptions) -> Layout:
    """A layout for surveyed features. Only one whose length is always one is a scalar."""
    features = [
        msgspec.structs.replace(f, shape="scalar")
        if (f.shape, f.min_length, f.max_length) == ("list", 1, 1)
        else f
        for f in sorted(merge_features(groups, options.features), key=lambda feature: feature.name)
    ]
    if any(feature.shape == "sequence" for feature in features):
        check_record_type("the input", "SequenceExample", options.record_type)
        return flat_layout("SequenceExample", features)
    # A SequenceExample with no feature lists has the same bytes as an Example.
    return flat_layout(options.record_type or "Example", features)


def _survey_files(
    raw: bool, names: Sequence[str], statistics: bool, salvage: bool, files: Sequence[StoredFile]
) -> tuple[list[tuple[int, int]], tuple[Feature, ...]]:
    counts, features = [], tuple[Feature, ...]()
    scanner = Scanner()
    for file in files:
        rows = size = 0
        ranges = plan_ranges([file])
        for _, frames in salvaged_runs(ranges, lambda _: None) if salvage else read_runs(ranges):
            checkpoint(len(frames))
            rows, size = rows + len(frames), size + len(frames.bytes)
            try:
                with blaming(file.location):
                    seen = () if raw else survey_frames(frames, scanner, names, statistics)
                features = merge_features([features, seen], names)
            except SchemaError as error:
                raise SchemaError(f"{file.location}: {error}") from None
        counts.append((rows, size))
    return counts, features


def survey_frames(
    frames: Frames, scanner: Scanner, names: Sequence[str] = (), statistics: bool = False
) -> Sequence[Feature]:
    survey = Survey(scanner.keys)
    for _, cells in scanner.discover(frames):
        survey.add(cells)
    features = survey.features(names)
    if not statistics:
        return features
    wanted = [feature for feature in features if is_named(feature, names)]
    decoder, profiler = Decoder(flat_layout(survey.record_type, wanted)), ValueProfiler(wanted)
    for run in decoder.runs([frames]):
        profiler.add(decoder.decode(run))
    return [*profiler.onto(wanted), *(f for f in features if not is_named(f, names))]
