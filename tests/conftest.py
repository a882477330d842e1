import os
import sys

# Before Numba, TensorFlow or a cloud client is imported; Spark's workers inherit these.
os.environ.update(
    NUMBA_BOUNDSCHECK="1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    TF_CPP_MIN_LOG_LEVEL="3",
    PYSPARK_PYTHON=sys.executable,
    SPARK_LOCAL_IP="127.0.0.1",
)

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", "100")),
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs `tfrecords` in this process, as if no Spark session had been made."""
    from helpers import Result
    from pyspark_tfrecords.cli.main import run
    from pyspark_tfrecords.spark import session

    def no_spark(*_):
        raise AssertionError("this command should not need a JVM")

    monkeypatch.setattr(session, "_running_session", lambda: None)
    monkeypatch.setattr(session, "_start", no_spark)

    def command(*arguments):
        capfd.readouterr()
        return Result(run([str(argument) for argument in arguments]), *capfd.readouterr())

    return command


@pytest.fixture
def spark_cli(cli, spark, monkeypatch):
    """Runs `tfrecords` in this process, on the tests' Spark session."""
    from pyspark_tfrecords.spark import session

    monkeypatch.setattr(session, "_running_session", lambda: spark)
    return cli
