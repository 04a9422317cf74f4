"""The smallest rig: one camera under steady light, here a video of simulated fingers."""

import io
import os
import sys

import cv2
import numpy as np
import pytest

from candy_bio.database import open_dataset, read_capture
from candy_bio.hardware import Presentation, SimulatedStation, preview
from candy_bio.rigs import load_rig
from candy_bio.simulation.varied.shots import Shot

ONE = ("--hand", "right", "--count", 1)


@pytest.fixture(scope="module")
def fingers():
    return [Shot("finger", 1, number=number, sensor=2).load()[:310, :204].copy() for number in range(4)]


def qualities(folder):
    return [read_capture(path).metadata["quality"].split(" (")[0] for path in sorted(folder.glob("*/*.h5"))]


def test_each_frame_of_a_video_is_one_capture(cli, small_rig, fingers, tmp_path):
    which = ("--hand", "left", "--finger", "index", "--finger", "Ring", "--count", 2)
    result = cli("capture", "data", "ann", *which, *small_rig(fingers), "--no-prompt")
    assert result.returncode == 0, result.stderr
    assert "every command reads from its first frame" in result.stderr
    assert result.stdout.split()[-1] == "data/ann/left-ring_2.h5"
    dataset = open_dataset(tmp_path / "data")
    assert dataset.anatomy == "finger"
    assert dataset.catalogue["finger"].tolist() == ["index", "index", "ring", "ring"]
    assert np.array_equal([source.load() for source in dataset.catalogue["source"]], fingers)


@pytest.mark.parametrize("species", [(), ("--species", "print")])
def test_both_classes_are_retaken_when_overexposed(cli, small_rig, fingers, tmp_path, species):
    rig = small_rig([cv2.multiply(fingers[0], 5), fingers[1]])
    stored = cli("capture", "data", "ann", *ONE, *rig, *species, "--no-prompt").stdout.strip()
    assert np.array_equal(read_capture(tmp_path / stored).frames["main"], [fingers[1]])


def test_a_crude_attack_is_kept_with_its_problem(cli, small_rig, fingers, tmp_path):
    options = ("ann", *ONE, *small_rig([cv2.multiply(fingers[0], 5)] * 3), "--no-prompt")
    assert cli("capture", "data", *options).returncode == 1
    assert "Kept, with" in cli("capture", "data", *options, "--species", "print").stderr
    assert qualities(tmp_path / "data") == ["overexposed"]


def test_an_attack_is_not_kept_if_it_is_skipped_or_absent(cli, small_rig, fingers, tmp_path, monkeypatch):
    attack = ("capture", "data", "ann", *ONE, "--species", "print")
    assert cli(*attack, *small_rig([0 * fingers[0]] * 3), "--no-prompt").returncode == 1
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ns\n"))
    assert "Skipped" in cli(*attack, *small_rig([cv2.multiply(fingers[0], 5)])).stderr
    assert qualities(tmp_path / "data") == []


@pytest.mark.parametrize("anatomy", ["finger", "dorsal", "palm"])
def test_each_starting_point_is_simulated_with_its_attacks(cli, tmp_path, anatomy):
    for species in ((), ("--species", "laser")):
        result = cli("capture", "data", "001", *ONE, "--rig", anatomy, "--simulate", *species)
        assert result.returncode == 0, result.stderr
    dataset = open_dataset(tmp_path / "data")
    assert (dataset.anatomy, dataset.origin.simulated) == (anatomy, True)
    assert sorted(dataset.catalogue["species"]) == ["", "laser"]


def test_a_folder_takes_one_anatomy(cli, tmp_path):
    cli("capture", "data", "001", *ONE, "--rig", "finger", "--simulate")
    assert "anatomy finger" in cli("capture", "data", "002", *ONE, "--rig", "dorsal", "--simulate").stderr
    cli("capture", "data/more", "002", *ONE, "--rig", "dorsal", "--simulate")
    assert "keep each anatomy in its own folder" in cli("database", "check", "data").stdout


@pytest.fixture
def no_screen():
    import matplotlib

    matplotlib.use("agg")


def has(picture, colour):
    return (picture == colour).all(axis=-1).any()


def test_the_preview_shows_region_and_clipping(fingers, tmp_path, no_screen):
    shown = preview.Preview(SimulatedStation(load_rig("finger")), tmp_path / "now.png")
    drawn = []
    for frame in (fingers[0], cv2.multiply(fingers[0], 5)):
        shown.show({"main": [frame]})
        drawn.append(cv2.imread(str(shown.file))[: preview.PANEL_HEIGHT, :, ::-1])
    shown.close()
    assert [has(picture, preview.GREEN) for picture in drawn] == [True, False]
    assert has(drawn[1], preview.RED)
    assert [path.name for path in tmp_path.iterdir()] == ["now.png"]


def test_the_preview_runs_until_enter_is_pressed(cli, small_rig, fingers, tmp_path, monkeypatch, no_screen):
    keys, keyboard = os.pipe()
    shown, show = [], preview.Preview.show

    def show_and_press_enter(self, frames, steps=None):
        show(self, frames, steps)
        shown.append(steps)
        if len(shown) == 3:
            os.write(keyboard, b"\n")

    monkeypatch.setattr(preview.Preview, "show", show_and_press_enter)
    with open(keys) as stdin, open(keyboard, "w"):  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        result = cli("capture", "data", "ann", *ONE, *small_rig(fingers * 5), "--preview")
    assert result.returncode == 0, result.stderr
    assert len(shown) >= 4
    assert shown[-1] is None  # the recording itself
    assert "data/.preview.png" in result.stderr
    assert not open_dataset(tmp_path / "data").unmatched


def test_a_made_up_sensor_takes_the_cameras_size_and_depth(tmp_path, small_rig, fingers):
    _, file = small_rig(fingers, more='width = 320\nheight = 240\npixel_format = "Y10"')
    station = SimulatedStation(load_rig(file))
    station.expect(Presentation("ann"))
    (frame,) = station.record()["main"]
    assert (frame.shape, frame.dtype) == ((240, 320), np.uint16)
    assert 255 < frame.max() <= 1023
