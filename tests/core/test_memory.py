import pytest

from candy_bio.core.memory import memory_limit


@pytest.mark.parametrize(
    ("job", "mebibytes"),
    [
        ({}, 4000),
        ({"MEM_PER_NODE": "1000"}, 1000),
        ({"MEM_PER_CPU": "500", "CPUS_ON_NODE": "3"}, 1500),
        ({"MEM_PER_NODE": "0"}, 4000),  # SLURM's way to ask for the whole node
        ({"MEM_PER_NODE": "9000"}, 4000),
    ],
)
def test_the_limit_is_the_least_of_the_containers_and_the_jobs(monkeypatch, job, mebibytes):
    monkeypatch.setattr("distributed.system.memory_limit", lambda: 4000 * 2**20)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", job.get(name, ""))
    assert memory_limit() == mebibytes * 2**20
