import io
import json
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

import candy_bio
from candy_bio.database import check_folder, open_dataset
from candy_bio.database.readers.images import ImageFile
from candy_bio.experiments.controls import run_controls
from candy_bio.protocols import make_verification_protocol, pad_protocols
from candy_bio.reports import load_runs, render
from candy_bio.runtime.engine import Engine


def as_jpeg(picture):
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def once_a_jpeg(picture):
    return cv2.imdecode(np.frombuffer(as_jpeg(picture), np.uint8), 0)


def narrower(picture):
    return picture[:, 1:-1]


def with_lit_corner(picture):
    picture[:8, :8] = 90
    return picture


def dimmer(picture):
    return cv2.convertScaleAbs(picture, alpha=0.8)


def flagged(run):
    return {control.name: control for control in run.controls if control.beats_chance}


@pytest.mark.parametrize(
    ("change", "name", "cue", "not_by"),
    [
        (narrower, "file", "width", "background"),
        (as_jpeg, "file", "format", None),
        (once_a_jpeg, "file", "traces of JPEG", None),
        (lambda picture: picture.astype(np.uint16) * 257, "file", "bit depth", "brightness"),
        (with_lit_corner, "background", "top left", "brightness"),
        (dimmer, "brightness", "brightest pixel", None),
    ],
)
def test_each_difference_is_flagged_by_its_control_with_a_dozen_people(hands, change, name, cue, not_by):
    [run] = hands.write(fake=change).runs()
    found = flagged(run)
    assert cue in found[name].cues and found[name].people == 8 and not_by not in found
    assert any(control.is_accident for control in run.controls) == (name == "file")


def test_one_species_that_is_saved_in_another_way_is_an_accident(hands):
    def blurred(picture):
        return cv2.GaussianBlur(picture, (0, 0), 2)

    [run] = hands.write(paper=blurred, wax=blurred, screen=as_jpeg).runs()
    control = flagged(run)["file"]
    assert control.is_accident and "size in bytes" in control.cues and len(control.cues) > 1


def test_a_sound_set_gets_one_line_and_no_score_changes(hands):
    [run] = hands.write(fake=np.copy).runs()
    assert "note: The file, background and brightness controls did not reach the p of 0.005" in render(run)
    [plain] = hands.runs(controls=False)
    assert plain.controls == () and "ontrol" not in render(plain)
    assert "controls" not in json.loads(render(plain, "json"))
    np.testing.assert_array_equal(run.scores("eval")["score"], plain.scores("eval")["score"])


def test_a_flag_is_in_every_format_and_comes_back_from_the_folder(hands, tmp_path, cli):
    [run] = hands.write(fake=narrower).runs(out=tmp_path / "run")
    [stored] = load_runs(tmp_path / "run")
    assert stored.controls == run.controls
    texts = [render(stored, name) for name in ("terminal", "markdown")]
    texts.append(render(stored, "latex").partition("\\begin{table")[2].rpartition("\\end{table")[0])
    texts += [(tmp_path / "run/report.html").read_text(), run._repr_html_(), cli("metrics", "run").stdout]
    assert all("beats chance (width" in text and "always an accident" in text for text in texts)
    first = json.loads((tmp_path / "run/results.json").read_text())["controls"][0]
    assert (first["name"], first["eer"], first["beats_chance"]) == ("file", 0, True)
    figures = pd.read_csv(io.StringIO(render(stored, "csv"))).set_index("figure")["value"]
    assert (figures["control/file/eer"], figures["control/file/beats_chance"]) == ("0.0", "True")


def test_folds_that_are_each_too_small_are_enough_together(hands, tmp_path):
    hands.write(fake=narrower)
    eval_rows = (tmp_path / "protocol/dev.csv").read_text().partition("\n")[2]
    (tmp_path / "protocol/dev.csv").unlink()
    with (tmp_path / "protocol/eval.csv").open("a") as file:
        file.write(eval_rows)
    runs = hands.runs(folds=6, in_sample=True)
    assert {run.controls[0].verdict for run in runs} == {"too few people to tell"}
    controls = json.loads(render(runs, "json"))["controls"]
    assert [(one["name"], one["beats_chance"], one["people"]) for one in controls] == [
        ("file", True, 12),
        ("background", False, 12),
        ("brightness", False, 12),
    ]


def test_each_left_out_species_has_its_own_controls(hands):
    runs = hands.write(one=narrower, two=narrower, three=np.copy).runs(protocol="protocol/leave-one-out")
    controls = [one for one in json.loads(render(runs, "json"))["controls"] if one["name"] == "file"]
    verdicts = {one["protocol"].rpartition("-")[2]: one["beats_chance"] for one in controls}
    assert verdicts == {"one": True, "two": True, "three": False}
    assert "control on protocol/without-three" in render(runs)
    assert {one["people"] for one in controls} == {8}  # dev and eval, as with no species left out


