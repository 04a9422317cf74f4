import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import candy_bio

PROGRAM = """
from candy_bio.imaging.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the user's cache folder as Linux does")
def test_kernels_of_a_read_only_installation_are_cached_in_the_home_folder_if_there_is_one(tmp_path):
    (tmp_path / "installed.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # unlike permissions, a file in the folder's place also stops root

    def result_and_hits(home):
        settings = os.environ | {"XDG_CACHE_HOME": str(tmp_path / home), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, tmp_path / "installed.py"], env=settings, text=True)

    assert [result_and_hits(home) for home in ("home", "home", "__pycache__")] == [
        "42 0\n",
        "42 1\n",
        "42 0\n",
    ]


FIELD = """
import numpy as np
field = np.random.default_rng(0).integers(90, 166, (40, 128, 4), dtype=np.uint8)
"""
STRETCH = """
from candy_bio.imaging.ridge.stretch.refinement import Poses, correlations
pose = Poses(np.array([0]), np.array([0]), np.array([1.1 + 0j]), np.array([0.3j]))
print(correlations(lambda _: field, lambda _: field, pose))
"""
SEARCH = """
from candy_bio.imaging.ridge.search.peaks import Shifts, highest_peaks
spectra = (20 * field[None, :6, :13, :2].astype(np.int16) - 2560).copy()
print(highest_peaks(spectra, spectra[:, ::-1], Shifts(16, 5), Shifts(16, 5)))
"""
CONNECT = """
from candy_bio.imaging.veins.curvature import connect_centres
print(connect_centres(field[..., 0].astype(np.float32)).sum())
"""


@pytest.mark.parametrize(
    ("program", "helper", "old", "new"),
    [
        (STRETCH, "ridge/stretch/moves.py", "_PULL = 0.45", "_PULL = 0.05"),
        (SEARCH, "ridge/search/lanes.py", "self.if_above(other, self, other)", "self"),
        (CONNECT, "vectors.py", '(minimum, "<")', '(minimum, ">")'),
    ],
    ids=["moves", "lanes", "vectors"],
)
def test_an_edit_of_a_helper_reaches_the_cached_kernels_of_other_files(tmp_path, program, helper, old, new):
    shutil.copytree(Path(candy_bio.__file__).parent, tmp_path / "candy_bio")

    def result():
        return subprocess.check_output([sys.executable, "-c", FIELD + program], cwd=tmp_path)

    before = result()
    file = tmp_path / "candy_bio/imaging" / helper
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    assert result() != before
