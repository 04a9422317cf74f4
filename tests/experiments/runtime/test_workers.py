import itertools
from types import SimpleNamespace

import pytest

from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime import workers


@pytest.fixture
def cores_used(monkeypatch):
    """Make each task seem to take a second, in which the process used this many cores."""

    def pretend(cores):
        wall, cpu = itertools.count(), itertools.count(step=cores)
        monkeypatch.setattr(
            workers, "time", SimpleNamespace(monotonic=wall.__next__, process_time=cpu.__next__)
        )

    return pretend


@pytest.mark.parametrize(("cores", "tasks", "gives_up"), [(1.9, 60, False), (1, 60, True), (1, 10, False)])
def test_threads_are_given_up_only_if_idle_cores_will_cost_enough(cores_used, cores, tasks, gives_up):
    cores_used(cores)
    pending, results = dict(enumerate(range(tasks))), {}
    workers.run_while_threads_pay(abs, pending, results.__setitem__, workers=2, patience=6)
    assert bool(pending) == gives_up
    assert sorted([*pending, *results]) == list(range(tasks))


def test_processes_finish_what_threads_began(cores_used, tmp_path):
    cores_used(1)
    counts = []
    with Engine(workers=2, cache=tmp_path, progress=lambda label, done, total: counts.append(done)) as engine:
        assert engine.map("sums", sum, [(number, 1) for number in range(60)]) == list(range(1, 61))
        assert engine._pool is not None
    assert counts == list(range(0, 121, 2))


def test_a_misspelt_scheduler_is_not_taken_for_a_host():
    with pytest.raises(InputError, match="give threads, processes"):
        Engine(scheduler="threds")
