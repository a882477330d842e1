import errno
import fcntl
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyspark_tfrecords as tfr
from helpers import assert_only_the_dataset, clicks, names, read_ids
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.storage.stores.local import LocalLocation

STEPS = ("create", "entries", "delete", "read_versioned", "move")


def test_exactly_one_of_two_rivals_wins_however_their_steps_interleave(tmp_path, monkeypatch):
    turn, script, running = threading.Condition(), [], {}

    def in_turn(original):
        def step(*arguments):
            with turn:
                me = running.get(threading.get_ident())
                turn.wait_for(lambda: me is None or script[0] == me)
                try:
                    return original(*arguments)
                finally:
                    if me is not None and len(script) > 2:
                        script.pop(0)
                    turn.notify_all()

        return step

    def rival(me):
        running[threading.get_ident()] = me
        try:
            return file.replace_if(stored, b"%d" % me)
        finally:
            with turn:
                script[:] = [who for who in script if who != me]
                turn.notify_all()

    for name in STEPS:
        monkeypatch.setattr(LocalLocation, name, in_turn(getattr(LocalLocation, name)))
    monkeypatch.setattr("random.uniform", lambda *_: 0)  # no pause between attempts
    file, winners = locate(tmp_path / "file"), set()
    for firsts in itertools.combinations(range(2 * len(STEPS)), len(STEPS)):
        running.clear()
        file.write(b"old")
        stored = file.read_versioned()
        script[:] = [*(int(step in firsts) for step in range(2 * len(STEPS))), 0, 1]
        with ThreadPoolExecutor(2) as pool:
            won = list(pool.map(rival, (0, 1)))
        assert (sum(won), file.read(), names(tmp_path)) == (1, b"%d" % won[1], ["file"])
        winners.add(won[1])
    assert winners == {True, False}


@pytest.mark.parametrize("refusal", [errno.ENOSYS, errno.ENOTSUP])
def test_appends_at_once_all_land_on_a_mount_with_no_locks(out, monkeypatch, refusal):
    def refuse(*_):
        raise OSError(refusal, os.strerror(refusal))

    for module, name in ((fcntl, "flock"), (os, "fsync")):
        monkeypatch.setattr(module, name, refuse)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: tfr.write(clicks(2, 2 * n), out, "append", num_shards=2), range(9)))
    assert sorted(read_ids(out)) == list(range(18))
    assert_only_the_dataset(out)
