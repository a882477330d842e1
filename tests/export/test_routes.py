"""The same input gives the same records, whoever reads it."""

import datetime as dt
import os
import random
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import examples, ids, rejects, start
from pyspark_tfrecords.cli.render import summary_text
from pyspark_tfrecords.export.summary import Summary
from pyspark_tfrecords.inputs.source import InputSummary
from pyspark_tfrecords.schema.columns import columns_of
from pyspark_tfrecords.spark.read.frames import read_for_spark
from pyspark_tfrecords.storage.partitions import NULL
from pyspark_tfrecords.writing.rejects import Rejects

WRITERS = {"parquet": pq.write_table, "csv": pa.csv.write_csv, "orc": pa.orc.write_table}
FOLDERS = {
    "zip": ("string", ["00501", "1e3", "2.50"]),
    "n": ("long", [-1, 0, 2**40]),
    "dt": ("date", [dt.date(1969, 12, 31), dt.date(2027, 1, 2)]),
    "site": ("string", ["a/b", "x y", "100%", "[a]"]),
}
SEEDS = range(max(int(os.environ.get("EXAMPLES", "100")) // 50, 2))


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def run(spark_cli, out):
    flags = ("--mode=overwrite", "--verify=none", "--json")
    return lambda *arguments: spark_cli("export", *arguments, out, *flags).json


def put(path, table, kind="parquet"):
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[kind](pa.table(table), str(path))


def as_records(rows):
    def feature(value):
        if isinstance(value, dt.date):
            return (value - dt.date(1970, 1, 1)).days
        return value.encode() if isinstance(value, str) else value

    return in_order({k: [feature(v)] for k, v in row.items() if v is not None} for row in rows)


def in_order(records):
    return sorted(records, key=lambda record: record["id"])


def grow_tree(top, seed):
    """Write a table in each format. With an even seed, the folders are as Spark writes them."""
    chance, rows, is_regular = random.Random(seed), [], seed % 2 == 0
    keys = chance.sample(sorted(FOLDERS), 2)
    for number in range(6):
        names, values = [], {}
        for key in keys if is_regular or not number else chance.sample(keys, chance.randint(0, 2)):
            odd = [] if is_regular or key != "site" else ["Zürich"]
            value = chance.choice([*FOLDERS[key][1], *odd, *[None] * bool(number)])
            names.append(f"{key}={NULL if value is None else quote(str(value), safe='')}")
            values[key] = value
            names += [] if is_regular else chance.choice([[], [], ["late"], ["a [1]"]])
        table = [
            {
                "id": len(rows) + row,
                "x": chance.choice([0.5, -1.25, None] if row else [0.5]),
                "word": chance.choice(["a,b", "é", "c"]),
            }
            for row in range(chance.randint(1, 4))
        ]
        rows += [row | values for row in table]
        for kind in WRITERS:
            folder = top.joinpath(kind, *names)
            put(folder / f"{number}.{kind}", pa.Table.from_pylist(table), kind)
            put(folder / f"_{number}.{kind}", pa.Table.from_pylist(table), kind)
            if not is_regular:
                (top / kind / f"link{number}").symlink_to(folder)
    return rows, keys


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_gives_the_records_of_a_random_tree(spark, run, source, out, seed):
    rows, keys = grow_tree(source, seed)
    parquet, key = source / "parquet", keys[0]
    test = f"{key} = '{rows[0][key]}'"
    by = next(key for key in keys if key != "site")  # whose values may hold a slash
    choice, chosen = f"{by}={rows[0][by]}", [row for row in rows if row.get(by) == rows[0][by]]
    matching = [row for row in rows if row.get(key) == rows[0][key]]
    for arguments, expected in [
        ([parquet], rows),
        ([parquet, "--reader=spark"], rows),
        ([parquet, "--where=true"], rows),
        ([parquet, "--shuffle"], rows),
        ([source / "csv"], rows),
        ([source / "csv", "--where", test], matching),
        ([source / "orc"], rows),
        ([parquet, "--partitions", choice], chosen),
        ([source / "csv", "--partitions", choice], chosen),
        ([source / "orc", "--partitions", choice], chosen),
        ([parquet, "--where", test], matching),
        ([parquet, "--where", f"id >= 0 AND {test}"], matching),
        ([parquet, "--sql", f"SELECT * FROM input WHERE {test}"], matching),
    ]:
        assert run(*arguments)["status"] == "published", arguments
        assert in_order(examples(out)) == as_records(expected), arguments
    if seed % 2 == 0:
        types = ", ".join(f"{key} {FOLDERS[key][0]}" for key in keys)
        frame = spark.read.schema(f"id long, x double, word string, {types}").parquet(str(parquet))
        tfr.write(frame, out, "overwrite")
        collected = as_records(row.asDict() for row in frame.collect())
        assert in_order(examples(out)) == collected == as_records(rows)


def test_a_filter_of_folders_opens_no_other_file(run, source, out):
    for day in (1, 2, 3):
        put(source / f"dt=2027-01-0{day}/a.parquet", {"id": [day], "user": ["me"]})
    assert (
        run(source, "--sql", "SELECT id FROM input WHERE dt = '2027-01-02'")["input"]["files"] == 1
    )
    assert run(source, "--where", "user = 'me' AND rand(1) < 2")["rows"] == 3
    assert "has no rows" in run(source, "--where", "dt > '2028-01-01'")["error"]
    put(source / "dt=2027-01-03/a.parquet", {"id": [3], "late": [1]})
    assert run(source, "--where", "dt = '2027-01-02'", "--select", "id, late")["rows"] == 1
    (source / "dt=2027-01-01/a.parquet").write_text("damaged")
    for where, reader in [("dt = '2027-01-02'", "direct"), ("id > 0 AND day(dt) = 2", "spark")]:
        read = run(source, "--where", where)["input"]
        assert (read["files"], read["reader"], ids(out)) == (1, reader, [2])


def test_a_random_filter_picks_rows_and_not_folders(run, source):
    put(source / "n=1/a.parquet", {"id": range(200)})
    assert 50 < run(source, "--where", "rand(1) < n / 2")["rows"] < 150


def test_a_filter_means_the_files_column_where_a_folder_has_its_name(run, source, out):
    put(source / "n=1/a.parquet", {"id": [1, 2], "n": [1, 2]})
    put(source / "n=2/a.parquet", {"id": [3, 4], "n": [1, 2]})
    run(source, "--where", "n = 2")
    assert examples(out) == [{"id": [2], "n": [2]}, {"id": [4], "n": [2]}]


def test_types_that_sparks_reader_rejects_are_fed_to_it(run, source, out):
    columns = {"ts": pa.array([1000], pa.timestamp("ns")), "half": np.array([0.5], np.float16)}
    put(source / "n=1/a.parquet", {"id": [1], **columns})
    put(source / "n=2/a.parquet", {"id": [2], **columns, "late": [3]})
    run(source, "--where=true")
    shared = {"ts": [1], "half": [0.5]}
    assert in_order(examples(out)) == [
        {"id": [1], "n": [1], **shared},
        {"id": [2], "n": [2], "late": [3], **shared},
    ]
    run(source, "--where", "half > 0 AND n = 2", "--select", "id + 1 AS id")
    assert examples(out) == [{"id": [3]}]
    assert "Leave out --reader" in run(source, "--reader=spark")["error"]
    put(source / "n=3/a.parquet", {"id": [0.5]})
    assert 'column "id" is int64 in' in run(source)["error"]


def test_a_file_that_sparks_reader_would_skip_is_read_or_refused(run, source, out):
    for kind in ("parquet", "orc"):
        put(source / f"a.{kind}", {"id": [1]}, kind)
        put(source / f"_b.{kind}", {"id": [2]}, kind)
    run(source / "a.parquet", source / "_b.parquet", "--where", "id > 0")
    assert ids(out) == [1, 2]
    assert "disagree about" in run(source / "a.orc", source / "_b.orc")["error"]


def test_a_value_that_does_not_fit_sparks_type_is_a_bad_row(run, source, out):
    times = pa.array([[1000], [None, 1001]], pa.list_(pa.timestamp("ns")))
    put(source / "a.parquet", {"id": [1, 2], "times": times})
    failure = run(source, "--where=true")
    assert failure["exit_code"] == 1
    assert 'row 2: column "times" holds a timestamp finer than a microsecond' in failure["error"]
    assert run(source, "--where=true", "--max-bad-rows=1")["rows"] == 1
    assert rejects(out)[0]["row_number"] == 2


@pytest.mark.parametrize(
    ("nest", "wrap"),
    [
        (lambda kind: kind, lambda value: value),
        (lambda kind: pa.struct({"a": pa.list_(kind)}), lambda value: {"a": [1.0, value]}),
        (lambda kind: pa.map_(pa.string(), kind), lambda value: [("k", value)]),
    ],
)
def test_no_float_overflows_on_its_way_to_spark(nest, wrap):
    batch = pa.record_batch({"x": pa.array([wrap(1.0), None, wrap(1.5e39)], nest(pa.float64()))})
    columns, bad = columns_of(pa.schema({"x": nest(pa.float32())})), Rejects(1)
    (kept,) = read_for_spark(lambda _: [batch], columns, bad)
    assert kept["x"].to_pylist() == [wrap(1.0), None]
    assert "too large for float32" in bad.rows[0].cause


def test_sparks_options_for_folder_columns_apply_to_the_listing(run, source, out):
    put(source / "zip=00501/a.parquet", {"id": [1]})
    run(source / "zip=00501", "--input-option", f"basePath={source}")
    assert examples(out) == [{"id": [1], "zip": [b"00501"]}]
    run(source, "--input-option", "recursiveFileLookup=true")
    assert examples(out) == [{"id": [1]}]


def test_an_option_that_would_be_ignored_is_refused(run, source, out):
    put(parquet := source / "a.parquet", {"id": [1]})
    put(csv := source / "a.csv", {"id": [1]}, "csv")
    for arguments, message in [
        (["--sql", "SELECT 1 id", "--input-option", "a=b"], "has no reader to go to"),
        (["--table", "t", "--format", "orc"], "--format applies only to an INPUT"),
        ([parquet, "--sql", "SELECT 1 id"], "does not read INPUT"),
        ([parquet, "--input-option", "mergeShema=true"], "Did you mean mergeSchema"),
        ([parquet, "--input-option", "basePath=/nowhere"], "does not hold"),
        ([csv, "--reader=spark"], "does not apply to csv"),
    ]:
        failure = run(*arguments)
        assert (failure["exit_code"], message in failure["error"]) == (2, True)
    with pytest.raises(tfr.UsageError, match="needs a Spark DataFrame"):
        tfr.write(pa.table({"id": [1]}), out, reader="spark")


def test_a_missing_package_is_named_and_is_not_worth_a_retry(run, source):
    put(source / "a.avro", {"id": [1]})
    for arguments in ([source], ["--sql", f"SELECT * FROM avro.`{source}`"]):
        failure = run(*arguments)
        assert failure["exit_code"] == 1
        assert "--packages org.apache.spark:spark-avro_2.1" in failure["error"]


def test_the_summary_says_what_was_read(spark_cli, source, out):
    put(source / "a.parquet", {"id": [1]})
    for flags, how in [([], "directly"), (["--reader=spark"], "through Spark")]:
        result = spark_cli("export", source, out, "--mode=overwrite", "--verify=none", *flags)
        assert f"input     1 parquet file, read {how}\n" in result.stdout
    summary = Summary(
        status="published", path="", input=InputSummary("csv", "direct", 2, "\t", True)
    )
    assert "2 csv files, read directly, separator tab, with a header\n" in summary_text(summary)


@pytest.mark.slow
def test_the_embedded_spark_runs_in_utc(source, out):
    times = [dt.datetime(2027, 1, 2, hour) for hour in (1, 12)]
    put(source / "a.orc", {"ts": pa.array(times, pa.timestamp("us"))}, "orc")
    flags = ("--where", "ts >= '2027-01-02 01:00' AND hour(ts) = 1", "--verify=none")
    result = start("tfrecords", "export", source, out, *flags, TZ="America/New_York")
    assert result.returncode == 0, result.stderr
    assert examples(out) == [{"ts": [times[0].replace(tzinfo=dt.UTC).timestamp() * 10**6]}]
