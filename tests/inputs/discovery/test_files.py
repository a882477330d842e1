"""What all formats share: paths, compression, queries, bad rows and limits."""

import bz2
import gzip
import lzma
import runpy

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors

import pyspark_tfrecords as tfr
from helpers import ROOT, SAMPLES, examples, ids, manifest, names, needs_samples, rejects
from pyspark_tfrecords.inputs.selection import split_items

TEXT = b"".join(b"%d 1:1\n" % label for label in range(100))


@pytest.mark.parametrize(
    "compress",
    [
        lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
        bz2.compress,
        lzma.compress,
        lambda data: pa.compress(data, "zstd", asbytes=True),
        lambda data: pa.compress(data, "lz4", asbytes=True),
    ],
)
def test_compression_is_found_from_the_bytes_and_a_cut_is_an_error(error_of, rows_of, compress):
    assert "does not decompress" in error_of("data", compress(TEXT)[:-5])
    rows = rows_of("data", compress(TEXT), "--num-shards", "4")
    assert [row["label"][0] for row in rows] == list(range(100))


def test_inputs_are_files_folders_and_globs_and_each_file_counts_once(cli, tmp_path, out):
    for number, name in enumerate(
        ["a/1.csv", "a/deep/2.CSV", "b/3.csv", "b/4.csv", "b/5.csv", "b/_6.csv"], 1
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"id\n{number}\n")
    assert (
        cli("export", tmp_path / "a", tmp_path / "b/{3,4}*", tmp_path / "*/1.csv", out).status == 0
    )
    assert ids(out) == [1, 2, 3, 4]
    (tmp_path / "b/notes.json").write_text("{}")
    assert "mixes formats" in cli("export", tmp_path / "b", tmp_path / "other").stderr
    assert "matches nothing" in cli("export", tmp_path / "c*", tmp_path / "other").stderr


def test_folders_named_column_equals_value_give_columns_as_in_spark(cli, tmp_path, out):
    for number, folder in enumerate(
        ["dt=1970-01-02/n=7/s=a%2Fb", "dt=1970-01-03/n=__HIVE_DEFAULT_PARTITION__/s=07"]
    ):
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "part.csv").write_text(f"id\n{number}\n")
    assert cli("export", tmp_path / "in", out).status == 0
    assert examples(out) == [
        {"id": [0], "dt": [1], "n": [7], "s": [b"a/b"]},
        {"id": [1], "dt": [2], "s": [b"07"]},
    ]


def test_format_overrides_the_extension(rows_of):
    assert rows_of("a.csv", "1 2:3", "--format", "libsvm") == [
        {"label": [1], "index": [2], "value": [3]}
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--select", "lable"], "Did you mean label?"),
        (["--index-offset", "1"], "--index-offset does not apply to CSV"),
        (["--input-option", "seperator=;"], "Did you mean separator"),
        (["--input-schema", "label integr"], "Did you mean integer"),
        (["--input-schema", "lable int"], "Did you mean label?"),
        (["--encoding", "klingon"], "such as utf-16"),
        (["--table", "t"], "--table is the whole input"),
    ],
)
def test_wrong_usage_is_refused_with_the_way_out(error_of, flags, message):
    assert message in error_of("a.csv", "label,x\n1,2\n", *flags, status=2)


@pytest.mark.parametrize("name", ["a.svm", "a.csv", "a.json"])
def test_a_line_past_the_limit_is_refused(error_of, name):
    assert "longer than the limit of 32 MiB" in error_of(name, b"1" * (40 << 20))


def test_select_items_are_split_only_at_top_level_commas():
    items = (
        "a",
        "f(b, ',') AS `c,d`",
        "x < 1 AS y",
        "cast(m AS map<int, array<int>>) AS z",
        "v[0]",
    )
    assert split_items(" , ".join(items)) == items


