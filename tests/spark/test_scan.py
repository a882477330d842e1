"""A DataFrame that only scans Parquet is read by our tasks, and gives the records Spark would."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import examples, manifest
from pyspark_tfrecords.export.rows import SourceRows
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.spark.inputs import frame_rows
from pyspark_tfrecords.spark.session import Cluster, sql_settings


@pytest.fixture(scope="module")
def days(spark, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("scan") / "100% of days")
    spark.range(0, 12, 1, 1).selectExpr(
        "id",
        "array(id, 1) AS index",
        "named_struct('a', id, 'b', 2) AS pair",
        "date_add(date'2027-01-01', int(id % 3)) AS dt",
        "nullif(element_at(array('a/b', 'é 1', 'x'), int(id % 4 % 3) + 1), 'x') AS site",
    ).write.partitionBy("dt", "site").parquet(path)
    return path


@pytest.fixture
def reader_of(spark, tmp_path):
    def compare(frame):
        ours, theirs = tmp_path / "ours", tmp_path / "theirs"
        rows = frame_rows(frame, WriteOptions(), Cluster(spark))
        if not isinstance(rows, SourceRows):
            return "spark"
        tfr.write(frame, ours, "overwrite")
        tfr.write(frame.repartition(1), theirs, "overwrite")
        found, expected = (
            sorted(str(sorted(r.items())) for r in examples(f)) for f in (ours, theirs)
        )
        assert found == expected
        assert manifest(ours)["columns"] == manifest(theirs)["columns"]
        return "tasks"

    return compare


def test_picking_columns_and_partitions_needs_no_hand_over(spark, days, reader_of):
    frame = spark.read.parquet(days)
    assert reader_of(frame) == "tasks"
    swapped = frame.selectExpr("index AS id", "ID AS index", "id AS again", "site")
    assert reader_of(swapped) == "tasks"
    assert reader_of(frame.where("dt > '2027-01-01' AND site IS NOT NULL")) == "tasks"


def test_a_catalog_table_has_the_values_that_the_catalog_states(spark, tmp_path, reader_of):
    pq.write_table(pa.table({"id": [7]}), tmp_path / "a.parquet")
    (elsewhere := tmp_path / "hour=99").mkdir()
    (tmp_path / "a.parquet").rename(elsewhere / "a.parquet")
    spark.sql("CREATE TABLE scanned (id long, hour int) USING parquet PARTITIONED BY (hour)")
    spark.sql("INSERT INTO scanned VALUES (1, 1), (2, 2)")
    spark.sql(f"ALTER TABLE scanned ADD PARTITION (hour = 3) LOCATION '{elsewhere}'")
    assert reader_of(spark.table("scanned").where("hour > 1")) == "tasks"
    assert sorted(row["hour"] for row in examples(tmp_path / "ours")) == [[2], [3]]


def test_anything_more_is_left_to_spark(spark, days, reader_of):
    frame = spark.read.parquet(days)
    frames = [
        frame.where("id > 3"),
        frame.where("rand() > 0.5"),
        frame.limit(3),
        frame.sample(0.5),
        frame.selectExpr("id + 1 AS id"),
        frame.select("pair.a"),
        frame.select("id", "_metadata"),
        frame.union(frame),
        frame.where("dt = '2030-01-01'"),
        spark.read.schema("id long, late string").parquet(days),
        spark.read.schema("pair struct<a: long>").parquet(days),
        spark.read.option("datetimeRebaseMode", "LEGACY").parquet(days),
    ]
    assert [reader_of(frame) for frame in frames] == ["spark"] * len(frames)
    with sql_settings(spark, {"spark.sql.files.ignoreCorruptFiles": True}):
        assert reader_of(frame) == "spark"


def test_a_filter_of_partitions_by_a_subquery_is_left_to_spark(spark, days, reader_of):
    spark.read.parquet(days).createOrReplaceTempView("days")
    assert (
        reader_of(spark.sql("SELECT * FROM days WHERE dt = (SELECT max(dt) FROM days)")) == "spark"
    )


def test_a_cached_frame_is_read_from_the_cache(spark, days, reader_of):
    frame = spark.read.parquet(days).select("id").cache()
    assert reader_of(frame.select("id")) == "spark"
    frame.unpersist()


def test_a_folder_that_is_named_as_a_column_of_its_files_is_left_to_spark(
    spark, tmp_path, reader_of
):
    (folder := tmp_path / "in/id=5").mkdir(parents=True)
    pq.write_table(pa.table({"id": [7], "n": [1]}), folder / "a.parquet")
    assert reader_of(spark.read.parquet(str(folder.parent))) == "spark"
