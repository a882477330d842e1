"""Verifying what is stored at some paths: ours against its manifest, other files by themselves."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.options.output import Compression
from pyspark_tfrecords.options.reading import VerifyOptions
from pyspark_tfrecords.quality.expectations import Schema, read_schema, schema_problems
from pyspark_tfrecords.quality.problems import Problem
from pyspark_tfrecords.reading.opening import MISSING_REMEDY, Paths, find_dataset
from pyspark_tfrecords.reading.profile import check_record_type, stored_layout
from pyspark_tfrecords.reading.stored import Dataset
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.layouts import merge_features
from pyspark_tfrecords.storage.filesystem import Locate
from pyspark_tfrecords.tasks import Runner, overlap_io
from pyspark_tfrecords.verification.dataset import check_claims, folder_problems, presence_problems
from pyspark_tfrecords.verification.report import Report
from pyspark_tfrecords.verification.shard import Claim, Finding


def check_paths(paths: Paths, options: VerifyOptions, locate: Locate, runner: Runner) -> Report:
    schema = read_schema(locate(options.schema)) if options.schema else None
    dataset = find_dataset(paths, options, locate, one_split=False)
    for folder, manifest in dataset.manifests.items():
        check_record_type(str(folder), manifest.record_type, options.record_type)
    claims = list(_claims(dataset, options))
    report, findings = check_claims(dataset.name, claims, options.depth, runner)
    problems = list(report.problems)
    for file in dataset.missing:
        problems.append(
            Problem("completeness", "a file", "it is missing", str(file), hint=MISSING_REMEDY)
        )
    for contents in overlap_io(inspect, sorted(dataset.whole, key=str)):
        problems += folder_problems(contents, named=len(dataset.whole) > 1)
    if not (problems or report.rows_read or dataset.is_ours or options.sample):
        problems.append(Problem("completeness", "some records", "none"))
    if not problems and options.record_type != "ByteArray":
        problems += _presence_problems(dataset, findings) or _merge_problems(dataset)
    if not problems:
        problems += _feature_problems(findings, schema)
    return replace(report, problems=tuple(problems)).raise_on_problems()


def _claims(dataset: Dataset, options: VerifyOptions) -> Iterator[Claim]:
    folders = {f.origin.folder if f.origin else f.location.parent for f in dataset.files}
    rows = {folder: manifest.rows for folder, manifest in dataset.manifests.items()}
    for file in dataset.files:
        short_name = file.shard.path if file.shard else file.location.name
        # Any reader would take a file that is named .gz to be gzip.
        named: Compression | None = "gzip" if short_name.endswith(".gz") else None
        is_raw = options.record_type == "ByteArray"
        manifest = dataset.manifests[file.origin.folder] if file.origin and not is_raw else None
        yield Claim(
            location=file.location,
            name=short_name if len(folders) == 1 else str(file.location),
            record_type=manifest.record_type if manifest else options.record_type,
            compression=options.compression or (file.origin.compression if file.origin else named),
            shard=file.shard,
            features=manifest.features if manifest else None,
            observed_rows=rows[file.origin.folder] if file.origin else 0,
            wants_statistics=bool(options.schema),
        )


def _presence_problems(dataset: Dataset, findings: Sequence[Finding]) -> list[Problem]:
    """Compare presence with the manifests' counts, if all of their shards were read."""
    manifests = [m for m in dataset.manifests.values() if m.record_type != "ByteArray"]
    if not dataset.is_ours or len(findings) != sum(len(m.shards) for m in manifests):
        return []
    try:
        return list(presence_problems(merge_features(m.features for m in manifests), findings))
    except SchemaError:
        return []  # the kinds are reported by themselves


def _merge_problems(dataset: Dataset) -> list[Problem]:
    try:
        stored_layout(dataset, None, ())
    except SchemaError as error:
        return [Problem("schema", "datasets that can be read as one", str(error))]
    return []


def _feature_problems(findings: Sequence[Finding], schema: Schema | None) -> list[Problem]:
    features: tuple[Feature, ...] = ()
    for found in findings:
        try:
            features = merge_features([features, found.features])
        except SchemaError as error:
            return [Problem("schema", "one kind for each feature", str(error), found.name)]
    if schema is None:
        return []
    problems = schema_problems(schema, features, sum(found.rows for found in findings))
    return [replace(problem, shard=_culprit(problem, findings, schema)) for problem in problems]


def _culprit(problem: Problem, findings: Sequence[Finding], schema: Schema) -> str | None:
    """The first shard that has this problem by itself."""
    rule = Schema({name: rule for name, rule in schema.features.items() if name == problem.feature})
    for found in findings:
        own = [feature for feature in found.features if feature.name == problem.feature]
        if any(p.expected == problem.expected for p in schema_problems(rule, own, found.rows)):
            return found.name
    return None
