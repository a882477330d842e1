import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT
from pyspark_tfrecords.codec.framing import seal

SCRIPT = """
from pyspark_tfrecords.jit import crc32c, kernels
assert crc32c.crc32c(b"123456789") == 0xE3069283
print(kernels.cache_folder())
"""


def cache_folder_of(**environment):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "lib", tmp_path / "lib", ignore=ignore)


def test_the_tests_run_kernels_with_bounds_checks():
    with pytest.raises(IndexError):
        seal(np.zeros(18, np.uint8), np.array([0, 20]))


def test_the_cache_is_keyed_on_every_module_and_on_bounds_checking(copy, tmp_path):
    place = {"PYTHONPATH": str(copy), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    folders = {cache_folder_of(**place), cache_folder_of(**place, NUMBA_BOUNDSCHECK="0")}
    with (copy / "pyspark_tfrecords/codec/values.py").open("a") as source:
        source.write("\n")
    folders.add(cache_folder_of(**place))
    assert len(folders) == len(list((tmp_path / "cache").rglob("*.nbi"))) == 3


def test_an_install_with_nowhere_to_write_runs_uncached(copy):
    blocked = copy / "pyspark_tfrecords/__pycache__"
    blocked.write_text("a file, so that not even root can make folders here")
    assert cache_folder_of(PYTHONPATH=str(copy), XDG_CACHE_HOME=str(blocked)) == "None"


def test_an_install_in_a_zip_runs_uncached(copy, tmp_path):
    archive = shutil.make_archive(tmp_path / "package", "zip", copy)
    assert cache_folder_of(PYTHONPATH=archive) == "None"
