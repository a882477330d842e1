"""The limits of a container are read from a made-up /proc and /sys."""

import math
import os

import pytest

from pyspark_tfrecords import resources
from pyspark_tfrecords.reading import prefetch
from pyspark_tfrecords.resources import Limits, cgroup_limits
from pyspark_tfrecords.spark.cluster import Cluster, _embedded_settings
from pyspark_tfrecords.tasks import Threads

GB = 1 << 30
V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "37 36 0:33 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "40 36 0:36 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
IN_V1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"
MACHINES = {
    "v2 container": (V2, "0::/\n", {"cpu.max": "150000 100000", "memory.max": 2 * GB}),
    "v2 ancestors": (
        V2,
        "0::/pods/a/b\n",
        {
            "pods/a/b/cpu.max": "max 100000",
            "pods/a/b/memory.max": "max",
            "pods/a/cpu.max": "400000 100000",
            "pods/a/memory.high": 2 * GB,
            "pods/cpu.max": "75000 50000",
            "pods/memory.max": 8 * GB,
            "pods/other/memory.max": GB,
        },
    ),
    "v1 container": (
        V1.format("/docker/a"),
        IN_V1,
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2 * GB,
        },
    ),
    "v1 ancestors": (
        V1.format("/"),
        IN_V1,
        {
            "cpu,cpuacct/docker/a/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/docker/a/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/docker/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/docker/cpu.cfs_period_us": 100000,
            "memory/docker/a/memory.limit_in_bytes": 2 * GB,
            "memory/memory.limit_in_bytes": 9223372036854771712,
        },
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_tightest_limits_of_the_cgroup_and_its_ancestors_hold(tmp_path, machine):
    mounts, groups, settings = MACHINES[machine]
    files = {f"sys/fs/cgroup/{name}": value for name, value in settings.items()}
    for name, value in (
        files | {"proc/self/mountinfo": mounts, "proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert cgroup_limits(tmp_path) == Limits(1.5, 2 * GB)


def test_a_system_without_cgroups_has_no_limits(tmp_path):
    assert cgroup_limits(tmp_path) == Limits(math.inf, math.inf)


@pytest.fixture
def container(monkeypatch):
    """Sets limits, on a host with 64 cores and 256 GB."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GB}.get)
    return lambda limits: monkeypatch.setattr(resources, "cgroup_limits", lambda: limits)


@pytest.mark.parametrize(
    ("limits", "threads", "spark_cores", "heap"),
    [
        (Limits(), 64, 64, "87381m"),
        (Limits(1.5), 2, 2, "87381m"),
        (Limits(2, 2 * GB), 2, 1, "512m"),
        (Limits(memory=2 * GB), 3, 1, "512m"),
        (Limits(memory=8 * GB), 23, 6, "2730m"),
        (Limits(0.1, GB // 2), 1, 1, "512m"),
    ],
)
def test_threads_and_spark_keep_to_the_limits(
    container, monkeypatch, limits, threads, spark_cores, heap
):
    container(limits)
    cluster, settings = Cluster(), _embedded_settings()
    verifier = cluster.verifier()
    assert (Threads().slots, cluster.runner().slots, verifier.slots) == (threads,) * 3
    assert settings["spark.master"] == f"local[{spark_cores}]"
    assert settings["spark.driver.memory"] == heap
    monkeypatch.setattr("pyspark_tfrecords.spark.cluster._start", lambda *_: "a session")
    monkeypatch.setattr(cluster, "_may_start", True)  # as in a command
    assert (cluster.spark, verifier.slots) == ("a session", spark_cores)


def test_readers_work_ahead_within_the_limits(container):
    container(Limits(memory=2 * GB))
    items = iter(range(100))
    with prefetch.Pool() as pool:
        next(pool.map_ahead(str, items))
    assert next(items) == 4  # one for each of three threads, and the one that was asked for
