"""An output, a report or a schema file never harms what the user has."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, ids, names, needs_spark_4

SPLIT = {"split": "train=0.5,eval=0.5"}


def state(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("inner", ["out/eval", "out/new/deep", "link"])
def test_an_output_inside_a_dataset_is_refused(tmp_path, out, inner):
    tfr.write(clicks(), out, **SPLIT)
    (tmp_path / "link").symlink_to(out / "eval")
    before = state(out)
    with pytest.raises(tfr.OutputExistsError, match="lies inside the dataset"):
        tfr.write(clicks(), tmp_path / inner, "overwrite")
    assert state(out) == before


def test_a_partition_is_written_through_its_root(out):
    tfr.write(clicks(), out, partition_by="label")
    with pytest.raises(tfr.OutputExistsError, match="with --partition-by label"):
        tfr.write(clicks(), out / "label=1", "overwrite")


def test_an_output_inside_a_table_with_a_log_is_refused(out):
    (out / "_delta_log").mkdir(parents=True)
    with pytest.raises(tfr.OutputExistsError, match="which a Spark job has written"):
        tfr.write(clicks(), out / "records")


def test_a_dataset_is_not_replaced_by_its_own_batches(out):
    tfr.write(clicks(), out, **SPLIT)
    with pytest.raises(tfr.UsageError, match="overlaps the input"):
        tfr.write(tfr.batches(out, split="train"), out, "overwrite")


def test_all_partitions_deletes_nothing_through_a_link(out):
    tfr.write(clicks(), out, partition_by="label")
    (out / "label=latest").symlink_to("label=1")
    before = state(out)
    with pytest.raises(tfr.OutputExistsError, match="label=latest is a link"):
        tfr.write(clicks(), out, "overwrite", partition_by="label", all_partitions=True)
    assert state(out) == before


def test_a_partition_is_not_added_again_under_another_spelling(out):
    tfr.write(pa.table({"id": [1], "hour": [7]}), out, partition_by="hour")
    with pytest.raises(tfr.OutputExistsError, match="has hour=7, and this run would add hour=07"):
        tfr.write(pa.table({"id": [1], "hour": ["07"]}), out, "overwrite", partition_by="hour")


def test_overwrite_keeps_hidden_files_and_folders(out):
    tfr.write(clicks(), out)
    theirs = [out / name for name in (".notes.crc", "_logs/today.txt", "_notes")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    tfr.write(clicks(), out, "overwrite")
    assert all(path.exists() for path in theirs)


def test_somebody_elses_manifest_above_the_output_is_no_obstacle(tmp_path, out):
    (tmp_path / "_manifest.json").write_text('{"name": "a project"}')
    (tmp_path / "_SUCCESS").touch()
    assert tfr.write(clicks(3), out).rows == 3


@pytest.mark.parametrize(
    "file", ["label=7/data.parquet", "label=7/site=a/part-0.orc", "_delta_log/0.json", "label=7"]
)
@pytest.mark.parametrize("mode", ["error", "append", "overwrite"])
def test_partitions_are_not_added_to_a_table(out, file, mode):
    (out / file).parent.mkdir(parents=True)
    (out / file).write_bytes(b"theirs")
    before = state(out)
    with pytest.raises(tfr.OutputExistsError, match="more than partitions of TFRecord files"):
        tfr.write(clicks(), out, mode, partition_by="label")
    assert state(out) == before


def test_a_frame_is_not_written_into_a_folder_that_it_reads(spark, tmp_path):
    (folder := tmp_path / "in 100%").mkdir()
    pq.write_table(clicks(), folder / "a.parquet")
    frame = spark.range(5).join(spark.read.parquet(str(folder)), "id")
    with pytest.raises(tfr.UsageError, match="overlaps the input"):
        tfr.write(frame, folder / "out")
    assert names(folder) == ["a.parquet"]
    assert tfr.write(spark.read.parquet(str(folder / "a.parquet")), folder / "out").rows == 100


def test_a_dataset_is_not_replaced_by_a_frame_that_reads_it(spark, out, tmp_path):
    tfr.write(clicks(), out, **SPLIT)
    before = state(out)
    tfr.read(spark, out, split="train").createOrReplaceTempView("training")
    frame = spark.sql("SELECT id + 1 AS id FROM training WHERE label = 1")
    with pytest.raises(tfr.UsageError, match="overlaps the input"):
        tfr.write(frame, out, "overwrite")
    assert state(out) == before
    assert tfr.write(frame, tmp_path / "elsewhere").rows


@needs_spark_4
@pytest.mark.slow
def test_the_data_source_does_not_write_into_its_input(spark, out, tmp_path):
    def save(frame, path):
        frame.write.format("tfrecords").mode("overwrite").save(str(path))

    tfr.write(clicks(), out, **SPLIT)
    spark.range(4).selectExpr("id", "id % 2 AS n").write.partitionBy("n").parquet(f"{tmp_path}/in")
    before = state(tmp_path)
    loaded = spark.read.format("tfrecords").option("split", "train").load(str(out))
    loaded.createOrReplaceTempView("loaded")
    for frame in (loaded, spark.range(9).where("id IN (SELECT id FROM loaded)")):
        with pytest.raises(tfr.UsageError, match="overlaps the input"):
            tfr.write(frame, out, "overwrite")
    for frame in (loaded, tfr.read(spark, out, split="train").repartition(2)):
        with pytest.raises(Exception, match="overlaps the input"):
            save(frame, out)
    with pytest.raises(Exception, match="which a Spark job has written"):
        save(spark.read.parquet(f"{tmp_path}/in"), tmp_path / "in/out")
    assert state(tmp_path) == before
    save(spark.range(2), tmp_path / "new")
    assert ids(tmp_path / "new") == [0, 1]


@pytest.mark.parametrize(
    "report", ["in/a.csv", "in/report.json", "other.txt", "out/report.json", "out/_manifest.json"]
)
@pytest.mark.parametrize("flags", [(), ("--mode", "nonsense")])
def test_a_report_replaces_nothing_but_a_report(cli, tmp_path, out, report, flags):
    (tmp_path / "in").mkdir()
    for name in ("in/a.csv", "other.txt"):
        (tmp_path / name).write_text("id\n1\n")
    tfr.write(clicks(), out)
    before = state(tmp_path)
    result = cli("export", tmp_path / "in", out, "--report", tmp_path / report, *flags)
    assert result.status == 2
    assert state(tmp_path) == before


def test_a_report_does_not_join_the_files_of_a_glob(cli, tmp_path, out):
    (tmp_path / "a.json").write_text('{"id": 1}')
    assert cli("export", tmp_path / "*.json", out, "--report", tmp_path / "r.json").status == 2
    assert names(tmp_path) == ["a.json"]


def test_a_schema_file_does_not_replace_what_it_describes(cli, out):
    tfr.write(clicks(), out)
    before = state(out)
    assert cli("describe", out, "--write-schema", tfr.files(out)[0]).status == 2
    assert state(out) == before


@pytest.mark.parametrize("flags", [(), ("--partition-by", "label")])
def test_a_report_may_lie_in_the_output_under_a_hidden_name(cli, tmp_path, out, flags):
    pq.write_table(clicks(), source := tmp_path / "in.parquet")
    for mode in ("error", "overwrite", "append"):
        options = ("--mode", mode, "--verify", "none", "--report", out / "_report.json", *flags)
        assert cli("export", source, out, *options).status == 0
        assert json.loads((out / "_report.json").read_text())["status"] == "published"
    assert cli("verify", out, "--report", out / "_report.json").status == 0
