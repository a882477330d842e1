import json
import re
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, read_ids


def keys(s3, bucket):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    return sorted(entry["Key"] for page in pages for entry in page.get("Contents", ()))


def assert_only_the_dataset(s3, bucket, manifest, prefix="out/"):
    names = ["_SUCCESS", "_manifest.json", *(shard.path for shard in manifest.shards)]
    assert keys(s3, bucket) == sorted(prefix + name for name in names)


@contextmanager
def hadoop(spark, **settings):
    names = [f"fs.s3a.{name.replace('_', '.')}" for name in settings]
    for name, value in zip(names, settings.values(), strict=True):
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in names:
            spark.conf.unset(name)


def test_every_command_works_on_s3_in_and_out(cli, s3, bucket):
    pq.write_table(clicks(50), sink := pa.BufferOutputStream())
    s3.put_object(Bucket=bucket, Key="in/a b.parquet", Body=sink.getvalue().to_pybytes())
    s3.put_object(Bucket=bucket, Key="in/", Body=b"")
    s3.put_object(
        Bucket=bucket, Key="text/more.csv", Body=b'id,label,index,value\n50,1,[3],"[0.5]"\n'
    )
    out, report = f"s3a://{bucket}/out", f"s3://{bucket}/report.json"
    assert cli("export", f"s3://{bucket}/in", out, "--num-shards=2").status == 0
    assert (
        cli("export", f"s3://{bucket}/text/*.csv", out, "--mode=append", "--report", report).status
        == 0
    )
    assert json.load(s3.get_object(Bucket=bucket, Key="report.json")["Body"])["rows"] == 1
    assert cli("verify", out, "--json").json["rows_read"] == 51
    assert cli("head", out, "--record=50", "--json").json["index"] == [3]
    assert cli("describe", out, "--json").json["shards"] == 3
    assert [batch["id"].shape[0] for batch in tfr.load(out, 40)] == [40, 11]
    assert cli("export", f"s3://{bucket}/in", f"s3a://{bucket}/in/out").status == 2


def test_parquet_in_sub_folders_needs_no_hadoop_connector(cli, s3, bucket, out):
    for number, day in enumerate(("2027-01-01", "2027-01-02")):
        pq.write_table(pa.table({"id": [number]}), sink := pa.BufferOutputStream())
        s3.put_object(
            Bucket=bucket, Key=f"in/dt={day}/a.parquet", Body=sink.getvalue().to_pybytes()
        )
    assert cli("export", f"s3://{bucket}/in", out).status == 0
    rows = pa.Table.from_batches(tfr.batches(out)).to_pylist()
    assert rows == [{"id": 0, "dt": date(2027, 1, 1)}, {"id": 1, "dt": date(2027, 1, 2)}]


def test_more_than_a_thousand_shards_are_listed_read_and_replaced(s3, bucket):
    out = f"s3://{bucket}/out"
    assert_only_the_dataset(s3, bucket, tfr.write(clicks(1100), out, num_shards=1100))
    assert tfr.verify(out, sample=True).shards == len(tfr.files(f"{out}/part-*")) == 1100
    assert read_ids(out) == list(range(1100))
    assert_only_the_dataset(s3, bucket, tfr.write(clicks(3), out, "overwrite"))


def test_partitions_and_splits(s3, bucket):
    out, options = f"s3://{bucket}/out", {"partition_by": "label", "split": "a=.5,b=.5"}
    tfr.write(clicks(40), out, verify="full", **options)
    tfr.write(
        clicks(40).filter(pa.compute.field("label") == 1),
        out,
        "overwrite",
        all_partitions=True,
        **options,
    )
    assert {key.split("/")[1] for key in keys(s3, bucket)} == {"_manifest.json", "label=1"}
    assert len(read_ids(out, split="a") + read_ids(out, split="b")) == sum(
        clicks(40)["label"].to_pylist()
    )


def test_spark_settings_and_rights_to_the_output_prefix_alone_suffice(
    spark, s3, s3_endpoint, bucket, monkeypatch
):
    objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    policy = [
        {"Effect": "Allow", "Action": objects, "Resource": [f"arn:aws:s3:::{bucket}/team/out/*"]},
        {
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{bucket}"],
            "Condition": {"StringLike": {"s3:prefix": ["team/out/*"]}},
        },
    ]
    granted = (
        boto3.Session()
        .client("sts", region_name="us-east-1")
        .assume_role(
            RoleArn="arn:xxx:xxx:xxx:xxxx",
            RoleSessionName="export",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": policy}),
        )["Credentials"]
    )
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not this one")
    secrets = {
        "access_key": granted["AccessKeyId"],
        "secret_key": granted["SecretAccessKey"],
        "session_token": granted["SessionToken"],
    }
    out = f"s3a://{bucket}/team/out"
    with hadoop(spark, endpoint=s3_endpoint, **secrets):
        for mode in ("error", "overwrite", "append"):
            manifest = tfr.write(spark.range(10), out, mode, verify="full")
        assert tfr.read(spark, out).count() == tfr.verify(out, spark=spark).rows_read == 20
        with pytest.raises(OSError, match=r"(?i)access_?denied") as denied:
            tfr.write(spark.range(10), f"s3a://{bucket}/elsewhere")
    assert_only_the_dataset(s3, bucket, manifest, "team/out/")
    stored = s3.get_object(Bucket=bucket, Key="team/out/_manifest.json")["Body"].read().decode()
    assert not any(
        secret in stored + str(denied.value) for secret in (*secrets.values(), s3_endpoint)
    )


