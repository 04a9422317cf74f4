import itertools
import os
import threading
from unittest.mock import Mock

import pytest

from candy_bio.core.errors import InputError
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.engine import Engine


def test_results_come_in_order_and_progress_counts_each_item(tmp_path):
    counts = []
    with Engine(workers=2, cache=tmp_path, progress=lambda label, done, total: counts.append(done)) as engine:
        assert engine.map("sums", sum, [(number, 1) for number in range(60)]) == list(range(1, 61))
    assert counts == list(range(0, 121, 2))


def test_results_can_be_received_without_being_kept(tmp_path):
    received = {}
    with Engine(workers=2, cache=tmp_path) as engine:
        assert engine.map("sums", sum, [(1, 2), (3, 4), (5,)], receive=received.__setitem__) == []
    assert received == {0: 3, 1: 7, 2: 5}


@pytest.mark.parametrize(("seconds", "sent"), [(0.001, False), (1.0, True)])
def test_a_users_tasks_leave_this_process_only_if_that_saves_time(tmp_path, monkeypatch, seconds, sent):
    clock = itertools.count(0, seconds)
    monkeypatch.setattr("candy_bio.runtime.engine.time", Mock(perf_counter=clock.__next__, process_time=int))
    with Engine(workers=2, cache=tmp_path) as engine:
        here = engine.map("", lambda task: os.getpid(), [(1,)] * 20, users_steps=["mine"]).count(os.getpid())
    assert here == (2 if sent else 20)


@pytest.mark.parametrize("room", [0, 10**6])
def test_what_serves_one_run_is_readable_in_it_and_gone_after_it(tmp_path, monkeypatch, room):
    monkeypatch.setattr("candy_bio.runtime.cache._MOST_BYTES_HELD", room)
    with Engine(cache=tmp_path) as engine:
        engine.cache.write(key := key_of("a") + engine.empty_chain.run_tag, b"one")
        assert (engine.cache.read(key), engine.cache.usage()[0]) == (b"one", 0 if room else 1)
        engine.share_results()
        assert (engine.cache.read(key), engine.cache.usage()[0]) == (b"one", 1)
    assert engine.cache.read(key) is None


def test_our_steps_run_ahead_of_the_users_on_threads(tmp_path):
    ready = {}

    def ahead(task):
        ready[task] = threading.current_thread()

    with Engine(workers=2, cache=tmp_path) as engine:
        threads = engine.map("", ready.pop, [(n,) for n in range(9)], ["mine"], ahead=ahead)
    assert len(threads) == 9 and threading.current_thread() not in threads


def test_a_misspelt_scheduler_is_not_taken_for_a_host():
    with pytest.raises(InputError, match="give threads, processes"):
        Engine(scheduler="threds")
