"""A Parquet file that is damaged or encrypted is refused by name, whoever reads it."""

import base64
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

from helpers import examples, ids, start

SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"
BOTH_READERS = pytest.mark.parametrize("flags", [(), ("--where", "id is not null")], ids=str)


def written_by_spark(frame, folder, **options):
    frame.write.parquet(str(folder), **options)
    (path,) = folder.glob("*.parquet")
    return path


def replace_bytes(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))


@BOTH_READERS
@pytest.mark.parametrize("side_file", [True, False])
def test_a_bit_flipped_in_a_page_is_refused(spark, spark_cli, tmp_path, out, flags, side_file):
    frame = spark.range(0, 1000, 1, 1)
    path = written_by_spark(frame, tmp_path / "in", compression="none")
    replace_bytes(path, (700).to_bytes(8, "little"), (701).to_bytes(8, "little"))
    if not side_file:
        path.with_name(f".{path.name}.crc").unlink()
    result = spark_cli("export", path.parent, out, *flags)
    assert (result.status, path.name in result.stderr) == (1, True)
    assert "Replace or remove it" in result.stderr


@pytest.mark.parametrize("writer", ["spark", "arrow"])
def test_a_bit_flipped_in_the_footer_is_refused_or_harmless(spark, tmp_path, writer):
    columns = ("id", "if(id % 5 = 0, null, concat('w', id % 3)) word", "array(id / 2, 1D) values")
    frame = spark.range(0, 40, 1, 1).selectExpr(*columns, "named_struct('a', int(id)) pair")
    path = written_by_spark(frame, tmp_path / "in")
    if writer == "arrow":
        pq.write_table(pq.read_table(path).replace_schema_metadata(), path, row_group_size=25)
    run = start(sys.executable, Path(__file__).with_name("parquet_mutants.py"), path, "1000")
    assert run.returncode == 0, (run.stdout[-20:], run.stderr)
    outcomes = Counter(line.split()[1] for line in run.stdout.splitlines())
    assert outcomes.keys() - {"spark"} == {"refused", "same"}, outcomes


@pytest.mark.parametrize("places", ["the file's", "all"])
def test_the_rows_read_must_be_as_many_as_the_footer_says(cli, tmp_path, out, places):
    pq.write_table(pa.table({"id": range(50)}), path := tmp_path / "a.parquet")
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # Thrift's bytes for a 64-bit field of 50, and of 51.
    changed = data[footer:].replace(b"\x16\x64", b"\x16\x66", -1 if places == "all" else 1)
    path.write_bytes(data[:footer] + changed)
    result = cli("export", path, out)
    cause = "holds 50 rows where its footer says 51" if places == "all" else "row counts"
    assert (result.status, cause in result.stderr) == (1, True), result.stderr


def test_a_column_name_that_is_not_utf8_is_shown(cli, tmp_path, out):
    pq.write_table(pa.table({"cafe": [1]}), path := tmp_path / "a.parquet", store_schema=False)
    replace_bytes(path, b"cafe", b"caf\xe9")
    result = cli("export", path, out)
    assert (result.status, r"caf\xe9" in result.stderr) == (1, True)


@pytest.mark.parametrize("text", ["{", "[]", '{"type": "struct", "fields": [{}]}', b"\xff"])
def test_a_damaged_spark_schema_is_refused(cli, tmp_path, out, text):
    table = pa.table({"id": [1]}, metadata={SPARK_SCHEMA: text})
    pq.write_table(table, path := tmp_path / "a.parquet")
    result = cli("export", path, out)
    assert (result.status, "Spark schema in its footer is damaged" in result.stderr) == (1, True)


@BOTH_READERS
def test_a_column_that_an_outdated_spark_schema_lacks_is_kept(
    spark, spark_cli, tmp_path, out, flags
):
    table = pq.read_table(written_by_spark(spark.range(0, 1, 1, 1), tmp_path / "in"))
    pq.write_table(table.append_column("added", [[2]]), path := tmp_path / "a.parquet")
    assert spark_cli("export", path, out, *flags).status == 0
    assert examples(out) == [{"id": [0], "added": [2]}]


class PlainKeys(encryption.KmsClient):
    def wrap_key(self, key, _):
        return base64.b64encode(key)


def write_encrypted(path, plaintext_footer):
    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": ["secret"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: PlainKeys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    pq.write_table(pa.table({"secret": [7], "id": [1]}), path, encryption_properties=properties)
    return path


@BOTH_READERS
def test_an_encrypted_column_is_refused_and_the_others_are_read(spark_cli, tmp_path, out, flags):
    path = write_encrypted(tmp_path / "a.parquet", plaintext_footer=True)
    result = spark_cli("export", path, out, *flags)
    assert result.status == 1
    assert all(word in result.stderr for word in ("secret", "is encrypted")), result.stderr
    assert flags or "a.parquet" in result.stderr  # Spark 3.5 does not always say which file
    assert spark_cli("export", path, out, "--select", "id", *flags).status == 0
    assert ids(out) == [1]


@BOTH_READERS
def test_an_encrypted_footer_is_refused(spark_cli, tmp_path, out, flags):
    path = write_encrypted(tmp_path / "a.parquet", plaintext_footer=False)
    result = spark_cli("export", path, out, *flags)
    assert result.status == 1
    assert all(word in result.stderr for word in ("a.parquet", "is encrypted"))
