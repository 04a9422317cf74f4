import json
import shutil
from pathlib import Path

import pytest

import candy_bio
from candy_bio.core.errors import InputError
from candy_bio.metrics import evaluate
from candy_bio.reports import load_runs, save_runs

V1 = Path(__file__).parents[1] / "stored" / "v1"
STUDY = V1.parent / "v2" / "study"
"""Run folders of release 0.2, with their images and their pipeline."""


@pytest.mark.parametrize(
    "cut",
    [lambda text: text[:-3], lambda text: text[: text.rindex("\n", 0, -1) + 1], lambda text: text[:2000]],
)
@pytest.mark.parametrize(
    "file", ["run/scores-eval.csv", "run/hand-scores-dev.csv", "pad-run/scores-train.csv"]
)
def test_a_score_file_that_was_cut_short_is_refused(tmp_path, file, cut):
    folder = shutil.copytree((V1 / file).parent, tmp_path / "run")
    path = folder / Path(file).name
    path.write_text(cut(path.read_text()))
    with pytest.raises(InputError, match=f"{path.name} was cut short"):
        load_runs(folder)


def test_a_lost_row_is_noticed_though_it_had_no_score(study):
    study.image(7, 2).write_text("not a picture")
    folder = save_runs(study.verify(), study.root / "run")
    assert load_runs(folder)[0].scores("eval")["score"].isna().iloc[-1]
    lines = (folder / "scores-eval.csv").read_text().splitlines(keepends=True)
    (folder / "scores-eval.csv").write_text("".join(lines[:-1]))
    with pytest.raises(InputError, match="it has 31 trials, and the run counted 32"):
        load_runs(folder)


def test_a_stored_run_keeps_its_thresholds_though_the_rule_has_changed(tmp_path):
    printed = [result["threshold"] for result in json.loads((V1 / "run/results.json").read_text())["results"]]
    (run,) = load_runs(V1 / "run")
    (again,) = load_runs(save_runs(run, tmp_path / "again"))
    assert [r.threshold for r in run.results] == [r.threshold for r in again.results] == printed
    assert (run.result().criterion, run.result().threshold_group) == ("fmr=0.1%", "dev")
    assert evaluate(run.score_tables["hand"], "fmr=0.1%").threshold > printed[1]


def rerun_of(folder, **more):
    return candy_bio.rerun(folder, data=STUDY / "images", pipeline=STUDY / "toy.py", workers=1, **more)


def test_the_folds_and_variants_of_release_0_2_open_with_their_jobs():
    runs = load_runs(STUDY / "folds")
    printed = json.loads((STUDY / "folds/results.json").read_text())["results"]
    assert [run.result().threshold for run in runs] == [result["threshold"] for result in printed]
    jobs = [(run.job.pipeline.variant.get("centre__power"), *run.job.fold) for run in runs]
    assert jobs == [(power, number, 2) for power in (None, 3, 5) for number in (1, 2)]
    assert [run.part for run in runs] == [run.job.part for run in runs]


@pytest.mark.parametrize(("folder", "count"), [("folds", 6), ("one-of-two-protocols", 1), ("transfer", 2)])
def test_a_run_of_release_0_2_is_repeated_before_and_after_it_is_saved_again(tmp_path, folder, count):
    # In "folds", the name of the variant "very, odd" ends with that of the variant "odd".
    saved_again = save_runs(load_runs(STUDY / folder), tmp_path / "again")
    assert json.loads((saved_again / "results.json").read_text())["format_version"] == 2
    for place in (STUDY / folder, saved_again):
        assert [one.agrees for one in rerun_of(place)] == [True] * count


def test_a_judged_model_of_release_0_2_keeps_its_threshold_its_history_and_its_sweep():
    clean, noisy = load_runs(STUDY / "transfer")
    assert (noisy.result().criterion, noisy.result().threshold) == ("kept", 0.2672780650161017)
    assert noisy.job.condition == ("noise", 20) and clean.job == noisy.job.undegraded
    assert clean.model_history.startswith("tuned on 4 people of first")
    assert [one.settings for one in clean.sweep] == [{"centre__power": 1}, {"centre__power": 3}]