def test_bad_rows_are_counted_and_kept_up_to_the_limit(export, out, tiny_parts):
    text = TEXT.replace(b"\n7 1:1", b"\n7 x").replace(b"\n93 1:1", b"\n93 y")
    assert "more than 1 rows are bad" in export("a.svm", text, "--max-bad-rows", "1").json["error"]
    summary = export("a.svm", text, "--max-bad-rows", "2").json
    assert (summary["rows"], summary["rejected_rows"]) == (98, 2)
    assert manifest(out)["commits"][0]["rejected_rows"] == 2
    assert [(reject["line"], reject["row"]) for reject in rejects(out)] == [
        (8, "7 x"),
        (94, "93 y"),
    ]
    assert tfr.verify(out).rows_read == 98
    export("a.svm", TEXT)
    assert not any("rejects" in name for name in names(out))


def test_bad_rows_of_parquet_and_tables_are_set_aside_too(spark_cli, spark, tmp_path, out):
    table = pa.table(
        {"index": [[1], [1, None], [1], [1, 2]], "value": [[1.0], [1.0, 2], [1.0], [3.0]]}
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3)
    assert spark_cli("export", tmp_path / "a.parquet", out, "--max-bad-rows=2").status == 0
    assert [reject["row_number"] for reject in rejects(out)] == [2, 4]
    spark.read.parquet(str(tmp_path / "a.parquet")).createOrReplaceTempView("pairs")
    flags = ("--table", "pairs", "--max-bad-rows=2", "--mode=overwrite", "--json")
    assert spark_cli("export", out, *flags).json["rows"] == 2
    assert rejects(out)[1]["row"] == '{"index": [1, 2], "value": [3.0]}'


def test_text_goes_through_spark_for_expressions_and_keeps_its_errors(spark_cli, tmp_path, out):
    (source := tmp_path / "a.csv").write_text(
        "id,my tags,day,no\n1,[1],2027-01-02,\nx\n2,[2 3],2027-01-03,\n"
    )
    flags = ("--select", "id * 10 AS id, my tags", "--where", "day > date'2027-01-02'", "--json")
    assert "a.csv, line 3: it has 1 cells" in spark_cli("export", source, out, *flags).json["error"]
    assert spark_cli("export", source, out, *flags, "--max-bad-rows=1").json["rejected_rows"] == 1
    assert examples(out) == [{"id": [20], "my tags": [2, 3]}]


def test_orc_tables_and_queries(spark_cli, spark, tmp_path, out):
    spark.range(4).write.orc(orc := str(tmp_path / "in"))
    spark.range(4).write.saveAsTable("numbers", mode="overwrite")
    for arguments, expected in [
        ([orc], [0, 1, 2, 3]),
        ([orc, "--sql", "SELECT max(id) id FROM input"], [3]),
        ([orc, "--input-option", "pathGlobFilter=part-00000*"], [0, 1]),
        (["--table", "numbers", "--where", "id < 2"], [0, 1]),
        (["--sql", "SELECT id + 5 id FROM numbers WHERE id = 0"], [5]),
    ]:
        assert spark_cli("export", *arguments, out, "--mode", "overwrite").status == 0
        assert ids(out) == expected
    assert spark_cli("export", "--table", "nowhere", tmp_path / "other").status == 2


def test_sparse_turns_mixed_vectors_into_index_and_value(spark_cli, spark, tmp_path, out):
    rows = [(Vectors.sparse(9, [8], [2]),), (Vectors.dense(0, 3),)]
    spark.createDataFrame(rows, ["features"]).coalesce(1).write.parquet(str(tmp_path / "in"))
    assert spark_cli("export", tmp_path / "in", out, "--sparse", "features").status == 0
    assert examples(out) == [{"index": [8], "value": [2]}, {"index": [1], "value": [3]}]


@needs_samples
def test_the_feature_hashing_example(spark, out):
    example = runpy.run_path(ROOT / "examples/hash_criteo.py")
    example["export"](spark, str(SAMPLES / "criteo_raw.tsv"), str(out))
    rows = examples(out)
    assert (len(rows), rows[0].keys()) == (100, {"label", "index", "value"})
    assert all(15 < len(row["index"]) <= 39 and max(row["index"]) < 2**24 for row in rows)
