"""Cameras that OpenCV's `VideoCapture` reads: devices, GStreamer pipelines and video files."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import DeviceError
from candy_bio.database.readers.images import silence_opencv
from candy_bio.rigs import Camera

V4L2_MANUAL_EXPOSURE = 1
V4L2_MAX_BUFFERS = 10

T = TypeVar("T")


class OpenCVCamera:
    """Delivers frames in the rig file's pixel format, or says what arrived instead."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._busy = False
        self._video = self._in_time(lambda: _open(camera), "did not open")

    def read(self) -> NDArray[Any]:
        delivered, frame = self._in_time(self._video.read, "sent no frame")
        if not delivered:
            raise _fault(self._camera, "sends no more frames; check its cable, or the video's length")
        return conform(frame, self._camera)

    def close(self) -> None:
        if not self._busy:  # releasing would free memory that the stalled call still uses
            self._video.release()

    def _in_time(self, call: Callable[[], T], failure: str) -> T:
        """OpenCV's own timeouts leave out V4L2 and no signal interrupts it, so a thread does the waiting."""
        if self._busy:
            raise _fault(self._camera, "is still stalled; open the rig again")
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
            raise _fault(self._camera, problem) from None
        except cv2.error as error:
            raise _fault(self._camera, f"failed: {error.err}") from None


def conform(frame: NDArray[Any], camera: Camera) -> NDArray[Any]:
    """The frame as it is stored: (H, W) uint8 or uint16, or (H, W, 3) RGB."""
    size = (camera.height, camera.width)
    dtype = np.dtype("uint16" if camera.deep else "uint8")
    if camera.deep and frame.ndim == 2 and len(frame) == 1 and frame.nbytes == 2 * size[0] * size[1]:
        frame = frame.view("<u2").reshape(size)  # some OpenCV versions hand over V4L2's buffer as one row
    elif not camera.deep and frame.shape == (*size, 3):
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB if camera.colour else cv2.COLOR_BGR2GRAY)
    shape = (*size, 3) if camera.colour else size
    if frame.shape != shape or frame.dtype != dtype:
        arrived, wanted = ("x".join(map(str, sizes)) for sizes in (frame.shape, shape))
        raise _fault(
            camera,
            f"sent {arrived} {frame.dtype}, but {camera.pixel_format} is {wanted} {dtype}; "
            "set width, height and pixel_format to what it offers",
        )
    if frame.max() > camera.full_scale:
        raise _fault(camera, f"sent the value {frame.max()}, too large for bit_depth = {camera.bit_depth}")
    return frame


def _open(camera: Camera) -> cv2.VideoCapture:
    numbered = camera.device.isdecimal()
    if numbered and sys.platform != "linux":
        return _configure(_connect(camera, int(camera.device), cv2.CAP_ANY), camera, v4l2=False)
    path = Path(f"/dev/video{int(camera.device)}" if numbered else camera.device)
    if "!" in camera.device and not path.is_file():
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise _fault(
                camera, "needs GStreamer, which this OpenCV lacks; use a V4L2 device or another build"
            )
        return _connect(camera, camera.device, cv2.CAP_GSTREAMER)
    if not path.exists():
        raise _fault(camera, "does not exist; check its cable and the rig file")
    if path.is_char_device():
        return _configure(_connect(camera, str(path), cv2.CAP_V4L2), camera, v4l2=True)
    # An absolute path keeps FFmpeg from reading the name as a protocol.
    return _connect(
        camera, str(path.resolve()), cv2.CAP_FFMPEG, cv2.CAP_PROP_CONVERT_RGB, int(not camera.deep)
    )


def _connect(camera: Camera, source: str | int, backend: int, *parameters: int) -> cv2.VideoCapture:
    silence_opencv()
    video = cv2.VideoCapture(source, backend, parameters)
    if not video.isOpened():
        raise _fault(camera, "cannot be opened; is it a camera or video that you may read, and not in use?")
    return video


def _configure(video: cv2.VideoCapture, camera: Camera, *, v4l2: bool) -> cv2.VideoCapture:
    settings = _settings(camera, v4l2)
    try:
        for name, value in settings.items():
            # Sensors that only have manual exposure lack that control.
            if not video.set(getattr(cv2, f"CAP_PROP_{name}"), value) and name != "AUTO_EXPOSURE":
                raise _refusal(camera, f"refused {name} = {_shown(name, value)}", v4l2)
        # Success is also reported when a driver clamps a value, or OpenCV falls back to another format.
        for name in filter(settings.__contains__, ("FOURCC", "EXPOSURE", "GAIN")):
            taken = video.get(getattr(cv2, f"CAP_PROP_{name}"))
            if abs(taken - settings[name]) > 0.5 and (v4l2 or name != "FOURCC"):  # controls are whole numbers
                wanted = _shown(name, settings[name])
                raise _refusal(camera, f"took {name} = {_shown(name, taken)} in place of {wanted}", v4l2)
    except DeviceError:
        video.release()
        raise
    return video


def _settings(camera: Camera, v4l2: bool) -> dict[str, float]:
    """OpenCV's properties, in the order to set them: the format decides which sizes there are."""
    settings: dict[str, float] = {}
    if camera.deep or (v4l2 and not camera.colour):  # left alone, OpenCV prefers YUYV and MJPG to GREY
        settings["FOURCC"] = cv2.VideoWriter.fourcc(*camera.pixel_format.ljust(4))
    if camera.deep:  # by default OpenCV turns every format into 8-bit BGR
        settings["CONVERT_RGB"] = 0
    settings |= {"FRAME_WIDTH": camera.width, "FRAME_HEIGHT": camera.height}
    if v4l2:
        # One stale frame is on the sensor, and the others are in the driver's buffers.
        settings["BUFFERSIZE"] = min(max(camera.queued_frames - 1, 1), V4L2_MAX_BUFFERS)
    if camera.exposure is not None:
        settings |= {"AUTO_EXPOSURE": V4L2_MANUAL_EXPOSURE if v4l2 else 0, "EXPOSURE": camera.exposure}
    if camera.gain is not None:
        settings["GAIN"] = camera.gain
    return settings


def _shown(name: str, value: float) -> str:
    if name == "FOURCC":
        return (int(value) % 2**32).to_bytes(4, "little").decode("latin-1").strip()
    return f"{value:g}"


def _refusal(camera: Camera, problem: str, v4l2: bool) -> DeviceError:
    hint = ", as `v4l2-ctl --all --list-formats-ext` shows it" if v4l2 else ""
    return _fault(camera, f"{problem}; give the rig file what the camera offers{hint}")


def _fault(camera: Camera, problem: str) -> DeviceError:
    return DeviceError(f'camera "{camera.name}" ({camera.device}) {problem}')
