"""A dataset's features and row count: from its manifests, or else from every one of its records."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from pyspark_tfrecords.dataset.blocks import plan_units, read_unit
from pyspark_tfrecords.dataset.catalog import Dataset, StoredFile
from pyspark_tfrecords.dataset.reader import blaming
from pyspark_tfrecords.errors import DataError, SchemaError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.options.reading import ReadOptions
from pyspark_tfrecords.records.decode import Decoder
from pyspark_tfrecords.records.features import Feature, Layout
from pyspark_tfrecords.records.framing import Frames
from pyspark_tfrecords.records.scan import Scanner
from pyspark_tfrecords.records.survey import Survey
from pyspark_tfrecords.records.tally import Summaries
from pyspark_tfrecords.records.views import BYTE_ARRAY, flat_layout, merge_features, merge_layouts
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
    if dataset.is_ours:
        manifests = dataset.manifests.values()
        rows = sum(manifest.rows for manifest in manifests)
        layout = merge_layouts([manifest.layout for manifest in manifests])
        return Profile(dataset, _raw_layout(rows) if raw else layout, rows)
    progress.get().stage("survey")
    task = functools.partial(_survey_files, raw, options.features, statistics)
    step = -(-len(dataset.files) // (4 * runner.slots))
    groups = [dataset.files[start : start + step] for start in range(0, len(dataset.files), step)]
    found = runner.map(task, groups)
    counts = [count for counts, _ in found for count in counts]
    files = [replace(file, rows=rows) for file, rows in zip(dataset.files, counts, strict=True)]
    layout = _raw_layout(sum(counts)) if raw else inferred_layout([seen for _, seen in found])
    if not layout.features and not sum(counts):
        raise DataError(f"{dataset.name} holds no records, so it has no features to read.")
    return Profile(replace(dataset, files=files), layout, sum(counts))


def _raw_layout(rows: int) -> Layout:
    (feature,) = BYTE_ARRAY.features
    seen = msgspec.structs.replace(feature, present=rows, min_length=1, max_length=1)
    return replace(BYTE_ARRAY, features=(seen,))


def inferred_layout(groups: Sequence[Sequence[Feature]]) -> Layout:
    """A feature is a scalar only if it never has any other length than one."""
    features = [
        msgspec.structs.replace(f, shape="scalar")
        if (f.shape, f.min_length, f.max_length) == ("list", 1, 1)
        else f
        for f in sorted(merge_features(groups), key=lambda feature: feature.name)
    ]
    has_sequences = any(feature.shape == "sequence" for feature in features)
    record_type: RecordType = "SequenceExample" if has_sequences else "Example"
    return flat_layout(record_type, features)


def _survey_files(
    raw: bool, names: Sequence[str], statistics: bool, files: Sequence[StoredFile]
) -> tuple[list[int], tuple[Feature, ...]]:
    counts, features = [], tuple[Feature, ...]()
    scanner = Scanner()
    for file in files:
        rows = 0
        for frames in (f for unit in plan_units([file]) for f in read_unit(unit)):
            checkpoint(len(frames))
            rows += len(frames)
            try:
                with blaming(file.location):
                    seen = () if raw else survey_frames(frames, scanner, names, statistics)
                features = merge_features([features, seen])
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
    decoder, summaries = Decoder(flat_layout(survey.record_type, features)), Summaries(features)
    for run in decoder.runs([frames]):
        summaries.add(decoder.decode(run))
    return summaries.onto(features)
