"""A report on attacks says which attacks each figure is about."""

from dataclasses import replace

import numpy as np
import pytest

from candy_bio.metrics import ScoreTable
from candy_bio.reports import Run, render
from candy_bio.runs.thresholds import Thresholds


def cells(text, start):
    return next(
        line.replace("|", " ").replace("&", " ")
        for line in text.splitlines()
        if line.lstrip("| ").startswith(start)
    ).split()


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex"])
def test_one_level_is_named_and_each_of_its_species_is_listed(pad_run, format):
    run = pad_run(test=("B2", "B10"))
    text, scores = render(run, format), run.scores("eval")
    assert "level B" in text and "A1" not in text
    for species in ("B2", "B10"):
        accepted = scores.score[scores.attack_type == species] >= run.result().threshold
        assert cells(text, species)[1].startswith(f"{100 * accepted.mean():.2f}")
    assert "EER (pooled)" in text or "The EER is for all attacks pooled" in text
    assert "attacks of the worst species" not in text
    assert "level B" not in render(pad_run(), format)


def test_several_detectors_get_a_column_each(pad_run):
    runs = [replace(pad_run(pipeline=name), criteria=("eer",)) for name in ("gmm", "svm")]
    text = render(runs)
    apcer = 100 * runs[0].result().groups["eval"]["species"]["B2"].rate
    assert cells(text, "attacks") == ["attacks", "gmm", "svm"]
    assert cells(text, "B2") == ["B2", f"{apcer:.2f}", f"{apcer:.2f}"]


def test_a_vulnerability_study_shows_its_detector():
    table = ScoreTable.from_arrays([2, 5, 6, 7], [0, 1, 1, 3], attacks=[6, 6, 6, 6])
    table = replace(table, pad_scores=np.array([8.0] * 8 + [1, 2, 3, 9]))
    run = Run(
        "verification", "attacked", "mc", "some data", False, {"": {"dev": table}}, ("threshold=4",), ""
    )
    run = replace(run, thresholds=Thresholds(detector=5), provenance={"pad_pipeline": "gmm"})
    latex = render(run, "latex")
    assert (
        "IAPAR & IAPAR with PAD & FRR with PAD & tandem EER" in latex and "behind the detector gmm" in latex
    )
    assert cells(latex, "mc")[4:8] == ["100.00", "25.00", "25.00", "25.00"]
    assert "PAD is by gmm" in render(run) and "tandem EER" in render(run)
    assert "tandem_eer,0.25" in render(run, "csv") and '"tandem_eer": 0.25' in render(run, "json")


def test_the_best_of_a_figure_that_should_be_high_is_the_highest(verification_run):
    runs = [verification_run(pipeline=name, separation=gap) for name, gap in (("weak", 0), ("strong", 3))]
    text = render(runs, figures=["auc", "tar@far=5%", "fpir"])
    weak, strong = cells(text, "weak")[1:4], cells(text, "strong")[1:4]
    assert strong[0] == f"*{runs[1].result().groups['eval']['auc']:.4f}" and strong[1].startswith("*")
    assert weak[0].startswith("0.") and weak[1].startswith("\N{DAGGER}")
    assert weak[2] == "-" and "Differences in AUC are not tested" in text
