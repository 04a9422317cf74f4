import pytest

from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine


def test_results_come_in_order_and_progress_counts_each_item(tmp_path):
    counts = []
    with Engine(workers=2, cache=tmp_path, progress=lambda label, done, total: counts.append(done)) as engine:
        assert engine.map("sums", sum, [(number, 1) for number in range(60)]) == list(range(1, 61))
    assert counts == list(range(0, 121, 2))


def test_a_misspelt_scheduler_is_not_taken_for_a_host():
    with pytest.raises(InputError, match="give threads, processes"):
        Engine(scheduler="threds")
