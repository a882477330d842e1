import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import example_bytes, read_ids, write_foreign

DAYS = ["2026-12-30", "2027-01-02", "2027-01-03", "2027-01-10", None]
COMPACT = [day and day.replace("-", "") for day in DAYS]
HOURS = ["07", "9", "10", "100", None]


@pytest.fixture(params=["ours", "a connector's", "an input"])
def chooser(request, cli, tmp_path):
    """A function from values and a choice among them to the positions of those that are read."""

    def choose(values, choice):
        table, folder = pa.table({"p": values, "id": range(len(values))}), tmp_path / "in"
        if request.param == "an input":
            pq.write_to_dataset(table, folder, partition_cols=["p"])
            result = cli(
                "export", folder, tmp_path / "out", "--verify=none", f"--partitions=p={choice}"
            )
            if result.status:
                raise tfr.DataError(result.stderr)
            return sorted(read_ids(tmp_path / "out"))
        if request.param == "ours":
            tfr.write(table, folder, partition_by="p")
        for number, value in enumerate(values if request.param != "ours" else ()):
            write_foreign(
                folder / f"p={value or '__HIVE_DEFAULT_PARTITION__'}/part-0",
                [example_bytes(id=[number])],
            )
        return sorted(read_ids(folder, partitions=f"p={choice}"))

    return choose


@pytest.mark.parametrize(
    ("values", "choice", "expected"),
    [
        (DAYS, "..2027-01-02", [0, 1]),
        (DAYS, "2027-01-01..", [1, 2, 3]),
        (DAYS, "newest:2", [2, 3]),
        (DAYS, "newest:9", [0, 1, 2, 3]),
        (DAYS, "2026-12-30,newest:1", [0, 3]),
        (COMPACT, "..20270102", [0, 1]),
        (HOURS, "9..", [1, 2, 3]),
        (HOURS, "newest:2", [2, 3]),
        (["2026-12", "2027-01", "2027-02"], "2027-01..", [1, 2]),
    ],
)
def test_open_choices_take_what_exists(chooser, values, choice, expected):
    assert chooser(values, choice) == expected


@pytest.mark.parametrize(
    ("values", "choice", "message"),
    [
        (DAYS, "2028-01-01..", r"partition p=2028-01-01\.\."),
        (DAYS, "2027-01-01,newest:1", "partition p=2027-01-01"),
        (DAYS, "newest:0", "chooses nothing"),
        (COMPACT, "..202701022", "cannot be put in order"),
        (["2027010123", "2027010200"], "20270102..", "cannot be put in order"),
        (["202611", "202612", "0"], "..20261130", "cannot be put in order"),
        ([*DAYS, "2027-1-4"], "2027-01-01..", "p=2027-1-4 cannot be put in order"),
        (["01-02-2027", "02-01-2027"], "newest:1", "cannot be put in order"),
    ],
)
def test_what_has_no_order_or_no_match_is_refused(chooser, values, choice, message):
    with pytest.raises(tfr.TFRecordsError, match=message):
        chooser(values, choice)


def test_the_newest_are_those_that_are_published_and_match_the_other_columns(out):
    table = pa.table({"day": [1, 2, 2, 3], "land": ["DE", "DE", "FR", "FR"], "id": range(4)})
    tfr.write(table, out, partition_by="day,land")
    (out / "day=4/land=DE/_staging-0123456789abcdef").mkdir(parents=True)
    assert read_ids(out, partitions="day=newest:2") == [1, 2, 3]
    assert read_ids(out, partitions="day=newest:2/land=DE") == [0, 1]


def test_the_highest_days_of_several_months_are_not_taken_for_the_newest(out):
    tfr.write(
        pa.table({"month": [1, 2], "day": [31, 1], "id": [0, 1]}), out, partition_by="month,day"
    )
    with pytest.raises(tfr.UsageError, match="month=newest:1"):
        read_ids(out, partitions="day=newest:1")
    assert read_ids(out, partitions="day=newest:1/month=newest:1") == [1]


def test_another_tools_partitions_need_not_be_equally_deep(out):
    for number, inner in enumerate(["day=1/hour=1", "day=2"]):
        write_foreign(out / inner / "part-0", [example_bytes(id=[number])])
    write_foreign(out / "day=3/part-0", [])
    assert read_ids(out, partitions="day=newest:1") == [1]
    with pytest.raises(tfr.OutputExistsError, match="more than partitions"):
        tfr.rewrite(out)
