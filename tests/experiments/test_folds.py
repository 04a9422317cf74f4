import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import candy_bio
from candy_bio.core.errors import InputError
from candy_bio.database import Dorsal
from candy_bio.experiments.folds import make_folds, with_training_folds
from candy_bio.metrics import choose_threshold
from candy_bio.protocols import (
    export_protocol,
    leave_one_out,
    make_pad_protocol,
    make_verification_protocol,
    make_vulnerability_protocol,
    pad_protocols,
    verification_protocols,
)
from candy_bio.protocols.model import listed_pairs
from candy_bio.protocols.trials import trial_counts, with_training_people
from candy_bio.reports import render

LEARNER = """
class Spy(BaseEstimator, TransformerMixin):
    def __init__(self, power=1):
        self.power = power

    def fit(self, X, y):
        with open(Path(__file__).with_name("fits.log"), "a") as log:
            log.write(" ".join(sorted(set(y))) + "\\n")
        return self

    def transform(self, X):
        return X

pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("spy", Spy()), ("matcher", CosineMatcher())])
"""


def people_in(*catalogues):
    return {person for rows in catalogues if rows is not None for person in rows["person"]}


def in_trials(group):
    sides = ((group.references, "reference"), (group.probes, "probe"))
    return people_in(*(rows[rows["template_id"].isin(listed_pairs(group)[name])] for rows, name in sides))


def toy_runs(study, **options):
    places = {"cache": study.root / "cache", "data": study.root / "images", "anatomy": "finger", "workers": 1}
    return candy_bio.run_experiment(
        "verification", study.root / "protocol", study.root / "toy.py", **places | options
    )


