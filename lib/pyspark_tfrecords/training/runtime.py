"""Finding and importing TensorFlow, which takes seconds and so happens only when needed."""

import ctypes
import importlib.util
import platform
from typing import Any

from pyspark_tfrecords.errors import InfrastructureError

COMPRESSION_TYPES = {"gzip": "GZIP", "zlib": "ZLIB", "none": ""}
DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def reuse_large_blocks() -> None:
    """Undo what TensorFlow's generator op does to glibc's allocator when it first runs.

    It fixes the trim threshold at 128 kB, for the whole process. That also stops glibc from raising
    its thresholds as it otherwise would, to these values, so each large array takes fresh pages.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
