"""Cameras that OpenCV's `VideoCapture` reads: devices, GStreamer pipelines and video files."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import cv2
from numpy.typing import NDArray

from candy_bio.core.errors import DeviceError
from candy_bio.database.readers.images import silence_opencv
from candy_bio.hardware.devices.frames import camera_fault, conform
from candy_bio.rigs import Camera

V4L2_MANUAL_EXPOSURE = 1
V4L2_MAX_BUFFERS = 10
V4L2_MIN_QUEUED = 2
"""Even with a single buffer, a V4L2 driver delivers this many frames from before a recording."""
READ_BACK = ("FOURCC", "FRAME_WIDTH", "FRAME_HEIGHT", "EXPOSURE", "GAIN")
"""The properties that are read back after they are set."""
FFMPEG_GREY_16 = int.from_bytes(b"Y1\x00\x10", "little")

T = TypeVar("T")


class OpenCVCamera:
    """A camera that delivers frames in the rig file's format, or raises `DeviceError` in good time."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._busy = False
        self._video = self._in_time(lambda: _open(camera), "did not open")

    def read(self) -> NDArray[Any]:
        delivered, frame = self._in_time(self._video.read, "sent no frame")
        if not delivered:
            raise camera_fault(self._camera, "sends no more frames; check its cable, or the video's length")
        return conform(frame, self._camera)

    def close(self) -> None:
        if not self._busy:  # releasing would free memory that the stalled call still uses
            self._video.release()

    def _in_time(self, call: Callable[[], T], failure: str) -> T:
        """Return the result of `call`, or raise `DeviceError` with `failure` if the camera's timeout passes.

        The call runs in a thread, because OpenCV's own timeouts do not cover V4L2, and no signal interrupts
        it.
        """
        if self._busy:
            raise camera_fault(self._camera, "is still stalled; open the rig again")
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                result = call()
            except Exception as error:
                self._busy = False
                outcome.set_exception(error)
            else:
                self._busy = False
                outcome.set_result(result)

        self._busy = True
        threading.Thread(target=work, daemon=True).start()  # an executor would wait for it at exit
        try:
            return outcome.result(self._camera.timeout_s)
        except TimeoutError:
            problem = f"{failure} within {self._camera.timeout_s:g} s; check its cable, or raise timeout_s"
            raise camera_fault(self._camera, problem) from None
        except cv2.error as error:
            raise camera_fault(self._camera, f"failed: {error.err}") from None


def _open(camera: Camera) -> cv2.VideoCapture:
    """Open a camera's `device`, which is a number, a GStreamer pipeline, a V4L2 device or a video file."""
    numbered = camera.device.isdecimal()
    if numbered and sys.platform != "linux":
        return _configure(_connect(camera, int(camera.device), cv2.CAP_ANY), camera, v4l2=False)
    path = Path(f"/dev/video{int(camera.device)}" if numbered else camera.device)
    if "!" in camera.device and not path.is_file():
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise camera_fault(
                camera, "needs GStreamer, which this OpenCV lacks; use a V4L2 device or another build"
            )
        return _connect(camera, camera.device, cv2.CAP_GSTREAMER)
    if not path.exists():
        raise camera_fault(camera, "does not exist; check its cable and the rig file")
    if path.is_char_device():
        if camera.queued_frames < V4L2_MIN_QUEUED:
            problem = (
                f"would give frames from before a recording; set queued_frames to {V4L2_MIN_QUEUED} or more"
            )
            raise camera_fault(camera, problem)
        return _configure(_connect(camera, str(path), cv2.CAP_V4L2), camera, v4l2=True)
    return _open_video(camera, path)


