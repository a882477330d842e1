import pyarrow.parquet as pq
import pytest

import pyspark_tfrecords as tfr
from helpers import days, example_bytes, names, read_ids, snapshot, states_during, write_foreign


@pytest.fixture
def stored(out):
    for start in (100, 0):
        tfr.write(
            days(1, 2, 5, start=start), out, "overwrite", partition_by="dt", keep=1, num_shards=2
        )
    return out


def test_old_days_go_with_their_versions_and_a_rerun_finds_nothing(cli, stored):
    command, before = ("prune", stored, "--partitions=dt=..2027-01-03", "--json"), snapshot(stored)
    dry = cli(*command, "--dry-run").json
    assert (dry["partitions"], snapshot(stored)) == (["dt=2027-01-01", "dt=2027-01-02"], before)
    assert (dry["rows_before"], dry["deleted_versions"]) == (20, 2)
    assert cli(*command).json | {"seconds": 0, "status": ""} == dry | {"seconds": 0, "status": ""}
    assert sorted(path.name for path in stored.iterdir()) == ["_manifest.json", "dt=2027-01-05"]
    assert cli(*command).json["status"] == "skipped"
    assert tfr.prune(stored / "dt=2027-01-05", allow_empty=True).rows_before == 10


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        (None, "say which partitions"),
        ("dt=..", "Is a variable unset"),
        ("dt=2027-01-01,", "Is a variable unset"),
        ("dt=..yesterday", "not one of days or numbers"),
        ("dt=newest:2", "delete the newest"),
        ("dt=..2028-01-01", "every partition"),
        ("dt=..20270103", "cannot be put in order"),
        ("dt=..2027-02-30", "neither a day"),
        ("day=..2027-01-03", "not a partition column"),
    ],
)
def test_a_doubtful_choice_deletes_nothing(stored, partitions, message):
    before = snapshot(stored)
    with pytest.raises(tfr.UsageError, match=message):
        tfr.prune(stored, partitions=partitions)
    assert snapshot(stored) == before


def test_only_tfrecord_files_are_ever_deleted(stored, tmp_path):
    pq.write_to_dataset(days(1, 2), tmp_path / "table", partition_cols=["dt"])
    (stored / "dt=2027-01-02/notes.txt").write_text("mine")
    for folder in (tmp_path / "table", stored):
        before = snapshot(folder)
        with pytest.raises(tfr.OutputExistsError, match="more than TFRecord files"):
            tfr.prune(folder, partitions="dt=..2027-01-02", allow_empty=True)
        assert snapshot(folder) == before
    (stored / "dt=2026-01-01").symlink_to(stored / "dt=2027-01-05")
    with pytest.raises(tfr.OutputExistsError, match="is a link"):
        tfr.prune(stored, partitions="dt=..2027-01-01")


def test_a_connectors_partitions_are_pruned_too(out):
    for day in (8, 9, 10):
        write_foreign(out / f"day={day}/land=DE/part-r-00000", [example_bytes(id=[day])])
    tfr.prune(out, partitions="day=..9")
    assert names(out) == ["day=10", "day=10/land=DE", "day=10/land=DE/part-r-00000"]


def test_a_death_at_any_step_leaves_whole_days_and_a_rerun_finishes(stored, monkeypatch):
    def prune(folder):
        tfr.prune(folder, partitions="dt=..2027-01-01")

    for state in states_during(lambda: prune(stored), stored, monkeypatch):
        assert len(read_ids(state)) in (20, 30)
        prune(state)
        assert not [n for n in names(state) if n.startswith("dt=2027-01-01/")]
