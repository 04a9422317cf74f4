"""A run that is killed while it scores, or loses a worker then, with real processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from candy_bio.metrics import read_scores

TRIALS = 66 * 132
SLOW = """
Whole.cache_version = Centre.cache_version = 1

class Slow(CosineMatcher):
    cache_version = 1

    def compare(self, references, probes):
        pairs = len(references) * len(probes)
        time.sleep(pairs * float(os.environ.get("PAIR_SECONDS", 0)))
        with open(Path(__file__).with_name("pairs.log"), "a") as log:
            log.write(f"{os.getpid()} {pairs}\\n")
        return super().compare(references, probes)

pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("matcher", Slow())])
"""


def scored(study, process=None):
    """How many pairs the matcher has compared, in one process or in all."""
    log = study.root / "pairs.log"
    calls = [list(map(int, line.split())) for line in log.read_text().splitlines()] if log.exists() else []
    return sum(pairs for pid, pairs in calls if process is None or pid == process.pid)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(program, *arguments):
            command = [Path(sys.executable).with_name(program), *map(str, arguments)]
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen(
                command, cwd=tmp_path, env=os.environ | {"PAIR_SECONDS": "2e-4"}, **quiet
            )
            stack.callback(stack.enter_context(process).kill)
            return process

        yield started


@pytest.fixture
def clean(large_study):
    large_study.write_pipeline(SLOW)
    scores = large_study.scores(cache=large_study.root / "other")
    (large_study.root / "pairs.log").unlink()
    return scores


def test_a_run_that_is_killed_while_it_scores_redoes_one_tile(large_study, clean, start, cli):
    arguments = large_study.arguments("--out", "run", "--workers", 1)
    run = start("candy-bio", *arguments)
    wait_for(lambda: scored(large_study) > TRIALS / 2)
    run.kill()
    assert run.wait() and not (large_study.root / "run").exists()
    assert cli(*arguments).returncode == 0
    np.testing.assert_array_equal(read_scores("run/scores-dev.csv").scores, clean)
    assert TRIALS < scored(large_study) < 1.15 * TRIALS


def test_a_worker_that_is_lost_while_it_scores_costs_one_tile(large_study, clean, start):
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s".split()  # noqa: SIM905
    start("dask", "scheduler", "--port", 0, *local)
    workers = [start("dask", "worker", "--nthreads", 1, "--no-nanny", *local) for _ in "ab"]
    wait_for(lambda: (file := large_study.root / "s").exists() and file.stat().st_size)

    def lose_a_worker(*_):
        if scored(large_study, workers[0]) > 1000:
            workers[0].kill()

    with Client(json.loads((large_study.root / "s").read_text())["address"]) as client:
        client.wait_for_workers(2, timeout=120)
        np.testing.assert_array_equal(large_study.scores(progress=lose_a_worker), clean)
    assert workers[0].poll() and TRIALS < scored(large_study) < 1.15 * TRIALS
