import cv2
import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer

import candy_bio
from candy_bio.baselines import load_pipeline
from candy_bio.core.errors import InputError
from candy_bio.reports import load_runs, save_runs

SPY = """
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

class Spy(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        np.save(Path(__file__).with_name("fitted.npy"), np.column_stack([X[:, 0], y]))
        return self
    def transform(self, X):
        return X

features = FunctionTransformer(lambda X: np.column_stack([X[:, 0, 0] * 255, X.std(axis=(1, 2))]))
pipeline = make_pipeline(features, Spy(), StandardScaler(), LogisticRegression(C=100))
"""


@pytest.fixture
def pad_study(study):
    """Shot 2 is an attack, and is smoother. Each image's first pixel is its subject's number."""
    for subject in range(12):
        for shot in range(3):
            image = cv2.imread(str(study.image(subject, shot)), 0)
            image = cv2.blur(image, (5, 5)) if shot == 2 else image
            image[0, :2] = subject, 255
            cv2.imwrite(str(study.image(subject, shot)), image)
    for group in ("dev", "eval"):
        for path in (study.root / "protocol" / group).iterdir():
            path.unlink()
        (study.root / "protocol" / group).rmdir()
    for group, subjects in (("train", range(8)), ("eval", range(8, 12))):
        rows = [f"{s}_{shot}.png,s{s},{'print' * (shot == 2)}" for s in subjects for shot in range(3)]
        study.write_list(f"{group}.csv", rows, "filename,subject,attack_type")
    study.write_pipeline(SPY)
    return study


def run_pad(study, **options):
    places = {"data": study.root / "images", "cache": study.root / "cache"}
    return candy_bio.pad(
        study.root / "protocol", f"{study.root}/toy.py", anatomy="finger", workers=1, **places | options
    )


def test_fitting_sees_every_training_sample_and_no_other(pad_study):
    run = run_pad(pad_study, in_sample=True)
    subjects, labels = np.load(pad_study.root / "fitted.npy").round().T
    assert sorted(subjects) == sorted(list(range(8)) * 3)
    assert labels.sum() == 16
    assert run.results[0].threshold_group == "train"
    assert run.results[0].groups["eval"]["auc"] == 1


def test_attacks_that_mostly_fail_are_non_responses_and_do_not_stop_the_run(pad_study):
    for group, subjects in (("train", range(8)), ("eval", range(8, 12))):
        rows = [f"{s}_{shot}.png,s{s},{'print' * (shot == 2)}" for s in subjects for shot in range(3)]
        for subject in subjects:
            for shot in range(3, 7):
                cv2.imwrite(
                    str(pad_study.image(subject, shot)), np.full((24, 24), 9 * subject + shot, np.uint8)
                )
                rows.append(f"{subject}_{shot}.png,s{subject},sheet")
        pad_study.write_list(f"{group}.csv", rows, "filename,subject,attack_type")
    assert run_pad(pad_study).result().groups["eval"]["apnrr"].errors == 16


def test_the_threshold_comes_from_people_whom_the_detector_had_not_seen(pad_study):
    pad_study.write_pipeline(
        SPY
        + """
class Memory(BaseEstimator):
    def fit(self, X, y):
        self.people_ = X[:, 0].round()
        return self
    def decision_function(self, X):
        return X[:, 1] + 100 * np.isin(X[:, 0].round(), self.people_)
pipeline = make_pipeline(features, Memory())
"""
    )
    held_out, paper = run_pad(pad_study), run_pad(pad_study, in_sample=True)
    assert held_out.scores("train")["score"].max() < 100 < paper.scores("train")["score"].min()
    assert [run.result().groups["eval"]["bpcer"].errors for run in (held_out, paper)] == [0, 8]


@pytest.mark.parametrize(
    ("classifier", "point"),
    [
        ("GaussianNB()", 0.5),
        ("LogisticRegression(C=1e4)", 0),
        ("FixedThresholdClassifier(LogisticRegression(C=1e4), threshold=0.7)", 0.7),
    ],
)
def test_threshold_0_is_the_classifiers_own_decision_point(pad_study, classifier, point):
    imports = (
        "from sklearn.naive_bayes import *\nfrom sklearn.model_selection import FixedThresholdClassifier"
    )
    pad_study.write_pipeline(
        f"{imports}{SPY}pipeline = make_pipeline(features, StandardScaler(), {classifier})"
    )
    run = run_pad(pad_study, criterion="threshold=0")
    for one in (run, *load_runs(save_runs(run, pad_study.root / "run"))):
        assert (one.result().threshold, one.result().groups["eval"]["acer"]) == (point, 0)


def test_a_level_needs_an_eval_list(pad_study):
    for group, subjects in (("train", range(8)), ("dev", range(8, 12))):
        rows = [f"{s}_{shot}.png,s{s},{'B1' * (shot == 2)}" for s in subjects for shot in range(3)]
        pad_study.write_list(f"{group}.csv", rows, "filename,subject,attack_type")
    (pad_study.root / "protocol/eval.csv").unlink()
    (pad_study.root / "protocol/protocol.toml").write_text('format_version = 1\n[levels]\nB1 = "B"\n')
    with pytest.raises(InputError, match="has no eval list"):
        run_pad(pad_study, level="B")


def test_a_guard_with_probabilities_is_cut_at_a_half_or_by_the_users_criterion():
    def detector():
        return [
            *load_pipeline("lbp-svm", "dorsal", "pad")[:2],
            FunctionTransformer(first_vectors),
            GaussianNB(),
        ]

    def first_vectors(samples):
        return [sample[0] for sample in samples]

    thresholds = [
        candy_bio.verify(
            "dorsal/vulnerability",
            "mc",
            detector=detector,
            detector_criterion=criterion,
            subjects=4,
            workers=1,
        ).thresholds.detector
        for criterion in (None, "threshold=0.9")
    ]
    assert thresholds == [0.5, 0.9]


