import pytest
from pyspark.sql import SparkSession

import pyspark_tfrecords as tfr
from helpers import ids, needs_spark_4

pytestmark = needs_spark_4


@pytest.fixture(scope="module")
def remote():
    settings = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.log.level": "OFF"}
    session = SparkSession.builder.remote("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def test_write_read_and_verify_work_over_spark_connect(remote, out):
    assert "connect" in type(remote).__module__
    frame = remote.range(20).selectExpr("id", "array(id) index", "array(1F) value")
    tfr.write(frame, out, num_shards=2, shuffle=True, verify="full")
    assert ids(out) == list(range(20))
    assert sorted(tfr.read(remote, out).collect()) == frame.collect()
    assert tfr.verify(out, spark=remote).rows_read == 20
    with pytest.raises(tfr.DataError, match="null inside an array"):
        tfr.write(remote.sql("SELECT array(1, null) a"), out, "overwrite")
