"""Finding and importing TensorFlow, which takes seconds and so happens only when needed."""

import importlib.util
from typing import Any

from pyspark_tfrecords.errors import InfrastructureError

COMPRESSION_TYPES = {"gzip": "GZIP", "zlib": "ZLIB", "none": ""}
DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}


def require_tensorflow() -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise InfrastructureError(
            "TensorFlow is not installed. Run `pip install tensorflow`; an export can "
            "also do without it, unverified, with verify set to none."
        )


def tensorflow() -> Any:
    require_tensorflow()
    import tensorflow

    return tensorflow
