"""What a report says in words: its opening sentence, its terms, its thresholds and its notes."""

import csv
import html
import io
import re
from dataclasses import replace

import numpy as np
import pytest

from candy_bio.controls.control import Control
from candy_bio.metrics import ScoreTable
from candy_bio.metrics.judging.figures import FIGURES
from candy_bio.reports import Run, Study, render, save_runs
from candy_bio.reports.html.summary import summary_sentence
from candy_bio.reports.terms import ABBREVIATIONS
from candy_bio.reports.thresholds import ShortThresholds
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part
from candy_bio.runs.thresholds import Thresholds

ABBREVIATION = r"\b[A-Z]{2,}\b"
EXPLAINED = {term.word for term in ABBREVIATIONS}


def run_of(table, criterion="threshold=4", pipeline="mc", protocol="mine", **more):
    groups = {"dev": table, "eval": table}
    return Run(table.task, protocol, pipeline, "some data", False, {"": groups}, (criterion,), "", **more)


def text_of(page):
    body = page.partition("<body>")[2].partition("How to repeat")[0]
    return html.unescape(re.sub("<[^>]*>", " ", body))


@pytest.fixture
def attacked():
    """Of 4 mated scores 1 is below 4, of 5 non-mated 2 are above, and the detector stops 2 of 3 attacks."""
    table = ScoreTable.from_arrays([2, 5, 6, 7], [0, 1, 1, 4.5, 8], attacks=[6, 6, 6, 1])
    table = replace(table, pad_scores=np.array([8.0] * 9 + [1, 2, 9, 9]))
    threshold = 5.123456789
    return run_of(table, thresholds=Thresholds(detector=threshold), provenance={"pad_threshold": threshold})


def test_the_opening_sentence_gives_the_counts_that_are_worked_by_hand(attacked):
    assert summary_sentence(Study([attacked])) == (
        "On the eval group, at the given threshold, mc rejected 25.00% (1 of 4) of the genuine (mated) "
        "comparisons, accepted 40.00% (2 of 5) of the impostor (non-mated) comparisons and accepted 75.00% "
        "(3 of 4) of the attacks; behind the attack detector, it accepted 25.00% (1 of 4) of those attacks "
        "and rejected 25.00% (1 of 4) of the genuine attempts."
    )
    no_errors = run_of(ScoreTable.from_arrays([5], [1, 2]))
    assert "(0 of 1, though the true rate may be up to 95.00%)" in summary_sentence(Study([no_errors]))


def test_the_opening_sentence_is_about_the_baseline_and_carries_the_warnings(verification_run):
    runs = [verification_run(), verification_run(pipeline="ridge", separation=6)]
    sentence = summary_sentence(Study([replace(run, closed_set=True) for run in runs]))
    gfrr = runs[0].result().groups["eval"]["gfrr"]  # with failures, the first table shows this rate too
    assert f"mc rejected {100 * gfrr.rate:.2f}% ({gfrr.errors} of 24)" in sentence
    for words in (
        "simulated",
        "seen in training",
        "failed, and count as rejected",
        "ridge did significantly better",
    ):
        assert words in sentence
    alone = replace(runs[0], tables={"finger": {"dev": runs[0].tables["finger"]["dev"]}})
    assert "optimistic" in summary_sentence(Study([alone]))


def test_several_protocols_give_a_range_and_never_the_best():
    tables = [ScoreTable.from_arrays(mated, [0, 1]) for mated in ([5, 6], [3, 6])]
    runs = [run_of(table, protocol=name) for table, name in zip(tables, "ab", strict=True)]
    assert "across 2 protocols, at the given threshold, mc rejected 0.00% to 50.00%" in summary_sentence(
        Study(runs)
    )


def test_every_figure_has_its_abbreviation_explained():
    titles = [figure.title for figures in FIGURES.values() for figure in figures.values()]
    assert set(re.findall(ABBREVIATION, " ".join(titles))) <= EXPLAINED


