"""No option of any command is ignored: it has an effect, is refused, or is named as not used."""

import re
import shutil
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from candy_bio import InputError
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.planning import plan
from candy_bio.experiments.request import Request
from candy_bio.scripts.app import app

USUAL_ARGUMENTS = {
    "database list": "",
    "database check": "images",
    "database simulate": "new",
    "database forget": "captures ann",
    "protocols new": "images --pattern {person}_{shot}.png --anatomy finger",
    "protocols list": "",
    "protocols show": "P5 --subjects 6",
    "protocols export": "P5 new --subjects 6",
    "verify": "P5",
    "pad": "",
    "vulnerability": "dorsal",
    "inspect": "",
    "rerun": "run",
    "cache show": "",
    "cache clear": "",
    "metrics": "a.csv",
    "compare": "a.csv b.csv",
    "plot": "det a.csv --out new.svg",
    "fuse": "a.csv b.csv",
    "normalise": "a.csv --z-cohort cohort.csv --out new.csv",
    "convert": "a.csv --out new.csv",
    "match": "run a.png b.png",
    "detect": "run a.png",
    "regions": "dorsal/artefact1 --out new --subjects 6",
    "train enhancer": "",
    "train finder": "skin-finder --out new",
    "capture": "new ann",
    "calibrate": "",
    "live enrol": "ann --run run --pad-run run",
    "live verify": "ann --run run --pad-run run",
    "live list": "",
    "live remove": "ann",
}
"""A way to call each command that succeeds."""
VALUES = {
    "--anatomy": "palm",
    "--bits": "16",
    "--criterion": "threshold=1",
    "--degrade": "blur=1",
    "--figure": "auc",
    "--format": "markdown",
    "--hand": "left",
    "--impostors": "1",
    "--meta": "gender=f",
    "--set": "a__b=1",
    "--subjects": "4",
    "--sweep": "a__b=1,2",
    "--validation": "0.5",
    "--variant": "a=off",
}
"""Every other option is given a 6. If that names no file or column, the refusal shows that it was read."""
SLOW_OR_ON_DEVICES = [
    "baselines.training.enhancer.check_training",
    "baselines.training.enhancer.simulate_examples",
    "baselines.training.enhancer.train_enhancer",
    "baselines.training.finders.train_finder",
    "database.captures.simulated.write_simulated",
    "database.captures.withdrawal.find_holdings",
    "experiments.api.carry_out",
    "experiments.rerunning.rerun",
    "hardware.Detection",
    "hardware.Gate",
    "hardware.Matching",
    "hardware.live.templates.read_template",
    "hardware.live.templates.remove_template",
    "hardware.live.templates.write_template",
    "hardware.session.require_fit_for",
    "inspection.api.examine",
    "models.folder.load_model",
    "reports.render",
    "reports.save_runs",
    "runtime.engine.Engine",
    "scripts.data.forget._confirmed",
    "scripts.rig.calibrate._from_pictures",
    "scripts.rig.calibrate._on_rig",
    "scripts.rig.capture._record",
    "scripts.rig.live._print_and_exit",
    "scripts.rig.live._usable_run",
    "scripts.rig.stations.operator_for",
    "scripts.rig.stations.preview_of",
    "scripts.rig.stations.ready_station",
    "transforms.export.export_regions",
]
"""These are replaced by a recorder, so their arguments stand for what an option would do there."""


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


COMMANDS = dict(commands(get_command(app)))


@pytest.fixture
def scores(cli):
    rng = np.random.default_rng(0)
    probes, references = np.indices((8, 8)).reshape(2, -1)
    for name, first_probe in (("a", 0), ("b", 0), ("cohort", 100)):
        subjects = probes + first_probe
        columns = {"probe_key": subjects, "probe_subject_id": subjects, "bio_ref_subject_id": references}
        score = rng.normal(size=64) + 2 * (subjects == references)
        pd.DataFrame(columns | {"score": score}).to_csv(f"{name}.csv", index=False)


@pytest.fixture
def recorder(monkeypatch):
    recorder = MagicMock()
    for path in SLOW_OR_ON_DEVICES:
        monkeypatch.setattr(f"candy_bio.{path}", getattr(recorder, path.rpartition(".")[2]))
    monkeypatch.setattr("candy_bio.scripts.output.command_line", lambda: "")  # it would show every option
    recorder.carry_out.return_value = "study", "folder"
    recorder.rerun.return_value = []
    recorder._record.return_value = 0
    recorder.Gate.return_value.enrol.return_value = "decision", "template"
    recorder.ready_station.return_value.__enter__.return_value.rig.anatomy = "hand"
    model = recorder.load_model.return_value
    model.name, model.simulated = "mc", False
    model.threshold_at.side_effect = lambda criterion: (criterion, 0.5)
    model.cues_of.return_value = []
    model.fused.return_value.item.return_value = model.verdict.return_value = 1.0
    return recorder


