import gzip

import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.mllib.linalg import Vectors as OldVectors

import pyspark_tfrecords as tfr
from helpers import clicks, example_bytes, needs_spark_4, read_rows, write_foreign
from pyspark_tfrecords.inputs import source


def through_source(spark, path, schema=None, **options):
    reader = spark.read.format("tfrecords").options(**options)
    return (reader.schema(schema) if schema else reader).load(str(path))


@pytest.fixture(params=[tfr.read, pytest.param(through_source, marks=needs_spark_4)])
def read(request, spark):
    return lambda *arguments, **options: request.param(spark, *arguments, **options)


def test_every_type_makes_the_round_trip(spark, out, read):
    rows = [
        (1, Vectors.sparse(9, [4], [2]), Vectors.dense(1, 2), OldVectors.dense(3)),
        (2, None, None, None),
    ]
    cells = {
        **{"b": "true", "y": "1Y", "h": "2S", "i": "3", "f": "0.1F", "d": "0.5D", "m": "1.50"},
        **{"big": "cast(9007199254740993 AS decimal(20,0))", "s": "'é'", "x": "X'FFFE'"},
        **{"day": "date'1500-01-01'", "ts": "timestamp'2027-01-02 03:04:05.678901'"},
        **{"ntz": "timestamp_ntz'2027-01-02 03:04:05'", "a": "array('p', '')", "no": "null"},
        **{
            "st": "named_struct('p', 1, 'q', array(2D))",
            "mp": "map('k', if(id = 1, array(nullif(1, 0)), null))",
        },
        **{"items": "array(named_struct('p', 1, 'q', 'r'))", "grid": "array(array(1), array())"},
    }
    frame = spark.createDataFrame(rows, ["id", "sparse", "dense", "old"])
    frame = frame.selectExpr(
        "*", *(f"if(id = 1, {cell}, null) {name}" for name, cell in cells.items())
    )
    tfr.write(frame, out, sparse="sparse", record_type="SequenceExample")
    assert_df_equality(read(out).orderBy("id"), frame, ignore_nullable=True)
    assert read_rows(out, features=["sparse", "dense"])[0] == {
        "index": [4],
        "value": [2],
        "dense": [1, 2],
    }


def test_foreign_files_are_inferred_or_read_by_a_schema_that_never_cuts_a_list(out, read):
    records = [example_bytes(n=[1], s=[b"a"]), example_bytes(n=[2, 3])]
    write_foreign(out / "part-r-00000.gz", records, gzip.compress)
    assert [tuple(row) for row in read(out).collect()] == [([1], b"a"), ([2, 3], None)]
    frame = read(out, "s string, n array<int>, other double")
    assert [tuple(row) for row in frame.collect()] == [("a", [1], None), (None, [2, 3], None)]
    with pytest.raises(Exception, match='record 1: feature "n" holds 2 values'):
        read(out, "n long").collect()


def test_an_empty_dataset_keeps_its_schema_in_types_that_spark_has(out, read):
    tfr.write(
        pa.table({"u": pa.array([], pa.uint8()), "v": pa.array([], pa.bool_())}),
        out,
        allow_empty=True,
    )
    frame = read(out, features="u")
    assert (frame.dtypes, frame.count()) == ([("u", "smallint")], 0)


def test_one_gzip_shard_is_split_by_block_across_tasks(spark, out, small_blocks, monkeypatch):
    monkeypatch.setattr(source, "_LEAST_PART_BYTES", 1)
    tfr.write(clicks(500), out, num_shards=1)
    frame = tfr.read(spark, out)
    assert frame.rdd.getNumPartitions() == 2
    assert [row.id for row in frame.collect()] == list(range(500))
