"""Compiling Python functions with Numba, and caching the result safely.

A `kernel` is called from Python. It allocates nothing, releases the GIL, and has exactly one
signature, read from its annotations: processes that compile different signatures of one function
at once can poison Numba's cache. A `helper` is called from compiled code only, and is inlined.
Neither may use `:=`, which Numba fails to type in loops.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

# Arrays that a kernel only reads are declared read-only, since Arrow's buffers are.
Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
Counts = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]
Ints = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", readonly=True)]
Floats = Annotated[NDArray[np.float32], types.Array(types.float32, 1, "C", readonly=True)]
Doubles = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
OutBytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
OutCounts = Annotated[NDArray[np.int32], types.int32[::1]]
OutInts = Annotated[NDArray[np.int64], types.int64[::1]]
OutFloats = Annotated[NDArray[np.float32], types.float32[::1]]
OutDoubles = Annotated[NDArray[np.float64], types.float64[::1]]
CountTable = Annotated[NDArray[np.int32], types.int32[:, ::1]]
IntTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]

_FLAGS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parent.parent
_compiling = threading.Lock()


def helper(function: F) -> F:
    # Unlike njit, this does not compile the function anew for each constant that it is given.
    return cast(F, register_jitable(forceinline=True, **_FLAGS)(function))


def kernel(function: F) -> F:
    """Compile `function`, or load it from the cache, when it is first called."""
    compiled = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _compiling:
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    return cast(F, call)


def _compile(function: Callable[..., Any]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
    folder = cache_folder()
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        return numba.njit(signature, cache=folder is not None, nogil=True, **_FLAGS)(function)
    finally:
        numba.config.CACHE_DIR = previous


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if get_origin(hint) is tuple:
        return types.UniTuple(types.int64, len(get_args(hint)))
    return {int: types.int64, bool: types.boolean, type(None): types.void}[hint]


@functools.cache
def cache_folder() -> Path | None:
    """A writable folder for this source and these flags, or None to run uncached.

    Numba alone would reuse code after a helper in another file changed, or bounds checks were
    switched on.
    """
    if not _PACKAGE.is_dir():  # imported from a zip or a wheel
        return None
    key = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted(_PACKAGE.rglob("*.py")):
        key.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    for base in (os.environ.get("NUMBA_CACHE_DIR"), user_cache, _PACKAGE / "__pycache__"):
        if base and not str(base).startswith("~"):
            folder = Path(base, "pyspark-tfrecords", key.hexdigest()[:16])
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError:
                continue
            if os.access(folder, os.W_OK):
                return folder
    return None
