"""A Raspberry Pi's camera, which current systems reach through libcamera and its picamera2 library."""

import math
from typing import Any

from numpy.typing import NDArray

from candy_bio.hardware.devices.frames import camera_fault, conform
from candy_bio.rigs import Camera

FRAME_MICROSECONDS = 33_333
NOISE_REDUCTION_OFF = 0
TOLERANCE = 0.1
"""The relative error that is allowed. A sensor rounds its exposure to whole lines, and its gain to a step."""


class PiCamera:
    """A camera that delivers 8-bit frames at the rig file's exposure and gain, or raises `DeviceError`."""

    def __init__(self, camera: Camera) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise camera_fault(
                camera,
                f"needs picamera2 ({error}); run `sudo apt install python3-picamera2`, and make "
                "candy-bio's environment with --system-site-packages",
            ) from None
        self._camera = camera
        try:
            self._device = Picamera2(camera.pi_number)
        except (IndexError, RuntimeError):
            problem = "cannot be opened; is it listed by `rpicam-hello --list-cameras`, and not in use?"
            raise camera_fault(camera, problem) from None
        try:
            self._start()
        except RuntimeError as error:
            self._device.close()
            raise camera_fault(camera, f"did not start: {error}") from None

    def read(self) -> NDArray[Any]:
        job = self._device.capture_request(wait=False)
        try:
            request = self._device.wait(job, timeout=self._camera.timeout_s)
        except TimeoutError:
            problem = (
                f"sent no frame within {self._camera.timeout_s:g} s; check its cable, or raise timeout_s"
            )
            raise camera_fault(self._camera, problem) from None
        try:
            frame = request.make_array("main")
            self._require_settings(request.get_metadata())
        finally:
            request.release()
        return conform(frame, self._camera)

    def close(self) -> None:
        self._device.cancel_all_and_flush()  # closing would wait behind a request that never ends
        self._device.close()

    def _start(self) -> None:
        stream: dict[str, Any] = {"format": "RGB888"}  # libcamera's name for pixels in the order B, G, R
        if self._camera.width:
            stream["size"] = (self._camera.width, self._camera.height)
        configuration = self._device.create_video_configuration(main=stream, controls=self._controls())
        self._device.configure(configuration)
        self._device.start()

    def _controls(self) -> dict[str, Any]:
        """Return fixed values for everything that libcamera would otherwise adjust from frame to frame."""
        exposure = round(self._camera.exposure or 0)
        frame_time = max(FRAME_MICROSECONDS, exposure + 1000)  # an exposure cannot outlast its frame
        controls = {
            "ExposureTime": exposure,
            "AnalogueGain": self._camera.gain,
            "FrameDurationLimits": (frame_time, frame_time),
            "AwbEnable": False,
            "ColourGains": (1.0, 1.0),
            "NoiseReductionMode": NOISE_REDUCTION_OFF,
        }
        offered = self._device.camera_controls  # a monochrome sensor has no white balance
        return {name: value for name, value in controls.items() if name in offered}

    def _require_settings(self, metadata: dict[str, Any]) -> None:
        """Refuse a frame that was taken at another exposure or gain than the rig file's.

        libcamera silently clamps a value that is out of range, and only the frame's metadata shows that.
        """
        settings = {"ExposureTime": self._camera.exposure, "AnalogueGain": self._camera.gain}
        for name, wanted in settings.items():
            taken = metadata.get(name, math.nan)
            if not math.isclose(taken, wanted or 0, rel_tol=TOLERANCE):
                problem = (
                    f"took {name} = {taken:g} in place of {wanted:g}; give a value in the sensor's range"
                )
                raise camera_fault(self._camera, problem)
