import math
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import examples, float32

ID, ROUNDED = 123456789, 123456792
IDS = [123456789.0, None, 123456791.0]
NESTED = {
    "x": pa.array(IDS),
    "a b": pa.array([[1.0, float(ID)]]),
    "s": pa.array([{"n": "t", "x": float(ID)}]),
    "items": pa.array([[{"n": 1, "x": float(ID)}]]),
    "m": pa.array([[("k", float(ID))]], pa.map_(pa.string(), pa.float64())),
    "d": pa.array([Decimal(ID)], pa.decimal128(12, 2)),
    "ds": pa.array([[Decimal(ID)]], pa.list_(pa.decimal128(12, 2))),
}


def refusal(data, out, **options):
    with pytest.raises(tfr.DataError, match="holds only whole numbers") as caught:
        tfr.write(data, out, **options)
    assert not out.exists()
    return str(caught.value)


def values_in(out):
    return [value for values in examples(out)[0].values() for value in values]


@pytest.mark.parametrize(
    "cells",
    [
        [math.nan, math.inf, -0.0, 1.0, *[2.0] * 200, float(-ID)],
        [1_800_000_001.0],
        pa.array([float(ID)]).dictionary_encode(),
        pa.array([Decimal(2**70 + 1)], pa.decimal128(38, 10)),
        pa.array([Decimal(ID)], pa.decimal256(60, 10)),
        pa.array([Decimal(2**24 + 1)], pa.decimal32(9, 1)),
    ],
)
def test_whole_numbers_that_float32_changes_are_refused(out, cells):
    assert '"x"' in refusal(pa.table({"x": cells}), out)


@pytest.mark.parametrize(
    "cells",
    [
        [*[float(ID)] * 200, 0.5],
        [float(ID), ID + 0.5],
        [float(ID), 1e-300],
        [2.0**24, 2.0**100, math.nan],
        np.array([ID], np.float32),
        [Decimal(ID), Decimal("1.000000000000000000001")],
        pa.array([Decimal(2**70), Decimal(5)], pa.decimal128(38, 10)),
    ],
)
def test_fractions_round_and_what_float32_holds_passes(out, cells):
    tfr.write(pa.table({"x": cells}), out)
    assert examples(out)[0] == {"x": [float32(float(pa.array(cells)[0].as_py()))]}


def test_the_whole_run_decides_whatever_its_tasks_and_partitions(out):
    options = {"partition_by": "day", "num_shards": 2, "split": "a=0.5,b=0.5"}
    days = np.repeat([1, 2], 50)
    message = refusal(
        pa.table({"day": days, "x": [1.0] * 99 + [ID], "y": [0.5] * 100}), out, **options
    )
    assert f"change {ID} to {ROUNDED}" in message
    assert tfr.write(pa.table({"day": days, "x": [0.5] + [ID] * 99}), out, **options).rows == 100


def test_neither_a_bad_row_nor_a_fill_value_counts_as_a_fraction(out):
    table = pa.table({"x": [[float(ID)], [0.5, None]]})
    refusal(table, out, max_bad_rows=1)
    refusal(pa.table({"x": [[float(ID), None]]}), out, fill_nulls={"x": 0.5})


@pytest.mark.parametrize("name", NESTED)
def test_the_advised_pandas_casts_work(out, name):
    df = pa.table({name: NESTED[name]}).to_pandas(
        types_mapper=lambda arrow: pd.ArrowDtype(arrow) if pa.types.is_map(arrow) else None
    )
    casts = re.findall(r"in pandas: (.*)", refusal(df, out))
    for cast, expected in zip(casts, (ID, ROUNDED), strict=True):
        tfr.write(eval(cast, {"df": df, "pd": pd, "pa": pa}), out, "overwrite")
        assert expected in values_in(out)


def test_the_command_refuses_and_its_advised_flag_rounds(cli, tmp_path, out):
    pq.write_table(pa.table({"x": IDS, "s": NESTED["s"].take([0] * 3)}), tmp_path / "in.parquet")
    command = "export", tmp_path / "in.parquet", out, "--verify", "none"
    result = cli(*command)
    assert result.status == 1
    assert "(--allow-rounding s.x).\n  The same goes for x." in result.stderr
    assert cli(*command, "--allow-rounding", "s.x").status == 1
    assert cli(*command, "--allow-rounding", "s.y").status == 2
    assert cli(*command, "--allow-rounding", "s,x").status == 0
    assert examples(out)[2]["x"] == [ROUNDED]


def test_a_number_beyond_int64_is_not_told_to_become_one(out):
    assert "bigint" not in refusal(pa.table({"x": [float(ID), 1e30]}), out)


def test_a_text_column_that_is_pinned_to_float_rounds(rows_of, error_of):
    assert "whole numbers" in error_of("a.csv", f"x,y\n{ID},a\n", "--input-schema", "x double")
    assert rows_of("a.csv", f"x,y\n{ID},a\n", "--input-schema", "x float")[0]["x"] == [ROUNDED]
