import dataclasses
import inspect
import re
import shlex
from typing import get_args, get_type_hints

import pytest

import pyspark_tfrecords as tfr
from helpers import ROOT, start
from pyspark_tfrecords import UsageError
from pyspark_tfrecords.cli.flags import take
from pyspark_tfrecords.cli.main import export
from pyspark_tfrecords.cli.report_file import ReportFile
from pyspark_tfrecords.options import maintenance, reading
from pyspark_tfrecords.options.inputs import InputOptions
from pyspark_tfrecords.options.output import WriteOptions


@pytest.mark.parametrize(
    ("given", "size"), [("128MiB", 2**27), ("1.5 gb", 15 * 10**8), (4096, 4096), ("2k", 2000)]
)
def test_sizes_are_read_as_people_write_them(given, size):
    assert WriteOptions(shard_size=given).shard_size == size


def test_an_option_means_the_same_in_every_spelling():
    text = WriteOptions.parse({"recordtype": "bytearray", "allowEmpty": "TRUE", "sparse": "a, b"})
    assert text == WriteOptions(record_type="ByteArray", allow_empty=True, sparse=("a", "b"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"compresion": "gzip"}, "Did you mean compression"),
        ({"num_shards": 1.5}, "whole number"),
        ({"allow_empty": "maybe"}, "true or false"),
        ({"equal_lengths": "a"}, "pairs such as"),
        ({"level": "small", "compression": "none"}, "needs compression"),
    ],
)
def test_wrong_options_are_refused_with_the_way_out(given, message):
    with pytest.raises(UsageError, match=message):
        WriteOptions.parse(given)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (tfr.write, WriteOptions),
        (tfr.verify, reading.VerifyOptions),
        (tfr.load, reading.LoadOptions),
        (tfr.arrays, reading.ArrayOptions),
        (tfr.batches, reading.StreamOptions),
        (tfr.read, reading.ReadOptions),
        (tfr.files, reading.PickOptions),
        (tfr.feature_spec, reading.SpecOptions),
        (tfr.rewrite, maintenance.RewriteOptions),
        (tfr.rollback, maintenance.RollbackOptions),
        (tfr.prune, maintenance.PruneOptions),
        (tfr.history, maintenance.HistoryOptions),
        (tfr.convert, maintenance.ConvertOptions),
    ],
)
def test_each_function_has_a_typed_keyword_for_each_of_its_options(function, options):
    parameters = inspect.signature(function).parameters
    (keywords,) = get_args(parameters["options"].annotation)
    typed, defined = get_type_hints(keywords), get_type_hints(options)
    fields = {field.name for field in dataclasses.fields(options)}
    assert typed.keys() == fields - parameters.keys()
    for name, hint in typed.items():  # only text and collections are converted when parsed
        if not re.search("str|tuple|int \\| None", str(defined[name])):
            assert hint == defined[name], name


def test_mypy_checks_a_users_keywords(tmp_path):
    calls = [
        'tfr.write([], "out", "append", split={"a": 1.0}, partition_by=["dt"], shard_size="1GiB")',
        'tfr.load("out", 8, label="label", lists="padded", shard=(0, 2))',
        'tfr.write([], "out", compresion="gzip")',
        'tfr.load("out", 8, lists="dense")',
        'tfr.batches("out", label="label")',
        'tfr.wirte([], "out")',
    ]
    (tmp_path / "job.py").write_text("\n".join(["import pyspark_tfrecords as tfr", *calls]))
    config = ("--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache")
    result = start("mypy", *config, tmp_path / "job.py", MYPYPATH=str(ROOT / "lib"))
    assert re.findall(r"job.py:(\d+): error", result.stdout) == ["4", "5", "6", "7"], result.stdout


def test_the_help_of_export_groups_its_flags_and_ends_with_examples_that_parse(cli):
    text, examples = cli("export", "--help").stdout.split("Examples:\n")
    groups = re.split(r"^\w.*:$", text, flags=re.M)[1:]
    assert all(0 < len(re.findall(r"^  -", group, re.M)) <= 8 for group in groups)
    lines = examples.replace("\\\n", "").splitlines()
    assert len(lines) == 3
    for line in lines:
        given = export.make_context("export", shlex.split(line)[2:], obj=ReportFile()).params
        assert take(InputOptions, given).changed() or take(WriteOptions, given).changed()
