import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from sklearn.base import clone

import candy_bio
from candy_bio import InputError
from candy_bio.baselines import Cnn, CnnClassifier, ShiftedCosineMatcher, TrainingSet
from candy_bio.baselines.learning import fine_tuning
from candy_bio.baselines.learning.losses import shifted_cosines
from candy_bio.database import Dorsal
from candy_bio.protocols import make_verification_protocol
from candy_bio.reports import save_runs

RANDOM = np.random.default_rng(0)
PATTERNS = [cv2.GaussianBlur(RANDOM.random((32, 64)), None, 2) for _ in range(6)]
FIRST, SECOND = ([one + RANDOM.normal(0, 0.02, one.shape) for one in PATTERNS] for _ in range(2))
SUBJECTS = list("abcdef")
QUICK = {"batch_size": 8, "size": 40, "device": "cpu"}


@pytest.fixture(autouse=True)
def _frequent_checks(monkeypatch):
    monkeypatch.setattr(fine_tuning, "STEPS_BETWEEN_CHECKS", 3)
    monkeypatch.setattr(fine_tuning, "_VALIDATION_BATCHES", 1)


def test_the_cnn_learns_to_tell_subjects_apart_and_follows_its_seed():
    step = Cnn(steps=30, validation=0, **QUICK).fit(FIRST, SUBJECTS)
    maps = step.transform(FIRST)
    scores = ShiftedCosineMatcher().compare(maps, step.transform(SECOND))
    assert scores.diagonal().min() > scores[~np.eye(6, dtype=bool)].max()
    assert step.history_[-1]["loss"] < step.history_[0]["loss"]
    np.testing.assert_array_equal(clone(step).fit(FIRST, SUBJECTS).transform(FIRST), maps)


def test_training_and_matching_score_alike_and_as_brute_force_does():
    maps = RANDOM.normal(size=(3, 2, 5, 10))
    scores = ShiftedCosineMatcher().compare(maps, maps)
    np.testing.assert_allclose(shifted_cosines(torch.tensor(maps)), scores)
    first, second = np.pad(maps[:2], [(0, 0), (0, 0), (1, 1), (2, 2)])
    sums = [(np.roll(first, (y, x), (1, 2)) * second).sum() for y in (-1, 0, 1) for x in range(-2, 3)]
    assert scores[0, 1] == pytest.approx(max(sums) / np.linalg.norm(first) / np.linalg.norm(second))


def test_validation_people_stop_the_training_and_choose_the_weights(monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0, 2.0, 2.0, 0.0]), []

    def scripted(network, *_):
        seen.append(network.head.weight.detach().numpy().copy())
        return next(losses)

    monkeypatch.setattr(fine_tuning, "_mean_loss", scripted)
    step = Cnn(steps=100, **QUICK).fit(FIRST, SUBJECTS)
    assert [check["step"] for check in step.history_] == [3, 6, 9, 12, 15]
    np.testing.assert_array_equal(step.head_["head.weight"], seen[1])


def test_no_batch_that_trains_holds_a_validation_person():
    read = {True: set(), False: set()}

    def reading(row):
        read[torch.is_grad_enabled()].add("aabbccddeeff"[row])
        return (FIRST + SECOND)[row]

    samples = TrainingSet(reading, np.arange(12), np.arange(12), np.array(list("aabbccddeeff")))
    held_out = set(samples.split(0.34)[1].people)
    Cnn(steps=6, validation=0.34, **QUICK).fit(samples[::-1] if "a" in held_out else samples, np.arange(12))
    assert read[False] == held_out and not read[True] & held_out


def test_a_killed_training_resumes_and_ends_as_an_unbroken_one(tmp_path):
    shown = []

    def kill(label, done, total):
        if done == 5:
            raise KeyboardInterrupt

    samples = replace(TrainingSet.of(FIRST, SUBJECTS), checkpoint=tmp_path / "new" / "state")
    with pytest.raises(KeyboardInterrupt):
        Cnn(steps=8, **QUICK).fit(replace(samples, progress=kill), SUBJECTS)
    resumed = Cnn(steps=8, **QUICK).fit(replace(samples, progress=lambda *a: shown.append(a)), SUBJECTS)
    unbroken = Cnn(steps=8, **QUICK).fit(FIRST, SUBJECTS)
    assert [done for _, done, _ in shown] == [0, 4, 5, 6, 7, 8] and "validation" in shown[-1][0]
    np.testing.assert_equal((resumed.weights_, resumed.history_), (unbroken.weights_, unbroken.history_))


def test_the_classifier_learns_a_texture(backbone):
    real, printed = (
        [cv2.GaussianBlur(RANDOM.random((40, 40)), None, s) for _ in range(12)] for s in (3, 0.5)
    )
    step = CnnClassifier(steps=24, backbone=backbone, learning_rate=0.003, validation=0, **QUICK)
    scores = step.fit(real[:8] + printed[:8], [1] * 8 + [0] * 8).decision_function(real[8:] + printed[8:])
    assert scores[:4].min() > scores[4:].max()


def test_what_cannot_be_learnt_from_is_refused():
    with pytest.raises(InputError, match="two or more subjects"):
        Cnn().fit(FIRST, ["a"] * 6)
    with pytest.raises(InputError, match="takes grey images"):
        Cnn().fit(np.ones((6, 9)), SUBJECTS)
    with pytest.raises(InputError, match="stages"):
        Cnn(stages=5).fit(FIRST, SUBJECTS)
    with pytest.raises(InputError, match="0 usable attack"):
        CnnClassifier().fit(FIRST, [1] * 6)


def test_a_kept_matcher_needs_neither_its_backbone_nor_the_cache(backbone, tmp_path):
    data = Dorsal(subjects=4).catalogue.query("species == '' and capture <= 2 and hand == 'right'")
    protocol = make_verification_protocol(data, anatomy="dorsal", split=(50, 50, 0))
    settings = {"network__backbone": str(backbone), "network__steps": 3, "network__batch_size": 4}
    run = candy_bio.verify(protocol, "resnet", settings=settings, cache=tmp_path / "cache", workers=1)
    save_runs(run, tmp_path / "run")
    shutil.rmtree(backbone), shutil.rmtree(tmp_path / "cache")
    trial, sources = run.scores("dev").iloc[0], data.set_index("key")["source"]
    pair = [sources[trial[key]].load() for key in ("bio_ref_key", "probe_key")]
    assert candy_bio.load_model(tmp_path / "run").compare(*pair) == pytest.approx(trial["score"], abs=1e-5)


def test_a_kept_detector_needs_neither_its_backbone_nor_the_cache(backbone, tmp_path):
    settings = {"classifier__backbone": str(backbone), "classifier__steps": 3, "classifier__batch_size": 4}
    run = candy_bio.pad("dorsal/artefact1", "resnet", subjects=4, settings=settings, cache=tmp_path / "cache")
    save_runs(run, tmp_path / "run")
    shutil.rmtree(backbone), shutil.rmtree(tmp_path / "cache")
    row = run.scores("eval").iloc[0]
    picture = Dorsal(subjects=4).catalogue.set_index("key")["source"][row["test_label"]].load()
    assert candy_bio.load_model(tmp_path / "run").detect(picture) == pytest.approx(row["score"], abs=1e-5)
