import json
from dataclasses import replace
from math import inf, nan

import numpy as np
import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.metrics import Rate, ScoreTable, cmc_curve, evaluate, identification_figures, paired_difference
from candy_bio.metrics.judging.failures import failures_by_reason

arrays = ScoreTable.from_arrays


def matrix(scores, probes="abcd", references="abcd"):
    rows = [
        (f"{probe}{place}", probe, reference, score)
        for place, (probe, row) in enumerate(zip(probes, scores, strict=False))
        for reference, score in zip(references, row, strict=False)
    ]
    return pd.DataFrame(
        rows, columns=["probe_template_id", "probe_subject_id", "bio_ref_subject_id", "score"]
    )


def detector(bona_fide, **species):
    rows = [(True, "", "", score) for score in bona_fide]
    rows += [(False, name, name[0], score) for name, scores in species.items() for score in scores]
    return pd.DataFrame(rows, columns=["is_bonafide", "attack_type", "level", "score"])


def at(table, threshold=0.5, **options):
    return evaluate({"dev": table}, f"threshold={threshold}", **options).groups["dev"]


def test_the_threshold_never_comes_from_the_evaluated_group():
    result = evaluate({"dev": arrays([0.8, 0.9], [0.1, 0.2]), "eval": arrays([0.3, 0.4], [0.1, 0.2])})
    figures = result.groups["eval"]
    assert (result.threshold, result.threshold_group) == (0.5, "dev")
    assert (figures["fnmr"], figures["hter"], figures["eer"]) == (Rate(2, 2), 0.5, 0)
    assert not any("optimistic" in note for note in result.notes)
    with pytest.raises(InputError, match='"dev" or "train"'):
        evaluate({"eval": arrays([1], [0])})


def test_notes_say_what_the_figures_cannot_show():
    notes = " ".join(evaluate({"dev": arrays([0.1, 0.2], [0.6, 0.7, 0.8, 0.9])}, "fmr=1e-6").notes)
    for words in ("optimistic", "--distance", "cannot support fmr=1e-6: dev has 4 non-mated", "binomial"):
        assert words in notes
    assert "4 identities are in both" in evaluate(dict.fromkeys(("dev", "eval"), matrix(np.eye(4)))).notes[0]


def test_a_note_offers_the_lower_threshold_where_bobs_rule_costs_much():
    groups = {"dev": arrays([4, 5], [1, 2, 3, 10])}
    assert "threshold=4.0 would meet the target too, and accept 2 more" in " ".join(
        evaluate(groups, "fmr=25%").notes
    )
    assert "Bob" not in " ".join(evaluate(groups, "fmr=50%").notes)


def test_apcer_is_the_worst_species_and_pooling_has_its_own_name():
    figures = at(detector([1, 0], A1=[0] * 90, B1=[1] * 5 + [0] * 5, B2=[0, nan], B3=[nan]))
    assert (figures["apcer"], figures["apcer_pooled"], figures["acer"]) == (Rate(5, 10), Rate(5, 101), 0.5)
    assert figures["levels"] == {"A": Rate(0, 90), "B": Rate(5, 10)}
    assert (figures["apnrr"], figures["bpnrr"], figures["species"]["B3"].rate) == (
        Rate(2, 103),
        Rate(0, 2),
        None,
    )


def test_an_apcer_target_holds_for_every_species_and_species_may_differ_between_groups():
    groups = {"train": detector([5, 20], A=[0] * 90, B=range(1, 11), C=[1]), "eval": detector([20], D=[3])}
    worst, pooled = (evaluate(groups, criterion) for criterion in ("apcer=10%", "apcer-pooled=10%"))
    assert (worst.threshold, worst.threshold_group, worst.groups["train"]["apcer"]) == (
        10,
        "train",
        Rate(1, 10),
    )
    assert pooled.groups["train"]["apcer_pooled"].rate <= 0.1 < pooled.groups["train"]["apcer"].rate
    assert pooled.groups["eval"]["species"] == {"D": Rate(1, 1)}


def test_failed_mated_attempts_are_not_diluted_by_impostors():
    figures = at(arrays([nan, nan, 1, 1], [0] * 96))
    assert (figures["fnmr"], figures["fta"], figures["frr"]) == (Rate(0, 2), Rate(2, 4), Rate(2, 4))


@pytest.mark.parametrize("stated", [True, False])
def test_failures_count_samples_and_give_the_generalised_rates(stated):
    table = matrix([[nan] * 4, [1, 1, 0, nan], [0, 0, 0, nan], [0, 0, 0, nan]])
    if stated:
        table["probe_failure"] = np.where(table.probe_subject_id == "a", "blank", "")
        table["bio_ref_failure"] = np.where(table.bio_ref_subject_id == "d", "cut", "")
    figures = at(table)
    expected = {
        "fte": (1, 4),
        "fta": (1, 4),
        "fmr": (1, 7),
        "fnmr": (1, 2),
        "far": (1, 9),
        "frr": (2, 3),
        "gfar": (1, 12),
        "gfrr": (3, 4),
    }
    assert {name: figures[name] for name in expected} == {
        name: Rate(*pair) for name, pair in expected.items()
    }
    reasons = ["cut", "blank"] if stated else ["no score"] * 2
    assert failures_by_reason(ScoreTable.of(table)) == [
        ("reference", reasons[0], 1, "d"),
        ("probe", reasons[1], 1, "a0"),
    ]


