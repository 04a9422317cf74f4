import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import candy_bio
from candy_bio.core.tables.formats import WORSE
from candy_bio.metrics import Estimate, ScoreTable
from candy_bio.metrics.judging.comparison import with_seed_spread
from candy_bio.reports import Run, Study, load_runs, render
from candy_bio.reports.tables.methods import methods_table
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part

PROBE, REFERENCE = np.indices((15 * 20, 15)).reshape(2, -1)
TRIALS = ScoreTable.of(
    pd.DataFrame(
        {"probe_key": PROBE, "probe_subject_id": PROBE // 20, "bio_ref_subject_id": REFERENCE, "score": 0.0}
    )
)


def trainings(rng, name, separations, seeds=None):
    """A run for each separation between mated and non-mated scores."""
    runs = []
    for repeat, separation in enumerate(separations):
        scores = rng.normal(size=len(TRIALS)) + separation * (PROBE // 20 == REFERENCE)
        tables = {"finger": {"dev": replace(TRIALS, scores=scores)}}
        own = {"net": repeat} if seeds is None else seeds
        run = Run("verification", "P", name, "", True, tables, ("fmr=1%",), "", training_seeds=own)
        runs.append(as_part(run, Part("P", seed=repeat if len(separations) > 1 else None)))
    return runs


def verdicts(runs):
    """Whether the table of results has a mark, and whether the comparison is significant."""
    study = Study(runs)
    rows = methods_table(study.lines, ["fnmr"]).rows
    return any(WORSE in cell for row in rows for cell in row), study.line_comparisons[0].significant


def test_the_margin_over_seeds_is_students():
    # The standard error is 0.1 / sqrt(3), and t with two degrees of freedom leaves 1.25% above 6.205.
    margin = 6.205 * 0.1 / 3**0.5
    widened = with_seed_spread(Estimate(0.2, (0.1, 0.2)), [0.1, 0.2, 0.3])
    assert widened.interval == pytest.approx((0.2 - np.hypot(0.1, margin), 0.2 + margin), abs=1e-4)


def test_a_method_is_seldom_marked_against_itself():
    rng, marks = np.random.default_rng(0), []
    for _ in range(20):
        runs = [run for name in "ab" for run in trainings(rng, name, rng.normal(2.5, 1, 3))]
        marks.append(verdicts(runs))
    assert np.mean(marks, axis=0).max() <= 0.05


def test_the_spread_over_seeds_decides_between_equal_means():
    rng = np.random.default_rng(0)
    first, steady, unsteady = [3.0] * 3, [2.0] * 3, [3.2, 2.0, 0.8]
    assert verdicts(trainings(rng, "a", first) + trainings(rng, "b", steady)) == (True, True)
    assert verdicts(trainings(rng, "a", first) + trainings(rng, "b", unsteady)) == (False, False)
    assert verdicts(trainings(rng, "a", first, {}) + trainings(rng, "b", unsteady, {})) == (True, True)


@pytest.mark.parametrize(("repeats", "seeds"), [(1, None), (2, None), (3, {"net": 1})])
def test_with_too_few_seeds_no_format_gives_a_verdict_and_each_says_why(repeats, seeds):
    rng = np.random.default_rng(0)
    runs = trainings(rng, "fixed", [4] * repeats, {}) + trainings(rng, "net", [1] * repeats, seeds)
    assert verdicts(runs) == (False, None)
    for text in (render(runs, details=True), render(runs, "latex")):
        assert "involves net, whose training is random" in " ".join(text.split())
        assert "significant" not in text
    results = json.loads(render(runs, "json"))
    assert {one["significant"] for one in results["comparisons"]} == {None}
    assert all(
        row.endswith("significant,,,,,") for row in render(runs, "csv").splitlines() if "significant" in row
    )


RANDOM = """
from sklearn.random_projection import GaussianRandomProjection
from sklearn.preprocessing import FunctionTransformer

flat = FunctionTransformer(lambda X: X.reshape(len(X), -1))
pipeline = [Whole(), flat, ("axes", GaussianRandomProjection(2)), CosineMatcher()]
"""


def test_a_variant_with_its_own_seed_is_one_training_however_often_it_is_repeated(study):
    study.write_pipeline(RANDOM)
    options = {"data": study.root / "images", "anatomy": "finger", "workers": 1, "out": study.root / "run"}
    variants = {"other": {"axes__random_state": 9}}
    candy_bio.run_experiment(
        "verification",
        study.root / "protocol",
        study.root / "toy.py",
        repeats=3,
        variants=variants,
        **options,
    )
    stored = load_runs(study.root / "run")
    assert [run.training_seeds["axes"] for run in stored] == [0, 9, 1, 9, 2, 9]
    assert verdicts(stored) == (False, None)


def test_stored_repeats_are_pooled_only_if_they_are_other_seeds_of_the_same_method(study, cli):
    study.write_pipeline(RANDOM)
    experiments = {
        "first": {"seed": 0},
        "more": {"seed": 2},
        "overlapping": {"seed": 1},
        "changed": {"seed": 2, "settings": {"axes__n_components": 9}},
        "folded": {"seed": 2, "folds": 2},
    }
    for name, options in experiments.items():
        options |= {"data": study.root / "images", "anatomy": "finger", "workers": 1, "out": name}
        candy_bio.run_experiment(
            "verification", study.root / "protocol", study.root / "toy.py", repeats=2, **options
        )

    def pools(other):
        pooled = json.loads(cli("compare", "first", other, "--json").stdout)["pooled"]
        return {pool["pipeline"]: pool["runs"] for pool in pooled}

    assert pools("more") == {"toy": 4}
    for other in ("overlapping", "changed"):
        assert pools(other) == {"toy (first)": 2, f"toy ({other})": 2}
    cli("plot", "det", "first", "folded", "-o", "det.svg")
    assert "toy (folded)" in Path("det.svg").read_text()


@pytest.mark.parametrize("split", [{"repeats": 2}, {"folds": 2}])
def test_runs_on_two_datasets_are_never_pooled_for_their_protocols_name(study, cli, split):
    for seed, name in enumerate(["here", "there"]):
        shutil.copytree(study.root / "images", study.root / name)
        options = {"data": study.root / name, "anatomy": "finger", "workers": 1, "out": f"{name}-run"}
        protocol, pipeline = study.root / "protocol", study.root / "toy.py"
        candy_bio.run_experiment("verification", protocol, pipeline, seed=2 * seed, **options, **split)

    assert [len(line.parts) for line in Study(load_runs("here-run") + load_runs("there-run")).lines] == [2, 2]
    table = cli("compare", "here-run", "there-run", "--figure", "eer", "--format", "markdown").stdout
    assert "| method | protocol (here) EER | protocol (there) EER |" in table
    cli("plot", "det", "here-run", "there-run", "-o", "det.svg")
    assert all(f"protocol ({name})" in Path("det.svg").read_text() for name in ("here", "there"))


@pytest.mark.parametrize(("separations", "is_marked"), [([1.5, 1.5, 1.5], True), ([0, 0.5, 4], False)])
def test_a_pooled_figures_mark_allows_for_the_seeds(separations, is_marked):
    rng = np.random.default_rng(0)
    study = Study(trainings(rng, "a", [4, 4, 4]) + trainings(rng, "b", separations))
    _, (_, *cells) = methods_table(study.lines, ["eer", "fnmr"], intervals=True).rows
    assert [WORSE in cell for cell in cells] == [is_marked] * 2
