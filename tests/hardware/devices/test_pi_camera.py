"""The Raspberry Pi's camera, against a stand-in for picamera2 that follows its documentation."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from candy_bio.core.errors import DeviceError
from candy_bio.hardware import open_rig
from candy_bio.rigs import Rig


class Picamera2:
    """One monochrome camera, whose gain stops at 8 and whose exposure is whole lines within a frame."""

    camera_controls = dict.fromkeys(["ExposureTime", "AnalogueGain", "FrameDurationLimits"])

    def __init__(self):
        self.held, self.stalled, self.calls = 0, False, []

    def open(self, number):
        return [self][number]

    def create_video_configuration(self, main, controls):
        return {"main": {"size": (1280, 720)} | main, "controls": controls}

    def configure(self, configuration):
        self.main, self.controls = configuration["main"], configuration["controls"]
        if not self.controls.keys() <= self.camera_controls.keys():
            raise RuntimeError("Control is not advertised by libcamera")

    def capture_request(self, wait):
        assert "start" in self.calls
        return "job"

    def wait(self, job, timeout):
        if self.stalled:
            raise TimeoutError
        self.held += 1
        return self

    def make_array(self, stream):
        blue = {"RGB888": (200, 0, 0), "BGR888": (0, 0, 200)}[self.main["format"]]
        return np.full((*self.main["size"][::-1], 3), blue, np.uint8)

    def get_metadata(self):
        exposure = min(self.controls["ExposureTime"], self.controls["FrameDurationLimits"][1])
        return {"ExposureTime": exposure // 19 * 19, "AnalogueGain": min(self.controls["AnalogueGain"], 8)}

    def release(self):
        self.held -= 1

    def start(self):
        self.calls.append("start")

    def cancel_all_and_flush(self):
        self.calls.append("cancel")

    def close(self):
        self.calls.append("close")


@pytest.fixture
def library(monkeypatch):
    device = Picamera2()
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=device.open))
    return device


def recorded(**keys):
    camera = {"name": "main", "device": "picamera2", "exposure": 50_000, "gain": 2} | keys
    with open_rig(Rig(format_version=2, name="pi", anatomy="finger", cameras=[camera])) as station:
        return station.record()["main"][0]


def test_a_frame_is_grey_at_the_rigs_size_and_settings(library):
    frame = recorded(width=64, height=48)
    assert (frame.shape, frame[0, 0]) == ((48, 64), round(0.114 * 200))
    assert (library.controls["ExposureTime"], library.controls["AnalogueGain"]) == (50_000, 2)
    assert (library.held, library.calls[-1]) == (0, "close")


def test_a_clamped_gain_is_an_error(library):
    with pytest.raises(DeviceError, match="took AnalogueGain = 8 in place of 16"):
        recorded(gain=16)
    assert library.held == 0


def test_a_stalled_request_is_cancelled_before_closing(library):
    library.stalled = True
    with pytest.raises(DeviceError, match="sent no frame within 5 s"):
        recorded()
    assert library.calls == ["start", "cancel", "close"]


def test_a_missing_camera_or_library_is_named(library, monkeypatch):
    with pytest.raises(DeviceError, match=r"picamera2:1\) cannot be opened"):
        recorded(device="picamera2:1")
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(DeviceError, match="apt install python3-picamera2"):
        recorded()
