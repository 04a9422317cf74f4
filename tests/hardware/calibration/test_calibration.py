import cv2
import h5py
import numpy as np
import pytest

from candy_bio import hardware
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import read_capture
from candy_bio.imaging.photometric.stereo import photometric_stereo
from candy_bio.rigs import load_rig

SWEET = load_rig()
NOMINAL = SWEET.model_copy(update={"cameras": SWEET.cameras[:1], "sequence": SWEET.sequence[:10]})
SKEWED = np.array([[0.6, 0.2, 0.7746], [-0.3, 0.6, 0.7416], [-0.5, -0.3, 0.8124], [0.2, -0.6, 0.7746]])
POWER = {"ne": 1, "nw": 0.6, "sw": 0.9, "se": 0.75}


class Misbuilt(hardware.SimulatedStation):
    """Its banks are not where the rig file says, they differ in power, and its sensor has an offset."""

    def __init__(self):
        banks = [
            b.model_copy(update={"direction": tuple(d)}) for b, d in zip(SWEET.banks, SKEWED, strict=True)
        ]
        self.truth = hardware.SimulatedStation(NOMINAL.model_copy(update={"banks": tuple(banks)}))
        super().__init__(NOMINAL)

    def expect(self, subject):
        self.truth.expect(subject)

    def record(self, steps=None):
        steps = steps or NOMINAL.sequence
        gains = [POWER[step.banks[0]] if step and step.role == "photometric" else 1 for step in steps]
        frames = self.truth.record(steps)["left"]
        return {"left": [np.uint16(0.9 * g * frame + 60) for g, frame in zip(gains, frames, strict=True)]}


@pytest.fixture(scope="module")
def station():
    misbuilt = Misbuilt()
    misbuilt.calibration = hardware.calibrate(misbuilt)
    return misbuilt


def test_calibration_finds_the_real_directions_and_offset(station):
    measured = station.calibration["left"]
    cosines = np.sum(np.array(list(measured.directions.values())) * SKEWED, axis=1)
    assert np.degrees(np.arccos(cosines.clip(0, 1))).max() < 2
    assert 60 <= measured.dark.mean() < 66


def test_photometric_stereo_is_better_for_it(station):
    from candy_bio.simulation import Presentation

    truth = Presentation(1, rig=station.truth.rig).truth(NOMINAL.cameras[0])
    facing = truth.normals[..., 2] > 0.8
    capture = hardware.take_capture(station, hardware.Presentation("001"))

    def error(capture):
        frames = capture.lit_frames("left")
        normals, _ = photometric_stereo(frames.images, frames.lights)
        return np.degrees(np.arccos(np.sum(normals * truth.normals, axis=2)[facing].clip(-1, 1))).mean()

    uncalibrated = type(capture)(**vars(capture) | {"calibration": {}})
    assert error(capture) < 0.5 * error(uncalibrated)


def test_a_clipped_reading_stays_at_full_scale(station):
    frame = np.full((480, 640), 300, np.uint16)
    frame[::50, ::50] = 1023
    corrected = station.calibration["left"].correct(frame, NOMINAL.sequence[7])
    assert np.array_equal(corrected == corrected.max(), frame == 1023)


@pytest.mark.parametrize(
    ("target", "spoil", "problem"),
    [
        ("nothing", lambda frames: [frame + 400 for frame in frames], "with the lights off"),
        ("card", lambda frames: [frames[0], *frames[:-1]], "lag behind.*queued_frames"),
        ("card", lambda frames: [frames[0]] * len(frames), 'dark under bank "ne"'),
        ("card", lambda frames: [frame * (np.arange(640) > 250) for frame in frames], "fill the view"),
        ("card", lambda frames: [(frame * 3).clip(0, 1023) for frame in frames], "overexposed"),
        ("sphere", lambda frames: [frames[0], frames[1]] * 2, "in one plane"),
    ],
)
def test_a_bad_recording_is_refused_with_its_cause(target, spoil, problem):
    class Spoilt(hardware.SimulatedStation):
        def expect(self, subject):
            self.subject = subject
            super().expect(subject)

        def record(self, steps=None):
            frames = super().record(steps)["left"]
            return {"left": spoil(frames) if self.subject == target else frames}

    with pytest.raises(AcquisitionError, match=f'camera "left".*{problem}'):
        hardware.calibrate(Spoilt(NOMINAL), hardware.Operator(attempts=1))


def test_a_calibration_file_serves_only_its_own_rig(station, tmp_path):
    hardware.write_calibration(path := tmp_path / "c.h5", station)

    def read(simulated=True, **camera):
        rig = NOMINAL.model_copy(update={"cameras": (NOMINAL.cameras[0].model_copy(update=camera),)})
        return hardware.read_calibration(path, rig, simulated=simulated)["left"]

    stored = read(device="another port")
    assert np.array_equal(stored.flats["nw", 850], station.calibration["left"].flats["nw", 850])
    with pytest.raises(InputError, match='gain of camera "left" has changed'):
        read(gain=4)
    with pytest.raises(InputError, match="measured on a simulated rig"):
        read(simulated=False)
    with h5py.File(path, "r+") as file:
        file["calibration/left/flats"][0, 0, 0] = 0
    with pytest.raises(InputError, match="damaged"):
        read()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="format version 2"):
        read()


def test_capture_uses_what_calibrate_saved(cli, tmp_path, write_rig):
    rig = ("--simulate", "--rig", write_rig(tmp_path / "my.toml", {"left": {}}))
    assert "SIMULATED" in cli("calibrate", *rig).stdout
    assert "add --replace" in cli("calibrate", *rig).stderr
    assert "calibrated by" in cli("capture", "data", "001", "--hand", "left", "--count", 1, *rig).stderr
    assert list(read_capture(tmp_path / "data/001/left_1.h5").calibration) == ["left"]


def test_stored_pictures_give_a_direction_each_in_natural_order(cli, tmp_path):
    for name, centre in (("2", (150, 100)), ("10", (100, 50))):
        cv2.imwrite(
            str(tmp_path / f"{name}.png"), cv2.circle(np.zeros((201, 201), np.uint8), centre, 2, 255, -1)
        )
    assert "add mask.png" in cli("calibrate", "--sphere", tmp_path).stderr
    cv2.imwrite(
        str(tmp_path / "mask.png"), cv2.circle(np.zeros((201, 201), np.uint8), (100, 100), 71, 255, -1)
    )
    directions = np.loadtxt(cli("calibrate", "--sphere", tmp_path).stdout.splitlines())
    assert directions == pytest.approx(np.array([[1, 0, 0], [0, 1, 0]]), abs=0.03)
