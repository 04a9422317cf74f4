"""`live` on one camera under steady light, with a single-image detector."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from candy_bio import hardware
from candy_bio.core.errors import InputError
from candy_bio.reports import load_runs
from candy_bio.rigs import Step, load_rig
from candy_bio.scripts.app import app

PEOPLE = [f"{number:03}" for number in range(1, 9)]
LENIENT = ("--pad-criterion", "threshold=-1e9")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    data = folder / "data"
    capture = (
        "capture",
        data,
        *PEOPLE,
        "--simulate",
        "--rig",
        "finger",
        "--hand",
        "left",
        "--finger",
        "ring",
    )
    for command in (
        (*capture, "--count", 2),
        (*capture, "--count", 2, "--species", "copier"),
        ("protocols", "new", data, "--out", folder / "pairs"),
        ("protocols", "new", data, "--pad", "--out", folder / "attacks"),
        ("verify", folder / "pairs", "--criterion", "eer", "--out", folder / "match"),
        ("pad", folder / "attacks", "--pipeline", "texture", "--out", folder / "pad"),
    ):
        assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 0
    return folder


@pytest.fixture
def live(cli, lab):
    return lambda *arguments: cli("live", *arguments, "--run", lab / "match", "--pad-run", lab / "pad")


@pytest.fixture(scope="module")
def scorers(lab):
    matching = hardware.Matching(load_runs(lab / "match")[0], criterion="threshold=0")
    return matching, hardware.Detection(load_runs(lab / "pad")[0], criterion="threshold=-1e9")


def test_the_matched_frame_is_judged_and_both_scores_are_the_runs(live, cli, lab):
    (match,), (pad,) = load_runs(lab / "match"), load_runs(lab / "pad")
    person = pad.scores("eval")["person"].iloc[0]
    first, second = (lab / f"data/{person}/left-ring_{number}.h5" for number in (1, 2))
    enrolled = live("enrol", "ann", "--hand", "left", "--finger", "ring", "--replay", first, *LENIENT)
    assert enrolled.returncode == 0, enrolled.stderr
    report = json.loads(live("verify", "ann", "--replay", second, "--json", *LENIENT).stdout)

    key = f"{person}/left-ring_2.h5#main/0"
    matched = match.scores().query(f"probe_key == '{key}' and bio_ref_person == '{person}'")
    scored = pad.scores("eval").query(f"test_label == '{key}'")
    assert report["match"]["score"] == pytest.approx(matched["score"].item())
    assert report["pad"]["score"] == pytest.approx(scored["score"].item())
    assert (report["decision"], report["same_hand"]) == ("accepted", None)
    assert report["furthest_cue"] == pad.model.cues(second)[0]._asdict()
    assert cli("live", "list").stdout == "ann  left ring finger, by ridge (SIMULATED)\n"


def test_a_simulated_print_cannot_enrol(live, tmp_path):
    result = live("enrol", "eve", "--simulate", "--rig", "finger", "--species", "copier", "--preview")
    assert (result.returncode, "presentation attack" in result.stdout) == (3, True), result.stderr
    assert "furthest cue: " in result.stdout
    assert not list(tmp_path.iterdir())


def test_a_rejection_says_how_many_real_hands_the_threshold_rejects(live, lab):
    (pad,) = load_runs(lab / "pad")
    count = pad.result().groups["eval"]["bpcer"].trials
    printed = live("enrol", "ann", "--simulate", "--rig", "finger", "--pad-criterion", "threshold=2").stdout
    assert f"rejected {count} of the {count} bona fide samples" in printed  # no score is over 1
    assert "threshold given as a number" in printed


def test_a_run_of_another_anatomy_is_refused(scorers):
    with pytest.raises(InputError, match='anatomy finger, but rig "dorsal" is for dorsal'):
        hardware.Gate(hardware.SimulatedStation(load_rig("dorsal")), *scorers)


def test_a_detector_may_not_judge_another_frame_than_is_matched(scorers, monkeypatch):
    matching, detection = scorers
    bands = tuple(Step(role="vein", wavelength=nm) for nm in (850, 940))
    station = hardware.SimulatedStation(load_rig("finger").model_copy(update={"sequence": bands}))
    form = replace(detection.model.form, channels={"wavelength": [940]})
    monkeypatch.setattr(detection, "model", replace(detection.model, form=form))
    with pytest.raises(InputError, match=r"would score .* 940 nm, but .* 850 nm"):
        hardware.Gate(station, matching, detection)


def test_a_pose_is_not_ignored_on_a_real_rig(live):
    assert "add --simulate" in live("enrol", "ann", "--pose", 3).stderr


def test_a_threshold_near_the_lowest_score_is_noted_by_the_run_and_refused_live(cli, lab):
    def run_at(threshold):
        folder = lab / f"at{threshold}"
        result = cli("pad", lab / "attacks", "--criterion", f"threshold={threshold}", "--out", folder)
        return result.stdout, load_runs(folder)[0]

    printed, run = run_at(-0.901)
    assert "near its lowest score" in printed
    with pytest.raises(InputError, match=r"cannot support a decision.*near its lowest score"):
        hardware.Detection(run)
    hardware.Detection(run, criterion="threshold=-0.901")  # a number is the operator's own choice
    assert "near its lowest score" not in run_at(-0.899)[0]