def test_a_page_explains_just_its_own_abbreviations_and_rounds_a_threshold_one_way(attacked, tmp_path):
    run = replace(attacked, criteria=("threshold=4.123456789",))
    page = (save_runs(run, tmp_path / "run") / "report.html").read_text()
    assert page.partition("</h1>")[2].lstrip().startswith('<p class="summary">On the eval group')
    listed = set(re.findall("<dt>(.*)</dt>", page))
    assert set(re.findall(ABBREVIATION, text_of(page))) == listed & EXPLAINED
    assert "APCER" not in listed and {"mated", "eval", "95% interval"} <= listed
    assert set(re.findall(r">= ([\d.]+)", text_of(page))) == {"4.123", "5.123"}
    assert "5.123456789" not in page


@pytest.mark.parametrize("distance", [False, True])
def test_a_short_threshold_is_a_rounding_that_decides_every_trial_alike(distance):
    rng = np.random.default_rng(0)
    for scale in 10.0 ** rng.integers(-6, 7, 20):
        scores = scale * rng.normal(1, 0.01, 60)
        table = replace(ScoreTable.from_arrays(scores[:20], scores[20:]), distance=distance)
        [entry] = Study([run_of(table, "fmr=20%")]).entries
        short = ShortThresholds([entry]).of(entry)
        cut = -short if distance else short
        np.testing.assert_array_equal(table.scores >= cut, table.scores >= entry.result.cut)
    [entry] = Study([run_of(ScoreTable.from_arrays([36.2996], [1]), "threshold=36.2996")]).entries
    assert ShortThresholds([entry]).of(entry) == 36.29


def test_conditions_that_share_a_threshold_share_its_rounding():
    clean, blurred = (ScoreTable.from_arrays([mated], [0]) for mated in (0.9, 0.69175))
    runs = [
        as_part(run_of(table, "threshold=0.691772"), Part("mine", condition=condition))
        for table, condition in (
            (clean, None),
            (blurred, "blur=2"),
            (ScoreTable.from_arrays([0.69178], [0]), "blur=4"),
        )
    ]
    assert set(re.findall(r">= (\S+)", render(runs, details=True))) == {"0.69177"}


def test_pooled_folds_have_no_threshold_in_csv(attacked):
    runs = [as_part(attacked, Part("mine", fold=fold)) for fold in (1, 2)]
    thresholds = {
        row["protocol"]: row["threshold"] for row in csv.DictReader(io.StringIO(render(runs, "csv")))
    }
    assert thresholds == {"mine/fold-1": "4.0", "mine/fold-2": "4.0", "mine": ""}


def test_a_note_whose_counts_differ_says_whose_it_gives():
    units = {
        unit: {"dev": ScoreTable.from_arrays([9], range(-size, 0))}
        for unit, size in (("finger", 30), ("hand", 10))
    }
    text = render(Run("verification", "mine", "mc", "", False, units, ("fmr=1%",), ""))
    [note] = [line for line in text.splitlines() if "fmr=1%:" in line]
    assert " 30 " in note and note.endswith("These numbers are for finger.")


def test_failures_outside_the_evaluated_group_get_a_note(verification_run):
    assert "In dev, 12 of the 288 trials have no score." in render(verification_run())


def test_a_rank_is_shown_beside_chosen_figures(verification_run):
    assert "Rank-3" in render(verification_run(), rank=3, figures=["eer"])


def test_figures_are_named_as_not_used_in_json(attacked):
    with pytest.warns(UserWarning, match="figures is not used"):
        render(attacked, "json", figures=["auc"])


def test_the_csv_of_a_closed_set_with_controls_is_one_rectangle(attacked):
    run = replace(attacked, closed_set=True, controls=(Control("background", eer=0.5),))
    rows = list(csv.DictReader(io.StringIO(render(run, "csv"))))
    assert rows[-1]["group"] == "controls"
    assert {row["evaluated_people_seen_in_training"] for row in rows} == {"True"}
