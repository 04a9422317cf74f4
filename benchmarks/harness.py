"""What the benchmarks share: where the peer and the real data are, and how a call or a process is timed."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from platformdirs import user_cache_path

CANDY_BIO = Path(sys.executable).with_name("candy-bio")
_REJECTED = 3  # how `live` says no, which is an answer and not a failure
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


def avx2_only() -> dict[str, str]:
    """The environment that holds numba, numpy, OpenCV and OpenBLAS to AVX2, as on most laptops.

    The libraries read it as they load, so it is for a new process. onnxruntime has no such setting.
    """
    return {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt",
        "NUMBA_CACHE_DIR": str(user_cache_path("candy-bio-benchmarks") / "avx2"),
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENCV_CPU_DISABLE": "AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CNL,AVX512-CLX,AVX512-ICL",
        "OPENCV_IPP": "avx2",
        "OPENBLAS_CORETYPE": "Haswell",
    }


def _folder(variable: str, what: str) -> Path:
    if variable not in os.environ:
        sys.exit(f"set {variable} to {what}; see the manual's page on performance")
    return Path(os.environ[variable]).resolve()


def peer(program: str) -> Path:
    """A program (`python`, `bob`, `geteerinf`) of the environment that holds Bob and pyeer."""
    return _folder("CANDY_BIO_PEER", "the virtual environment that holds Bob") / "bin" / program


def real_data() -> Path:
    return _folder("CANDY_BIO_TEST_DATA", "the folder of real images")


def prepared_data() -> Path:
    return _folder("CANDY_BIO_PREPARED_DATA", "the folder that holds finger_two_visits and hand_frames")


def cpu_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of several calls, after one that warms up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(
    command: Sequence[object], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Cost:
    """Run a whole process, and stop the benchmark if it fails."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env={**os.environ, **(env or {})}, stdout=out, stderr=err
        )
        finished, totals = threading.Event(), [0]
        threading.Thread(target=_watch_memory, args=(process.pid, finished, totals), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        finished.set()
        out.seek(0)
        err.seek(0)
        if os.waitstatus_to_exitcode(status) not in (0, _REJECTED):
            sys.exit(f"{command} failed:\n{err.read()}")
        peak_mb = max(usage.ru_maxrss / 2**10, max(totals) / 2**20)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_mb, out.read())


def _watch_memory(pid: int, finished: threading.Event, totals: list[int]) -> None:
    """The system's own peak is that of the largest single process, which would leave out the workers."""
    while not finished.wait(0.5):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            totals.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))


def best_of(repeats: int, command: Sequence[object], cwd: Path | None = None) -> Cost:
    return min((run_process(command, cwd=cwd) for _ in range(repeats)), key=lambda cost: cost.seconds)


def from_nothing(command: Sequence[object], cwd: Path, env: Mapping[str, str] | None = None) -> Cost:
    """Run a process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        return run_process(command, cwd=cwd, env={"CANDY_BIO_CACHE": cache, **(env or {})})


def brief(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.peak_mb:.0f} MB"
