import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, example_bytes, manifest, read_ids, write_foreign

NAN = float("nan")


def day(rows=100, rate=0.2, **columns):
    base = {
        "label": [int(row < rows * rate) for row in range(rows)],
        "index": [[7]] * rows,
        "x": [1.0] * rows,
    }
    return pa.table({name: cells for name, cells in (base | columns).items() if cells is not None})


def test_statistics_merge_over_shards_and_appends_and_hold_no_text(out):
    tfr.write(
        pa.table({"label": [0, 1, 1], "x": [[1, NAN], [], [-2.0]], "s": ["secret"] * 3}),
        out,
        num_shards=2,
    )
    tfr.write(pa.table({"label": [2], "x": [[7, float("inf")]], "s": ["secret"]}), out, "append")
    assert [feature["statistics"] for feature in manifest(out)["features"]] == [
        {"finite": 4, "min": 0, "max": 2, "mean": 1, "counts": {"0": 1, "1": 2, "2": 1}},
        {"finite": 3, "min": -2, "max": 7, "mean": 2, "nan": 1, "infinite": 1},
        None,
    ]
    assert "secret" not in (out / "_manifest.json").read_text()


@pytest.fixture
def schema(cli, out, tmp_path):
    tfr.write(day(), out)
    cli("describe", out, "--write-schema", path := tmp_path / "schema.toml")
    path.write_text(path.read_text().replace("# max = 7", "max = 16_777_215"))
    return path


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (day(index=[[2**24]] * 100), "no value above 16,777,215"),
        (day(index=[[1, 2]] * 100), "no length above 1"),
        (day(x=[None] + [1.0] * 99), "in 100.0% of records"),
        (day(x=[NAN] * 100), "finite values"),
        (day(x=[1] * 100), "float"),
        (day(x=None), "in 100.0% of records"),
        (day(new=[1] * 100), "no such feature"),
        (day(49), "50 rows or more"),
    ],
)
def test_a_failed_gate_publishes_nothing(out, schema, table, expected):
    before = manifest(out)
    with pytest.raises(tfr.VerificationError) as error:
        tfr.write(table, out, "overwrite", schema=schema, min_rows=50)
    assert [problem.expected for problem in error.value.report.problems] == [expected]
    assert manifest(out) == before
    assert tfr.write(day(60, 0.9), out, "overwrite", schema=schema, min_rows=50).rows == 60


def test_a_mistyped_rule_is_refused(out, schema):
    schema.write_text(schema.read_text().replace("min_length", "min_lenght"))
    with pytest.raises(tfr.UsageError, match="Did you mean min_length"):
        tfr.write(day(), out, "overwrite", schema=schema)


@pytest.mark.parametrize(
    ("table", "measure", "threshold"),
    [
        (day(40), "rows", "max_row_change"),
        (day(rate=0.1), "rate of 1", "max_label_change"),
        (day(x=[None] * 20 + [1.0] * 80), "presence", "max_presence_change"),
        (day(x=[NAN] * 20 + [1.0] * 80), "not finite", "max_presence_change"),
        (day(x=[2.0] * 100), "mean", "max_mean_change"),
        (day(x=["1"] * 100), "kind", None),
        (day(x=None), "kind", None),
    ],
)
def test_diff_and_baseline_stop_at_the_same_changes(cli, out, tmp_path, table, measure, threshold):
    tfr.write(day(), out)
    tfr.write(table, new := tmp_path / "new")
    result = cli("diff", out, new, "--json")
    assert result.status == 1
    assert [change["measure"] for change in result.json["changes"] if change["too_much"]] == [
        measure
    ]
    assert measure in cli("diff", out, new).stdout
    with pytest.raises(tfr.VerificationError, match=f"{measure} .*, as in the baseline"):
        tfr.write(table, out, "overwrite", baseline=out)
    if threshold:
        assert cli("diff", out, new, f"--{threshold.replace('_', '-')}=1.5").status == 0
        tfr.write(table, out, "overwrite", baseline=out, **{threshold: 1.5})


def test_noise_around_zero_is_no_drift(cli, out, tmp_path):
    tfr.write(day(x=[-1.0, 1.001] * 50), out)
    tfr.write(day(110, x=[-1.0, 0.99] * 55), tmp_path / "new")
    assert cli("diff", out, tmp_path / "new").status == 0


def test_exact_diff_compares_whole_rows_in_any_order_with_their_repeats(cli, out, tmp_path):
    tfr.write(pa.table({"b": ["x", "y", "y"], "a": [[1], [2], [2]]}), out)
    rows = [example_bytes(a=[2], b=[b"y"]), example_bytes(a=[1], b=[b"x"])]

    def compare(records):
        write_foreign(tmp_path / "theirs/part-r-00000", records)
        found = cli("diff", "--exact", tmp_path / "theirs", out, "--json")
        return found.status, *(
            tuple(found.json[side].values()) for side in ("only_in_old", "only_in_new")
        )

    assert compare([*rows, rows[0]]) == (0, (0, None), (0, None))
    assert compare([*rows, rows[1]]) == (1, (1, 1), (1, 1))
    assert compare([rows[0], example_bytes(a=[1], b=[b"y"]), example_bytes(a=[2], b=[b"x"])]) == (
        1,
        (2, 1),
        (2, 0),
    )


@pytest.mark.parametrize("mode", ["error", "append", "ignore"])
def test_a_published_run_id_is_skipped_even_if_its_input_is_gone(cli, out, tmp_path, mode):
    pq.write_table(clicks(2), source := tmp_path / "a.parquet")
    command = ("export", source, out, "--mode", mode, "--run-id", "2027-01-02", "--json")
    assert cli(*command).json["status"] == "published"
    source.unlink()
    again = cli(*command)
    assert (again.status, again.json["status"], read_ids(out)) == (0, "skipped", [0, 1])


def test_the_report_is_written_on_success_and_on_any_failure(cli, out, tmp_path):
    pq.write_table(clicks(2), source := tmp_path / "a.parquet")

    def report(*arguments):
        status = cli(
            "export", source, *arguments, "--report", tmp_path / "reports/today.json"
        ).status
        stored = json.loads((tmp_path / "reports/today.json").read_text())
        assert stored.get("exit_code", 0) == status
        return stored["status"], stored.get("retry_may_help")

    assert report(out) == ("published", None)
    assert (
        report(out)
        == report(out, "--mode=no")
        == report(out, "--mode=append", "--min-rows=3")
        == ("failed", False)
    )
    assert report(tmp_path / "reports/today.json/x") == ("failed", True)


def test_a_published_run_is_skipped_even_if_its_baseline_is_gone(tmp_path, out):
    rows, baseline = pa.table({"id": [1, 2]}), tmp_path / "yesterday"
    tfr.write(rows, baseline)
    first = tfr.write(rows, out, "append", run_id="today", baseline=baseline)
    shutil.rmtree(baseline)
    assert tfr.write(rows, out, "append", run_id="today", baseline=baseline) == first
