"""The original connector as it was published, on Spark 2.4 and Java 8: an outside reference."""

import pyarrow.parquet as pq
import pytest

from helpers import GZIP, ROOT, clicks, examples, shards, start

LEGACY = ROOT / ".venv-legacy"
JOB = f"""
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.jars", sys.argv[1]).getOrCreate()
frame = spark.read.parquet(sys.argv[2])
frame.write.format("tfrecords").option("recordType", "Example").option("codec", "{GZIP}").save(sys.argv[3])
"""


@pytest.fixture
def connector(tmp_path):
    table = clicks(500).append_column("text", [[[None, "é", ""][row % 3] for row in range(500)]])
    pq.write_table(
        table, source := tmp_path / "clicks.parquet", version="1.0", use_compliant_nested_type=True
    )

    def write(version):
        if not (jar := ROOT / f"jars/spark-tensorflow-connector_2.11-{version}.jar").exists():
            pytest.skip(f"Maven did not serve {jar.name}")
        python = str(LEGACY / "bin/python")
        java = next(LEGACY.rglob("bin/javac")).resolve().parent.parent
        environment = {"JAVA_HOME": str(java), "PYSPARK_PYTHON": python, "LC_ALL": "C.UTF-8"}
        result = start(python, "-c", JOB, jar, source, tmp_path / version, **environment)
        assert result.returncode == 0, result.stderr
        return source, tmp_path / version

    return write


def test_its_records_equal_ours(cli, connector, out):
    source, theirs = connector("1.15.0")
    assert [path.name for path in shards(theirs)] == ["part-r-00000.gz"]
    assert cli("export", source, out).status == 0
    assert examples(out) == examples(theirs)
    assert cli("diff", "--exact", theirs, out).status == 0
    assert cli("verify", theirs, "--compression", "gzip").status == 0


def test_a_build_that_ignores_the_codec_is_caught(cli, connector):
    result = cli("verify", connector("1.10.0")[1], "--compression", "gzip")
    assert (result.status, "before 1.15.0 ignores the codec" in result.stderr) == (1, True)