def outcome(cli, recorder, words):
    """The exit status, and all that a command printed, wrote, and asked of the recorder."""
    before = set(Path().iterdir())
    recorder.reset_mock()
    done = cli(*words)
    written = {}
    for path in set(Path().iterdir()) - before:
        written |= {str(file): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    text = f"{done.stdout}{done.stderr}{recorder.mock_calls}"
    return done.returncode, re.sub(r"0x\w+|id='\d+'|[/\w-]*preview\.png", "", text), written


def with_option(words, option):
    """The words with this option set to something other than what they or its default say."""
    flag = option.opts[0]
    if option.is_flag:
        return [*words, *(option.secondary_opts or [flag])]
    if flag in words:
        place = words.index(flag)
        value = VALUES.get(flag, "6" + Path(words[place + 1]).suffix)
        return [*words[: place + 1], value, *words[place + 2 :]]
    return [*words, flag, VALUES.get(flag, "6")]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_changes_what_its_command_does_or_says(
    name, cli, study, scores, recorder, monkeypatch, tmp_path_factory
):
    if name == "inspect":
        monkeypatch.setattr("candy_bio.metrics.plots.drawing.save_figure", recorder.save_figure)
    if name == "database check":  # with a known layout, and more files that do not fit it than are listed
        layout = 'format_version = 1\npattern = "{person}_0.png"\n'
        (study.root / "images/dataset.toml").write_text(layout)
        monkeypatch.setattr("candy_bio.inspection.mislabelled.find_mislabelled", recorder.find_mislabelled)
    # Some commands empty the cache, and would say otherwise the first time if other tests had filled it.
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path_factory.mktemp("cache")))
    Path("captures").mkdir()
    words = [*name.split(), *USUAL_ARGUMENTS[name].split()]
    usual = outcome(cli, recorder, words)
    assert "error:" not in usual[1].lower(), usual[1]
    assert outcome(cli, recorder, words) == usual, "the outcome varies by itself, so it can show nothing"

    for option in COMMANDS[name].params:
        # --replace only matters once the name is enrolled, which the tests of `live` cover.
        if option.param_type_name == "option" and (name, option.name) != ("live enrol", "replace"):
            changed = outcome(cli, recorder, with_option(words, option))
            assert changed[0] != 2, changed[1]
            assert changed != usual, f"{option.opts[0]} is ignored"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("verify P5 --json --details", "JSON always holds all the figures"),
        ("compare a.csv b.csv --format csv --details", "CSV always holds all the figures"),
        ("metrics a.csv --json --figure eer", "JSON always holds the same figures"),
        ("fuse a.csv b.csv --format csv --figure eer", "CSV always holds the same figures"),
        ("database check . --dataset vera --pattern {person}.png", "--pattern would overrule"),
        ("database check . --anatomy finger --no-match", "--no-match turns off"),
        ("regions P5 --subjects 4 --validation 0.3 -o new", "P5 has none"),
        ("metrics detector.csv --rank 1", "a detector identifies nobody"),
        ("calibrate --sphere . --no-prompt", "leave out --rig, --simulate and --prompt"),
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(cli, scores, command, message):
    Path("detector.csv").write_text("is_bonafide,score\ntrue,1\nfalse,0\n")
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


@pytest.mark.parametrize(
    ("command", "unused", "note"),
    [
        ("compare a.csv b.csv --json", "--figure eer", "--figure does not change the JSON"),
        ("metrics a.csv --figure auc", "-c fmr=10%", "--criterion is not used"),
        ("plot det attacked.txt -o new.svg", "--label mine", "--label is not used"),
        ("database check images", "--anatomy finger", "--anatomy is not used"),
    ],
)
def test_an_option_that_changes_nothing_here_is_named(cli, study, scores, command, unused, note):
    Path("attacked.txt").write_text("a a p 3\nb a p 0\na attack x 3\n")
    assert note in cli(*command.split(), *unused.split()).stderr
    assert note not in cli(*command.split()).stderr


def test_an_export_names_the_options_that_its_protocol_does_not_use(cli, study):
    arguments = "protocols export protocol new --data images --anatomy finger --seed 1"
    assert "note: --seed has no effect" in cli(*arguments.split()).stderr


@pytest.mark.parametrize(
    ("task", "protocol", "options", "has_effect"),
    [
        ("verification", "P5", {}, True),  # the fingers of a hand are fused
        ("verification", "dorsal/vulnerability", {}, False),
        ("verification", "dorsal/vulnerability", {"detector": "default"}, True),
        ("pad", "dorsal/artefact1", {}, True),
    ],
)
def test_in_sample_needs_a_threshold_that_is_set_on_training_scores(task, protocol, options, has_effect):
    request = Request(task=task, protocols=[protocol], subjects=8, in_sample=True, **options)
    if has_effect:
        assert all(job.in_sample for job in plan(request, Opener()))
    else:
        with pytest.raises(InputError, match="--in-sample has no effect"):
            plan(request, Opener())


def test_workers_are_named_as_no_limit_on_a_cluster(study):
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**local) as client:
        assert "--workers is not used" in " ".join(study.verify(scheduler=client, workers=1).notes)
        assert "--workers" not in " ".join(study.verify(scheduler=client, workers=None).notes)
    assert "--workers" not in " ".join(study.verify(workers=1).notes)


def test_impostors_are_named_as_not_used_even_at_their_default(cli, study):
    note = "--impostors is for P1 to P8"
    assert note in cli(*study.arguments("--workers", 1, "--impostors", 3)).stderr
    assert note not in cli(*study.arguments("--workers", 1)).stderr
