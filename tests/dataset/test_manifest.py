import json

import pytest

import pyspark_tfrecords as tfr
from helpers import clicks, manifest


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
