"""Verifying what is stored at a path."""

from msgspec.structs import replace

from pyspark_tfrecords.checks.dataset import check_published
from pyspark_tfrecords.checks.report import Problem, Report
from pyspark_tfrecords.dataset.contents import inspect
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.options.output import VerifyOptions
from pyspark_tfrecords.tasks import Runner


def check_path(location: Location, options: VerifyOptions, runner: Runner) -> Report:
    contents = inspect(location)
    if not (manifest := contents.manifest):
        raise DataError(f"{location} holds no manifest. Check the path.")
    report = check_published(contents, manifest, options.depth, runner)
    if options.compression not in (None, manifest.compression):
        problem = Problem("compression", f"{options.compression}", manifest.compression)
        report = replace(report, problems=(problem, *report.problems))
    return report.raise_on_problems()
