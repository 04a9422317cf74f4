"""The tandem EER against brute force and theory, and presentations against frames."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import fsolve
from scipy.special import ndtr, ndtri

from candy_bio.core.errors import InputError
from candy_bio.metrics import Rate, ScoreTable, eer, evaluate, paired_difference, tandem_eer
from candy_bio.metrics.table.pooling import pooled_table


def tandem(mated, non_mated, attacks, bona_fide, fakes):
    return tandem_eer(mated, non_mated, attacks, pad_bona_fide=bona_fide, pad_attacks=fakes)


def brute_force(*classes):
    def shares(own):
        cuts = [cut for cut in np.unique(np.concatenate(own)) if not np.isnan(cut)]
        accepted = [[Fraction(int((one >= cut).sum()), one.size) for one in own] for cut in cuts]
        return [*accepted, [0] * len(own)]

    points = [
        (1 - bona_fide * mated, bona_fide * non_mated, fakes * attacks)
        for bona_fide, fakes in shares(classes[3:])
        for mated, non_mated, attacks in shares(classes[:3])
    ]
    return float(min((max(rates) - min(rates), max(rates)) for rates in points)[1])


@pytest.mark.parametrize("seed", range(60))
def test_the_tandem_eer_equals_a_search_of_every_pair_of_thresholds(seed):
    rng = np.random.default_rng(seed)
    means = np.array([2, 0, 1.5, 1, 0]) * rng.choice([-1, 0.5, 1, 4]) + rng.normal(size=5)
    classes = [rng.normal(mean, size=rng.integers(1, 15)).round(seed % 3) for mean in means]
    for scores in classes if seed % 2 else ():
        odd = rng.random(scores.size) < 0.2
        scores[odd] = rng.choice([np.nan, np.nan, np.inf, -np.inf], odd.sum())
    assert tandem(*classes) == pytest.approx(brute_force(*classes), abs=1e-12)


def test_normal_scores_give_the_root_of_the_papers_equations():
    means = (3, 0, 2.5, 2, 0)

    def rates(cuts):
        mated, non_mated, attacks, bona_fide, fakes = ndtr(means - np.repeat(cuts, (3, 2)))
        return 1 - bona_fide * mated, bona_fide * non_mated, fakes * attacks

    expected = rates(fsolve(lambda cuts: np.diff(rates(cuts)), (1, 1)))[0]
    quantiles = ndtri((np.arange(20_000) + 0.5) / 20_000)
    assert tandem(*(quantiles + mean for mean in means)) == pytest.approx(expected, abs=1e-4)


def test_a_perfect_detector_leaves_the_matchers_own_eer():
    mated, non_mated = np.arange(100) + 80, np.arange(100)
    assert tandem(mated, non_mated, mated, [200], np.arange(100)) == pytest.approx(eer(mated, non_mated))
    with pytest.raises(InputError, match="no detector's attack scores"):
        tandem(mated, non_mated, mated, [200], [])


def test_a_note_says_when_the_three_rates_cannot_meet():
    table = ScoreTable.from_arrays(np.arange(100) + 80, np.arange(100), attacks=[-5] * 9)
    detector = ScoreTable.of(pd.DataFrame({"is_bonafide": [True, False], "score": [1, 0]}))
    result = evaluate({"dev": replace(table, detector=detector)})
    assert result.groups["dev"]["tandem_eer"] == pytest.approx(0.1)
    assert "0.00% of attacks are accepted" in result.notes[-1]


def test_the_detectors_score_of_a_probe_counts_once_however_many_trials_it_has():
    rng, rows, detected = np.random.default_rng(0), [], {"": [], "print": []}
    for person in range(12):
        for species in detected:
            pad_score = rng.normal(0 if species else 1.5)
            detected[species].append(pad_score)
            references = [person] if species else range(max(person + 1, 30 * (pad_score < 1)))
            for reference in references:
                score = rng.normal(2 * (reference == person))
                rows.append((f"{person}{species}", person, reference, species, score, pad_score))
    names = ["probe_key", "probe_subject_id", "bio_ref_subject_id", "probe_attack_type", "score", "pad_score"]
    table = ScoreTable.of(pd.DataFrame(rows, columns=names))
    of_matcher = [table.scores[table.kinds == kind] for kind in (1, 2, 0)]
    expected = tandem(*of_matcher, *detected.values())
    assert evaluate({"dev": table}).groups["dev"]["tandem_eer"] == expected
    by_trial = [table.pad_scores[rows] for rows in (table.kinds != 0, table.kinds == 0)]
    assert tandem(*of_matcher, *by_trial) != expected


def test_the_frames_of_one_presentation_count_once():
    frames = pd.DataFrame(
        [
            ("a", "", 1, 0.9),
            ("a", "", 1, 0.3),
            ("a", "", 2, np.nan),
            ("a", "", 2, 0.2),
            ("b", "", 1, np.nan),
            ("b", "", 1, np.nan),
            ("a", "print", 1, 0.6),
            ("a", "print", 1, 0.1),
            ("a", "print", 1, 0.1),
            ("b", "print", None, 0.7),
            ("b", "print", None, 0.1),
        ],
        columns=["person", "attack_type", "presentation_id", "score"],
    )
    frames["is_bonafide"] = frames.attack_type == ""
    result = evaluate({"dev": frames}, "threshold=0.5")
    figures = result.groups["dev"]
    assert (figures["bpcer"], figures["bpnrr"], figures["apcer"]) == (Rate(1, 2), Rate(1, 3), Rate(1, 3))
    assert "frames of one presentation count once" in result.notes[0]

    longer = pd.concat([frames[:9]] * 7 + [frames[9:]]).sample(frac=1, random_state=0)
    again = evaluate({"dev": longer}, "threshold=0.5").groups["dev"]
    assert [again[key].interval for key in ("apcer", "eer")] == [
        figures[key].interval for key in ("apcer", "eer")
    ]
    assert paired_difference(frames, frames, thresholds=(0.5, 0.8)).false_rejects == pytest.approx(1 / 3)
    named = frames.assign(test_label=range(11))
    failing = named.assign(score=named.score.mask(named.test_label == 0))[::-1]
    assert paired_difference(named, failing, thresholds=(0.5, 0.5)).false_rejects == pytest.approx(1 / 3)
    repeats = pooled_table([ScoreTable.of(frames).by_presentation()] * 2, [0.5, 0.5], repeats=2)
    assert evaluate({"dev": repeats}, "threshold=0").groups["dev"]["apcer"] == Rate(2, 6)
