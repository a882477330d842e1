import gzip
import json
import os
import runpy
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import pyspark_tfrecords as tfr
from helpers import ROOT, clicks, example_bytes, write_foreign
from servers import free_port

TABLE = pa.table(
    {
        "n": [1, 2, 3],
        "maybe": [0.5, None, 0.0],
        "text": ["a\0", None, ""],
        "words": [["x", "yz"], [], None],
        "pair": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
        "ids": [[1], [2, 3], []],
        # Short lists of one kind reach TensorFlow as a group, and long ones by themselves.
        "more_ids": [[], [4], [5, 6, 7]],
        "more_words": [["p"], None, ["", "qrs"]],
        "long": [list(range(9)), None, [1]],
    }
)


def plain(tensor):
    if isinstance(tensor, tf.SparseTensor):
        return "sparse", tensor.indices.numpy().tolist(), tensor.values.numpy().tolist()
    return (
        ("ragged", tensor.to_list())
        if isinstance(tensor, tf.RaggedTensor)
        else tensor.numpy().tolist()
    )


def listed(dataset):
    return [{name: plain(tensor) for name, tensor in batch.items()} for batch in dataset]


def id_batches(dataset):
    return [batch["id"].numpy().tolist() for batch in dataset]


@pytest.mark.parametrize("lists", ["ragged", "sparse", "padded"])
@pytest.mark.parametrize("size", [2, 3])
def test_batches_equal_what_tensorflows_parser_gives_with_the_generated_spec(out, lists, size):
    tfr.write(TABLE, out)
    options = {
        "lists": lists,
        "defaults": {"text": "?"} | ({"maybe": -1} if lists == "padded" else {}),
    }
    spec = tfr.feature_spec(out, **options)
    records = tf.data.TFRecordDataset(tfr.files(out), "GZIP").batch(size)
    expected = listed(tf.io.parse_example(batch, spec) for batch in records)
    assert listed(tfr.load(out, size, **options)) == expected
    assert listed(tfr.load(out, size, spec=spec)) == expected


def test_sequence_examples_load_too(out):
    steps = [[["a"], [], ["b", "c"]], None, [["d"]]]
    tfr.write(pa.table({"id": [1, 2, 3], "s": steps}), out, record_type="SequenceExample")
    expected = [
        {"id": [1, 2], "s": ("ragged", [[[b"a"], [], [b"b", b"c"]], []])},
        {"id": [3], "s": ("ragged", [[[b"d"]]])},
    ]
    assert (
        listed(tfr.load(out, 2)) == listed(tfr.load(out, 2, spec=tfr.feature_spec(out))) == expected
    )
    assert next(iter(tfr.load(out, 2, lists="padded")))["s"].shape == (2, 3, 2)


def test_a_missing_scalar_is_never_silently_zero(out):
    tfr.write(TABLE, out)
    assert listed(tfr.load(out, 3, features=["maybe"])) == [{"maybe": ("ragged", [[0.5], [], [0]])}]
    for options in ({"lists": "padded", "features": ["maybe"]}, {"label": "maybe"}):
        with pytest.raises(tfr.UsageError, match='"maybe" is missing from 1 of 3 rows'):
            tfr.load(out, 3, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "nn"}, "Did you mean n"),
        ({"defaults": {"n": 0.5}}, "must be int64"),
        ({"defaults": {"ids": 0}}, "no scalar"),
        ({"shard": (2, 2)}, "0 <= i < n"),
        ({"shufle": True}, "Did you mean shuffle"),
    ],
)
def test_wrong_options_are_refused_at_once(out, options, message):
    tfr.write(TABLE, out)
    with pytest.raises(tfr.UsageError, match=message):
        tfr.load(out, 3, **options)


