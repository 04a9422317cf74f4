"""One chain on the simulated rig: `calibrate`, `capture`, `verify`, `pad`, and `live` with those runs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import candy_bio
from candy_bio import hardware
from candy_bio.core.errors import InputError
from candy_bio.database import read_capture, write_capture
from candy_bio.hardware.devices import stand_ins
from candy_bio.hardware.live.gate import Check
from candy_bio.reports import load_runs
from candy_bio.rigs import load_rig
from candy_bio.runtime.engine import Engine
from candy_bio.scripts.app import app

PEOPLE = ("001", "002", "003", "004")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, write_rig):
    folder = tmp_path_factory.mktemp("lab")
    rig = ("--simulate", "--rig", write_rig(folder / "my.toml", {"left": {}}))
    data, right = ("--data", folder / "data"), ("--hand", "right")
    for command in (
        ("calibrate", *rig),
        ("capture", folder / "data", *PEOPLE, *right, "--count", 3, *rig),
        ("capture", folder / "data", *PEOPLE, *right, "--count", 1, "--species", "A2", *rig),
        ("verify", "P5", *data, "--pipeline", "ridge", "--criterion", "eer", "--out", folder / "match"),
        ("pad", *data, "--pipeline", "multicue", "--out", folder / "pad"),
    ):
        CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    return folder


@pytest.fixture(scope="module")
def runs(lab):
    return load_runs(lab / "match")[0], load_runs(lab / "pad")[0]


@pytest.fixture(scope="module")
def scorers(runs):
    return hardware.Matching(runs[0]), hardware.Detection(runs[1])


@pytest.fixture(scope="module")
def known(runs):
    """Someone whose captures trained the detector."""
    return runs[1].scores("train")["person"].iloc[0]


@pytest.fixture
def live(cli, lab):
    def run(*arguments):
        matcher = () if "--run" in arguments else ("--run", lab / "match")
        return cli("live", *arguments, *matcher, "--pad-run", lab / "pad")

    return run


def replaying(lab, scorers, *names):
    return hardware.Gate(hardware.ReplayStation([lab / "data" / name for name in names]), *scorers)


@pytest.fixture(scope="module")
def template(lab, scorers, known):
    return replaying(lab, scorers, f"{known}/right_1.h5").enrol("ann", hardware.Presentation("ann"))[1]


def test_live_gives_the_scores_and_thresholds_of_the_runs(live, lab, runs, scorers, known, tmp_path):
    assert live("enrol", "ann", "--replay", lab / f"data/{known}/right_1.h5").returncode == 0
    result = live("verify", "ann", "--replay", lab / f"data/{known}/right_2.h5", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["decision"], report["simulated"]) == (0, "accepted", True)

    tables = [runs[0].scores(group, "hand") for group in ("dev", "eval")]
    wanted = f"probe_key == '{known}/right_2.h5#left/0' and bio_ref_person == '{known}'"
    (match,) = (score for table in tables for score in table.query(wanted)["score"])
    assert report["match"]["score"] == pytest.approx(match)
    scored = runs[1].scores("eval").iloc[0]
    capture = read_capture(lab / "data" / scored["test_label"].partition("#")[0])
    assert scorers[1].score(capture) == pytest.approx(scored["score"])
    assert report["match"]["threshold"] == runs[0].result("hand").threshold
    assert report["pad"]["threshold"] == runs[1].result().threshold
    assert [(tmp_path / p).stat().st_mode & 0o077 for p in ("templates", "templates/ann.template")] == [0, 0]
    assert "add --replace" in live("enrol", "ann", "--simulate").stderr


def test_an_attack_is_rejected_with_both_scores_and_cannot_enrol(live, lab, known, template, tmp_path):
    hardware.write_template(tmp_path / "templates", template)
    attack = ("--replay", lab / f"data/{known}/right_1_A2.h5")
    result = live("verify", "ann", *attack)
    assert result.returncode == 3
    first, match, pad = result.stdout.splitlines()[:3]
    assert first.startswith("REJECTED ann on sweet (SIMULATED) (replayed): presentation attack")
    assert (match.split()[0], pad.split()[0], pad.split()[2]) == ("match", "pad", "<")
    assert live("enrol", "eve", *attack).returncode == 3
    assert not (tmp_path / "templates/eve.template").exists()


def test_each_replayed_capture_is_read_once(lab, monkeypatch):
    paths, read = [lab / "data/001/right_1.h5", lab / "data/002/right_1.h5"], []
    monkeypatch.setattr(stand_ins, "read_capture", lambda path: read.append(path) or read_capture(path))
    station = hardware.ReplayStation(paths)
    for path in paths:
        station.expect(hardware.Presentation("ann"))
        np.testing.assert_array_equal(station.record()["left"], read_capture(path).frames["left"])
    assert read == paths


def test_another_person_does_not_match_and_gets_no_second_try(lab, scorers, known, template):
    other = next(person for person in PEOPLE if person != known)
    gate = replaying(lab, scorers, f"{other}/right_1.h5", f"{known}/right_2.h5")
    assert "no match" in gate.verify(template, hardware.Presentation("ann")).reason


@pytest.fixture(scope="module")
def defaults(lab):
    """The same chain with the default matcher and detector."""
    runs = candy_bio.verify("P5", data=lab / "data", workers=1), candy_bio.pad(data=lab / "data", workers=1)
    with Engine(workers=1) as engine:
        return hardware.Matching(runs[0], engine), hardware.Detection(
            runs[1], engine, criterion="threshold=-inf"
        )


def shown_to(gate, lab, person, species=""):
    gate.station.calibration = read_capture(lab / "data/001/right_1.h5").calibration
    gate.station.expect(hardware.Presentation(person, "right", 7, species))
    return gate.station.record()


def simulated_gate(lab, scorers):
    return hardware.Gate(hardware.SimulatedStation(load_rig(lab / "my.toml")), *scorers)


def test_four_people_and_the_default_matcher_let_no_impostor_in(lab, defaults):
    _, template = replaying(lab, defaults, "001/right_1.h5").enrol("ann", hardware.Presentation("ann"))
    gate = simulated_gate(lab, defaults)
    people = ["001", *map(str, range(11, 19))]
    assert [gate.decide(template, shown_to(gate, lab, one)).accepted for one in people] == [True] + [
        False
    ] * 8


@pytest.mark.parametrize("matched", ["A2", ""])
def test_the_frame_that_is_matched_must_show_the_hand_that_was_judged(lab, defaults, matched):
    """The detector passes everything here, so only the comparison of frames can stop the swap."""
    _, template = replaying(lab, defaults, "001/right_1.h5").enrol("ann", hardware.Presentation("ann"))
    gate = simulated_gate(lab, defaults)
    frames = shown_to(gate, lab, "011")
    frames["left"][0] = shown_to(gate, lab, "001", matched)["left"][0]
    assert gate.decide(template, frames).reason.startswith("the object changed between frames")


def test_a_run_that_lets_impostors_or_attacks_in_decides_nothing(runs):
    with pytest.raises(InputError, match=r"cannot support a decision: .* impostor comparisons in"):
        hardware.Matching(shuffled(runs[0]))
    with pytest.raises(InputError, match=r"cannot support a decision: .* attacks.* a higher bpcer"):
        hardware.Detection(runs[1], criterion="apcer=100%")


def shuffled(run):
    rng = np.random.default_rng(0)
    hands = {
        name: replace(t, scores=rng.permutation(t.scores)) for name, t in run.score_tables["hand"].items()
    }
    return replace(run, tables={**run.tables, "hand": hands})


def test_what_cannot_be_scored_is_rejected(lab, scorers, known, template, tmp_path):
    capture = read_capture(lab / f"data/{known}/right_1.h5")
    dark = write_capture(tmp_path, replace(capture, frames={"left": np.zeros_like(capture.frames["left"])}))
    gate = hardware.Gate(hardware.ReplayStation([dark]), *scorers)
    decision = gate.verify(template, hardware.Presentation("ann"), hardware.Operator(attempts=1))
    assert not decision.accepted
    assert "no hand in view" in decision.reason
    assert not hardware.Decision().accepted
    assert not hardware.Decision(Check(1, 0), Check(float("nan"), 0)).accepted
    assert hardware.Decision(Check(0.5, 0.5), Check(0.5, 0.5)).accepted


def test_a_simulated_run_cannot_set_thresholds_for_a_real_rig(live, lab, scorers, tmp_path):
    real = write_capture(
        tmp_path / "real", replace(read_capture(lab / "data/001/right_1.h5"), simulated=False)
    )
    assert "cannot set thresholds for a real rig" in live("enrol", "ann", "--replay", real).stderr
    with pytest.raises(InputError, match="made on simulated data"):
        hardware.Gate(hardware.ReplayStation([real]), *scorers)


def test_a_detector_trained_with_calibration_needs_it(live):
    assert "trained on calibrated captures" in live("enrol", "ann", "--simulate").stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: replace(t, simulated=False), "is from a real rig"),
        (
            lambda t: replace(t, made_by={**t.made_by, "wavelength": 950}),
            "wavelength = 950, but this run has 850",
        ),
        (lambda t: replace(t, made_by={**t.made_by, "pipeline": "mc"}), "pipeline = 'mc'"),
        (lambda t: replace(t, made_by={**t.made_by, "clahe": "Clahe"}), "clahe = 'Clahe'"),
        (lambda t: replace(t, weights={**t.weights, "hand-finder": "0"}), "other weights for hand-finder"),
        (lambda t: replace(t, weights=None), "release 0.1.*enrol again"),
    ],
)
def test_a_template_serves_only_what_made_it(lab, scorers, template, change, message):
    with pytest.raises(InputError, match=message):
        replaying(lab, scorers, "001/right_1.h5").verify(change(template), hardware.Presentation("ann"))


def test_a_parameter_that_a_release_has_dropped_does_not_matter(lab, scorers, template):
    older = replace(template, made_by={**template.made_by, "region__gone": 1})
    assert replaying(lab, scorers, "001/right_1.h5").verify(older, hardware.Presentation("ann")).match


def test_a_run_never_names_code_to_execute(cli, live, lab, known, tmp_path):
    (tmp_path / "own.py").write_text(
        "open('ran', 'w')\nfrom candy_bio.baselines.ridge import RidgeField, RidgeMatcher\n"
        "class Own(RidgeField): pass\npipeline = [Own('hand'), RidgeMatcher('hand')]"
    )
    cli("verify", "P5", "--data", lab / "data", "-p", "own.py", "-c", "eer", "--workers", 1, "-o", "own")
    (tmp_path / "ran").unlink()
    options = ("--run", "own", "--replay", lab / f"data/{known}/right_1.h5")
    assert "if you trust the run's, give --pipeline" in live("enrol", "ann", *options).stderr
    assert not (tmp_path / "ran").exists()
    assert live("enrol", "ann", *options, "--pipeline", "own.py").returncode == 0
    assert "run" in hardware.read_template("templates", "ann").made_by

    (tmp_path / "own.py").write_text((tmp_path / "own.py").read_text() + "\nEDITED = True")
    assert "own.py changed after" in live("verify", "ann", *options, "--pipeline", "own.py").stderr
    allowed = live("verify", "ann", *options, "--pipeline", "own.py", "--allow-changed-code")
    assert allowed.returncode == 0 and "own.py changed after" in allowed.stdout


def test_a_run_decides_only_with_its_own_model(runs):
    with pytest.raises(InputError, match="is not a `verify` run"):
        hardware.Matching(runs[1])
    with pytest.raises(InputError, match="but the pipeline that is named has"):
        hardware.Matching(runs[0], pipeline="mc")
    doubled = {name: replace(t, scores=2 * t.scores) for name, t in runs[0].score_tables["hand"].items()}
    with pytest.raises(InputError, match="other scores than its model gave"):
        thresholds = runs[0].thresholds.for_other_scores()
        hardware.Matching(replace(runs[0], tables={**runs[0].tables, "hand": doubled}, thresholds=thresholds))


def test_live_needs_neither_the_data_nor_the_cache(lab, runs, scorers, tmp_path, monkeypatch):
    capture = read_capture(lab / "data/001/right_1.h5")
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path / "cache"))
    (lab / "data").rename(lab / "gone")
    try:
        matching, detection = hardware.Matching(runs[0]), hardware.Detection(runs[1])
    finally:
        (lab / "gone").rename(lab / "data")
    assert detection.score(capture) == scorers[1].score(capture)
    assert matching.score(*[matching.features(capture)] * 2) > matching.result.threshold
    assert not (tmp_path / "cache").exists()
