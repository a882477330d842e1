"""The main job with kernels built as users get them. Every other test has bounds checks on."""

import json
import sys

import numba
import pyarrow.parquet as pq
import pytest

from helpers import clicks, raw_records, read_rows, start

ROWS = 20_000
READ_BACK = """
import json, sys, numba, pyspark_tfrecords as tfr
assert not numba.config.BOUNDSCHECK
print(json.dumps([row for batch in tfr.batches(sys.argv[1]) for row in batch.to_pylist()]))
"""


def write_libsvm(table, path):
    def line(label, index, value):
        return " ".join([str(label), *(f"{i}:{v}" for i, v in zip(index, value, strict=True))])

    path.write_text("".join(f"{line(**row)}\n" for row in table.to_pylist()))


@pytest.mark.parametrize(
    ("suffix", "write"), [("parquet", pq.write_table), ("libsvm", write_libsvm)]
)
def test_the_records_equal_those_of_the_checked_build(
    suffix, write, cli, tmp_path, out, monkeypatch
):
    table = clicks(ROWS).select(["label", "index", "value"])
    write(table, source := tmp_path / f"clicks.{suffix}")
    assert numba.config.BOUNDSCHECK
    assert cli("export", source, checked := tmp_path / "checked").status == 0

    with monkeypatch.context() as patch:
        patch.delenv("NUMBA_BOUNDSCHECK")
        exported = start("tfrecords", "export", source, out, "--verify", "full", "--json")
        read = start(sys.executable, "-c", READ_BACK, out)
    assert (exported.returncode, read.returncode) == (0, 0), exported.stderr + read.stderr
    assert json.loads(exported.stdout)["verification"]["rows_read"] == ROWS
    assert raw_records(out) == raw_records(checked)
    assert json.loads(read.stdout) == read_rows(checked) == table.to_pylist()
