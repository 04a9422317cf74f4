import pytest

import candy_bio
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.planning import plan
from candy_bio.experiments.request import Request
from candy_bio.protocols.trials import trial_counts
from candy_bio.reports import load_runs

OTSU = {"region__mask": "otsu"}


def jobs_of(task, protocol, **options):
    return plan(Request(task=task, protocols=[protocol], subjects=4, as_published=True, **options), Opener())


@pytest.mark.parametrize(
    ("task", "protocol", "count", "pipelines", "settings", "criteria"),
    [
        ("verification", "all", 8, ["candy"], OTSU, ("fmr=0.1%",)),
        ("pad", "candy", 1, ["normals-gmm"], {}, ("eer", "apcer-pooled=1%")),
        ("pad", "dorsal", 4, ["hog-svm", "lbp-svm"], OTSU, ("threshold=0",)),
    ],
)
def test_each_papers_way(task, protocol, count, pipelines, settings, criteria):
    jobs = jobs_of(task, protocol)
    assert [job.pipeline.source for job in jobs] == pipelines * count
    for job in jobs:
        assert (job.pipeline.settings, job.in_sample) == (settings, True)
        assert Opener().protocol(job).criteria == criteria


def test_the_dorsal_study_takes_everyone_and_then_the_second_half_behind_the_detector():
    alone, guarded = jobs_of("verification", "dorsal/vulnerability", detector="default")
    assert [job.protocol.name for job in (alone, guarded)] == [
        "dorsal/vulnerability-everyone",
        "dorsal/vulnerability-second-half",
    ]
    # 8 hands have 3 references, 3 bona fide probes and 6 attacks each.
    counts = [
        [trial_counts(one) for one in Opener().protocol(job).groups.values()] for job in (alone, guarded)
    ]
    assert counts == [[(72, 24 * 21, 144)], [(36, 12 * 9, 72)]]
    assert alone.detector is None and guarded.detector == ("hog-svm", "threshold=0", OTSU)
    assert set(Opener().protocol(guarded).pad.groups["train"]["person"]) == {"001", "002"}


def test_it_gives_the_scores_of_the_options_that_it_stands_for_and_the_papers_tables(tmp_path):
    run = candy_bio.pad("dorsal/artefact1", subjects=4, as_published=True, out=tmp_path / "run")
    by_hand = candy_bio.pad("dorsal/artefact1", "hog-svm", subjects=4, settings=OTSU, in_sample=True)
    for group in ("train", "eval"):
        assert run.scores(group)["score"].equals(by_hand.scores(group)["score"])
    assert run.views.details and "follows the paper's method" in str(run)
    assert load_runs(tmp_path / "run")[0].job.as_published


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pad dorsal/both", "is not a protocol of the Candy paper"),
        ("pad candy/without-B3", "is not a protocol of the Candy paper"),
        ("vulnerability candy", "is not a protocol of the Candy paper"),
        ("verify P5 -p ridge", "runs candy or mc on P5"),
        ("verify P5 --folds 2 --impostors all", "cannot take --impostors or --folds"),
        ("verify P5 --set region__mask=network", "cannot take --set"),
        ("pad candy -c eer", "cannot take --criterion"),
        ("vulnerability dorsal --detector texture", "uses the detector hog-svm"),
    ],
)
def test_what_would_be_overruled_is_refused(cli, command, message):
    assert message in cli(*command.split(), "--subjects", 4, "--as-published").stderr


def test_a_folder_with_a_papers_name_is_no_papers_protocol(cli):
    cli("protocols", "export", "P5", "P5", "--subjects", 4)
    assert "is not a protocol of the Candy paper" in cli("verify", "P5", "--as-published").stderr
