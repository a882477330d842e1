import re
import shlex

import pyarrow.parquet as pq

import pyspark_tfrecords as tfr
from helpers import ROOT, start
from pyspark_tfrecords.cli.main import commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_daily_export_runs_as_the_page_gives_it(tmp_path, monkeypatch):
    page = (ROOT / "docs/training-data.md").read_text().partition("\n## Splits")[0]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    result = start(
        "bash", "-ec", "\n".join(re.findall(r"```sh\n(.*?)```", page, re.S)), JAVA_HOME="/no/java"
    )
    assert result.returncode == 0, result.stderr
    assert "passed min_rows, schema, baseline" in result.stdout
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], scope := {})
    assert scope["history"].history["val_loss"][-1] < 0.5


def test_the_recipes_run_as_the_page_gives_them(spark_cli, tmp_path, monkeypatch):
    page = (ROOT / "docs/recipes.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for line in (
        "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n", "").splitlines()
    ):
        is_ours = line.startswith("tfrecords")  # run in this process, which has TensorFlow loaded
        result = spark_cli(*shlex.split(line)[1:]) if is_ours else start("bash", "-ec", line)
        assert (result.status if is_ours else result.returncode) == 0, (line, result.stderr)
    log = pq.read_table("out/log").to_pandas().query("dt != '2027-01-01'")
    table, stay = pq.read_table("out/table").to_pandas(), log.query("user_id != 42")
    assert len(stay) < len(log)
    assert sorted(zip(table.user_id, table.label, strict=True)) == sorted(
        zip(stay.user_id, stay.label, strict=True)
    )
    assert tfr.verify("out/daily", sample=True).shards == 4
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], scope := {})
    assert sum(len(batch["label"]) for batch in scope["week"]) == sum(table.split == "train")
    assert [entry.operation for entry in tfr.history("out/theirs")] == ["append", "rewrite"]
    assert tfr.history("out/saved")[0].rejected_rows == 1


def test_every_flag_is_documented():
    text = " ".join(page.read_text() for page in PAGES)
    flags = {
        flag for command in commands.commands.values() for p in command.params for flag in p.opts
    }
    assert [flag for flag in flags if flag[0] == "-" and not re.search(rf"{flag}\b", text)] == []


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, anchor)


def test_no_page_holds_an_unresolved_merge():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        assert not re.search(r"^(<{7}|>{7}) ", page.read_text(), re.M), page.name
