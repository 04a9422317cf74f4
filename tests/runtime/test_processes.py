"""Schedulers and faults, with real processes."""

import json
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client

from candy_bio.core.errors import InputError, StepError
from candy_bio.metrics import read_scores
from candy_bio.runtime.cache import Cache
from candy_bio.runtime.engine import Engine

BIN = Path(sys.executable).parent


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def images_read(study):
    log = study.root / "calls.log"
    return log.read_text().split() if log.exists() else []


def saved_scores(folder):
    return read_scores(folder / "scores-dev.csv").scores


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(program, *arguments, delay=0, **options):
            environment = os.environ | {"TOY_SECONDS": str(delay)}
            options = {"cwd": tmp_path, "env": environment, "text": True, "stderr": subprocess.PIPE} | options
            process = stack.enter_context(
                subprocess.Popen([BIN / program, *map(str, arguments)], stdout=subprocess.DEVNULL, **options)
            )
            stack.callback(process.kill)
            return process

        yield started


@pytest.fixture
def clean(large_study):
    scores = large_study.scores(cache=large_study.root / "clean")
    large_study.calls()
    return scores


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_local_schedulers_give_the_same_scores_and_listen_nowhere(large_study, clean, scheduler):
    listening = set()

    def watch(label, done, total):
        for process in (psutil.Process(), *psutil.Process().children()):
            listening.update(c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN)

    np.testing.assert_array_equal(large_study.scores(workers=2, scheduler=scheduler, progress=watch), clean)
    assert (set(large_study.calls()) != {str(os.getpid())}) == (scheduler == "processes")
    assert listening <= {"127.0.0.1"}


SESSION = """
import asyncio, multiprocessing, os
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import candy_bio
from candy_bio.baselines import CosineMatcher, Step
from toy import Whole

class Centre(Step):
    def apply(self, region):
        return region - region.mean()

def scores(cache):
    steps = [Whole(), Centre(), CosineMatcher()]
    run = candy_bio.verify("protocol", steps, data="images", anatomy="finger", cache=cache, workers=2)
    return run.scores("dev")["score"].to_numpy()

async def cell():
    return scores("a")

def in_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(scores, "ab")

np.save("scores.npy", {})
"""


@pytest.mark.parametrize(
    "call",
    ["[asyncio.run(cell())]", "list(ThreadPoolExecutor(2).map(scores, 'ab'))", "in_pool()"],
    ids=["notebook", "two threads", "pool"],
)
def test_verify_works_wherever_it_is_called(large_study, clean, start, call):
    # As in a notebook, the code has no file and no guard for __main__.
    process = start("python", "-c", SESSION.format(call))
    errors = process.communicate()[1]
    assert (process.returncode, errors) == (0, "")
    for scores in np.load(large_study.root / "scores.npy"):
        np.testing.assert_array_equal(scores, clean)
    assert set(large_study.calls()) - {str(process.pid)}  # other processes read images


def test_processes_are_refused_where_none_may_be_started(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with pytest.raises(InputError, match="leave scheduler out"):
        Engine(scheduler="processes")


def test_a_fault_in_a_worker_process_brings_its_own_traceback(large_study):
    large_study.write_pipeline(f"""
        from candy_bio.database import read_image
        from candy_bio.imaging import normalise
        LATE = normalise(read_image({str(large_study.image(50, 1))!r})).tobytes()
        def step(X):
            return 1 / 0 if X.tobytes() == LATE else X
        pipeline = make_pipeline(Whole(), FunctionTransformer(step), CosineMatcher())
    """)
    with pytest.raises(StepError, match=r"(?s)failed on sample 50_1.png.*toy.py.*1 / 0.*division by zero$"):
        large_study.verify(workers=2, scheduler="processes")


def test_code_that_cannot_be_pickled_still_runs_locally(large_study):
    large_study.write_pipeline("""
        import cv2
        CLAHE = cv2.createCLAHE(tileGridSize=(2, 2))
        step = lambda X: [CLAHE.apply(np.uint8(255 * x)) - 128.0 for x in X]
        pipeline = make_pipeline(Whole(), FunctionTransformer(step), CosineMatcher())
    """)
    assert large_study.verify(workers=2).results[0].groups["dev"]["auc"] > 0.99
    with pytest.raises(InputError, match="cannot be sent to workers"):
        large_study.verify(workers=2, scheduler="processes")


def test_a_killed_run_leaves_no_folder_and_its_rerun_redoes_little(large_study, clean, start):
    with (large_study.root / "toy.py").open("a") as file:
        file.write("\nWhole.cache_version = 1")
    process = start("candy-bio", *large_study.arguments("--out", "run", "--workers", 1), delay=0.02)
    wait_for(lambda: len(images_read(large_study)) >= 100)
    process.kill()
    process.wait()
    done = len(large_study.calls())
    assert not (large_study.root / "run").exists()
    np.testing.assert_array_equal(large_study.scores(), clean)
    assert done + len(large_study.calls()) <= 210 + 1 + 3  # the images, the one cut short, and the check


def test_the_next_run_deletes_what_served_only_a_killed_one(large_study, start):
    process = start("candy-bio", *large_study.arguments("--workers", 1), delay=0.02)
    wait_for(lambda: len(images_read(large_study)) >= 30)
    process.kill()
    process.wait()
    cache = Cache.open(large_study.root / "cache")
    assert cache.usage()[0] > 0
    with Engine(cache=cache.folder):
        pass
    assert cache.usage()[0] == 0


def test_workers_end_with_a_killed_run(large_study, start):
    process = start("candy-bio", *large_study.arguments("--workers", 2, "--scheduler", "processes"), delay=30)
    wait_for(lambda: images_read(large_study))
    workers = [psutil.Process(int(pid)) for pid in images_read(large_study)]
    process.kill()
    wait_for(lambda: not any(map(is_alive, workers)), seconds=20)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("ctypes.string_at(0)", 2, r'crashed in native code \(SIGSEGV\).*step "mine"'),
        ("ctypes.string_at(0)", 1, r"(?s)Segmentation fault.*toy\.py"),
        ("os._exit(0)", 2, "was made to exit, with status 0"),
    ],
)
def test_a_crash_says_what_happened_and_where(large_study, start, fault, workers, message):
    large_study.write_pipeline(
        f"import ctypes\nmine = FunctionTransformer(lambda X: {fault})\n"
        "pipeline = Pipeline([('region', Whole()), ('mine', mine), ('matcher', CosineMatcher())])"
    )
    no_core = lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # noqa: E731
    arguments = large_study.arguments("--workers", workers, "--scheduler", "processes")
    process = start("candy-bio", *arguments, preexec_fn=no_core)
    errors = process.communicate()[1]
    assert process.returncode != 0 and re.search(message, errors) and "memory" not in errors, errors


