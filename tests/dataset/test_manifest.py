import copy
import json
import os
import random
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, manifest, read_rows


def rewrite(out, change):
    tfr.write(clicks(), out)
    stored = manifest(out)
    change(stored)
    (out / "_manifest.json").write_text(json.dumps(stored))


def test_unknown_keys_are_ignored(out):
    rewrite(out, lambda m: [part.update(novel=1) for part in (m, m["shards"][0], m["features"][0])])
    assert tfr.verify(out).rows_read == 100


def test_a_newer_format_is_refused_by_name_and_not_overwritten(out):
    rewrite(out, lambda stored: stored.update(format_version=2, shards="different"))
    for call in (lambda: tfr.verify(out), lambda: tfr.write(clicks(), out, "overwrite")):
        with pytest.raises(tfr.DataError, match=r"format version 2.*Upgrade"):
            call()


@pytest.mark.parametrize("path", ["../x.gz", "/etc/x", "a/../../x", "a\\..\\x", ""])
def test_no_shard_path_may_lead_out_of_the_folder(out, path):
    rewrite(out, lambda stored: stored["shards"][0].update(path=path))
    with pytest.raises(tfr.DataError, match="leads out of the folder"):
        tfr.verify(out)


def twice(stored):
    stored["shards"] *= 2
    stored["commits"][0]["rows"] *= 2


DISAGREEMENTS = {
    "no token": lambda m: m.pop("token"),
    "unknown column": lambda m: m["features"][0].update(column=["nowhere"]),
    "no column": lambda m: m["features"][0].pop("column"),
    "lost feature": lambda m: m["features"].pop(),
    "features swapped": lambda m: m["features"].reverse(),
    "other kind": lambda m: m["features"][0].update(kind="float"),
    "unknown type": lambda m: m["columns"][0].update(type="int65"),
    "decimal with no precision": lambda m: m["columns"][0].update(type="decimal"),
    "array with no element": lambda m: m["columns"][2].pop("children"),
    "scalar with children": lambda m: m["columns"][0].update(children=[m["columns"][1]]),
    "blocks out of order": lambda m: m["shards"][0]["blocks"].reverse(),
    "block beyond the end": lambda m: m["shards"][0]["blocks"][-1].__setitem__(0, 10**9),
    "shard twice": twice,
    "shard lost": lambda m: m["shards"].clear(),
    "present too often": lambda m: m["features"][0].update(present=101),
    "split with no folders": lambda m: m.update(split={"shares": {"train": 1}}),
    "partition of no type": lambda m: m.update(partition_columns=[{"name": "d", "type": "x"}]),
}


@pytest.mark.parametrize("change", DISAGREEMENTS.values(), ids=DISAGREEMENTS)
def test_a_manifest_that_disagrees_with_itself_is_refused_everywhere(
    cli, out, small_blocks, change
):
    rewrite(out, change)
    for command in (["head"], ["describe"], ["verify"], ["diff", out]):
        result = cli(*command, out)
        assert (result.status, "is not a sound manifest" in result.stderr) == (1, True)
    append = lambda path: tfr.write(clicks(), path, "append")  # noqa: E731
    for call in (tfr.batches, tfr.files, tfr.feature_spec, lambda p: tfr.load(p, 1), append):
        with pytest.raises(tfr.DataError, match="Restore it, or delete it"):
            call(out)
    (out / "_manifest.json").unlink()
    assert len(read_rows(out)) == 100


def test_a_partition_with_no_token_is_not_taken_for_a_root(out):
    tfr.write(pa.table({"dt": [1], "a": [2]}), out, partition_by="dt")
    stored = manifest(out / "dt=1")
    del stored["token"]
    (out / "dt=1/_manifest.json").write_text(json.dumps(stored))
    with pytest.raises(tfr.DataError, match="it has no token"):
        read_rows(out)


def test_a_root_with_a_type_that_does_not_exist_is_refused(out):
    table = pa.table({"dt": [1], "a": [2]})
    tfr.write(table, out, partition_by="dt")
    stored = manifest(out)
    stored["contract"]["columns"][0]["type"] = "array"
    (out / "_manifest.json").write_text(json.dumps(stored))
    with pytest.raises(tfr.DataError, match='"a" has a type that does not exist'):
        tfr.write(table, out, "append", partition_by="dt")


def test_a_partition_whose_deletion_was_cut_short_reads_as_empty(out):
    tfr.write(pa.table({"dt": [1, 2], "a": [3, 4]}), out, partition_by="dt")
    emptied = manifest(out / "dt=1") | {"shards": [], "commits": []}
    (out / "dt=1/_manifest.json").write_text(json.dumps(emptied))
    assert read_rows(out) == [{"a": 4, "dt": 2}]
    assert tfr.feature_spec(out)["a"].shape == []


def places(node):
    """Each container and key in a JSON document."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutate(stored, rng):
    everywhere = list(places(stored))
    node, key = rng.choice(everywhere)
    alike = [n[k] for n, k in everywhere if type(n[k]) is type(node[key])]
    choice = rng.random()
    if choice < 0.2:
        del node[key]
    elif choice < 0.3 and isinstance(node, list):
        node.append(node[key])
    elif choice < 0.6:
        node[key] = copy.deepcopy(rng.choice(alike))
    elif choice < 0.8 and isinstance(node[key], int):
        node[key] += rng.choice([-1, 1, 2**31, 2**64])
    else:
        node[key] = rng.choice([None, 0, -1, "", "null", "struct", "vector", "\0", [], {}])


def test_a_mutated_manifest_is_refused_or_gives_the_same_rows(cli, out, small_blocks):
    table = clicks(120).append_column("s", pa.array([{"t": "x", "d": Decimal("1.5")}] * 120))
    tfr.write(table, out, split="a=0.6,b=0.4")
    sound, expected = manifest(out), read_rows(out, split="a")
    rng, statuses = random.Random(0), Counter()
    for _ in range(int(os.environ.get("EXAMPLES", "100")) * 4):
        mutate(stored := copy.deepcopy(sound), rng)
        (out / "_manifest.json").write_text(json.dumps(stored))
        for command in (["describe"], ["head"], ["diff", out]):
            result = cli(*command, out)
            assert result.status in (0, 1), (result.stderr, stored)
            statuses[result.status] += 1
        with suppress(tfr.DataError):
            rows = read_rows(out, split="a")
            # A column may have become another type of the same kind, which nothing contradicts.
            assert rows == expected or (
                stored["columns"] != sound["columns"] and len(rows) == len(expected)
            ), stored
    assert min(statuses[0], statuses[1]) > 100
