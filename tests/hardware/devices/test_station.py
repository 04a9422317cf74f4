import signal
import threading
from collections import deque
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import DeviceError, InputError
from candy_bio.hardware.devices.lights import SerialLights, SteadyLights
from candy_bio.hardware.devices.signals import exiting_cleanly, postponed
from candy_bio.hardware.devices.station import Station, open_rig
from candy_bio.rigs import Controller, load_rig

SMALL = {"width": 32, "height": 16, "queued_frames": 0, "timeout_s": 30}
FRAME = np.ones((16, 32), np.uint16)


class QueueingCamera:
    """Each "frame" is the set of lights that it was exposed under, handed over four reads later."""

    def __init__(self, controller):
        self.controller, self.queue = controller, deque([frozenset()] * 4)

    def read(self):
        self.queue.append(self.controller.lit)
        return self.queue.popleft()


def test_every_frame_was_exposed_under_its_own_light(controller):
    rig = load_rig()
    cameras = {camera.name: QueueingCamera(controller) for camera in rig.cameras}
    frames = Station(rig, cameras, SerialLights(rig, Controller(**controller.settings))).record()
    for camera in rig.cameras:
        steps = rig.steps_for(camera)
        assert frames[camera.name] == [{f"{bank} {step.wavelength}" for bank in step.banks} for step in steps]
    assert not controller.lit


def test_under_steady_light_no_frame_is_from_before_the_recording():
    room = SimpleNamespace(lit="the last person")
    station = Station(load_rig("finger"), {"main": QueueingCamera(room)}, SteadyLights())
    for person in ("ann", "bob"):
        room.lit = person
        assert station.record() == {"main": [person]}


@pytest.fixture
def rig(tmp_path, controller, write_video, write_rig):
    def build(frames=14, camera=(), **settings):
        left = SMALL | {"device": write_video(tmp_path / "left.mkv", [FRAME] * frames)} | dict(camera)
        return load_rig(
            write_rig(tmp_path / "r.toml", {"left": left}, controller=controller.settings | settings)
        )

    return build


def test_a_camera_that_vanishes_leaves_the_lights_off(rig, controller):
    with pytest.raises(DeviceError, match='camera "left"'), open_rig(rig(frames=5)) as station:
        station.record()
    assert "ON ne 950" in controller.lines
    assert not controller.lit


def test_a_camera_that_stalls_leaves_the_lights_off_and_is_not_released(rig, controller, monkeypatch):
    resumed, released = threading.Event(), threading.Event()

    class Stalling:
        isOpened = staticmethod(lambda: True)
        read, release = resumed.wait, released.set

    stalling = rig(camera={"timeout_s": 0.5})
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Stalling)
    with open_rig(stalling) as station:
        with pytest.raises(DeviceError, match=r'"left".*sent no frame within 0\.5 s'):
            station.record()
        with pytest.raises(DeviceError, match="still stalled"):
            station.record()
    assert controller.switched_on.is_set()
    assert not controller.lit
    assert not released.is_set()
    resumed.set()


def test_a_controller_that_falls_silent_is_still_told_to_switch_off(rig, controller):
    controller.answer = lambda line: None if len(controller.lines) > 3 else "OK\n"
    with pytest.raises(DeviceError, match="may still be on"), open_rig(rig(timeout_s=0.3)) as station:
        station.record()
    assert controller.lines[-1] == "OFF"


def test_lights_left_on_by_an_earlier_crash_are_switched_off_at_once(rig, controller):
    controller.lit = frozenset({"ne 850"})
    with open_rig(rig()):
        assert not controller.lit


def test_the_shipped_rig_says_what_to_fill_in():
    with pytest.raises(InputError, match=r'`device` of camera "left".*\[controller\]'), open_rig(load_rig()):
        pass


def test_a_postponed_signal_arrives_after_the_block():
    reached = []
    with pytest.raises(SystemExit) as stopped, exiting_cleanly(), postponed("SIGTERM"):
        signal.raise_signal(signal.SIGTERM)
        reached.append(True)
    assert reached
    assert stopped.value.code == 128 + signal.SIGTERM
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