def test_an_encryption_setting_is_honoured_or_refused(spark, s3, s3_endpoint, bucket):
    credentials = boto3.Session().get_credentials()
    access = {
        "endpoint": s3_endpoint,
        "access_key": credentials.access_key,
        "secret_key": credentials.secret_key,
    }
    out = f"s3a://{bucket}/out"
    for algorithm in ("SSE-C", "AES256"):
        with (
            hadoop(spark, encryption_algorithm=algorithm, **access),
            pytest.raises(tfr.UsageError, match=algorithm),
        ):
            tfr.write(spark.range(3), out)
    assert keys(s3, bucket) == []
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    s3.put_bucket_encryption(Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": [rule]})
    with hadoop(spark, encryption_algorithm="AES256", **access):
        tfr.write(spark.range(3), out)
    assert {
        s3.head_object(Bucket=bucket, Key=k)["ServerSideEncryption"] for k in keys(s3, bucket)
    } == {"AES256"}


def test_credentials_in_a_path_are_refused_and_not_repeated(cli):
    result = cli("head", "s3a://KEY:very/secret@bucket/out")
    assert (result.status, "secret" in result.stderr) == (2, False)


def test_racing_appends_all_land_once(s3, bucket):
    out = f"s3://{bucket}/out"
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda n: tfr.write(clicks(10, 10 * n), out, "append", num_shards=3), range(30)
            )
        )
    assert sorted(read_ids(out)) == list(range(300))
    assert_only_the_dataset(s3, bucket, tfr.write(clicks(1), out, "append"))


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests on to the S3 server, or what `answer(request's number)` says instead."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.requests, self.answer = (
            ("127.0.0.1", int(target.rpartition(":")[2])),
            0,
            lambda _: None,
        )


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self.pass_back, args=(upstream,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if re.match(rb"[A-Z]+ \S+ HTTP/1.1\r\n", data):
                    self.server.requests += 1
                    if (answer := self.server.answer(self.server.requests)) is not None:
                        self.request.sendall(answer)
                        break
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_back(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(1 << 16):
                self.request.sendall(data)


@pytest.fixture
def proxy(s3, s3_endpoint, monkeypatch):
    with Proxy(s3_endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


def test_answers_of_503_are_ridden_out(s3, bucket, proxy):
    slow_down = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    proxy.answer = lambda number: slow_down if number % 5 == 0 else None
    manifest = tfr.write(clicks(30), out := f"s3://{bucket}/out", num_shards=3, verify="full")
    assert proxy.requests > 20
    assert read_ids(out) == list(range(30))
    assert_only_the_dataset(s3, bucket, manifest)


def test_s3_going_away_at_any_request_exits_3_and_a_rerun_adds_the_rows_once(
    cli, s3, bucket, proxy, monkeypatch, tmp_path
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    pq.write_table(clicks(4, 100), source := tmp_path / "a.parquet")
    out = f"s3://{bucket}/out"
    command = (
        "export",
        source,
        out,
        "--mode=append",
        "--run-id=day",
        "--verify=none",
        "--num-shards=2",
    )
    for last in range(200):
        proxy.answer = lambda _: None
        tfr.write(clicks(4), out, "overwrite")
        proxy.requests, proxy.answer = 0, lambda number, last=last: b"" if number > last else None
        first = cli(*command)
        if first.status == 0:
            break
        assert (first.status, "127.0.0.1" in first.stderr, "Traceback" in first.stderr) == (
            3,
            False,
            False,
        ), first.stderr
        proxy.answer = lambda _: None
        assert read_ids(out) in ([0, 1, 2, 3], [0, 1, 2, 3, 100, 101, 102, 103])
        assert cli(*command).status == 0
        assert read_ids(out) == [0, 1, 2, 3, 100, 101, 102, 103]
        assert len(keys(s3, bucket)) == 5, keys(s3, bucket)
    assert 20 < last < 199