@pytest.mark.parametrize("seed", range(8))
def test_every_person_is_judged_once_and_never_trains_or_sets_the_threshold(seed):
    rng = np.random.default_rng(seed)
    data, count = Dorsal(subjects=int(rng.integers(12, 18))), int(rng.integers(2, 5))
    options = {"split": (seed % 2, 2, 2), "impostors": ["all", 2][seed // 2 % 2], "seed": seed}
    maker = make_vulnerability_protocol if seed > 3 else make_verification_protocol
    protocol = maker(data, **options | ({} if seed > 3 else {"unenrolled": 0.1}))
    folds, judged, counts = make_folds(protocol, count, seed), [], []
    for place, fold in enumerate(folds.protocols):
        fold = with_training_folds(fold, folds.people, place)
        own, tuning, training = (
            in_trials(fold.groups["eval"]),
            in_trials(fold.groups["dev"]),
            people_in(fold.train),
        )
        detector = [rows for name, rows in fold.pad.groups.items() if name != "eval"] if fold.pad else []
        assert not own & (tuning | training | people_in(*detector)) and not tuning & training
        judged += own
        counts.append(trial_counts(fold.groups["eval"]))
    assert sorted(judged) == sorted(people_in(*protocol.catalogues))
    before = np.sum([trial_counts(group) for group in protocol.groups.values()], axis=0)
    assert np.sum(counts, axis=0)[[0, 2]].tolist() == before[[0, 2]].tolist()  # every mated trial and attack

    pad, judged = make_pad_protocol(data, split=(1, seed % 2, 1), seed=seed), []
    for fold in make_folds(pad, count, seed).protocols:
        groups = [people_in(rows) for rows in fold.catalogues]
        assert sum(map(len, groups)) == len(people_in(*pad.catalogues))
        judged += fold.groups["eval"]["key"].tolist()
    assert sorted(judged) == sorted(pd.concat(pad.catalogues)["key"])


def test_a_species_that_was_unseen_stays_unseen():
    [protocol] = pad_protocols("dorsal/artefact1-to-2", subjects=8)
    for fold in make_folds(protocol, 2, 0).protocols:
        assert [set(rows["species"]) for rows in fold.catalogues] == [{"", "artefact1"}, {"", "artefact2"}]


def test_a_probe_keeps_its_number_of_impostors_and_both_hands_meet_the_same_people():
    met = []
    for protocol in verification_protocols(["P1", "P5"], subjects=20):
        group = make_folds(protocol, 2, 0).protocols[0].groups["eval"]
        assert set(group.pairs["probe"].value_counts()) == {4}
        met.append(
            sorted(
                group.pairs.apply(lambda ids: ids.str.replace("left|right", "", regex=True))
                .to_numpy()
                .tolist()
            )
        )
    assert met[0] == met[1]


def test_folds_score_as_the_images_do_and_read_each_image_once(study):
    runs = toy_runs(study, folds=2, criterion="eer")
    once, _ = len(study.calls()), study.verify()
    assert once <= len(study.calls())
    errors = []
    for run in runs:
        dev, judged = run.scores("dev"), run.scores("eval")
        pairs = [
            [key.removesuffix(".png").split("_") for key in row]
            for row in judged[["probe_key", "bio_ref_key"]].to_numpy()
        ]
        np.testing.assert_allclose(judged.score, [study.correlation(*pair) for pair in pairs], atol=1e-5)
        assert (len(dev), len(judged), set(dev.probe_person) & set(judged.probe_person)) == (32, 32, set())
        mated = dev.probe_person.astype(str) == dev.bio_ref_person.astype(str)
        assert run.result().threshold == choose_threshold(dev.score[mated], dev.score[~mated])
        errors.append(run.result().groups["eval"]["fnmr"])
    report = json.loads(render(runs, "json"))
    [pooled] = report["pooled"]
    assert [result["fold"] for result in report["results"]] == [1, 2]
    assert pooled["groups"]["eval"]["fnmr"]["trials"] == sum(rate.trials for rate in errors) == 16


def test_no_fold_condition_variant_or_sweep_fits_on_a_judged_person(study):
    study.write_group("dev", range(6))
    study.write_group("eval", range(6, 12))
    study.write_pipeline(LEARNER)
    options = {
        "degrade": {"blur": [1, 2]},
        "variants": {"raw": {"centre": "off"}},
        "sweep": {"spy__power": [1, 2]},
    }
    runs = toy_runs(study, folds=3, repeats=2, **options)
    fits = [set(line.split()) for line in (study.root / "fits.log").read_text().splitlines()]
    assert (
        len(runs) == len(fits) == 2 * 2 * 3 * 3
    )  # three conditions, but three fits: two candidates and the choice
    for run, trained in zip(runs, fits, strict=True):
        tuning, judged = (
            {*table.probe_person, *table.bio_ref_person} for table in map(run.scores, ("dev", "eval"))
        )
        assert len(trained) == len(tuning) == len(judged) == 4 and len(trained | tuning | judged) == 12
    [_, variant, *_] = [
        one for one in json.loads(render(runs, "json"))["pooled"] if one["condition"] == "clean"
    ]
    assert (variant["runs"], variant["comparison"]["baseline"]) == (6, "toy")


COUNTING = """
import cv2

class Counting(BaseEstimator):
    def __init__(self):
        self.clahe = cv2.createCLAHE()  # the cache cannot see this object's state

    def compare(self, references, probes):
        with open(Path(__file__).with_name("pairs.log"), "a") as log:
            log.write(f"{len(references) * len(probes)}\\n")
        return CosineMatcher().compare(references, probes)

pipeline = [Whole(), Centre(), Counting()]
"""


@pytest.mark.parametrize("listed", [False, True])
def test_the_jobs_of_all_folds_share_each_trial_of_a_matcher_that_learns_nothing(study, listed, monkeypatch):
    # The check that a matcher is fixed compares a few pairs too, and those are no trials.
    monkeypatch.setattr("candy_bio.pipelines.matching.require_fixed_matcher", lambda *arguments: None)
    study.write_group("eval", range(4, 12))
    for group, people in (("dev", 4), ("eval", 8)) if listed else ():
        pairs = [f"r{r},p{p}_{shot}" for p in range(people) for shot in (1, 2) for r in range(people)]
        study.write_list(f"{group}/for_matching.csv", pairs[1:], "enroll_template_id,probe_template_id")
    study.write_pipeline(COUNTING)
    runs = toy_runs(study, folds=4)
    compared = sum(map(int, (study.root / "pairs.log").read_text().split()))
    assert compared <= 4 * 3 * 6 < sum(len(run.scores("dev")) for run in runs)
    for run in runs:
        for group in ("dev", "eval"):
            table = run.scores(group)
            keys = table[["probe_key", "bio_ref_key"]].to_numpy()
            expected = [study.correlation(*(key[:-4].split("_") for key in row)) for row in keys]
            np.testing.assert_allclose(table.score, expected, atol=1e-5)


def test_a_picture_in_two_folds_is_not_judged(study):
    [protocol] = verification_protocols(study.root / "protocol", data=study.root / "images", anatomy="finger")
    first, second = (fold[0][1:] for fold in make_folds(protocol, 2, 0).people)
    study.save_again((first, 1), (second, 1))
    for run in toy_runs(study, folds=2):
        assert set(run.scores("eval").probe_failure) == {"", "a copy of a sample in dev"}


def test_repeats_that_cannot_differ_say_so(study):
    assert "same scores" in render(toy_runs(study, repeats=2))
    assert "same scores" not in render(toy_runs(study, repeats=2, folds=2))


def test_a_detector_needs_a_target_in_each_fold():
    [protocol] = pad_protocols("dorsal/both", subjects=4)
    with pytest.raises(InputError, match=r"has 4 people whom .* 5 folds need 5; give at most 4"):
        make_folds(protocol, 5, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds 5", "has 8 people with mated trials, and 5 folds need 10; give at most 4"),
        ("--folds 1", "a whole number from 2"),
        ("--repeats 0", "from 1 to 100"),
        ("--degrade fog=1", '"fog" is not a degradation; choose from blur'),
        ("--degrade blur", "has no levels"),
        ("--degrade blur=1,x", 'blur is "x"'),
        ("--variant centre__size=2", "there are: centre__power"),
        ("--variant matcher=off", "one of: region, centre"),
        ("--variant centre=2", "takes no step out"),
        ("--figure apcer", "not a figure"),
        ("--quality sharpness", 'no column "sharpness"'),
        ("--quality person", 'person "s0" is not a number'),
        ("--fuse", "several fingers or hands"),
    ],
)
def test_a_design_that_cannot_work_is_refused_before_any_work(study, cli, options, message):
    done = cli(*study.arguments(*options.split()))
    assert (done.returncode, done.stderr.count("\n"), study.calls()) == (1, 1, [])
    assert message in done.stderr


def test_identification_among_sampled_impostors_is_refused():
    with pytest.raises(InputError, match="--impostors all"):
        candy_bio.verify("P5", subjects=12, rank=1)


def test_a_spare_image_that_was_moved_to_a_judged_person_does_not_train():
    protocol = make_verification_protocol(Dorsal(subjects=6), enrol=1, enrol_where={"capture": [1, 2]})
    judged = protocol.groups["eval"]
    moved = protocol.spare[protocol.spare["person"].isin(protocol.groups["dev"].probes["person"])][:1]
    probes = pd.concat([judged.probes, judged.probes[:1].assign(key=moved["key"].item())])
    edited = replace(protocol, groups={**protocol.groups, "eval": replace(judged, probes=probes)})
    counts = [len(with_training_people(one, moved["person"]).train) for one in (protocol, edited)]
    assert counts == [12, 11]


@pytest.mark.parametrize(
    "name", ["dorsal/both/without-artefact2", "dorsal/artefact1-to-2", "candy/without-B3", "candy/a-to-b"]
)
def test_everyones_attacks_of_an_unseen_species_are_evaluated_once_and_never_learnt(name):
    [whole] = pad_protocols("candy" if name.startswith("candy") else "dorsal/both", subjects=18)
    [unseen] = pad_protocols(name, subjects=18)
    assert_folds_use_every_attack(whole, unseen)


def test_an_exported_protocol_keeps_the_attacks_that_its_folds_need(tmp_path):
    whole = make_pad_protocol(Dorsal(subjects=9))
    [unseen] = leave_one_out(whole, "artefact1")
    export_protocol(unseen, tmp_path / "unseen")
    assert_folds_use_every_attack(whole, *pad_protocols(tmp_path / "unseen"))


def assert_folds_use_every_attack(whole, unseen):
    rows, evaluated = pd.concat(whole.catalogues), []
    is_unseen = rows["species"].isin(set(unseen.groups["eval"]["species"]) - {""})
    for fold in make_folds(unseen, 3, 0).protocols:
        evaluated += fold.groups["eval"]["key"].tolist()
        for group in fold.groups.keys() - {"eval"}:
            is_member = rows["person"].isin(fold.groups[group]["person"])
            assert sorted(fold.groups[group]["key"]) == sorted(rows["key"][is_member & ~is_unseen])
    assert sorted(evaluated) == sorted(rows["key"][is_unseen | (rows["species"] == "")])


def test_training_images_that_are_not_used_are_counted(study):
    study.write_pipeline(LEARNER)
    rows = [f"{s}_{shot}.png,s{s},t{s}_{shot}" for s in range(8, 12) for shot in range(3)]
    study.write_list("train/for_background_model.csv", rows)
    assert "Training used" not in str(study.verify())
    for shot in range(3):
        study.image(8, shot).write_bytes(b"damaged")
    study.save_again((0, 0), (9, 0))
    printed = str(study.verify())
    assert "Training used only 8 of its 12 images, from 3 of 4 people. 3 failed" in printed
    assert "Copies of images in dev or eval: 1" in printed


def test_the_example_of_a_failure_is_a_real_file_under_repeats(study):
    study.image(5, 1).write_bytes(b"damaged")
    assert "(such as 5_1.png)" in render(toy_runs(study, repeats=2))
