from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from candy_bio.metrics import ScoreTable
from candy_bio.metrics.table import MATED, NON_MATED
from candy_bio.reports import Study, render, save_runs
from candy_bio.reports.html.hardest import hardest_trials
from candy_bio.reports.pictures import study_series
from candy_bio.reports.tables.people import errors_by_person
from candy_bio.reports.thresholds import ShortThresholds
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part


@pytest.mark.parametrize("kind", [MATED, NON_MATED])
@pytest.mark.parametrize("seed", range(3))
def test_each_persons_errors_are_those_that_brute_force_finds(kind, seed, shrink_blocks):
    shrink_blocks()
    rng = np.random.default_rng(seed)
    probes, references = rng.integers(16, size=(2, 900))  # eight people, with two hands each
    scores = np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900))
    columns = {"probe_subject_id": probes, "bio_ref_subject_id": references, "score": scores}
    table = ScoreTable.of(
        pd.DataFrame(columns | {"probe_person": probes // 2, "bio_ref_person": references // 2})
    )
    counted = ((probes == references) == (kind == MATED)) & ~np.isnan(scores)
    wrong = counted & ((scores >= 0.3) != (kind == MATED))

    found, so_far = errors_by_person(table, 0.3, kind), np.zeros(900, bool)
    for one in found:
        takes_part = (probes // 2 == int(one.person)) | (references // 2 == int(one.person))
        so_far |= takes_part
        assert one[1:] == ((wrong & takes_part).sum(), (counted & takes_part).sum(), (wrong & so_far).sum())
    assert found[-1].so_far == wrong.sum() > 0
    assert [one.errors for one in found] == sorted((one.errors for one in found), reverse=True)


@pytest.fixture
def folds(verification_run):
    """Two folds of other people. The second one's scores, and so its threshold, are higher by 100."""
    run = verification_run(separation=2)
    low, high = (run.tables["finger"][group] for group in ("dev", "eval"))
    high = high.assign(score=high["score"] + 100)
    high.loc[(high.probe_key == "020/1.png") & (high.bio_ref_subject_id == "020"), "score"] = 90
    return [
        as_part(replace(run, tables={"finger": {"dev": table, "eval": table}}), Part("P5", fold=fold))
        for fold, table in enumerate((low, high), 1)
    ]


def test_the_hardest_trial_of_all_folds_is_the_furthest_from_its_own_threshold(folds):
    study = Study(folds)
    (_, mated), (_, non_mated) = hardest_trials(study.lines[0], ShortThresholds(study.entries))
    assert (mated[0].keys, mated[0].score, mated[0].place) == (("020/0.png", "020/1.png"), 90, "fold-2")
    assert {trial.place for trial in non_mated} == {"fold-1", "fold-2"}


def test_the_top_report_names_the_trials_and_the_people(folds, tmp_path):
    page = (save_runs(folds, tmp_path / "run") / "report.html").read_text()
    assert "020/1.png" in page and "Who causes the false matches on eval" in page
    assert "Who causes the false non-matches on eval" in render(folds, details=True)


def test_a_pooled_histograms_axis_says_what_it_shows(folds):
    from candy_bio.metrics import plot_histogram

    assert plot_histogram(study_series(Study(folds))).get_xlabel() == "score minus its fold's threshold"
    assert plot_histogram(study_series(Study(folds[:1]))).get_xlabel() == "score"
