"""Files that users already have must keep opening.

v1/ holds a tiny sample of each format, as release 0.1 wrote it, on simulated or made-up values. Plots and
report.html, which nothing reads, are left out, one `root` is made relative, and the weights are a stand-in.
Never write these again: a new format version gets a folder of its own. A folder's number is that of the
format's version, and a sample may hold other formats, as a run holds its model.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from candy_bio import InputError, hardware, load_model
from candy_bio.database import open_dataset, read_capture
from candy_bio.imaging.veins.enhancement import vein_probability
from candy_bio.protocols import verification_protocols
from candy_bio.reports import load_runs
from candy_bio.rigs import load_rig

V1 = Path(__file__).with_name("v1")
RAMP = np.tile(np.arange(24), (16, 1))
"""The capture's infrared frames are this, plus 100, 200, 300 and 400."""


def test_rig_file():
    rig = load_rig(V1 / "rig.toml")
    left = rig.camera("left")
    assert (left.width, left.full_scale, left.queued_frames, left.exposure) == (24, 1023, 2, 100)
    assert rig.bank("north").direction == pytest.approx((0, 0.6, 0.8))
    assert [step.role for step in rig.steps_for(left)] == ["vein", *["photometric"] * 3]
    assert (rig.controller.on, rig.controller.baud, rig.limits.min_level) == ("ON {channel}\n", 9600, 0.2)


def test_calibration():
    left = hardware.read_calibration(V1 / "calibration.h5", load_rig(V1 / "rig.toml"), simulated=True)["left"]
    assert (left.dark == 4).all()
    assert left.directions["west", 850] == pytest.approx((-0.8, 0, 0.6))
    assert (left.flats["north", 850] == 2).all()


def test_capture():
    capture = read_capture(V1 / "captures/001/right_2_A1.h5")
    assert (capture.person, capture.hand, capture.capture, capture.species) == ("001", "right", 2, "A1")
    assert (capture.simulated, capture.metadata["visit"]) == (True, "3")
    assert capture.rig == load_rig(V1 / "rig.toml")
    np.testing.assert_array_equal(capture.frames["left"][2], RAMP + 300)
    assert capture.frames["colour"][0][0, 0].tolist() == [10, 20, 30]


def test_rig_file_and_capture_of_one_finger():
    rig = load_rig(V1.parent / "v2/rig.toml")
    assert (rig.anatomy, rig.cameras[0].pi_number, rig.banks[0].pins) == ("finger", 1, (17,))
    capture = read_capture(V1.parent / "v2/captures/001/left-ring_3.h5")
    assert (capture.rig, capture.finger, capture.steps("main")[0].wavelength) == (rig, "ring", 940)
    np.testing.assert_array_equal(capture.frames["main"][0], np.arange(256).reshape(16, 16))
    assert open_dataset(V1.parent / "v2/captures").anatomy == "finger"


def test_folder_of_captures():
    row = open_dataset(V1 / "captures").catalogue.set_index("key").loc["001/right_2_A1.h5#left/2"]
    assert (row["role"], row["wavelength"], row["visit"]) == ("photometric", 850, 3)
    assert row["light_y"] == pytest.approx(0.8)
    np.testing.assert_allclose(row["source"].load(), (RAMP + 300 - 4) / 2)


def test_template():
    template = hardware.read_template(V1, "ann")
    assert (template.hand, template.simulated) == ("left", True)
    assert template.made_by["matcher__max_shift"] == [8, 20]
    veins, region, (values, number) = template.features
    assert veins.tolist() == [[False, True, False], [True, False, True]]
    assert np.asarray(region).tolist() == values.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (region.mask.sum(), number, template.weights) == (4, 0.5, None)


def test_a_template_of_one_finger():
    template = hardware.read_template(V1.with_name("v3"), "ann")
    assert (template.anatomy, template.finger, template.weights) == ("finger", "ring", {"skin-finder": "00"})
    assert template.features[0].tolist() == [0, 1, 2]


def test_a_template_of_format_2_is_known_to_be_from_the_networks_of_its_release():
    template = hardware.read_template(V1.with_name("v2"), "ann")
    assert (template.hand, set(template.weights)) == ("left", {"hand-finder", "skin-finder", "enhancer"})


def test_verification_run():
    (run,) = load_runs(V1 / "run")
    assert (run.protocol, run.pipeline, run.simulated) == ("P5", "mc", True)
    assert run.result("finger").threshold == pytest.approx(0.12813067)
    assert run.result("hand").threshold == pytest.approx(-0.94007851)
    assert run.scores("dev", "finger")["score"][0] == pytest.approx(0.21056041)
    assert run.job.protocol.subjects == 4


@pytest.mark.parametrize(
    ("folder", "rate", "counts"), [("run", "fmr", (9, 72)), ("pad-run", "apcer", (2, 10))]
)
def test_a_runs_figures_are_those_that_it_printed(cli, folder, rate, counts):
    found = json.loads(cli("metrics", V1 / folder, "--json").stdout)["results"][0]["groups"]["eval"][rate]
    assert (found["errors"], found["trials"]) == counts


def test_a_run_of_the_first_release_says_how_to_get_a_model():
    with pytest.raises(InputError, match=r"has no model.*candy-bio rerun"):
        load_model(V1 / "run")


def test_model():
    """Whole pictures, compared by their cosine."""
    model = load_model(V1.with_name("v2") / "model")
    assert (model.anatomy, model.tuned_on[0].people, model.tuned_on[0].simulated) == (
        "crop",
        ["001", "002"],
        True,
    )
    assert model.thresholds == {"crop": {"threshold=0.5": 0.5}}
    assert model.compare(np.eye(4), np.ones((4, 4)) - np.eye(4)[::-1]) == pytest.approx(4 / np.sqrt(4 * 12))


def test_exported_protocol():
    (protocol,) = verification_protocols([V1 / "protocol"])
    assert (protocol.pipeline, protocol.criteria, protocol.origin.simulated) == ("candy", ("fmr=0.1%",), True)
    dev = protocol.groups["dev"]
    assert dev.references["template_id"].tolist() == ["001_right_1_1", "002_right_1_1"]
    assert (len(dev.probes), len(dev.pairs)) == (24, 48)


def test_dataset_description_and_its_protocol():
    catalogue = open_dataset(V1 / "new-protocol").catalogue
    assert catalogue[["person", "hand", "shot"]].to_numpy().tolist()[:2] == [
        ["001", "left", 1],
        ["001", "left", 2],
    ]
    (protocol,) = verification_protocols([V1 / "new-protocol"])
    probe = protocol.groups["eval"].probes.iloc[0]
    assert (protocol.anatomy, probe["subject_id"], probe["source"].load()[0, 0]) == ("finger", "002_left", 22)


def test_enhancer_weights():
    """A network of one sigmoid, with the input, output and metadata that `train enhancer` writes."""
    image, mask = np.full((16, 24), 0.5, np.float32), RAMP < 12
    np.testing.assert_allclose(vein_probability(image, mask, V1 / "enhancer.onnx"), mask / 2, atol=0.01)


def test_gallery():
    model = load_model(V1.with_name("v2") / "model")
    gallery = model.load_gallery(V1.with_name("v2") / "people.gallery")
    assert gallery.names == ("ann", "nobody", "bob")
    np.testing.assert_allclose(model.compare(gallery, np.array([[0.0, 1]])), [0.8, np.nan, 0])
