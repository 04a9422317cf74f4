"""What must hold wherever the package is installed. CI runs these against the wheel."""

import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement

ANOTHER_OPENCV = """
from importlib import metadata

find = metadata.Distribution.from_name
metadata.Distribution.from_name = lambda name: find("absent" if "opencv" in name else name)
from candy_bio.scripts.app import main

main()
"""


@pytest.mark.parametrize(
    "name", ["utfvp", "vera", "scut", "sdumla", "mmcbnu", "fv-usm", "plusvein", "wilches"]
)
def test_each_public_dataset_is_known(cli, tmp_path, name):
    assert "it holds no files" in cli("database", "check", tmp_path, "--dataset", name).stdout


def test_a_simulated_run_works_with_an_opencv_of_another_name(tmp_path):
    command = [
        sys.executable,
        "-c",
        ANOTHER_OPENCV,
        "verify",
        "P5",
        "--subjects",
        "2",
        "-p",
        "mc",
        "--workers",
        "1",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_each_dependency_has_a_lower_bound_to_test_and_no_upper_one():
    needed = [one for one in map(Requirement, metadata.requires("candy-bio")) if one.marker is None]
    assert needed and all([bound.operator for bound in one.specifier] == [">="] for one in needed)
