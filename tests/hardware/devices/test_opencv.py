import os
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import DeviceError
from candy_bio.hardware.devices.frames import conform
from candy_bio.hardware.devices.opencv import OpenCVCamera
from candy_bio.rigs import Camera


def camera(device="", pixel_format="Y16", bit_depth=16, **more):
    size = {"name": "left", "width": 32, "height": 16, "focal_px": 100, "timeout_s": 30}
    return Camera(**size | more, device=str(device), pixel_format=pixel_format, bit_depth=bit_depth)


def picture(*values, dtype=np.uint16):
    return np.resize(np.array(values, dtype), (16, 32))


@pytest.mark.parametrize(
    ("pixel_format", "bit_depth", "frame"),
    [
        ("Y10", 10, picture(0, 255, 256, 1023)),
        ("Y16", 16, picture(0, 1, 257, 65535)),
        ("GREY", 8, picture(0, 1, 128, 255, dtype=np.uint8)),
    ],
)
def test_a_video_keeps_every_bit(tmp_path, write_video, pixel_format, bit_depth, frame):
    video = write_video(tmp_path / "möve it!.mkv", [frame])
    read = OpenCVCamera(camera(video, pixel_format, bit_depth)).read()
    assert read.dtype == frame.dtype
    assert np.array_equal(read, frame)


def test_colour_is_stored_as_rgb(tmp_path, write_video):
    blue = np.full((16, 32, 3), (200, 20, 10), np.uint8)
    read = OpenCVCamera(camera(write_video(tmp_path / "c.mkv", [blue]), "BGR", 8)).read()
    assert read[0, 0].tolist() == [10, 20, 200]


def test_a_camera_that_ignores_the_pixel_format_is_named_with_what_arrived():
    with pytest.raises(DeviceError, match=r'"left".* sent 16x32x3 uint8, but Y16 is 16x32 uint16'):
        conform(np.zeros((16, 32, 3), np.uint8), camera())


@pytest.mark.parametrize("shape", [(16, 32), (16, 32, 2), (16, 64), (1, 1000)])
def test_bytes_of_another_format_are_never_taken_for_16_bits(shape):
    with pytest.raises(DeviceError, match="uint8, but Y16"):
        conform(np.zeros(shape, np.uint8), camera())


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_raw_buffer_in_one_row_is_a_frame(dtype):
    frame = picture(0, 255, 256, 1023)
    assert np.array_equal(conform(frame.view(dtype).reshape(1, -1), camera()), frame)


def test_values_beyond_the_bit_depth_are_refused():
    with pytest.raises(DeviceError, match="value 1024, too large for bit_depth = 10"):
        conform(picture(0, 1024), camera(bit_depth=10))


def test_a_video_of_another_size_or_depth_is_refused(tmp_path, write_video):
    video = write_video(tmp_path / "v.mkv", [picture(1, 2, dtype=np.uint8)])
    with pytest.raises(DeviceError, match="sent 16x32 uint8, but Y16 is 16x32 uint16"):
        OpenCVCamera(camera(video)).read()
    with pytest.raises(DeviceError, match="but GREY is 16x64 uint8"):
        OpenCVCamera(camera(video, "GREY", 8, width=64)).read()


def test_a_deep_video_is_not_cut_to_8_bits_for_want_of_a_format(tmp_path, write_video):
    video = write_video(tmp_path / "v.mkv", [picture(1, 1023)])
    with pytest.raises(DeviceError, match="has 16 bits"):
        OpenCVCamera(Camera(name="main", device=video))


def test_a_camera_that_runs_dry_is_named(tmp_path, write_video):
    source = OpenCVCamera(camera(write_video(tmp_path / "v.mkv", [picture(1)])))
    source.read()
    with pytest.raises(DeviceError, match=r'"left" \(.*v.mkv\) sends no more frames'):
        source.read()


def test_missing_and_unreadable_devices_are_named(tmp_path):
    with pytest.raises(DeviceError, match=r"video9\) does not exist"):
        OpenCVCamera(camera(tmp_path / "video9"))
    (tmp_path / "v.mkv").write_text("not a video")
    with pytest.raises(DeviceError, match="cannot be opened"):
        OpenCVCamera(camera(tmp_path / "v.mkv"))


def test_a_pipeline_says_when_the_build_lacks_gstreamer(monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda backend: False)
    with pytest.raises(DeviceError, match="needs GStreamer"):
        OpenCVCamera(camera("videotestsrc ! appsink"))


