import datetime as dt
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


@pytest.mark.parametrize("with_manifest", [True, False])
def test_a_schema_that_confuses_lists_and_feature_lists_is_an_error(out, read, with_manifest):
    tfr.write(pa.table({"w": [[[1, 2], [3]]], "v": [[4]]}), out, record_type="SequenceExample")
    if not with_manifest:
        (out / "_manifest.json").unlink()
    with pytest.raises(Exception, match='"w" is a feature list'):
        read(out, "w array<long>").collect()
    with pytest.raises(Exception, match='"v" is not a feature list'):
        read(out, "v array<array<long>>").collect()
    assert tuple(read(out, "w array<array<int>>, v array<int>").first()) == ([[1, 2], [3]], [4])


def test_days_whose_columns_differ_are_read_together(out, read):
    day, noon = dt.date(2027, 1, 2), dt.datetime(2027, 1, 2, 12)
    first = {"items": [[{"a": 1}, {"a": 2}]], "gap": pa.nulls(1, pa.string()), "t": [day]}
    tfr.write(pa.table(first), out / "1")
    tfr.write(pa.table({"items": [[{"a": 3, "b": "x"}]], "gap": [day], "t": [noon]}), out / "2")
    expected = [([(1, None), (2, None)], None), ([(3, "x")], day)]
    assert read(out, features="items,gap").collect() == expected
    assert read(out, "items array<struct<a: int, b: string>>, gap date").collect() == expected
    with pytest.raises(Exception, match="dates in some datasets and timestamps in others"):
        read(out, "t timestamp").collect()


def test_a_schema_that_would_misread_what_is_stored_is_an_error(spark, out):
    columns = {"t": [dt.date(2027, 1, 2)], "s": [{"a": 1}], "p.a": [[1]], "p.b": [[1, 2]]}
    tfr.write(pa.table(columns), out)
    for schema in ("t timestamp", "s long", "t struct<a: long>"):
        with pytest.raises(tfr.SchemaError, match="so it cannot be read as"):
            tfr.read(spark, out, schema)
    with pytest.raises(tfr.UsageError, match="holds Example records"):
        tfr.read(spark, out, "t date", record_type="SequenceExample")
    with pytest.raises(Exception, match="differ in length within a record"):
        tfr.read(spark, out, "p array<struct<a: long, b: long>>").collect()


def test_tensors_are_no_examples_even_with_a_schema_and_empty_examples_are_rows(tmp_path, read):
    import tensorflow as tf

    path = write_foreign(tmp_path / "tensors", [tf.io.serialize_tensor([1.0]).numpy()])
    with pytest.raises(Exception, match="not an Example"):
        read(path, "a long").collect()
    empty = write_foreign(tmp_path / "empty", [b"", b""])
    with pytest.raises(Exception, match="Give a schema"):
        read(empty)
    assert read(empty, "a long").count() == 2
