"""Following, in Spark, the advice that comes with values that cannot be written."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors

import pyspark_tfrecords as tfr
from helpers import examples, needs_spark_4

ID, ROUNDED = 123456789, 123456792


def refusal(frame, out, **options):
    with pytest.raises(tfr.DataError) as caught:
        tfr.write(frame, out, **options)
    return str(caught.value)


def sql_casts(message):
    return zip(re.findall(r"selectExpr: (.*)", message), (ID, ROUNDED), strict=True)


@pytest.mark.parametrize(
    "cell",
    [
        f"array({ID}.00) `a b`",
        f"array(named_struct('on', true, 'd', date'2027-01-02', 'm', 1.5, 'x y', {ID}D)) items",
        f"named_struct('m', map('k', {ID}D)) s",
    ],
)
def test_the_casts_for_nested_whole_numbers_work(spark, out, cell):
    frame = spark.sql(f"SELECT {cell}")
    for cast, expected in sql_casts(refusal(frame, out)):
        tfr.write(frame.selectExpr(cast), out, "overwrite")
        assert [expected] in examples(out)[0].values()


def test_the_casts_work_in_the_command_also_with_nan(spark_cli, tmp_path, out):
    pq.write_table(pa.table({"x": [float(ID), None, float("nan")]}), tmp_path / "in.parquet")
    command = "export", tmp_path / "in.parquet", out, "--mode", "overwrite", "--verify", "none"
    for cast, expected in sql_casts(spark_cli(*command).stderr):
        assert spark_cli(*command, "--select", cast).status == 0
        assert examples(out)[:2] == [{"x": [expected]}, {}]
        assert examples(out)[2] != {"x": [0]}


@pytest.mark.parametrize("sparse", [(), "v"])
def test_vectors_of_whole_numbers_are_kept_or_rounded_as_advised(spark, out, sparse):
    frame = spark.createDataFrame([(Vectors.sparse(2, [1], [ID]),)], ["v"])
    message = refusal(frame, out, sparse=sparse)
    tfr.write(frame, out, sparse=sparse, allow_rounding=re.search(r"rounding (\w+)\)", message)[1])
    assert examples(out)[0]["value" if sparse else "v"][-1] == ROUNDED
    exact = eval(re.search(r"functions: (.*)", message)[1], {"vector_to_array": vector_to_array})
    tfr.write(frame.withColumn("v", exact), out, "overwrite")
    assert examples(out) == [{"v": [0, ID]}]


def test_array_compact_is_advised_where_it_works(spark, out):
    frame = spark.sql("SELECT array(named_struct('a', 1), null) `x y`")
    call = re.search(r"array_compact\(.*\)(?=\.)", refusal(frame, out))[0]
    tfr.write(frame.selectExpr(f"{call} x"), out)
    assert examples(out) == [{"x.a": [1]}]


@needs_spark_4
def test_the_data_source_decides_over_all_tasks_and_fills(spark, out):
    def save(first):
        cells = f"array(if(id = 0, {first}D, {ID}D), null) x"
        writer = spark.range(2, numPartitions=2).selectExpr(cells).write.format("tfrecords")
        writer.option("fillNulls", "x=-1").mode("overwrite").save(str(out))

    with pytest.raises(Exception, match="holds only whole numbers"):
        save(1)
    save(0.5)
    assert examples(out) == [{"x": [0.5, -1]}, {"x": [ROUNDED, -1]}]
