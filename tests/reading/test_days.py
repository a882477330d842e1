"""Reading days whose columns differ. Each day is a dataset, so that no export refuses one."""

import datetime as dt
import json
import random

import pyarrow as pa
import pytest

import pyspark_tfrecords as tfr
from helpers import read_rows

DAY, NOON = dt.date(2027, 1, 2), dt.datetime(2027, 1, 2, 12)
KEPT = {"on": True, "when": DAY, "text": "t"}


def write_days(out, *days):
    for number, cells in enumerate(days):
        columns = {name: [cell] for name, cell in KEPT.items()}
        columns |= {n: c if isinstance(c, pa.Array) else [c] for n, c in cells.items()}
        tfr.write(pa.table(columns), out / str(number), record_type="SequenceExample")


def nulls(arrow):
    return pa.nulls(1, arrow)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([{"a": "p"}, {"a": "q", "b": DAY}], [{"a": "p", "b": None}, {"a": "q", "b": DAY}]),
        (
            [[{"a": "p"}, {"a": "q"}], [{"a": "r", "b": DAY}], [{"b": DAY}]],
            [
                [{"a": "p", "b": None}, {"a": "q", "b": None}],
                [{"a": "r", "b": DAY}],
                [{"a": None, "b": DAY}],
            ],
        ),
        (
            [[[{"a": 1}], [], [{"a": 2}]], [[{"a": 3, "b": "t"}]]],
            [[[{"a": 1, "b": None}], [], [{"a": 2, "b": None}]], [[{"a": 3, "b": "t"}]]],
        ),
        (
            [[{"a": 1}], [{"s": {"b": ["t"]}}]],
            [[{"a": 1, "s": None}], [{"a": None, "s": {"b": ["t"]}}]],
        ),
        ([None, DAY], [None, DAY]),
        ([nulls(pa.float64()), 2**60 + 1], [None, 2**60 + 1]),
        ([nulls(pa.date32()), NOON], [None, NOON]),
        ([nulls(pa.string()), [["t"]]], [None, [["t"]]]),
        ([nulls(pa.string()), {"a": True}], [None, {"a": True}]),
        ([{"a": None, "b": "t"}, {"a": DAY}], [{"a": None, "b": "t"}, {"a": DAY, "b": None}]),
        ([[], [DAY]], [[], [DAY]]),
        ([[], [{"a": DAY}]], [None, [{"a": DAY}]]),
        ([[[]], [[DAY]]], [[[]], [[DAY]]]),
        (["t", ["u", "v"]], [["t"], ["u", "v"]]),
    ],
)
def test_a_column_that_changes_keeps_its_values_and_every_column_its_type(
    out, cells, expected, step
):
    write_days(out, *({"x": cell} for cell in cells[::step]))
    assert read_rows(out) == [KEPT | {"x": cell} for cell in expected[::step]]


def test_a_column_that_does_not_merge_is_the_only_one_to_become_features(out):
    write_days(out, {"x": 1, "s": {"a": 2}}, {"x": {"a": 3}, "s.a": 4})
    assert read_rows(out) == [
        KEPT | {"x": 1, "x.a": None, "s.a": 2},
        KEPT | {"x": None, "x.a": 3, "s.a": 4},
    ]


def test_random_days_read_together_as_each_reads_alone(tmp_path):
    def bare(cell):
        if isinstance(cell, dict):
            return {k: v for k, item in cell.items() if (v := bare(item)) is not None} or None
        return list(map(bare, cell)) if isinstance(cell, list) else cell

    rng = random.Random(0)
    fields = {"n": 7, "t": "t", "d": DAY, "l": [0.5, 2.0], "s": {"b": True}}
    for trial in range(15):
        days = []
        for _ in range(3):
            item = {name: fields[name] for name in rng.sample(list(fields), rng.randint(1, 3))}
            cells = item | {"st": item, "items": [item] * rng.randint(1, 3)}
            days.append({n: rng.choice([c, c, nulls(pa.string())]) for n, c in cells.items()})
        write_days(root := tmp_path / str(trial), *days)
        alone = [row for number in range(3) for row in read_rows(root / str(number))]
        assert bare(read_rows(root)) == bare(alone)


def test_every_reader_takes_a_root_whose_days_add_and_drop_features(cli, out):
    import tensorflow as tf

    days = [
        {"dt": [1], "old": [1], "gap": nulls(pa.float64()), "items": [[{"a": 1}]]},
        {"dt": [2], "new": ["t"], "gap": [5], "items": [[{"a": 2, "b": 0.5}]]},
    ]
    for day in days:
        tfr.write(pa.table(day), out, "append", partition_by="dt")
    expected = {"old": [[1], []], "new": [[], [b"t"]], "gap": [[], [5]]}
    expected |= {"items.a": [[1], [2]], "items.b": [[], [0.5]]}
    (loaded,) = tfr.load(out, 2, features=list(expected))
    records = next(iter(tf.data.TFRecordDataset(tfr.files(out), "GZIP").batch(2)))
    for batch in (loaded, tf.io.parse_example(records, tfr.feature_spec(out))):
        assert {name: tensor.to_list() for name, tensor in batch.items()} == expected
    shown = list(map(json.loads, cli("head", out, "--json").stdout.splitlines()))
    assert shown[0] == {"old": 1, "items.a": [1], "dt": 1}
    described = {f["name"]: f["present"] for f in cli("describe", out, "--json").json["features"]}
    assert described == {"old": 1, "gap": 1, "items.a": 2, "items.b": 1, "new": 1}
    assert cli("diff", out, out, "--exact").status == 0
    assert tfr.verify(out).rows_read == 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([DAY, NOON], '"x" holds dates in some datasets and timestamps in others'),
        ([5, NOON], '"x" holds timestamps in some datasets and other values in others'),
        ([[{"t": NOON}], [{"t": DAY}]], '"x.t" holds timestamps in some datasets and dates'),
        ([1, "t"], '"x" is int64 .* and bytes'),
        ([{"t": 1}, {"t": 0.5}], '"x.t" is int64 .* and float'),
        ([[1], [[1]]], r'"x" is int64 \(list\) .* and int64 \(sequence\)'),
    ],
)
def test_a_conflict_is_an_error_until_it_is_left_out(cli, out, cells, message):
    write_days(out, *({"x": cell} for cell in cells))
    for read in (read_rows, tfr.feature_spec, lambda path, **given: tfr.load(path, 1, **given)):
        for features in ((), ["x"]):
            with pytest.raises(tfr.SchemaError, match=f"{message}.*features="):
                read(out, features=features)
        assert len(read(out, features=list(KEPT))) == 2
    assert read_rows(out, features=list(KEPT)) == [KEPT] * 2
    for command in (["head", out], ["describe", out], ["diff", out, out, "--exact"]):
        assert cli(*command).status == 1
        assert cli(*command, "--features", "when").status == 0
    assert len(read_rows(out, record_type="ByteArray")) == 2
    assert cli("verify", out).status == 1
    assert cli("verify", out, "--record-type", "ByteArray").status == 0


@pytest.mark.parametrize("other", ["t", [[1]]])
def test_a_conflict_can_be_left_out_of_files_with_no_manifest(cli, out, other):
    write_days(out, {"x": 1}, {"x": other})
    for path in out.glob("*/_manifest.json"):
        path.unlink()
    assert cli("describe", out).status == 1
    assert cli("describe", out, "--features", "on", "--json").json["features"][0]["present"] == 2
    assert read_rows(out, features="on") == [{"on": 1}] * 2
