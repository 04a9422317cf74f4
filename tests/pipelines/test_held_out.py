"""Thresholds that carry over to new people, on scores and features with a known distribution."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import candy_bio
from candy_bio.metrics import ScoreTable, choose_threshold
from candy_bio.pipelines import held_out
from candy_bio.runs.thresholds import NonMatedTail, Thresholds


def hands(people, rng, gap=7):
    """Four probes of each person against everyone. Each pair of people has a likeness of its own."""
    probe, reference, _ = (axis.ravel() for axis in np.indices((people, people, 4)))
    likeness = rng.normal(0, 0.7, (people, people, 3))[probe, reference]
    scores = likeness + rng.normal(0, 0.7, likeness.shape) + gap * (probe == reference)[:, None]
    frame = pd.DataFrame({"probe_subject_id": probe, "bio_ref_subject_id": reference, "score": 0.0})
    return scores, ScoreTable.of(frame), probe == reference


@pytest.mark.parametrize("people", [2, 4, 8])
def test_fused_hands_accept_no_more_strangers_than_single_fingers(people, monkeypatch):
    monkeypatch.setattr("candy_bio.metrics.fusion._GRID_POINTS", 2**12)
    rates = []
    for rng in map(np.random.default_rng, range(8)):
        (scores, table, mated), strangers = hands(people, rng), rng.normal(0, 1, (5000, 3))
        fusion, dev = held_out.fused_out_of_fold(scores, table, "svm")
        pairs = (strangers, scores), (fusion(strangers), dev)
        rates.append(
            [
                np.mean(new >= choose_threshold(old[mated].ravel(), old[~mated].ravel(), "fmr=0.1%"))
                for new, old in pairs
            ]
        )
    finger, hand = np.mean(rates, axis=0)
    assert hand <= min(finger, 0.001)


@pytest.mark.parametrize("people", [3, 6])
def test_so_do_the_hands_of_a_weak_matcher_with_too_few_trials_for_the_target(people, monkeypatch):
    monkeypatch.setattr("candy_bio.metrics.fusion._GRID_POINTS", 2**12)
    rates = []
    for rng in map(np.random.default_rng, range(16)):
        (scores, table, mated), strangers = hands(people, rng, gap=2), rng.normal(0, 1, (5000, 3))
        fusion, dev = held_out.fused_out_of_fold(scores, table, "svm")
        table = replace(table, scores=dev)
        plain = candy_bio.Run("verification", "", "", "", True, {"hand": {"dev": table}}, ("fmr=0.1%",), "")
        tail = NonMatedTail(*held_out.non_mated_tail(fusion, scores, table))
        run = replace(plain, thresholds=Thresholds(hand_tail=tail))
        fingers = choose_threshold(scores[mated].ravel(), scores[~mated].ravel(), "fmr=0.1%")
        accepted = [fusion(strangers) >= one.result().threshold for one in (plain, run)]
        rates.append([np.mean(strangers >= fingers), *map(np.mean, accepted)])
    finger, by_hands_alone, hand = np.mean(rates, axis=0)
    assert hand <= finger < by_hands_alone


def test_no_trial_is_fused_by_a_model_that_saw_either_of_its_people(monkeypatch):
    _, table, _ = hands(9, np.random.default_rng(0))
    people = np.column_stack(table.persons()[:2]).astype(float)
    monkeypatch.setattr(
        held_out, "fit_fusion", lambda seen, *_: lambda scored: np.isin(scored, seen).sum(axis=1)
    )
    fusion, dev = held_out.fused_out_of_fold(people, table, "svm")
    assert (set(dev), set(fusion(people))) == ({0}, {2})


def test_a_fusion_of_many_trials_is_fitted_on_all_mated_ones_and_a_fair_sample_of_the_rest(monkeypatch):
    scores, table, mated = hands(40, np.random.default_rng(0))
    monkeypatch.setattr(held_out, "_FITTED_ON", 1000)
    monkeypatch.setattr(held_out, "fit_fusion", lambda *given: given)
    seen, labels, _ = held_out.fitted_fusion(scores, table, "sum")
    assert np.array_equal(seen[labels], scores[mated]) and 900 < np.count_nonzero(~labels) < 1100
    assert seen[~labels].mean() == pytest.approx(scores[~mated].mean(), abs=0.06)


def presentations(attacked, species="AB", people="abcd"):
    rows = [(person, "") for person in people] + [(person, kind) for person in attacked for kind in species]
    table = pd.DataFrame(rows * 2, columns=["person", "species"])
    return table.assign(key=[f"{row}#set" for row in range(len(table))])


@pytest.mark.parametrize(
    "table",
    [presentations("bd"), presentations("c"), presentations("c", "A"), presentations("a", people="a")],
)
def test_every_fold_leaves_both_classes_to_train_on(table):
    dealt = held_out.presentation_folds(table)
    assert dealt.min() == 0
    assert all((table["species"][dealt != fold] == "").nunique() == 2 for fold in set(dealt))


def test_a_person_is_in_one_fold():
    table = presentations("bd")
    assert (
        table.assign(fold=held_out.presentation_folds(table)).groupby("person")["fold"].nunique().max() == 1
    )


def test_the_papers_way_is_there_by_name():
    held_out, paper = (
        candy_bio.verify("P5", "mc", subjects=8, workers=1, in_sample=way) for way in (False, True)
    )
    same = [
        np.array_equal(*(run.scores(group, "hand")["score"] for run in (held_out, paper)), equal_nan=True)
        for group in ("dev", "eval")
    ]
    assert same == [False, True]
    assert "optimistic" in paper.notes[0] and not held_out.notes


def test_a_costly_detectors_one_fold_leaves_each_class_on_both_sides():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size = rng.integers(4, 20)
        species = np.r_[["", "", "print", "print"], rng.choice(["", "print", "display"], size - 4)]
        people = rng.integers(rng.integers(1, 8), size=size).astype(str)
        table = pd.DataFrame({"species": species, "person": people, "key": range(size)})
        left_out = held_out.single_fold(table)
        assert set(species[left_out] == "") == set(species[~left_out] == "") == {True, False}
