"""What a run says of its files and of a closed set, and which images train."""

import io
import json

import pandas as pd
import pytest

import candy_bio
from candy_bio.core.errors import InputError
from candy_bio.database import open_dataset
from candy_bio.protocols import export_protocol, make_verification_protocol
from candy_bio.reports import load_runs, render

SEEN = "the evaluated people were seen in training"
COUNTING = """
class Counting(BaseEstimator, TransformerMixin):
    def fit(self, X, y):
        with open(Path(__file__).with_name("fits.log"), "a") as log:
            log.write(f"{len(X)}\\n")
        self.size_ = len(X)
        return self

    def transform(self, X):
        return X

pipeline = [Whole(), Centre(), Counting(), CosineMatcher()]
"""


def made(study, **options):
    """A protocol folder for 12 people with 8 images each."""
    study.write_images(12, shots=8)
    dataset = open_dataset(study.root / "images", pattern="{person}_{shot}.png", anatomy="finger")
    export_protocol(make_verification_protocol(dataset, **options), study.root / "made")
    return study.root / "made"


def runs_on(study, protocol, **options):
    places = {"cache": study.root / "cache", "workers": 1}
    return candy_bio.run_experiment("verification", protocol, study.root / "toy.py", **places | options)


def test_every_format_gives_the_account_also_from_the_run_folder(study):
    run = study.verify(out=study.root / "run")
    line = "36 files: 8 enrol, 16 probe, 12 not used (in no list)"
    for one in (run, *load_runs(study.root / "run")):
        assert all(line in render(one, format) for format in ("terminal", "markdown", "latex"))
        assert json.loads(render(one, "json"))["runs"][0]["account"]["used"] == {"enrol": 8, "probe": 16}
        table = pd.read_csv(io.StringIO(render(one, "csv"))).query("group == 'account'")
        counts = dict(zip(table["figure"], table["value"], strict=True))
        assert counts == {"files": 36, "used/enrol": 8, "used/probe": 16, "not used/in no list": 12}
    assert line in (study.root / "run/report.html").read_text()


def test_a_training_group_is_not_counted_as_used_if_nothing_learns(study):
    [run] = runs_on(study, made(study, split=(1, 1, 1)))
    assert run.account.used == {"enrol": 8, "probe": 56}
    assert run.account.left_out == {"for training, and this run fits nothing on them": 32}


@pytest.mark.parametrize(
    ("split", "folds", "training_people"), [(None, 6, 8), ((1, 1, 1), 4, 4 + 4), (None, None, 3)]
)
def test_training_gets_every_image_of_the_training_people(study, split, folds, training_people):
    protocol = made(
        study, split=split, enrol=1, enrol_where={"shot": [0, 1, 2]}, probe_where={"shot": [3, 4]}
    )
    study.write_pipeline(COUNTING)
    runs = runs_on(study, protocol, folds=folds)
    assert set((study.root / "fits.log").read_text().split()) == {str(8 * training_people)}
    others = 12 - training_people
    for run in runs:
        assert run.account.used == {"train": 8 * training_people, "enrol": others, "probe": 2 * others}
        assert run.account.total == 96
        if folds:
            assert [run.scores(group)["probe_person"].nunique() for group in ("dev", "eval")] == [2, 2]


def test_every_table_of_a_closed_set_run_says_so(study, cli):
    protocol = made(study, closed_set=True)
    study.write_pipeline(COUNTING)
    [run] = runs_on(study, protocol, out=study.root / "run", rank=1, details=True)
    for one in (run, *load_runs(study.root / "run")):
        captions = [line for line in render(one, "latex", details=True).splitlines() if "\\caption" in line]
        assert len(captions) > 1 and all(SEEN in caption for caption in captions)
        assert SEEN in render(one) and SEEN in render(one, "markdown")
        assert pd.read_csv(io.StringIO(render(one, "csv")))["evaluated_people_seen_in_training"].all()
        assert json.loads(render(one, "json"))["results"][0]["closed_set"] is True
    assert SEEN in cli("metrics", study.root / "run/scores-eval.csv").stdout
    assert SEEN not in render(study.verify())

    [again] = runs_on(study, protocol, model=study.root / "run")
    assert again.closed_set and again.scores("eval")["score"].equals(run.scores("eval")["score"])
    with pytest.raises(InputError, match="--folds divides people"):
        runs_on(study, protocol, folds=3)


def test_a_copy_of_a_judged_picture_does_not_train_in_a_closed_set(study):
    protocol = made(study, closed_set=True)
    study.write_pipeline(COUNTING)
    training = pd.read_csv(protocol / "train/for_background_model.csv")
    judged = pd.read_csv(protocol / "eval/for_probing.csv")
    study.save_again(*(rows[["person", "shot"]].iloc[0] for rows in (judged, training)))
    runs_on(study, protocol)
    assert (study.root / "fits.log").read_text().split() == [str(len(training) - 1)]
