"""Fast, verified export of Spark tables to TFRecord files.

Spark 4 imports this package in every application on the machine, to look for `DefaultSource`. So
nothing is imported here until it is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark_tfrecords.api import (
        batches,
        feature_spec,
        files,
        load,
        read,
        register,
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
    from pyspark_tfrecords.verify.report import Report, VerificationError

__all__ = [
    "DataError",
    "InfrastructureError",
    "Manifest",
    "OutputExistsError",
    "Report",
    "SchemaError",
    "TFRecordsError",
    "UsageError",
    "VerificationError",
    "batches",
    "feature_spec",
    "files",
    "load",
    "read",
    "register",
    "verify",
    "write",
]

_HOMES = {
    "Manifest": "dataset.manifest",
    "Report": "verify.report",
    "VerificationError": "verify.report",
}

# Importing a folder binds its name here, which would hide the function of that name.
for _name in ("read", "verify", "write"):
    import_module(f"{__name__}.{_name}")
    del globals()[_name]


def __getattr__(name: str) -> Any:
    if name == "DefaultSource":
        try:
            return import_module(f"{__name__}.datasource.provider").DefaultSource
        except ImportError as error:  # Spark 3.5 has no Python data sources
            raise AttributeError(name) from error
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "errors" if name.endswith("Error") else "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
