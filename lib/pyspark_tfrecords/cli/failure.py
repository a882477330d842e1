"""The one place where exceptions become messages and exit statuses."""

import traceback
from typing import Any

import click

from pyspark_tfrecords.errors import InfrastructureError, TFRecordsError, UsageError
from pyspark_tfrecords.spark.failures import explain


def describe_failure(error: BaseException) -> dict[str, Any]:
    known = _known(error)
    failure = {
        "status": "failed",
        "error": str(known),
        "exit_code": known.exit_code,
        "retry_may_help": isinstance(known, InfrastructureError),
    }
    report = getattr(known, "report", None)
    return failure if report is None else failure | {"verification": report}


def _known(error: BaseException) -> TFRecordsError:
    if isinstance(error, TFRecordsError):
        return error
    if isinstance(error, click.ClickException):
        return UsageError(f"{error.format_message()} See --help.")
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return InfrastructureError("interrupted. Run the same command again: it adds no row twice.")
    if isinstance(error, OSError | MemoryError):
        return InfrastructureError(str(error) or "out of memory.")
    trace = "".join(traceback.format_exception(error))
    return explain(error) or InfrastructureError(f"this was unexpected; please report it.\n{trace}")