def test_a_matcher_and_a_pad_must_both_accept():
    table = arrays([1, 1, 1, 0], [1, 0], [1, 1, 1, 0, nan])
    table = replace(table, pad_scores=np.array([1, -1, nan, 1, -1, 1, 0, -1, nan, 1, 1]))
    alone = at(table, pad_threshold=0)
    together = alone["with_pad"]
    assert (alone["iapar"], alone["frr"], alone["riapar"]) == (Rate(3, 5), Rate(1, 4), pytest.approx(0.85))
    assert (together["iapar"], together["frr"], together["far"]) == (Rate(1, 5), Rate(3, 4), Rate(0, 2))
    assert (alone["fmr"], alone["fta"]) == (Rate(1, 2), Rate(0, 4))


def test_a_breakdown_shares_the_threshold_and_adds_up():
    table = matrix([[1, 0], [0.6, 0.4]]).assign(probe_gender=["f", "f", "m", "m"])
    parts = at(table, by=["Gender"])["by"]["Gender"]
    assert [(part["fmr"], part["fnmr"]) for part in parts.values()] == [(Rate(0, 1),) * 2, (Rate(1, 1),) * 2]
    with pytest.raises(InputError, match=r'no column "age"; it has .*probe_gender'):
        at(table, by=["age"])


def test_json_is_strict_even_with_infinite_scores():
    result = evaluate({"dev": arrays([-inf, 1], [inf, 2])}, "fnmr=0%")
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["threshold"] == "-inf"


def test_identification_by_hand():
    scores = [[9, 1, 2], [5, 5, 1], [3, 4, 1], [nan, nan, nan], [1, 7, 1], [1, 1, 1]]
    table = matrix(scores, probes="abcaxy", references="abc")
    assert cmc_curve(table).tolist() == [0.25, 0.5, 0.75]
    figures = identification_figures(table, threshold=6, rank=2)
    assert (figures["misses"], figures["fnir"], figures["fpir"]) == (Rate(2, 4), Rate(3, 4), Rate(1, 2))
    assert cmc_curve(matrix([[1, 5, 4, 3], [0, 0, 9, 0]], "ab", "aabb")).tolist() == [1, 1]
    with pytest.raises(InputError, match="--impostors all"):
        cmc_curve(table.drop(index=1))


def test_a_paired_difference_sees_what_overlapping_intervals_hide():
    people = [f"p{number}" for number in range(60)]
    scores = np.diag(np.arange(60) >= 30).astype(float)
    baseline = matrix(scores, people, people)
    better = matrix(scores + np.diag(np.arange(60) < 9), people, people).sample(frac=1, random_state=0)
    assert at(better)["fnmr"].interval[1] > at(baseline)["fnmr"].rate - 0.03
    difference = paired_difference(baseline, better, thresholds=(0.5, 0.5))
    assert (difference.false_rejects, difference.false_accepts, difference.significant) == (-0.15, 0, True)
    assert not paired_difference(baseline, baseline, thresholds=(0.5, 0.5)).significant
    failing = baseline.assign(score=baseline.score.where(baseline.probe_subject_id.isin(people[30:])))
    assert paired_difference(baseline, failing, thresholds=(0.5, 0.5)).half_total == 0


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (matrix(np.eye(3)), "one has 4 mated rows and the other 3"),
        (matrix(np.eye(4), "abcx", "abcx"), "where one has probe"),
        (arrays([1] * 4, [0] * 12), "only one of them names"),
        (detector([1], A=[0]), "the other PAD"),
    ],
)
def test_systems_on_different_trials_are_refused(other, reason):
    with pytest.raises(InputError, match=f"not on the same trials: .*{reason}"):
        paired_difference(matrix(np.eye(4)), other, thresholds=(0.5, 0.5))


def test_a_result_shows_itself_briefly():
    result = evaluate({"<dev>": detector([1, 0], A1=[0, 0], B1=[1, 0])}, "threshold=0.5")
    title, headings, _, row, _, note = repr(result).splitlines()
    assert title == "Result: accept score >= 0.5 (as given)"
    assert "EER (pooled)" in headings and "APCER (worst species)" in headings
    assert "50.00% (1/2)" in row and "binomial" in note
    assert "&lt;dev&gt;" in result._repr_html_()


def test_spellings_of_one_value_are_one_group_and_a_note_says_so():
    table = matrix(np.eye(4)).assign(probe_gender=np.repeat(["FEMALE", "male", "female", " Female"], 4))
    table["probe_visit"] = np.repeat(["1", "01", "2.0", "2"], 4)
    result = evaluate({"dev": table}, by=["gender", "visit"])
    by = result.groups["dev"]["by"]
    assert {value: part["fnmr"].trials for value, part in by["gender"].items()} == {"female": 3, "male": 1}
    assert list(by["visit"]) == ["1", "2"]
    assert '"female" = "Female" = "FEMALE"' in result.notes[-2]
    assert at(detector([1], A1=[0], a2=[1]))["levels"] == {"a": Rate(1, 1)}


def test_only_scores_that_are_reversed_everywhere_get_advice_to_turn_them():
    def notes(**groups):
        return " ".join(evaluate(groups).notes)

    right, reversed_ = detector([5, 6], A=[1, 2]), detector([5, 6], B=[8, 9])
    for text in (notes(train=right, eval=reversed_), notes(dev=detector([5, 6], A=[1], B=[8, 9, 9]))):
        assert "worse than chance" in text and "--distance" not in text
    assert "add --distance" in notes(train=reversed_, eval=reversed_)
