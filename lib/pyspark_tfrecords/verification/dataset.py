"""Verifying a set of shards: a run's staged output, or a published dataset."""

import functools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.options.output import Compression, Depth, RecordType
from pyspark_tfrecords.quality.problems import Check, Problem
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.layouts import merge_features
from pyspark_tfrecords.tasks import Runner, overlap_io, progress
from pyspark_tfrecords.verification.report import Report
from pyspark_tfrecords.verification.shard import Claim, Finding, check_shard
from pyspark_tfrecords.writing.shard_writer import StagedShard

SAMPLED_SHARDS = 3
_CHECKS: tuple[Check, ...] = ("compression", "completeness", "schema")


def check_claims(
    path: object, claims: Sequence[Claim], depth: Depth, runner: Runner
) -> tuple[Report, list[Finding]]:
    """The report, and what was found in each shard that was read in full."""
    progress.get().stage("verify")
    last = len(claims) - 1
    sampled = {last * step // (SAMPLED_SHARDS - 1) for step in range(SAMPLED_SHARDS)}
    deep = [c for position, c in enumerate(claims) if depth == "full" or position in sampled]
    shallow = [
        c for position, c in enumerate(claims) if depth != "full" and position not in sampled
    ]
    findings = runner.map(check_shard, deep)
    glances = overlap_io(functools.partial(check_shard, in_full=False), shallow)
    problems = tuple(problem for found in findings + glances for problem in found.problems)
    checks = (*_CHECKS, "content") if any(claim.digests for claim in claims) else _CHECKS
    rows = sum(found.rows for found in findings)
    return Report(str(path), depth, checks, len(claims), len(deep), rows, problems), findings


def check_staged(
    path: object,
    staged: Sequence[StagedShard],
    record_type: RecordType,
    compression: Compression,
    depth: Depth,
    runner: Runner,
) -> Report:
    claims = [
        Claim(
            location=s.location,
            name=s.shard.path,
            record_type=record_type,
            compression=compression,
            shard=s.shard,
            features=s.features,
            observed_rows=s.shard.rows,
            digests=s.digests,
        )
        for s in staged
    ]
    report, findings = check_claims(path, claims, depth, runner)
    if report.problems or depth != "full" or record_type == "ByteArray":
        return report
    problems = (
        replace(problem, shard=shard.shard.path)
        for shard, found in zip(staged, findings, strict=True)
        for problem in presence_problems(shard.features, [found])
    )
    return replace(report, problems=tuple(problems))


def folder_problems(contents: Contents, *, named: bool) -> Iterator[Problem]:
    prefix = f"{contents.folder}/" if named else ""
    lookalikes = (
        path
        for path in contents.foreign
        if path.rpartition("/")[2].startswith("part-") or path.endswith((".gz", ".tfrecord"))
    )
    for path in (*contents.leftovers, *contents.unlisted, *lookalikes):
        hint = "Readers that list the folder would take it in. Move it away."
        yield Problem(
            "completeness", "only the manifest's shards", "a stray file", prefix + path, hint=hint
        )
    if not contents.sealed:
        hint = "An export is publishing now, or died while it was. Run it again."
        yield Problem("completeness", "a _SUCCESS file", "none", prefix or None, hint=hint)


def presence_problems(
    features: Sequence[Feature], findings: Sequence[Finding]
) -> Iterator[Problem]:
    seen = {f.name: f.present for f in merge_features(found.features for found in findings)}
    for feature in features:
        if (present := seen.get(feature.name, 0)) != feature.present:
            sides = (f"in {count:,} records" for count in (feature.present, present))
            yield Problem("schema", next(sides), next(sides), feature=feature.name)
