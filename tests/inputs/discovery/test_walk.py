"""One listing says which files are the input, and what their folders add."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import examples, ids
from pyspark_tfrecords.inputs.selection import conjuncts


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        path.write_text(f"{','.join(columns)}\n{','.join(map(str, columns.values()))}\n")
    else:
        pq.write_table(pa.table({name: [value] for name, value in columns.items()}), path)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def run(cli, out):
    return lambda *args: cli("export", *args, out, "--mode=overwrite", "--verify=none", "--json")


@pytest.fixture(params=["csv", "parquet"])
def kind(request):
    return request.param


def test_plain_and_partition_folders_need_no_jvm(run, source, out, kind):
    put(source / f"a.{kind}", id=1)
    put(source / f"late/b.{kind}", id=2)
    put(source / f"zip=00501/late/c.{kind}", id=3)
    read = run(source / "zip=00501", source).json["input"]
    assert (read["files"], read["format"], read["reader"]) == (3, kind, "direct")
    assert examples(out) == [{"id": [3], "zip": [b"00501"]}, {"id": [1]}, {"id": [2]}]


def test_a_file_that_links_reach_again_is_read_once(run, source, out, tmp_path, kind):
    put(source / f"day=1/a.{kind}", id=1)
    put(tmp_path / f"elsewhere/b.{kind}", id=2)
    links = {
        "current": "day=1",
        "up": "..",
        "day=2": "../elsewhere",
        f"x.{kind}": f"day=1/a.{kind}",
    }
    for name, target in links.items():
        (source / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "elsewhere")
    assert run(source).status == 0
    assert examples(out) == [{"id": [1], "day": [1]}, {"id": [2], "day": [2]}]
    (source / "day=3").symlink_to("day=1")
    assert "different folder columns (day=1, and day=3)" in run(source).json["error"]


def test_a_link_that_leads_nowhere_is_refused_as_its_rows_would_be_missed(run, cli, source):
    put(source / "a.csv", id=1)
    (source / "b.csv").symlink_to("unmounted/b.csv")
    for result in (run(source), cli("describe", source, "--json")):
        assert (result.status, "b.csv is a link that leads nowhere" in result.stdout) == (1, True)


def test_folders_that_all_link_to_each_other_are_listed_once_each(run, source, out):
    for number in range(12):
        put(source / f"{number}/a.csv", id=number)
        for other in range(12):
            (source / f"{number}/to{other}").symlink_to(f"../{other}")
    assert (run(source / "0").status, ids(out)) == (0, list(range(12)))


def test_a_column_of_the_files_comes_before_a_folder_of_its_name(run, source, out, kind):
    put(source / f"ID=5/a.{kind}", id=7)
    assert (run(source).status, examples(out)) == (0, [{"id": [7]}])


def test_a_column_that_only_some_files_share_with_their_folders_is_refused(spark_cli, run, source):
    put(source / "day=1/a.parquet", id=1)
    put(source / "day=2/a.parquet", id=2, day=2)
    assert "Export the two kinds of file separately" in run(source).json["error"]


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_a_table_below_the_input_or_behind_a_link_is_refused(run, source, tmp_path, log):
    put(source / "t/data/a.parquet", id=1)
    (source / "t" / log).parent.mkdir()
    (source / "t" / log).touch()
    (tmp_path / "links").mkdir()
    (tmp_path / "links/data").symlink_to(source / "t/data")
    for path in (source, tmp_path / "links"):
        assert f"table {source / 't'}, whose files may hold deleted" in run(path).json["error"]


@pytest.fixture(scope="module")
def sinks(spark, tmp_path_factory):
    """Sinks of ids 0 to 2 in three batches, with a compacted log and an uncommitted file."""
    from pyspark_tfrecords.spark.session import sql_settings

    top = tmp_path_factory.mktemp("sinks") / "100% a+b"
    for number in range(3):
        put(top / f"feed/{number}.csv", id=number, site=f"s {number % 2}%")
    reader = spark.readStream.schema("id long, site string").options(header=True)
    stream = reader.option("maxFilesPerTrigger", 1).csv(str(top / "feed"))
    with sql_settings(spark, {"spark.sql.streaming.fileSink.log.compactInterval": 2}):
        for name in ("json", "parquet"):
            writer = stream.writeStream.format(name).partitionBy("site").trigger(availableNow=True)
            sink = top / name / "run=1"
            writer.start(str(sink), checkpointLocation=str(top / f"{name}.at")).awaitTermination()
            assert (sink / "_spark_metadata/1.compact").exists()
            part = next(sink.glob("site=s 0*/part-*"))
            shutil.copy(part, part.with_name(f"part-00009-uncommitted.{name}"))
    return top


@pytest.mark.parametrize("name", ["json", "parquet"])
def test_a_streaming_sink_gives_its_committed_files(run, sinks, tmp_path, out, name):
    sink = sinks / name / "run=1"
    shutil.copytree(sink, moved := tmp_path / "moved/run=1")
    shutil.copytree(
        sink, renamed := tmp_path / "renamed", ignore=shutil.ignore_patterns("_*", "*-u*")
    )
    (tmp_path / "link").symlink_to(sink / "site=s 0%25")
    for paths, expected in [
        ([sink], [0, 1, 2]),
        ([sink.parent], [0, 1, 2]),
        ([moved], [0, 1, 2]),
        ([sink / "*/*"], [0, 1, 2]),
        ([sink / "site=s 0%25"], [0, 2]),
        ([tmp_path / "link"], [0, 2]),
        ([renamed, sink], [0, 0, 1, 1, 2, 2]),
    ]:
        assert "uncommitted files are left out" in run(*paths).json["notes"][0]
        assert ids(out) == expected


def test_a_sink_that_has_lost_a_file_or_a_batch_is_refused(spark_cli, run, sinks, source, out):
    shutil.copytree(sinks / "parquet/run=1", source / "run=1")
    assert (run(source, "--reader=spark").status, ids(out)) == (0, [0, 1, 2])
    shutil.rmtree(source / "run=1/site=s 1%25")
    assert "is gone, though its streaming sink has committed it" in run(source).json["error"]
    assert (run(source, "--where", "site = 's 0%'").status, ids(out)) == (0, [0, 2])
    log = source / "run=1/_spark_metadata"
    (log / "2").write_text("v1\n" + json.dumps({"path": 1}))
    assert "is not a streaming sink's log" in run(source).json["error"]
    (log / "2").rename(log / "3")
    assert "lacks batch 2" in run(source).json["error"]


@pytest.mark.parametrize(
    ("condition", "parts"),
    [
        ("a = 'x AND y' and (b OR c) AND `and`", ["a = 'x AND y'", "(b OR c)", "`and`"]),
        ("a BETWEEN 1 AND 2 AND band", ["a BETWEEN 1 AND 2", "band"]),
        ("a AND b OR c", None),
        ("CASE WHEN a AND b AND c THEN d END", None),
        ("a -- AND b", None),
    ],
)
def test_a_condition_is_split_only_where_each_part_must_hold(condition, parts):
    assert conjuncts(condition) == (parts or [condition])
