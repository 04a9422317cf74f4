"""Lights on gpiozero's mock pins."""

import signal

import numpy as np
import pytest

from candy_bio.core.errors import DeviceError
from candy_bio.hardware import Station, open_rig
from candy_bio.hardware.devices.lights import PinLights
from candy_bio.rigs import Rig

gpiozero = pytest.importorskip("gpiozero")


@pytest.fixture
def pins(monkeypatch):
    from gpiozero.pins.mock import MockFactory

    with MockFactory() as factory:
        monkeypatch.setattr(gpiozero.Device, "pin_factory", factory)
        yield factory
        factory.reset()


def rig_with(device="", side_pin=22):
    return Rig(
        format_version=2,
        name="box",
        anatomy="finger",
        cameras=[{"name": "main", "device": device, "queued_frames": 0}],
        banks=[
            {"name": "top", "wavelengths": [850, 940], "pins": [17, 27]},
            {"name": "side", "pins": [side_pin], "active_high": False},
        ],
        sequence=[{"role": "vein", "wavelength": 850}, {"role": "vein", "wavelength": 940, "banks": ["top"]}],
    )


def high(pins):
    return {number for number in (17, 27, 22) if pins.pin(number).state}


def test_each_frame_is_taken_with_its_own_pins_lit(pins):
    class Camera:
        def read(self):
            return high(pins)

    lights = PinLights(rig_with())
    assert high(pins) == {22}
    assert Station(rig_with(), {"main": Camera()}, lights).record() == {"main": [{17}, {27, 22}]}
    assert high(pins) == {22}


@pytest.mark.parametrize("ending", [DeviceError, SystemExit, KeyboardInterrupt])
def test_the_lights_go_off_however_it_ends(pins, tmp_path, write_video, ending):
    video = write_video(tmp_path / "v.mkv", [np.zeros((16, 32), np.uint8)])
    with pytest.raises(ending), open_rig(rig_with(video)) as station:
        station.lights.show(station.rig.sequence[0])
        assert high(pins) == {17}
        if ending is SystemExit:
            signal.raise_signal(signal.SIGTERM)
        if ending is KeyboardInterrupt:
            raise KeyboardInterrupt
        station.record()  # the video is one frame short
    assert high(pins) == {22}


def test_a_pin_that_the_board_lacks_is_named_and_frees_the_others(pins):
    with pytest.raises(DeviceError, match='pin 99 of bank "side"'):
        PinLights(rig_with(side_pin=99))
    PinLights(rig_with()).close()