class Driver:
    """A V4L2 device as `VideoCapture` shows it."""

    def __init__(self, monkeypatch, refuses=(), takes=None):
        self.settings, self.refuses, self.takes, self.released = {}, refuses, takes or {}, False
        monkeypatch.setattr(cv2, "VideoCapture", self.open)

    def open(self, device, backend, parameters):
        self.device, self.backend = device, backend
        return self

    def isOpened(self):
        return True

    def set(self, key, value):
        self.settings[key] = value
        return key not in self.refuses

    def get(self, key):
        return float((self.settings | self.takes)[key])

    def release(self):
        self.released = True


def test_a_v4l2_device_is_asked_for_raw_frames_and_fixed_exposure(monkeypatch, controller):
    driver = Driver(monkeypatch, refuses=[cv2.CAP_PROP_AUTO_EXPOSURE])
    OpenCVCamera(camera(controller.port, "Y10", 10, exposure=80, gain=2, queued_frames=3))
    assert driver.backend == cv2.CAP_V4L2
    assert driver.settings == {
        cv2.CAP_PROP_FRAME_WIDTH: 32,
        cv2.CAP_PROP_FRAME_HEIGHT: 16,
        cv2.CAP_PROP_FOURCC: int.from_bytes(b"Y10 ", "little"),
        cv2.CAP_PROP_CONVERT_RGB: 0,
        cv2.CAP_PROP_BUFFERSIZE: 2,
        cv2.CAP_PROP_AUTO_EXPOSURE: 1,
        cv2.CAP_PROP_EXPOSURE: 80,
        cv2.CAP_PROP_GAIN: 2,
    }


def test_a_v4l2_device_always_has_stale_frames_to_drop(controller):
    with pytest.raises(DeviceError, match="set queued_frames to 2 or more"):
        OpenCVCamera(camera(controller.port, queued_frames=1))


def test_a_refused_format_is_an_error_and_frees_the_device(monkeypatch, controller):
    driver = Driver(monkeypatch, refuses=[cv2.CAP_PROP_FOURCC])
    with pytest.raises(DeviceError, match="refused FOURCC = Y16"):
        OpenCVCamera(camera(controller.port))
    assert driver.released


@pytest.mark.parametrize("pixel_format", ["GREY", "YUYV", "MJPG"])
def test_an_eight_bit_format_is_asked_for_too(monkeypatch, controller, pixel_format):
    driver = Driver(monkeypatch)
    OpenCVCamera(camera(controller.port, pixel_format, 8))
    assert driver.settings[cv2.CAP_PROP_FOURCC] == int.from_bytes(pixel_format.encode(), "little")


@pytest.mark.parametrize(
    ("takes", "message"),
    [
        ({cv2.CAP_PROP_FOURCC: int.from_bytes(b"MJPG", "little")}, "took FOURCC = MJPG in place of GREY"),
        ({cv2.CAP_PROP_EXPOSURE: 5000}, "took EXPOSURE = 5000 in place of 8000"),
        ({cv2.CAP_PROP_GAIN: 16}, "took GAIN = 16 in place of 2 .*gain_automatic=0"),
        ({cv2.CAP_PROP_FRAME_WIDTH: 320}, "took FRAME_WIDTH = 320 in place of 32"),
    ],
)
def test_a_setting_that_the_driver_changes_without_a_word_is_an_error(
    monkeypatch, controller, takes, message
):
    driver = Driver(monkeypatch, takes=takes)
    with pytest.raises(DeviceError, match=message):
        OpenCVCamera(camera(controller.port, "GREY", 8, exposure=8000, gain=2))
    assert driver.released


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_a_number_is_opencvs_own_where_there_is_no_v4l2(monkeypatch, system):
    driver = Driver(monkeypatch, refuses=[cv2.CAP_PROP_BUFFERSIZE, cv2.CAP_PROP_FOURCC])
    monkeypatch.setattr("candy_bio.hardware.devices.opencv.sys", SimpleNamespace(platform=system))
    OpenCVCamera(camera(1, "GREY", 8, exposure=-6))
    assert (driver.device, driver.backend, driver.settings[cv2.CAP_PROP_EXPOSURE]) == (1, cv2.CAP_ANY, -6)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_source_that_never_opens_times_out(tmp_path):
    os.mkfifo(pipe := tmp_path / "silent.mkv")
    with pytest.raises(DeviceError, match=r"did not open within 0\.2 s"):
        OpenCVCamera(camera(pipe, timeout_s=0.2))
    pipe.open("wb").close()  # lets the waiting thread end
