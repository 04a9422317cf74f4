import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import candy_bio
from candy_bio.baselines import CosineMatcher, Step
from candy_bio.core.tables.formats import Best
from candy_bio.database import open_dataset
from candy_bio.metrics import plot_cmc, plot_open_set
from candy_bio.protocols import make_verification_protocol
from candy_bio.reports import Study, load_runs, render
from candy_bio.reports.pictures import study_series
from candy_bio.reports.tables.methods import methods_table


class Flatten(Step):
    cache_version = 1

    def apply(self, sample):
        return np.ravel(sample - sample.mean())


STEPS = [("region", "passthrough"), Flatten(), CosineMatcher()]


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    """Twelve people's hands, so noisy that half are identified wrongly. One hand has a single picture."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("hands")
    for name in (f"{person}_{hand}" for person in "abcdefghijkl" for hand in "LR"):
        pattern = random.normal(0, 15, (6, 6))
        for shot in (1, 2, 3)[: 1 if name == "a_L" else 3]:
            picture = 128 + pattern + random.normal(0, 22, pattern.shape)
            cv2.imwrite(str(folder / f"{name}_{shot}.png"), picture.clip(1, 255).astype(np.uint8))
    return open_dataset(folder, pattern="{person}_{hand}_{shot}.png", anatomy="crop")


def runs_of(protocol, steps=STEPS, **options):
    return candy_bio.run_experiment("verification", protocol, {"toy": steps}, workers=1, **options)


def identification(runs, line=0):
    found = Study(runs, rank=1).lines[line].whole.figures["identification"]
    return found["gallery"], found["misses"].errors, found["misses"].trials


@pytest.mark.parametrize("options", [{}, {"all_pairs": True}, {"unenrolled": 0.25}, {"impostors": 100}])
def test_folds_identify_as_the_same_protocol_does_without_them(hands, options):
    protocol = make_verification_protocol(hands, split=(0, 1, 0), **options)
    _, misses, searches = expected = identification(runs_of(protocol))
    assert 0 < misses < searches
    for folds in (2, 4):
        assert identification(runs_of(protocol, folds=folds, rank=1)) == expected


def test_searching_changes_no_verification_score_and_is_stored(hands, tmp_path):
    protocol = make_verification_protocol(hands)
    plain = runs_of(protocol, folds=3)
    searching = runs_of(protocol, folds=3, figures="rank-1", out=tmp_path / "run")
    for before, after in zip(plain, searching, strict=True):
        assert before.result().to_json() == after.result().to_json()
        pd.testing.assert_frame_equal(before.scores("eval"), after.scores("eval"))
    assert identification(load_runs(tmp_path / "run")) == identification(searching)
    assert (identification(searching)[0], identification(plain)[0]) == (24, 8)

    file = next((tmp_path / "run").glob("*/scores-search.csv"))
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(candy_bio.InputError, match="and the run wrote"):
        load_runs(tmp_path / "run")


def test_degraded_probes_and_fused_people_search_everyone_too(hands):
    protocol = make_verification_protocol(hands, split=(0, 1, 0))
    whole = runs_of(protocol, degrade={"noise": 20})
    folds = runs_of(protocol, degrade={"noise": 20}, folds=2, rank=1, fuse=True)
    assert identification(folds, 1) == identification(whole, 1) != identification(whole, 0)
    assert identification(folds, 2)[0] == 12


def test_a_pipeline_that_learns_does_not_search_the_people_who_trained_it(hands):
    steps = [*STEPS[:2], PCA(8), CosineMatcher()]
    runs = runs_of(make_verification_protocol(hands), steps, folds=3, rank=1)
    assert identification(runs)[0] == 8


def test_every_figure_of_identification_gives_its_gallery_and_unequal_ones_are_not_ranked(hands):
    methods = {"plain": STEPS, "pca": [*STEPS[:2], PCA(8), CosineMatcher()]}
    protocol = make_verification_protocol(hands, unenrolled=0.2)
    runs = candy_bio.run_experiment("verification", protocol, methods, folds=3, rank=1, workers=1)
    study = Study.of(runs)
    plain, pca = (line.gallery for line in study.lines)
    assert (plain, pca) == ("20", "6-8")
    table = methods_table(study.lines, ["rank-1"])
    assert [row[2] for row in table.rows] == [plain, pca]
    assert not any(isinstance(row[1], Best) for row in table.rows)
    assert "a gallery of 20 or 6-8 subjects" in render(study, "latex")
    assert "gallery" in render(study) and "note (pca): Each fold searches only its own" in render(study)
    for plot in (plot_cmc, plot_open_set):
        legend = plot(study_series(study, searches=True)).get_legend()
        assert [text.get_text() for text in legend.get_texts()] == [
            "plain (gallery of 20)",
            "pca (gallery of 6-8)",
        ]