def test_label_gives_pairs_and_drop_remainder_gives_static_shapes(out):
    tfr.write(TABLE, out)
    dataset = tfr.load(out, 2, label="n", features=["pair"], lists="padded", drop_remainder=True)
    assert dataset.element_spec == ({"pair": tf.TensorSpec((2, 2))}, tf.TensorSpec((2,), tf.int64))
    assert [label.numpy().tolist() for _, label in dataset] == [[1, 2]]


@pytest.mark.parametrize("cache", [False, True])
def test_each_epoch_is_whole_shuffled_afresh_and_reproducible(out, small_blocks, cache):
    tfr.write(clicks(250), out, num_shards=2)

    def load(**options):
        return tfr.load(out, 100, shuffle=True, seed=7, cache=cache, **options)

    twice = id_batches(dataset := load(epochs=2))
    assert len(dataset) == 6
    assert [len(batch) for batch in twice] == [100, 100, 50] * 2
    assert all(
        sorted(np.concatenate(epoch)) == list(range(250)) for epoch in (twice[:3], twice[3:])
    )
    assert twice[0] != twice[3]
    assert id_batches(again := load()) + id_batches(again) == twice
    assert len(id_batches(load(epochs=-1).take(10))) == 10
    if cache:
        tfr.write(clicks(1), out, "overwrite")
        assert len(id_batches(again)) == 3


def test_with_drop_remainder_all_workers_get_as_many_batches(out):
    tfr.write(clicks(29), out, num_shards=1)
    contexts = [tf.distribute.InputContext(3, worker) for worker in range(3)]
    datasets = [tfr.load(out, 5, shard=context, drop_remainder=True) for context in contexts]
    assert [(len(dataset), id_batches(dataset)[0][0]) for dataset in datasets] == [
        (1, 0),
        (1, 9),
        (1, 19),
    ]


def test_foreign_files_load_and_a_lost_trailer_is_an_error(out):
    path = write_foreign(out / "a", [example_bytes(id=[n]) for n in range(3)], gzip.compress)
    spec = {"id": tf.io.FixedLenFeature([], tf.int64)}
    assert id_batches(tfr.load(out, 2)) == id_batches(tfr.load(out, 2, spec=spec)) == [[0, 1], [2]]
    assert id_batches(tfr.load(out, 2, spec=spec, shard=(1, 2))) == [[1, 2]]
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(tf.errors.OpError, match="stops before its trailer"):
        id_batches(tfr.load(out, 2, spec=spec))


WORKER = """
import json, sys, tensorflow as tf, pyspark_tfrecords as tfr
strategy = tf.distribute.MultiWorkerMirroredStrategy()
dataset = strategy.distribute_datasets_from_function(
    lambda context: tfr.load(sys.argv[1], 10, shard=context, drop_remainder=True, shuffle=True)
)
seen, totals = [], []
for batch in dataset:
    seen += strategy.experimental_local_results(batch["id"])[0].numpy().tolist()
    rows = strategy.run(lambda ids: tf.size(ids), (batch["id"],))
    totals.append(int(strategy.reduce("SUM", rows, None)))
unfinished = iter(tfr.load(sys.argv[1], 1, epochs=-1))
next(unfinished)
print(json.dumps([seen, totals]))
"""


@pytest.mark.slow
def test_two_real_workers_step_in_lockstep_over_one_uneven_shard_and_exit_cleanly(out):
    tfr.write(clicks(79), out, num_shards=1)
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in "12"]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1)
    ]
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, out],
            env=os.environ | {"TF_CONFIG": config},
            stdout=subprocess.PIPE,
        )
        for config in configs
    ]
    try:
        (first, totals), (second, _) = (json.loads(w.communicate(timeout=180)[0]) for w in workers)
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    assert totals == [20, 20, 20]
    assert len({*first, *second}) == 60


def test_the_example_model_learns(out):
    tfr.write(runpy.run_path(ROOT / "examples/make_clicks.py")["make_clicks"](), out)
    losses = runpy.run_path(ROOT / "examples/train.py")["train"](str(out))
    assert losses[-1] < 0.85 * losses[0]