def test_an_interrupted_run_ends_quietly(large_study, start):
    arguments = large_study.arguments("--out", "run", "--scheduler", "threads", "--workers", 2)
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 - a background job ignores it
    process = start("candy-bio", *arguments, delay=0.05, preexec_fn=restore)
    wait_for(lambda: len(images_read(large_study)) >= 10)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not (large_study.root / "run").exists()


def test_two_runs_share_one_cache(large_study, clean, start):
    runs = [
        start("candy-bio", *large_study.arguments("--out", out, "--workers", 1), delay=0.01) for out in "ab"
    ]
    for out, process in zip("ab", runs, strict=True):
        assert process.wait() == 0, process.stderr.read()
        np.testing.assert_array_equal(saved_scores(large_study.root / out), clean)


@pytest.mark.parametrize(
    ("room", "message"), [(500, "cannot write to the cache"), (200_000, "File too large")]
)
def test_a_full_disk_gives_a_message_and_harms_nothing(large_study, clean, start, room, message):
    earlier = large_study.root / "runs" / "earlier" / "scores-dev.csv"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("precious")
    with (large_study.root / "toy.py").open("a") as file:
        file.write("\nWhole.cache_version = 1")
    fill = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))  # noqa: E731
    process = start("candy-bio", *large_study.arguments("--workers", 1), preexec_fn=fill)
    errors = process.communicate()[1]
    assert (process.returncode, message in errors, "Traceback" in errors) == (1, True, False), errors
    assert list((large_study.root / "runs").iterdir()) == [earlier.parent]
    assert earlier.read_text() == "precious"
    np.testing.assert_array_equal(large_study.scores(), clean)


def test_a_cluster_gives_the_same_scores_though_a_worker_is_killed(
    large_study, clean, start, tmp_path_factory, monkeypatch, caplog
):
    # The cluster starts elsewhere, so it can only know the pipeline's code from what the run sends it.
    elsewhere = tmp_path_factory.mktemp("cluster")
    quiet = {"cwd": elsewhere, "stderr": subprocess.DEVNULL}
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s",
    ]
    start("dask", "scheduler", "--port", 0, *common, **quiet)
    workers = [
        start("dask", "worker", "--nthreads", 1, "--no-nanny", *common, delay=0.03, **quiet) for _ in "ab"
    ]
    wait_for(lambda: (elsewhere / "s").exists() and (elsewhere / "s").stat().st_size)
    address = json.loads((elsewhere / "s").read_text())["address"]
    with Client(address) as client:
        client.wait_for_workers(2, timeout=120)
        run = start("candy-bio", *large_study.arguments("--out", "run", "--scheduler", address))
        wait_for(lambda: images_read(large_study).count(str(workers[0].pid)) >= 10)
        workers[0].kill()
        assert run.wait() == 0, run.stderr.read()
        np.testing.assert_array_equal(saved_scores(large_study.root / "run"), clean)

        large_study.calls()
        np.testing.assert_array_equal(large_study.scores(cache=large_study.root / "again"), clean)
        assert str(workers[1].pid) in large_study.calls()  # the current client is used without being named

        monkeypatch.setattr("candy_bio.runtime.cluster.SECONDS_WITHOUT_WORKERS", 1)
        with pytest.raises(InputError, match="every worker of the dask cluster has been gone"):
            large_study.scores(progress=lambda label, done, total: done and workers[1].kill())
        assert "has no workers" in caplog.text
