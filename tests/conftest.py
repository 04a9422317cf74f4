import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

import candy_bio


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images and published scores, which is not part of the project."""
    folder = os.environ.get("CANDY_BIO_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set CANDY_BIO_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def prepared_data():
    """The real sets whose makers do not let them be passed on."""
    folder = os.environ.get("CANDY_BIO_PREPARED_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs finger_two_visits and hand_frames: set CANDY_BIO_PREPARED_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory):
    """Keep the tests away from the user's cache and configuration."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANDY_BIO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CANDY_BIO_CONFIG", str(tmp_path_factory.mktemp("config") / "config.toml"))
        yield


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `candy-bio ARGUMENTS` in this process, from an empty folder."""
    from candy_bio.scripts.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["candy-bio", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        code = stopped.value.code
        if isinstance(code, str):
            code, err = 1, f"{err}{code}\n"
        return subprocess.CompletedProcess(arguments, code or 0, out, err)

    return run


@pytest.fixture
def shrink_blocks(monkeypatch):
    """Call it, and a few hundred trials are treated as many millions are."""

    def shrink():
        monkeypatch.setattr("candy_bio.metrics.table.blocks.LARGE", 100)
        monkeypatch.setattr("candy_bio.metrics.table.blocks.BLOCK", 251)
        monkeypatch.setattr("candy_bio.metrics.table.blocks._SORTED_AT_ONCE", 4000)
        monkeypatch.setattr("candy_bio.metrics.table.classes._SEARCHED_AT_ONCE", 300)
        monkeypatch.setattr("candy_bio.metrics.io.columnar._GROUP_TRIALS", 97)

    return shrink


@pytest.fixture
def small_blocks(shrink_blocks):
    shrink_blocks()


STEPS = """
import os, time
from pathlib import Path
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from candy_bio import AcquisitionError, Region
from candy_bio.baselines import CosineMatcher, FunctionMatcher, RegionStep, Step

class Whole(RegionStep):
    def find(self, image):
        with open(Path(__file__).with_name("calls.log"), "a") as log:
            log.write(f"{os.getpid()}\\n")
        time.sleep(float(os.environ.get("TOY_SECONDS", 0)))
        return [Region(image, np.tri(16, dtype=bool))]

class Centre(Step):
    def __init__(self, power=1):
        self.power = power

    def apply(self, region):
        return (region - region.mean()) ** self.power
"""
PLAIN = 'pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("matcher", CosineMatcher())])'


@dataclass
class Study:
    """A toy study whose answers are easy to work out: noisy copies of one random pattern per subject."""

    root: Path

    def write_images(self, subjects, shots=3):
        rng = np.random.default_rng(0)
        (self.root / "images").mkdir(exist_ok=True)
        for subject in range(subjects):
            pattern = rng.uniform(60, 190, (16, 16))
            for shot in range(shots):
                cv2.imwrite(
                    str(self.image(subject, shot)),
                    (pattern + rng.uniform(-55, 55, (16, 16))).astype(np.uint8),
                )

    def image(self, subject, shot):
        return self.root / "images" / f"{subject}_{shot}.png"

    def save_again(self, original, copy):
        """The same picture in other bytes: at 16 bits, and with no compression."""
        picture = cv2.imread(str(self.image(*original)), 0).astype(np.uint16) * 257
        cv2.imwrite(str(self.image(*copy)), picture, [cv2.IMWRITE_PNG_COMPRESSION, 0])

    def write_list(self, name, rows, header="path,subject_id,template_id"):
        path = self.root / "protocol" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([header, *rows]) + "\n")

    def write_group(self, group, subjects):
        """Template ids start again from 0 in each group."""
        self.write_list(
            f"{group}/for_enrolling.csv", [f"{s}_0.png,s{s},r{i}" for i, s in enumerate(subjects)]
        )
        probes = [f"{s}_{shot}.png,s{s},p{i}_{shot}" for i, s in enumerate(subjects) for shot in (1, 2)]
        self.write_list(f"{group}/for_probing.csv", probes)

    def write_pipeline(self, ending=PLAIN):
        (self.root / "toy.py").write_text(STEPS + textwrap.dedent(ending))

    def verify(self, **options):
        options = {"workers": 1, "cache": self.root / "cache", "data": self.root / "images"} | options
        return candy_bio.verify(
            self.root / "protocol", f"{self.root}/toy.py:pipeline", anatomy="finger", **options
        )

    def scores(self, **options):
        return self.verify(**options).scores("dev")["score"].to_numpy()

    def arguments(self, *more):
        places = ["--cache", self.root / "cache", "--pipeline", self.root / "toy.py"]
        if "--data" not in more:
            places += ["--data", self.root / "images"]
        return list(map(str, ["verify", self.root / "protocol", "--anatomy", "finger", *places, *more]))

    def calls(self):
        """The process ids that have read an image since the last time of asking."""
        log = self.root / "calls.log"
        lines = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def correlation(self, first, second):
        images = (cv2.imread(str(self.image(*which)), 0).ravel() for which in (first, second))
        return np.corrcoef(*images)[0, 1]


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path)
    study.write_images(12)
    study.write_group("dev", range(4))
    study.write_group("eval", range(4, 8))
    study.write_pipeline()
    return study


@pytest.fixture
def large_study(study):
    study.write_images(70)
    study.write_group("dev", range(66))
    study.write_group("eval", range(66, 70))
    return study