def _open_video(camera: Camera, path: Path) -> cv2.VideoCapture:
    """Open a video file. One of 16 bits is refused unless the rig file asks for all of its bits."""
    absolute = str(path.resolve())  # keeps FFmpeg from reading the name as a protocol
    video = _connect(camera, absolute, cv2.CAP_FFMPEG, cv2.CAP_PROP_CONVERT_RGB, int(not camera.deep))
    if camera.pixel_format == "ANY" and video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == FFMPEG_GREY_16:
        video.release()
        raise camera_fault(camera, 'has 16 bits, of which 8 would be lost; give pixel_format = "Y16"')
    return video


def _connect(camera: Camera, source: str | int, backend: int, *parameters: int) -> cv2.VideoCapture:
    """Open a source with one OpenCV backend. `parameters` alternates between a property and its value."""
    silence_opencv()
    video = cv2.VideoCapture(source, backend, parameters)
    if not video.isOpened():
        raise camera_fault(
            camera, "cannot be opened; is it a camera or video that you may read, and not in use?"
        )
    return video


def _configure(video: cv2.VideoCapture, camera: Camera, *, v4l2: bool) -> cv2.VideoCapture:
    """Apply the rig file's settings to a device, and check that its driver has really taken them."""
    settings = _settings(camera, v4l2)
    try:
        for name, value in settings.items():
            # Sensors that only have manual exposure lack that control.
            if not video.set(getattr(cv2, f"CAP_PROP_{name}"), value) and name != "AUTO_EXPOSURE":
                raise _refusal(camera, f"refused {name} = {_shown(name, value)}", v4l2)
        # Success is also reported when a driver clamps a value, or OpenCV falls back to another format.
        for name in READ_BACK:
            if name not in settings or (name == "FOURCC" and not v4l2):
                continue
            taken = video.get(getattr(cv2, f"CAP_PROP_{name}"))
            if abs(taken - settings[name]) > 0.5:  # controls are whole numbers
                problem = f"took {name} = {_shown(name, taken)} in place of {_shown(name, settings[name])}"
                if name == "GAIN" and v4l2:  # OpenCV cannot reach that control
                    problem += " (if its gain is automatic, first run `v4l2-ctl -c gain_automatic=0`)"
                raise _refusal(camera, problem, v4l2)
    except DeviceError:
        video.release()
        raise
    return video


def _settings(camera: Camera, v4l2: bool) -> dict[str, float]:
    """Return the OpenCV properties to set, in order. The format is first, since it limits the sizes."""
    settings: dict[str, float] = {}
    driver_chooses = camera.pixel_format in ("ANY", "BGR")
    if camera.deep or (v4l2 and not driver_chooses):  # left alone, OpenCV prefers YUYV and MJPG to GREY
        settings["FOURCC"] = cv2.VideoWriter.fourcc(*camera.pixel_format.ljust(4))
    if camera.deep:  # by default OpenCV turns every format into 8-bit BGR
        settings["CONVERT_RGB"] = 0
    if camera.width:
        settings |= {"FRAME_WIDTH": camera.width, "FRAME_HEIGHT": camera.height}
    if v4l2:
        # One stale frame is on the sensor, and the others are in the driver's buffers.
        settings["BUFFERSIZE"] = min(camera.queued_frames - 1, V4L2_MAX_BUFFERS)
    if camera.exposure is not None:
        settings |= {"AUTO_EXPOSURE": V4L2_MANUAL_EXPOSURE if v4l2 else 0, "EXPOSURE": camera.exposure}
    if camera.gain is not None:
        settings["GAIN"] = camera.gain
    return settings


def _shown(name: str, value: float) -> str:
    """Format a property's value for a message. A pixel format is shown as its four letters."""
    if name == "FOURCC":
        return (int(value) % 2**32).to_bytes(4, "little").decode("latin-1").strip()
    return f"{value:g}"


def _refusal(camera: Camera, problem: str, v4l2: bool) -> DeviceError:
    """Make the error for a setting that the camera does not take."""
    hint = ", as `v4l2-ctl --all --list-formats-ext` shows it" if v4l2 else ""
    return camera_fault(camera, f"{problem}; give the rig file what the camera offers{hint}")
