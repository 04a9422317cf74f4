"""What a detector of one's own can ask for: validation samples, and the pictures' own brightness."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import candy_bio
from candy_bio.baselines import PresentationRegion, Step
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import read_image
from candy_bio.pipelines.fitting import takes_validation

GROUPS = {"train": range(6), "dev": range(6, 9), "eval": range(9, 14)}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Call it for a protocol of smooth patterns. The last pixel of each is its person's number."""
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path / "cache"))

    def write(attack=np.copy, groups=GROUPS):
        rng, folder = np.random.default_rng(0), tmp_path / "protocol"
        folder.mkdir()
        for group, people in groups.items():
            rows = ["filename,subject,attack_type"]
            for person, shot in ((person, shot) for person in people for shot in range(8)):
                pattern = cv2.resize(rng.uniform(60, 140, (4, 4)), (48, 48)) + rng.normal(0, 4, (48, 48))
                picture = (attack(pattern) if shot % 2 else pattern).astype(np.uint8)
                picture[-1, -1] = person
                cv2.imwrite(str(folder / f"{person}_{shot}.png"), picture)
                rows.append(f"{person}_{shot}.png,p{person},{'print' * (shot % 2)}")
            (folder / f"{group}.csv").write_text("\n".join(rows) + "\n")
        return {"protocol": folder, "data": folder, "anatomy": "crop", "workers": 1}

    return write


class Person(Step):
    own_brightness = True

    def apply(self, picture):
        return np.array([round(picture[-1, -1] * 255)])


class Spy(BaseEstimator):
    def fit(self, X, y, X_val=None, y_val=None):
        self.train_, self.validation_, self.labels_ = np.unique(X), np.unique(X_val), np.unique(y_val)
        return self

    def decision_function(self, X):
        return X[:, 0] % 2


def test_dev_validates_after_the_steps_that_train_fitted(write):
    run = candy_bio.pad(pipeline=[Person(), StandardScaler(with_std=False), Spy()], controls=False, **write())
    spy = run.model.pipeline[-1]
    assert (spy.train_ + 2.5).tolist() == list(GROUPS["train"])
    assert (spy.validation_ + 2.5).tolist() == list(GROUPS["dev"]) and spy.labels_.tolist() == [0, 1]
    assert any("also sets the threshold" in note for note in run.notes)


@pytest.mark.parametrize("judged", ["dev", "eval"])
def test_the_evaluated_group_never_validates(write, judged):
    options = write(groups={"train": range(7), judged: range(7, 9)})
    spy = candy_bio.pad(pipeline=[Person(), Spy()], controls=False, **options).model.pipeline[-1]
    assert sorted([*spy.train_, *spy.validation_]) == list(range(7)) and len(spy.validation_) == 2


class Counted(BaseEstimator):
    """It notes the people of each of its fits, and scores a person 1 if they trained it."""

    fits = []  # noqa: RUF012 - a run fits copies of the step

    def fit(self, X, y):
        self.people_ = np.unique(X)
        self.fits.append(self.people_.tolist())
        return self

    def decision_function(self, X):
        return np.isin(X[:, 0], self.people_).astype(float)


def new_layer():
    return torch.nn.Linear(1, 1)


class BuildsNetwork(Counted):
    def fit(self, X, y):
        self.slope_ = new_layer().weight.item()
        return super().fit(X, y)


class DeclaredCostly(Counted):
    costly_fit = True


class DeclaredCheap(BuildsNetwork):
    costly_fit = False


@pytest.mark.parametrize(
    ("kind", "fits", "announced"),
    [(Counted, 11, 0), (BuildsNetwork, 2, 2), (DeclaredCostly, 2, 2), (DeclaredCheap, 11, 11)],
)
def test_a_costly_detectors_threshold_takes_one_more_fit(write, kind, fits, announced):
    Counted.fits.clear()
    labels = []
    options = write(groups={"train": range(12), "eval": range(12, 14)})
    run = candy_bio.pad(
        pipeline=[Person(), kind()],
        controls=False,
        progress=lambda label, *_: labels.append(label),
        **options,
    )
    assert len(Counted.fits) == fits and Counted.fits[0] == list(range(12))
    train = run.scores("train")
    assert not train["score"].any() and len(train) == 8 * (4 if fits == 2 else 12)
    assert any("32 of its 96 samples" in note for note in run.notes) == (fits == 2)
    assert (f"Training will make {announced} fits." in labels) == bool(announced)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="it takes X_val from 1.7")
def test_scikit_learns_own_estimators_must_ask():
    booster = HistGradientBoostingClassifier(early_stopping=True)
    assert not takes_validation(booster)
    with sklearn.config_context(enable_metadata_routing=True):
        booster.set_fit_request(X_val=True, y_val=True)
    assert takes_validation(booster)


class MeanLevel(Step):
    def __init__(self, own_brightness=False):
        self.own_brightness = own_brightness

    def apply(self, picture):
        return np.array([picture.mean()])


def with_white_corner(picture):
    """The corner is too large for a speck. The rest is a little darker, so that the mean stays the same."""
    picture -= 4.4
    picture[:8, :8] = 255
    return picture


