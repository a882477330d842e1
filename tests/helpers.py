"""Shared by the tests. Records are read with TensorFlow and its protobuf classes alone."""

import json
import os
import shutil
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyspark
import pytest

from pyspark_tfrecords.storage.filesystem import locate

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT.parent / "shared" / "samples"
SCALA = "2.12" if pyspark.__version__ < "4" else "2.13"
JAR = ROOT / f"jars/spark-tensorflow-connector_{SCALA}-1.15.0.jar"
GZIP = "org.apache.hadoop.io.compress.GzipCodec"

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no public sample files")
needs_spark_4 = pytest.mark.skipif(pyspark.__version__ < "4", reason="needs Python data sources")


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def clicks(rows=100, start=0):
    random = np.random.default_rng(start)
    lengths = random.integers(0, 6, rows)
    return pa.table(
        {
            "id": np.arange(start, start + rows),
            "label": random.integers(2, size=rows),
            "index": pa.array(
                [random.integers(2**24, size=n) for n in lengths], pa.list_(pa.int64())
            ),
            "value": pa.array([random.random(n, "f4") for n in lengths], pa.list_(pa.float32())),
        }
    )


def shards(folder):
    return sorted(Path(folder).glob("part-*"))


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def manifest(folder):
    return json.loads((Path(folder) / "_manifest.json").read_text())


def raw_records(folder):
    import tensorflow as tf

    def read(path):
        compression = {".gz": "GZIP", ".zlib": "ZLIB"}.get(path.suffix, "")
        batches = tf.data.TFRecordDataset(str(path), compression).batch(1000)
        return [record for batch in batches.as_numpy_iterator() for record in batch]

    return [record for path in shards(folder) for record in read(path)]


def feature_values(feature):
    return list(getattr(feature, feature.WhichOneof("kind")).value)


def examples(folder):
    from tensorflow.core.example.example_pb2 import Example

    messages = map(Example.FromString, raw_records(folder))
    return [{k: feature_values(v) for k, v in m.features.feature.items()} for m in messages]


def sequence_examples(folder):
    from tensorflow.core.example.example_pb2 import SequenceExample

    return [
        {name: feature_values(feature) for name, feature in message.context.feature.items()}
        | {
            name: [feature_values(step) for step in steps.feature]
            for name, steps in message.feature_lists.feature_list.items()
        }
        for message in map(SequenceExample.FromString, raw_records(folder))
    ]


def ids(folder):
    return sorted(row["id"][0] for row in examples(folder))


def float32(value):
    return float(np.float32(value))


def frame(record):
    def masked(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    size = struct.pack("<Q", len(record))
    return size + masked(size) + record + masked(record)


def rejects(folder):
    (path,) = Path(folder).glob("_rejects-*.jsonl")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_rows(path, **options):
    import pyspark_tfrecords as tfr

    return [row for batch in tfr.batches(path, **options) for row in batch.to_pylist()]


def example_bytes(**features):
    from tensorflow.core.example.example_pb2 import Example

    kinds = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
    lists = {name: {kinds[type(values[0])]: {"value": values}} for name, values in features.items()}
    return Example(features={"feature": lists}).SerializeToString()


def write_foreign(path, records, compress=bytes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(compress(b"".join(map(frame, records))))
    return path


def start(*command, **environment):
    """Run a program of this Python environment to its end."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env = os.environ | path | environment
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def read_ids(path, **options):
    return [row["id"] for row in read_rows(path, **options)]


def files_under(folder):
    """The paths of the files under a location on any store."""
    return [
        path
        for name, size in folder.entries()
        for path in (
            [name] if size is not None else [f"{name}/{p}" for p in files_under(folder / name)]
        )
    ]


def assert_only_the_dataset(url):
    folder = locate(url)
    listed = [s["path"] for s in json.loads((folder / "_manifest.json").read())["shards"]]
    assert sorted(files_under(folder)) == sorted(["_SUCCESS", "_manifest.json", *listed])


def days(*numbers, rows=10, start=0):
    """Clicks for these days of January 2027. The ids of day d count from 1000 d + start."""
    return pa.concat_tables(
        clicks(rows, 1000 * day + start).append_column("dt", [[date(2027, 1, day)] * rows])
        for day in numbers
    )


def placed_records(folder):
    """The records that a reader of the folder's listing gets, by their sub-folder."""
    inner = sorted({path.parent for path in Path(folder).rglob("part-*")})
    return {str(path.relative_to(folder)): raw_records(path) for path in inner}


def snapshot(folder):
    return {
        name: (Path(folder) / name).read_bytes()
        for name in names(folder)
        if (Path(folder) / name).is_file()
    }


def states_during(action, folder, monkeypatch):
    """Copies of the folder as a death before each step of `action` would leave it."""
    from pyspark_tfrecords.storage.stores.local import LocalLocation

    states, lock = [], threading.RLock()

    def wrap(original):
        def step(*arguments):
            with lock:
                if Path(folder).exists():
                    states.append(shutil.copytree(folder, Path(f"{folder}-{len(states)}")))
                return original(*arguments)

        return step

    with monkeypatch.context() as patch:
        for name in ("write", "move", "delete", "delete_tree", "make_folder", "write_locked"):
            patch.setattr(LocalLocation, name, wrap(getattr(LocalLocation, name)))
        patch.setattr(
            "pyspark_tfrecords.storage.stores.local.overlap_io", lambda f, xs: [*map(f, xs)]
        )
        action()
    return states


@contextmanager
def failing_in(partition, monkeypatch):
    """Makes a rewrite or a rollback fail in this partition, once it has published the others."""
    from pyspark_tfrecords.maintenance import revision

    def in_turn(call, items):
        return [call(item) for item in sorted(items, key=lambda item: item == partition)]

    def revise(self, draft, original=revision.Revision.revise):
        if self.found.folder.name == partition:
            raise OSError(28, "No space left on device")
        original(self, draft)

    with monkeypatch.context() as patch:
        patch.setattr(revision, "overlap_io", in_turn)
        patch.setattr(revision.Revision, "revise", revise)
        with pytest.raises(Exception, match=r"(?s)No space left.*It had published"):
            yield