def test_too_few_people_never_read_as_clean_in_any_format(hands, tmp_path):
    [run] = hands.write(people=6, fake=np.copy).runs(out=tmp_path / "run")
    texts = [render(run, name) for name in ("terminal", "markdown", "json")]
    texts.append(render(run, "latex").partition("\\begin{table")[2].rpartition("\\end{table")[0])
    texts.append((tmp_path / "run/report.html").read_text())
    for text in texts:
        assert "too few people to tell" in text
        assert "did not reach" not in text and "not beat chance" not in text
    first = json.loads(render(run, "json"))["controls"][0]
    assert "needs at least 8 tested people" in texts[0]
    assert f"| {first['p_value']:.4f} | too few people to tell" in " ".join(texts[1].split())
    assert first["beats_chance"] is False and first["is_conclusive"] is False
    figures = pd.read_csv(io.StringIO(render(run, "csv"))).set_index("figure")["value"]
    assert figures["control/file/is_conclusive"] == "False"


def test_controls_load_no_sample_again_and_serve_every_pipeline(hands, monkeypatch):
    hands.write(fake=narrower)
    loads, load = Counter(), ImageFile.load
    monkeypatch.setattr(ImageFile, "load", lambda self: loads.update([self.path]) or load(self))
    hands.runs(controls=False, cache=hands.root / "other")
    without = loads.copy()
    loads.clear()
    hands.runs()
    assert loads == without and len(loads) == 72
    first, second = hands.runs(pipelines=["lbp-svm", "hog-svm"], anatomy="crop")
    assert first.controls is second.controls and render([first, second]).count("always an accident") == 1


def test_a_cache_that_was_filled_without_controls_gives_the_same_ones(hands):
    hands.write(fake=dimmer).runs(["lbp-svm"], anatomy="crop", controls=False)
    [late] = hands.runs(["lbp-svm"], anatomy="crop")
    [fresh] = hands.runs(["lbp-svm"], anatomy="crop", cache=hands.root / "other")
    assert late.controls == fresh.controls


def test_what_cannot_be_run_or_read_is_said(hands):
    hands.write(fake=np.copy)
    (hands.root / "images/p2/fake_0.png").write_text("broken")
    text = render(hands.runs(anatomy="crop"))
    assert "background control was not run: a crop has no background" in text and "left out 1 sample." in text
    simulated = candy_bio.pad("dorsal/artefact1", "lbp-svm", subjects=2)
    assert simulated.controls[0].verdict == "not run: the samples have no files"


@pytest.mark.parametrize(("change", "is_sound"), [(once_a_jpeg, False), (np.copy, True)])
def test_database_check_finds_attacks_that_were_saved_differently(hands, cli, change, is_sound):
    hands.write(fake=change)
    result = cli("database", "check", "images", "--pattern", hands.pattern, "--no-match")
    assert (result.returncode == 0) == is_sound == ("traces of JPEG" not in result.stdout)


def test_blurred_attacks_make_smaller_files_which_is_no_fault_of_the_folder(hands):
    hands.write(fake=lambda picture: cv2.blur(picture, (3, 3)))
    findings = check_folder(hands.root / "images", pattern=hands.pattern)
    assert findings.control.beats_chance and findings.control.cues == ("size in bytes",) and findings.sound


def test_a_matcher_has_controls_on_request(hands):
    """Each person's blob has a shape of its own, and the backgrounds are drawn anew for each picture."""
    dataset = open_dataset(hands.write().root / "images", pattern="{person}/bonafide_{shot}.png")
    protocol = make_verification_protocol(dataset, anatomy="dorsal", split=(0, 100, 0))
    steps = [candy_bio.baselines.WholePicture(), candy_bio.baselines.CosineMatcher()]
    assert candy_bio.verify(protocol, steps, workers=1).controls == ()
    run = candy_bio.verify(protocol, steps, workers=1, controls=True)
    assert list(flagged(run)) == ["outline"] and run.controls[1].eer < 0.1

    for person in range(12):
        for path in (hands.root / "images" / f"p{person}").iterdir():
            cv2.imwrite(str(path), np.maximum(cv2.imread(str(path), 0), 25 + 3 * person))
    assert flagged(candy_bio.verify(protocol, steps, workers=1, controls=True))["background"].is_accident


def test_in_a_closed_set_a_control_is_still_judged_on_other_people(hands):
    [protocol] = pad_protocols(
        hands.write(fake=narrower).root / "protocol", data=hands.root / "images", anatomy="crop"
    )
    rows = pd.concat(protocol.catalogues, ignore_index=True)
    is_first = rows["key"].str.endswith("_0.png")
    closed = replace(protocol, groups={"train": rows[~is_first], "eval": rows[is_first]}, closed_set=True)
    with Engine(1) as engine:
        control = run_controls(closed, engine, ())[0]
    assert control.beats_chance and control.people == 8
