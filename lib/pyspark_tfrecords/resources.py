"""The cores and memory that this process may use, and how much work fits in them."""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_MB = 1 << 20
# Each is about the most that the benchmarks measure.
_PROCESS_BYTES = 1024 * _MB  # with TensorFlow loaded
_THREAD_BYTES = 300 * _MB
_SPARK_CORE_BYTES = 600 * _MB  # a Python worker, and the thread that verifies beside it
_JVM_BYTES = 300 * _MB  # beyond its heap
_LEAST_HEAP_BYTES = 512 * _MB


class Limits(NamedTuple):
    cores: float = math.inf
    memory: float = math.inf


class SparkSize(NamedTuple):
    cores: int
    heap_bytes: int


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroup_limits().cores))


def usable_memory() -> int:
    return int(
        min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), cgroup_limits().memory)
    )


def usable_threads() -> int:
    """How many threads may each write, verify or read a shard at once."""
    return _as_many_as_fit(usable_memory() - _PROCESS_BYTES, _THREAD_BYTES)


def embedded_spark_size() -> SparkSize:
    """A Spark that fits beside this process."""
    spare = usable_memory() - _PROCESS_BYTES - _JVM_BYTES
    heap = max(min(usable_memory() // 3, spare // 2), _LEAST_HEAP_BYTES)
    return SparkSize(_as_many_as_fit(spare - heap, _SPARK_CORE_BYTES), heap)


def _as_many_as_fit(memory: int, each: int) -> int:
    return max(1, min(usable_cores(), memory // each))


@functools.cache
def cgroup_limits(root: Path = Path("/")) -> Limits:
    """The tightest limits of this process's cgroups, v1 or v2, and of their ancestors."""
    cores, memory = [math.inf], [math.inf]
    for folder in _cgroup_folders(root):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:  # with no quota there is only the period
            cores.append(quota[0] / quota[1])
        memory += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    return Limits(min(cores), min(memory))


def _cgroup_folders(root: Path) -> Iterator[Path]:
    # Each line is `id:controllers:path`, and v2 names no controller.
    lines = re.findall(r"^\d+:(.*?):(.*)$", _text(root / "proc/self/cgroup"), re.M)
    paths = {name: PurePosixPath(path) for names, path in lines for name in names.split(",")}
    mounts = _text(root / "proc/self/mountinfo")
    for top, point, v2, options in re.findall(r" (/\S*) /(\S*) .* - cgroup(2?) \S+ (\S+)", mounts):
        for controller in paths.keys() & (
            {""} if v2 else {"cpu", "memory"} & {*options.split(",")}
        ):
            # A container often has only its own cgroup mounted, and is told the host's path to it.
            path = paths[controller]
            below = path.relative_to(top) if path.is_relative_to(top) else PurePosixPath()
            yield from (root / point / folder for folder in (below, *below.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The positive numbers in these files. "max" and -1 mean no limit."""
    words = (word for name in names for word in _text(folder / name).split())
    return [int(word) for word in words if word.isdigit() and int(word)]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
