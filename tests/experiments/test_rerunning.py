import hashlib
import html
import json
import re
import shlex
import shutil
import sys
from dataclasses import asdict

import cv2
import pytest

import candy_bio
from candy_bio.baselines.pad.classifiers import LinearVote
from candy_bio.baselines.pad.features import TexturePatch, UniformPatterns
from candy_bio.core.json_values import json_ready
from candy_bio.protocols import pad_protocols
from candy_bio.reports import load_runs, save_runs


@pytest.fixture
def handed_over(study, cli, tmp_path_factory):
    """A run and its data in another place, with nothing left of the first."""
    (study.root / "helper.py").write_text("POWER = 3")
    study.write_pipeline("import helper\npipeline = [Whole(), Centre(helper.POWER), CosineMatcher()]")
    assert cli(*study.arguments("--workers", 1, "-o", "run")).returncode == 0
    there, text = tmp_path_factory.mktemp("there"), (study.root / "toy.py").read_bytes()
    assert load_runs("run")[0].provenance["code"]["toy.py"] == hashlib.sha256(text).hexdigest()
    for name in ("run", "images"):
        shutil.move(study.root / name, there)
    for name in ("protocol", "cache"):
        shutil.rmtree(study.root / name)
    for name in ("toy.py", "helper.py"):
        (study.root / name).unlink()
    del sys.modules["helper"]
    return there


def test_a_run_is_repeated_from_its_own_copies_once_its_code_is_named(handed_over, cli):
    run, data = handed_over / "run", ("--data", handed_over / "images", "--workers", 1)
    assert "which is not here; give it with --data" in cli("rerun", run).stderr
    refused = cli("rerun", run, *data)
    assert refused.returncode == 1 and not (run / "inputs/code/calls.log").exists()
    named = refused.stderr.split()[-2:]
    result = cli("rerun", run, *data, *named)
    assert (result.returncode, result.stdout) == (
        0,
        "protocol toy: all 64 scores agree (largest difference 0)\n",
    )

    picture = handed_over / "images/4_1.png"
    cv2.imwrite(str(picture), cv2.imread(str(picture), 0).T)
    result = cli("rerun", run, *data, *named, "--json")
    [found] = json.loads(result.stdout)["runs"]
    assert (result.returncode, found["differing"], found["changes"]) == (3, 4, ["the data's files differ"])


def test_the_printed_command_works_as_printed(study, cli):
    cli(*study.arguments("-o", "run", "--workers", 1))
    [command] = re.findall(r"<pre>(candy-bio .*)</pre>", (study.root / "run/report.html").read_text())
    assert cli(*shlex.split(html.unescape(command))[1:]).returncode == 0


def test_objects_from_python_are_repeated_too(tmp_path):
    [protocol] = pad_protocols("dorsal/artefact1", subjects=4)
    run = candy_bio.pad(protocol, [TexturePatch(size=50), UniformPatterns(), LinearVote(C=2)], workers=1)
    [again] = candy_bio.rerun(save_runs(run, tmp_path / "run"), workers=1)
    assert (again.agrees, again.largest_difference, again.changes) == (True, 0, ())


def test_folds_and_variants_are_repeated_and_each_keeps_its_model(study, cli):
    cli(*study.arguments("--folds", 2, "--variant", "cubed:centre__power=3", "--workers", 1, "-o", "run"))
    result = cli("rerun", "run", "-p", "toy.py", "--workers", 1)
    assert (result.returncode, result.stdout.count("scores agree")) == (0, 4)
    for run in load_runs("run"):
        model = candy_bio.load_model(run.kept, "toy.py")
        assert model.threshold == run.result().threshold
        assert set(model.tuned_on[0].people) == set(run.scores("dev")["probe_person"])


def test_torch_and_its_weights_are_recorded(study):
    torch = pytest.importorskip("torch")
    ending = (
        "import torch\ntorch.manual_seed({})\npipeline = [Whole(), torch.nn.Conv2d(1, 2, 3), CosineMatcher()]"
    )
    records = []
    for seed in (0, 0, 1):
        study.write_pipeline(ending.format(seed))
        records.append(study.verify().provenance)
    assert records[0]["versions"]["torch"] == torch.__version__
    assert records[0]["weights"] == records[1]["weights"] != records[2]["weights"]


def test_a_variant_whose_name_ends_with_anothers_is_repeated_as_itself(study):
    variants = {"odd": {"centre__power": 3}, "very, odd": {"centre__power": 5}}
    options = {"data": study.root / "images", "anatomy": "finger", "workers": 1, "out": study.root / "run"}
    code = study.root / "toy.py"
    candy_bio.run_experiment("verification", study.root / "protocol", code, variants=variants, **options)
    repeated = candy_bio.rerun(study.root / "run", pipeline=code, workers=1)
    assert [(one.agrees, one.now.provenance["parameters"]["centre__power"]) for one in repeated] == [
        (True, 1),
        (True, 3),
        (True, 5),
    ]


def test_every_kind_of_job_is_stored_as_it_was_planned(study):
    options = {"data": study.root / "images", "anatomy": "finger", "workers": 1, "out": study.root / "run"}
    design = {"folds": 2, "repeats": 2, "degrade": {"noise": 5}, "sweep": {"centre__power": [1, 3]}}
    code = study.root / "toy.py"
    runs = candy_bio.run_experiment("verification", study.root / "protocol", code, **design, **options)
    stored = load_runs(study.root / "run")
    assert [json_ready(asdict(run.job)) for run in stored] == [json_ready(asdict(run.job)) for run in runs]
    [again] = candy_bio.rerun(stored[-1].kept, pipeline=code, workers=1)
    assert (again.agrees, again.now.name) == (True, "protocol/noise=5/seed-1/fold-2 toy")


@pytest.mark.parametrize(
    ("given", "message"),
    [({"train_data": "here"}, "--train-on"), ({"detector": "lbp-svm"}, "vulnerability"), ({}, "a.py and")],
)
def test_what_a_rerun_could_not_use_is_refused(study, given, message):
    files = [shutil.copy(study.root / "toy.py", study.root / name) for name in ("a.py", "b.py")]
    options = {"data": study.root / "images", "anatomy": "finger", "workers": 1, "out": study.root / "run"}
    candy_bio.run_experiment("verification", study.root / "protocol", files, **options)
    with pytest.raises(candy_bio.InputError, match=message):
        candy_bio.rerun(study.root / "run", pipeline=files[0], **given)


def test_a_change_of_torchs_threads_is_named(study, cli):
    torch = pytest.importorskip("torch")
    cli(*study.arguments("-o", "run", "--workers", 1))
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        [again] = candy_bio.rerun("run", pipeline="toy.py", workers=1)
    finally:
        torch.set_num_threads(threads)
    assert again.changes == (f"torch's number of threads was {threads}, and is {threads + 1}",)