def ending_in(study, *steps):
    imports = "from sklearn import frozen, mixture, model_selection, svm\n"
    study.write_pipeline(f"{imports}{SPY}pipeline = make_pipeline(features, Spy(), {', '.join(steps)})")


@pytest.mark.parametrize("estimator", ["svm.OneClassSVM(gamma=0.1)", "mixture.GaussianMixture()"])
def test_a_one_class_estimator_sees_no_attack(pad_study, estimator):
    ending_in(pad_study, "FunctionTransformer(lambda X: X[:, 1:])", "StandardScaler()", estimator)
    assert run_pad(pad_study, in_sample=True).results[0].groups["eval"]["auc"] == 1
    assert list(np.load(pad_study.root / "fitted.npy")[:, 1]) == [1] * 16


def test_a_grid_search_sees_both_classes(pad_study):
    ending_in(pad_study, "StandardScaler()", "model_selection.GridSearchCV(svm.SVC(), {'C': [1, 9]}, cv=2)")
    run_pad(pad_study)
    assert set(np.load(pad_study.root / "fitted.npy")[:, 1]) == {0, 1}


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["FunctionTransformer(lambda X: X - X.mean(axis=0))", "svm.SVC()"], "uses the rest of its batch"),
        (["frozen.FrozenEstimator(svm.SVC().fit(np.eye(2), ['real', 'spoof']))"], "knows the classes"),
    ],
)
def test_a_detector_whose_scores_would_mislead_is_refused(pad_study, steps, message):
    ending_in(pad_study, *steps)
    with pytest.raises(InputError, match=message):
        run_pad(pad_study)


def test_a_step_after_one_that_learns_may_reject_a_sample(pad_study):
    source = """
class Picky(Step):
    def apply(self, row):
        if round(row[0]) in (1, 9):
            raise AcquisitionError("unlucky")
        return row
pipeline.steps.insert(2, ("picky", Picky()))
"""
    pad_study.write_pipeline(SPY + source)
    run = run_pad(pad_study)
    for group, person in (("train", "s1"), ("eval", "s9")):
        unscored = run.scores(group).query("score.isna()")
        assert unscored[["person", "failure"]].values.tolist() == [[person, "unlucky"]] * 3


def test_changing_the_test_group_changes_neither_the_model_nor_the_threshold(pad_study):
    before = run_pad(pad_study)
    for subject in range(9, 12):
        cv2.imwrite(str(pad_study.image(subject, 2)), np.eye(16, dtype=np.uint8))
    after = run_pad(pad_study)
    assert after.results[0].threshold == before.results[0].threshold
    assert list(after.scores("eval")["score"][:3]) == list(before.scores("eval")["score"][:3])


def test_a_failed_sample_is_a_non_response_of_its_class(pad_study):
    for which in ((0, 0), (8, 2)):
        cv2.imwrite(str(pad_study.image(*which)), np.zeros((16, 16), np.uint8))
    groups = run_pad(pad_study).results[0].groups
    counts = [(groups[g][rate].errors, groups[g][rate].trials) for g in groups for rate in ("apnrr", "bpnrr")]
    assert counts == [(0, 8), (1, 16), (1, 4), (0, 8)]
    assert groups["eval"]["apcer"].trials == 3


def test_a_copy_of_a_training_image_is_not_judged(pad_study):
    pad_study.save_again((1, 0), (9, 0))
    unscored = run_pad(pad_study).scores("eval").query("score.isna()")
    assert unscored[["test_label", "failure"]].values.tolist() == [["9_0.png", "a copy of a sample in train"]]


def test_a_sweep_holds_out_training_people_when_there_is_no_dev(pad_study):
    run = run_pad(pad_study, sweep={"logisticregression__C": [1, 100]})
    assert [row.dev_eer for row in run.sweep] == [0, 0]


def test_a_level_limits_what_is_judged_and_not_what_trains():
    run = candy_bio.pad(level="b", subjects=4, workers=2)
    assert set(run.scores("eval")["attack_type"]) == {"", *(f"B{number}" for number in range(1, 11))}
    assert "A1" in set(run.scores("train")["attack_type"])
    with pytest.raises(InputError, match="its levels are A, B"):
        candy_bio.pad(level="C", subjects=4)


def test_a_detector_lowers_the_attacks_that_a_matcher_accepts():
    [run] = candy_bio.run_experiment(
        "verification", ["dorsal/vulnerability"], ["mc"], detector="default", subjects=6
    )
    table, judged = run.scores("eval"), run.results[0].groups["eval"]
    passed = (table["score"] >= run.results[0].threshold) & (table["pad_score"] >= run.thresholds.detector)
    assert judged["with_pad"]["iapar_pooled"].errors == (passed & (table["probe_attack_type"] != "")).sum()
    assert judged["with_pad"]["iapar"].errors < judged["iapar"].errors


def test_a_threshold_whose_attacks_copy_one_person_says_so(pad_study):
    assert "all of one person" not in str(run_pad(pad_study))
    rows = [f"{s}_{shot}.png,s{s}," for s in range(1, 8) for shot in range(2)]
    rows += [f"{s}_2.png,s0,print" for s in range(4)]
    pad_study.write_list("train.csv", rows, "filename,subject,attack_type")
    assert "The attacks of train are all of one person" in str(run_pad(pad_study))
