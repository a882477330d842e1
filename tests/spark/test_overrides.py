"""Writes that overlap each get the settings that they need, and leave the user's as they were."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.sql import SparkSession

import pyspark_tfrecords as tfr
from helpers import ids
from pyspark_tfrecords.spark import jar, jvm, write
from pyspark_tfrecords.spark.session import sql_settings

ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


def test_overlapping_writes_leave_the_settings_as_they_were(spark, tmp_path, monkeypatch):
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))
    run_on, before = write.run_on, sorted(spark.sql("SET").collect())

    def run_in_turn(frame, task):
        began, wait = (second_began, first_ended)
        if not first_began.is_set():
            began, wait = (first_began, second_began)
        began.set()
        assert wait.wait(120)
        return run_on(frame, task)

    monkeypatch.setattr(write, "run_on", run_in_turn)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(tfr.write, spark.range(2), tmp_path / "a")
        first.add_done_callback(lambda _: first_ended.set())
        assert first_began.wait(120)
        pool.submit(tfr.write, spark.range(3), tmp_path / "b").result()
        first.result()
    assert sorted(spark.sql("SET").collect()) == before
    assert (ids(tmp_path / "a"), ids(tmp_path / "b")) == ([0, 1], [0, 1, 2])


@pytest.mark.parametrize("limits", [(64, 1000), (1000, 64)])
def test_the_tightest_limit_that_is_still_needed_holds(spark, limits):
    same_session = SparkSession(spark.sparkContext, spark._jsparkSession)
    before = spark.conf.get(ROWS, None)
    first = sql_settings(spark, {ROWS: limits[0]})
    first.__enter__()
    with sql_settings(same_session, {ROWS: limits[1]}):
        during = spark.conf.get(ROWS)
        first.__exit__(None, None, None)
        assert (during, spark.conf.get(ROWS)) == ("64", str(limits[1]))
    assert spark.conf.get(ROWS, None) == before


def test_overlapping_jar_writes_both_ignore_the_cluster_codec_and_restore_it(spark):
    conf, (name,) = spark.sparkContext._jsc.hadoopConfiguration(), jar._NO_DEFAULT_CODEC
    conf.set(name, "true")
    try:
        first = jvm.overriding_hadoop(spark, jar._NO_DEFAULT_CODEC)
        first.__enter__()
        with jvm.overriding_hadoop(spark, jar._NO_DEFAULT_CODEC):
            first.__exit__(None, None, None)
            assert conf.get(name) == "false"
        assert conf.get(name) == "true"
    finally:
        conf.set(name, "false")