def test_a_white_corner_fools_only_a_step_that_takes_scaled_pictures_and_is_flagged(write):
    options = write(with_white_corner)
    scaled = candy_bio.pad(pipeline=[MeanLevel(), LogisticRegression()], **options)
    own = candy_bio.pad(pipeline=[MeanLevel(own_brightness=True), LogisticRegression()], **options)
    assert scaled.result().groups["eval"]["eer"] == 0 and own.result().groups["eval"]["eer"] >= 0.3
    [flag] = [control for control in scaled.controls if control.name == "brightness"]
    assert flag.beats_chance and "brightest pixel" in flag.cues


class Darkness(BaseEstimator):
    """A whole detector in one step, so that no chain stands before it."""

    own_brightness = True

    def decision_function(self, X):
        return [-float(np.asarray(picture)[candy_bio.mask_of(picture)].mean()) for picture in X]


class LaterDarkness(Darkness):
    own_brightness = False


@pytest.mark.parametrize("steps", [[Darkness()], [PresentationRegion("crop", 48, True), LaterDarkness()]])
def test_a_kept_model_gets_the_same_brightness_at_any_depth(write, steps):
    options = write()
    run = candy_bio.pad(pipeline=steps, controls=False, **options)
    row = run.scores("eval").iloc[0]
    picture = read_image(options["data"] / row["test_label"])
    assert row["score"] == pytest.approx(-picture.mean() / 255, rel=0.02)  # a region is resampled
    assert run.model.detect(picture.astype(np.uint16) * 257) == pytest.approx(row["score"])
    again = candy_bio.pad(model=run, controls=False, **options)
    np.testing.assert_array_equal(again.scores("eval")["score"], run.scores("eval")["score"])


def test_own_brightness_is_refused_where_it_would_be_lost(write):
    options = write()
    with pytest.raises(InputError, match="only the first step"):
        candy_bio.pad(pipeline=[PresentationRegion("crop"), Darkness()], **options)
    with pytest.raises(InputError, match="--degrade scales each picture"):
        candy_bio.run_experiment(
            "pad", options.pop("protocol"), [[Darkness()]], degrade={"dim": 2}, **options
        )


class RefusesDark(MeanLevel):
    def apply(self, picture):
        if picture.mean() < 0.1:
            raise AcquisitionError("no skin found")
        return super().apply(picture)


def test_attacks_that_cannot_be_acquired_are_a_result(write):
    options = write()
    for path in (path for person in GROUPS["eval"] for path in options["data"].glob(f"{person}_[1357].png")):
        cv2.imwrite(str(path), read_image(path) // 10)
    lines = (options["protocol"] / "eval.csv").read_text().splitlines()
    (options["protocol"] / "eval.csv").write_text("\n".join([*lines[:2], *lines[2::2]]) + "\n")
    run = candy_bio.pad(pipeline=[RefusesDark(True), FirstValue()], controls=False, **options)
    assert run.result().groups["eval"]["apnrr"].errors == 20


class FirstValue(BaseEstimator):
    def decision_function(self, X):
        return X[:, 0]


def test_regions_of_presentations_are_labelled_by_class(write, cli):
    options = write()
    dev = candy_bio.region_dataset(size=32, group="dev", **options)
    assert dev.people == ["p6", "p7", "p8"] and dev.targets.tolist() == [1, 0] * 12
    with pytest.raises(InputError, match="only from train and dev"):
        candy_bio.region_dataset(group="eval", **options)

    result = cli("regions", "protocol", "--data", "protocol", "--anatomy", "crop", "-o", "out", "--size", 32)
    assert result.returncode == 0, result.stderr
    table = pd.read_csv("out/regions.csv", keep_default_na=False)
    assert len(set(table["path"])) == 14 * 8 and (table["label"] == (table["species"] == "")).all()
    first = table[table["group"] == "dev"].iloc[0]
    assert first["path"].startswith("dev/1-bona_fide/")
    np.testing.assert_allclose(read_image(Path("out", first["path"])) / 255, dev[0][0][0], atol=0.003)


def test_a_set_of_frames_of_a_whole_hand_gives_one_region():
    [protocol] = candy_bio.protocols.pad_protocols("candy", subjects=8)
    region = PresentationRegion("hand", 128).apply(protocol.groups["train"]["source"].iloc[0].load())
    assert region.shape[1] == 128 and region.mask.mean() > 0.2


def test_the_example_network_learns_in_a_run_and_beforehand(write, tmp_path):
    example = Path(__file__).parents[2] / "examples/my_pad_network.py"
    options = write(lambda picture: cv2.GaussianBlur(picture, (0, 0), 1.5))
    run = candy_bio.pad(pipeline=example, controls=False, out=tmp_path / "run", **options)
    assert run.result().groups["eval"]["eer"] <= 0.1 and (tmp_path / "run/model").is_dir()
    torch.manual_seed(0)
    assert runpy.run_path(example)["train_beforehand"](**options).result().groups["eval"]["eer"] <= 0.1
