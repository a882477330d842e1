import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import SAMPLES, clicks, examples, ids, needs_samples, shards


@pytest.fixture
def source(tmp_path):
    pq.write_table(clicks(), tmp_path / "clicks.parquet")
    return tmp_path / "clicks.parquet"


def test_export_verifies_publishes_and_sums_up(cli, source, out):
    result = cli("export", source, out, "--select", "label,index,value")
    assert result.status == 0
    for fact in ("rows      100", "shards    1", "gzip, compression ratio", "native", "content"):
        assert fact in result.stdout
    assert [line.split()[1] for line in result.stderr.splitlines()] == [
        "write",
        "verify",
        "publish",
    ]
    assert examples(out)[0].keys() == {"label", "index", "value"}
    assert "is sound" in cli("verify", out).stdout


def test_json_is_all_that_stdout_holds_on_success_and_on_failure(cli, source, out):
    summary = cli("export", source, out, "--json").json
    assert (summary["status"], summary["rows"]) == ("published", 100)
    assert summary["bytes"] == shards(out)[0].stat().st_size
    assert cli("export", source, out, "--json", "--mode", "ignore").json["status"] == "skipped"
    shards(out)[0].write_bytes(b"")
    failure = cli("verify", out, "--json")
    assert (failure.status, failure.json["retry_may_help"]) == (1, False)
    assert failure.json["verification"]["problems"][0]["shard"] == shards(out)[0].name


@pytest.mark.parametrize(("depth", "read"), [("full", 5), ("sample", 3), ("none", None)])
def test_verify_chooses_how_much_is_read_back(cli, source, out, depth, read):
    report = cli("export", source, out, "--num-shards=5", "--verify", depth, "--json").json[
        "verification"
    ]
    assert (report and report["shards_read"]) == read


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mode", "overwite"], "Did you mean overwrite?"),
        (["--compresion", "gzip"], "--compression"),
        (["--shard-size", "5GiB"], "from 1KiB to 4GiB"),
        (["--shard-size", "1MiB", "--num-shards", "2"], "contradict"),
        (["--num-shards", "0"], "whole number from 1"),
    ],
)
def test_wrong_usage_exits_2_with_the_way_out(cli, source, out, flags, message):
    result = cli("export", source, out, *flags)
    assert (result.status, message in result.stderr) == (2, True), result.stderr


def test_exit_statuses_say_who_is_at_fault(cli, source, out, tmp_path):
    pq.write_table(pa.table({"a": [["\x1b[2J", None]]}), tmp_path / "bad.parquet")
    assert cli("export", tmp_path / "bad.parquet", out).status == 1
    assert cli("export", tmp_path / "nothing", out).status == 1
    assert cli("export", source, out).status == 0
    assert cli("export", source, out).status == 2
    assert cli("export", source, tmp_path / "bad.parquet/below-a-file").status == 3


def test_output_that_overlaps_the_input_is_refused(cli, source, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    for arguments in ((source, tmp_path), (source, tmp_path / "link"), (source, source)):
        result = cli("export", *arguments, "--mode", "overwrite")
        assert (result.status, "overlaps the input" in result.stderr) == (2, True)
    (tmp_path / "link").unlink()
    assert cli("export", tmp_path, tmp_path / "out").status == 2


def test_a_name_with_glob_characters_is_taken_as_written(spark_cli, tmp_path, out):
    pq.write_table(clicks(3), tmp_path / "a[1] {x}%20#.parquet")
    pq.write_table(clicks(3, 10), tmp_path / "a1 x%20#.parquet")
    assert (
        spark_cli("export", tmp_path / "a[1] {x}%20#.parquet", out, "--where", "id > 0").status == 0
    )
    assert ids(out) == [1, 2]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--select", "lable"], 2, 'no column "lable". Did you mean label'),
        (["--where", "id >"], 2, "Syntax error"),
        (["--select", "to_number(concat('x', id), '9') AS x"], 1, "INVALID_FORMAT"),
    ],
)
def test_sparks_errors_come_without_a_stack_trace(spark_cli, source, out, flags, status, message):
    result = spark_cli("export", source, out, *flags)
    assert (result.status, message in result.stderr) == (status, True), result.stderr
    assert len(result.stderr.partition("error: ")[2].splitlines()) < 8


@needs_samples
def test_the_criteo_sample_exports_with_no_flags(spark_cli, out):
    assert spark_cli("export", SAMPLES / "criteo_sample.csv", out, "--json").json["rows"] == 200
    assert examples(out)[0]["C1"] == [b"05db9164"]
