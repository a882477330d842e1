"""The real connector, on the cluster."""

import pytest
from pyspark.ml.linalg import Vectors

import pyspark_tfrecords as tfr
from helpers import GZIP, examples, ids, names, read_rows, sequence_examples, shards
from pyspark_tfrecords.spark.jvm import CONNECTORS, find_connector


@pytest.fixture
def frame(cluster):
    rows = [(1, Vectors.sparse(10**6, [7], [2])), (2, None)]
    cells = [
        "true t",
        "1Y y",
        "1.50 d",
        "array(1.50) ds",
        "'é' s",
        "X'FFFE' x",
        "date'1969-12-31' day",
    ]
    cells += ["if(id = 1, array(), null) e", "array(named_struct('a', 0.1D)) st", "map('k', 1) m"]
    return cluster.createDataFrame(rows, ["id", "v"]).selectExpr("*", *cells)


def test_both_engines_write_equal_records_even_where_the_jar_alone_goes_wrong(frame, tmp_path):
    native, jar = (tfr.write(frame, tmp_path / e, engine=e, sparse="v") for e in ("native", "jar"))
    assert examples(tmp_path / "jar") == examples(tmp_path / "native")
    assert examples(tmp_path / "jar")[0]["d"] == [1.5]
    assert jar.features == native.features
    assert read_rows(tmp_path / "jar") == read_rows(tmp_path / "native")
    assert (
        len(names(tmp_path / "jar")) == 2 + tfr.verify(tmp_path / "jar", compression="gzip").shards
    )


def test_whole_numbers_that_float32_changes_are_judged_over_all_tasks(cluster, out):
    def write(first):
        frame = cluster.range(2, numPartitions=2).selectExpr(f"if(id = 0, {first}D, 123456789D) x")
        return tfr.write(frame, out, engine="jar")

    with pytest.raises(tfr.DataError, match="holds only whole numbers"):
        write(1)
    assert write(0.5).rows == 2


def test_sequence_examples_and_no_empty_shards(cluster, out):
    frame = cluster.range(0, 1, 1, 4).selectExpr("id", "array(array('a'), array()) steps")
    assert len(tfr.write(frame, out, engine="jar", record_type="SequenceExample").shards) == 1
    assert sequence_examples(out) == [{"id": [0], "steps": [[b"a"], []]}]


def test_a_null_element_is_refused_and_the_old_data_stays(cluster, out):
    tfr.write(cluster.range(2), out, engine="jar")
    before = names(out)
    with pytest.raises(tfr.DataError, match='"a" holds a null inside an array') as error:
        tfr.write(cluster.sql("SELECT array(1, null, 3) a"), out, "overwrite", engine="jar")
    assert ("org.apache" in str(error.value), names(out)) == (False, before)


@pytest.mark.parametrize("compression", ["gzip", "zlib", "none"])
def test_a_cluster_wide_snappy_setting_is_ignored(cluster, out, compression):
    conf, name = (
        cluster.sparkContext._jsc.hadoopConfiguration(),
        "mapreduce.output.fileoutputformat.compress",
    )
    conf.set(name, "true")
    conf.set(f"{name}.codec", "org.apache.hadoop.io.compress.SnappyCodec")
    try:
        tfr.write(cluster.range(5), out, engine="jar", compression=compression)
        assert conf.get(name) == "true"
    finally:
        conf.set(name, "false")
    assert ids(out) == [row["id"] for row in read_rows(out)] == [0, 1, 2, 3, 4]


def test_each_reads_the_others_files(cluster, tmp_path, cli):
    source = CONNECTORS[find_connector(cluster)]
    frame = cluster.range(9).selectExpr(
        "id", "array(id, -1) index", "array(0.5F, 1F) value", "'é' s"
    )
    frame.write.format(source).option("codec", GZIP).save(theirs := str(tmp_path / "theirs"))
    tfr.write(frame, ours := tmp_path / "ours")
    by_jar = cluster.read.format(source).schema(frame.schema).load(f"{ours}/part-*")
    assert (
        sorted(by_jar.collect())
        == sorted(tfr.read(cluster, theirs, frame.schema).collect())
        == frame.collect()
    )
    assert cli("diff", "--exact", theirs, ours).status == 0
    tfr.write(frame, theirs, "overwrite")
    assert len(names(theirs)) == 2 + len(shards(theirs))
