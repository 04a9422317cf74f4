import os
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
from threadpoolctl import threadpool_info

from candy_bio.core.errors import InputError, StepError
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.workers import one_thread_each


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


def process_id(task):
    return os.getpid()


def test_only_a_users_steps_leave_this_process(tmp_path):
    tasks = [(1,)] * 6
    with Engine(workers=2, cache=tmp_path) as engine:
        assert set(engine.map("", process_id, tasks)) == {os.getpid()}
        assert os.getpid() not in engine.map("", process_id, tasks, ["mine"])
        assert engine.map("", process_id, tasks[:1], ["mine"]) == [os.getpid()]


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize("source", [threading.Lock(), Unloadable()])
def test_a_task_that_cannot_be_sent_runs_here(tmp_path, source):
    with Engine(workers=2, cache=tmp_path) as engine:
        assert engine.map("", process_id, [(1,), (source,)], ["mine"]) == [os.getpid()] * 2


def test_a_step_that_fails_only_in_a_worker_runs_here(tmp_path):
    here = os.getpid()

    def step(task):
        if os.getpid() != here:
            raise StepError("it was set up in the calling process")
        return task

    with Engine(workers=2, cache=tmp_path) as engine:
        assert engine.map("", step, ["a", "b"], ["mine"]) == ["a", "b"]


def test_runs_that_overlap_keep_one_thread_each_and_then_put_the_counts_back():
    def counts():
        return [cv2.getNumThreads(), *(one["num_threads"] for one in threadpool_info())]

    before = counts()
    first, second = one_thread_each(), one_thread_each()
    with ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert set(other_thread.submit(counts).result()) == {1}
        other_thread.submit(second.__exit__, None, None, None).result()
    assert counts() == before


def test_what_serves_one_run_is_readable_in_it_and_gone_after_it(tmp_path):
    with Engine(cache=tmp_path) as engine:
        engine.cache.write(key := key_of("a") + engine.empty_chain.run_tag, b"one")
        assert engine.cache.read(key) == b"one"
    assert engine.cache.read(key) is None


def test_our_steps_run_ahead_of_the_users_on_threads(tmp_path):
    ready = {}

    def ahead(task):
        ready[task] = threading.current_thread()

    with Engine(workers=2, scheduler="threads", cache=tmp_path) as engine:
        threads = engine.map("", ready.pop, [(n,) for n in range(9)], ["mine"], ahead=ahead)
    assert len(threads) == 9 and threading.current_thread() not in threads


def test_a_misspelt_scheduler_is_not_taken_for_a_host():
    with pytest.raises(InputError, match="give threads, processes"):
        Engine(scheduler="threds")
