"""What every kind of camera shares: the stored form of its frames, and the wording of its faults."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import DeviceError
from candy_bio.rigs import Camera


def conform(frame: NDArray[Any], camera: Camera) -> NDArray[Any]:
    """Convert a driver's grey or BGR frame to its stored form: (H, W) uint8 or uint16, or (H, W, 3) RGB.

    Raises `DeviceError` if the frame has another size or depth than the rig file states.
    """
    size = (camera.height, camera.width) if camera.width else frame.shape[:2]
    is_one_row = frame.ndim == 2 and len(frame) == 1
    if camera.deep and is_one_row and frame.nbytes == 2 * size[0] * size[1]:
        frame = frame.view("<u2").reshape(size)  # some OpenCV versions hand over V4L2's buffer as one row
    elif not camera.deep and frame.shape == (*size, 3):
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB if camera.colour else cv2.COLOR_BGR2GRAY)

    shape = (*size, 3) if camera.colour else size
    dtype = np.dtype("uint16" if camera.deep else "uint8")
    if frame.shape != shape or frame.dtype != dtype:
        arrived = "x".join(map(str, frame.shape))
        wanted = "x".join(map(str, shape))
        raise camera_fault(
            camera,
            f"sent {arrived} {frame.dtype}, but {camera.pixel_format} is {wanted} {dtype}; "
            "set width, height and pixel_format to what it offers",
        )
    if frame.max() > camera.full_scale:
        raise camera_fault(
            camera, f"sent the value {frame.max()}, too large for bit_depth = {camera.bit_depth}"
        )
    return frame


def camera_fault(camera: Camera, problem: str) -> DeviceError:
    """Make the error for a fault of a camera. `problem` continues a sentence whose subject is the camera."""
    return DeviceError(f'camera "{camera.name}" ({camera.device}) {problem}')
