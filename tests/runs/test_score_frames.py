import cv2
import numpy as np
import pandas as pd
import pytest

import candy_bio
from candy_bio.database import open_dataset
from candy_bio.protocols import make_verification_protocol
from candy_bio.reports import load_runs

FIELDS = {
    "tilt": ["-20", "0", "20"],
    "heat": ["36.50", "37", "1e-05"],
    "age": ["40", "", "7"],
    "badge": ["001", "12", "13"],
    "firmware": ["1.1", "1.10", "2"],
    "serial": ["12345678901234567891", "1", "2"],
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("numbers"), np.random.default_rng(0)
    for person in (1, 2, 3, 4):
        for visit in (1, 2, 3):
            picture = cv2.GaussianBlur(random.integers(0, 256, (48, 48), np.uint8), None, 2)
            cv2.imwrite(str(folder / f"{person}_{visit}.png"), picture)
    rows = open_dataset(folder, pattern="{person}_{visit}.png").catalogue
    rows = rows.assign(**{name: values * 4 for name, values in FIELDS.items()})
    rows["room"] = np.where(rows["person"] == "1", "07", "8")
    protocol = make_verification_protocol(rows, anatomy="crop", subject=["person"])
    fresh = candy_bio.run_experiment(
        "verification", protocol, "wld", degrade={"turn": [-20, 20]}, out=folder / "run"
    )
    return fresh, load_runs(folder / "run")


def test_numbers_are_numbers_and_names_lose_nothing(runs):
    for group in ("dev", "eval"):
        scores = runs[0][0].scores(group)
        assert (scores["probe_visit"] == 2).sum() == len(scores) / 2
        assert set(scores["bio_ref_tilt"]) == {-20} and set(scores["probe_heat"]) == {37, 1e-5}
        assert len(scores[scores["probe_age"] == 7]) == scores["probe_age"].isna().sum() == len(scores) / 2
        assert scores["probe_vein_quality"].dtype == float
        for name in ("badge", "firmware", "serial"):
            assert {*scores[f"bio_ref_{name}"], *scores[f"probe_{name}"]} == set(FIELDS[name])
        assert set(scores["probe_person"]) < set("1234") and set(scores["probe_room"]) <= {"07", "8"}


def test_a_stored_run_gives_the_same_table_as_a_fresh_one(runs):
    fresh, stored = (own[0].scores("eval") for own in runs)
    pd.testing.assert_frame_equal(fresh, stored, check_like=True, check_categorical=False)


def test_a_negative_level_has_a_folder_that_says_so(runs):
    folders = [run.kept.name for run in runs[1]]
    assert folders == ["protocol-wld", "protocol-turn-minus20-wld", "protocol-turn-20-wld"]
