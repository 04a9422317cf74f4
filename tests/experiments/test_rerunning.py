import hashlib
import html
import json
import re
import shlex
import shutil
import sys

import cv2
import pytest

import candy_bio
from candy_bio.baselines.pad.classifiers import LinearVote
from candy_bio.baselines.pad.features import TexturePatch, UniformPatterns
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
