"""Fast, verified export of Spark tables to TFRecord files.

Spark 4 imports this package in every application on the machine, to look for `DefaultSource`. So
nothing is imported here until it is asked for.
"""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark_tfrecords.api import (
        arrays,
        batches,
        convert,
        feature_spec,
        files,
        history,
        load,
        prune,
        read,
        register,
        rewrite,
        rollback,
        verify,
        write,
    )
    from pyspark_tfrecords.dataset.manifest import Manifest
    from pyspark_tfrecords.errors import (
        DataError,
        InfrastructureError,
        OutputExistsError,
        SchemaError,
        TFRecordsError,
        UsageError,
    )
    from pyspark_tfrecords.training.arrays import Ragged
    from pyspark_tfrecords.verification.report import Report, VerificationError

__all__ = [
    "DataError",
    "InfrastructureError",
    "Manifest",
    "OutputExistsError",
    "Ragged",
    "Report",
    "SchemaError",
    "TFRecordsError",
    "UsageError",
    "VerificationError",
    "arrays",
    "batches",
    "convert",
    "feature_spec",
    "files",
    "history",
    "load",
    "prune",
    "read",
    "register",
    "rewrite",
    "rollback",
    "verify",
    "write",
]

_HOMES = {
    "Manifest": "dataset.manifest",
    "Ragged": "training.arrays",
    "Report": "verification.report",
    "VerificationError": "verification.report",
}


def _find(name: str) -> Any:
    if name == "DefaultSource":
        with suppress(ImportError):  # Spark 3.5 has no Python data sources
            return import_module(f"{__name__}.datasource.provider").DefaultSource
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "errors" if name.endswith("Error") else "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of ours
    __getattr__ = _find


def __dir__() -> list[str]:
    return __all__
