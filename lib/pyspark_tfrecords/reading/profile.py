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
from pyspark_tfrecords.reading.opening import Dataset, StoredFile
from pyspark_tfrecords.schema.features import Feature, Layout
from pyspark_tfrecords.schema.layouts import BYTE_ARRAY, flat_layout, is_named, merge_features
from pyspark_tfrecords.schema.merging import merge_layouts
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
    dataset: Dataset, options: ReadOptions, runner: Runner, *, statistics: bool = False
) -> Profile:
    raw = options.record_type == "ByteArray"
    stored = stored_layout(dataset, options.record_type, options.features)
    if dataset.is_ours:
        rows = sum(manifest.rows for manifest in dataset.manifests.values())
        return Profile(dataset, stored or _raw_layout(rows), rows)
    progress.get().stage("survey")
    task = functools.partial(_survey_files, raw, options.features, statistics)
    step = -(-len(dataset.files) // (4 * runner.slots))
    groups = [dataset.files[start : start + step] for start in range(0, len(dataset.files), step)]
    found = runner.map(task, groups)
    counts = [count for counts, _ in found for count in counts]
    files = [replace(file, rows=rows) for file, rows in zip(dataset.files, counts, strict=True)]
    seen = [features for _, features in found]
    layout = _raw_layout(sum(counts)) if raw else inferred_layout(seen, options)
    if not layout.features and not sum(counts):
        raise DataError(f"{dataset.name} holds no records, so it has no features to read.")
    return Profile(replace(dataset, files=files), layout, sum(counts))


def stored_layout(
    dataset: Dataset, record_type: RecordType | None, names: Sequence[str]
) -> Layout | None:
    """The layout that the manifests give together; None without any, or for plain bytes."""
    if record_type == "ByteArray" or not dataset.manifests:
        return None
    layout = merge_layouts(list(map(_layout_of, dataset.manifests.values())), names)
    check_record_type(dataset.name, layout.record_type, record_type)
    return layout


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
    raw: bool, names: Sequence[str], statistics: bool, files: Sequence[StoredFile]
) -> tuple[list[int], tuple[Feature, ...]]:
    counts, features = [], tuple[Feature, ...]()
    scanner = Scanner()
    for file in files:
        rows = 0
        for _, frames in read_runs(plan_ranges([file])):
            checkpoint(len(frames))
            rows += len(frames)
            try:
                with blaming(file.location):
                    seen = () if raw else survey_frames(frames, scanner, names, statistics)
                features = merge_features([features, seen], names)
            except SchemaError as error:
                raise SchemaError(f"{file.location}: {error}") from None
        counts.append(rows)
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
