"""What `multicue` measures: how a presentation's shape and material answer the sensor's lights.

Every cue is a ratio or an angle, so none depends on exposure or bit depth. Cues that span decades are
logarithms, which brings those of real hands close to a normal distribution.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.intensity import without_lone_glints
from candy_bio.imaging.photometric.surface import reconstruct, require_frames
from candy_bio.imaging.specks import white_level

MATERIAL_CUES = (
    *("tilt_across", "tilt_along", "relief", "convexity"),
    *("ratio_950_850", "ratio_spread", "contrast_950_850"),
    *("texture_fine", "texture_vein", "texture_finger", "sharpness"),
    *("residual", "highlights"),
)
"""In the order that `material_cues` gives them. The last two need more than three lights."""
WAVELENGTHS = (850, 950)
WORKING_PIXELS = 320 * 240
FINE, VEIN, FINGER = 1.0, 3.0, 9.0
"""Gaussian scales in working pixels: a pen's edge, a vein's width, and a finger's."""
FACING = 0.85
"""The least z of a normal that faces the camera: 32 degrees."""
TINY = 1e-8

Plane = NDArray[Any]


def material_cues(frames: LitFrames) -> dict[str, float]:
    """Measure the `MATERIAL_CUES` of one presentation.

    Raises `AcquisitionError` if a frame is missing or blank, or if no hand is found.
    """
    surface = reconstruct(frames)
    near, far = _bands(frames)
    images = without_lone_glints(frames).images
    factor = max(1, round(np.sqrt(surface.albedo.size / WORKING_PIXELS)))
    left, top, width, height = cv2.boundingRect(surface.region.view(np.uint8))
    box = np.s_[top : top + height, left : left + width]

    def shrunk(image: NDArray[Any]) -> Plane:
        """Cut a picture to the hand's box, and reduce it to the working resolution."""
        part = np.asarray(image[box], np.float32)
        rows, columns = max(1, height // factor), max(1, width // factor)
        return cv2.resize(
            part[: rows * factor, : columns * factor], (columns, rows), interpolation=cv2.INTER_AREA
        )

    x, y, z = map(shrunk, np.moveaxis(surface.normals, 2, 0))
    # Closing takes in the dark lines that cross the hand. The gaps between fingers are dark lines too,
    # so material is judged only where the surface faces the camera.
    hand = cv2.morphologyEx(
        (shrunk(surface.region) > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)
    )
    hand = _inner(hand, otherwise=np.ones_like(hand))
    whole = _Area(hand)
    front = _Area(_inner(hand * (z > FACING), otherwise=hand))
    return {
        **_shape(x, y, whole),
        **_spectrum(shrunk(near), shrunk(far), front),
        **_texture(shrunk(surface.albedo), front),
        "sharpness": _sharpness(surface.albedo[box], front, factor),
        **_reflection(np.array([shrunk(image) for image in images]), frames.lights, whole),
    }


class _Area:
    """A mask, within which a plane's values and local means are taken."""

    def __init__(self, mask: Plane) -> None:
        self.mask = mask.astype(np.float32)
        self.pixels = np.flatnonzero(mask.view(bool))
        self._cover = {scale: self.values(_blur(self.mask, scale)) for scale in (FINE, VEIN, FINGER)}

    def values(self, plane: Plane) -> Plane:
        """Return a plane's values inside the mask, as a vector."""
        return plane.take(self.pixels)

    def smooth(self, plane: Plane, scale: float) -> Plane:
        """Return the Gaussian local mean at each pixel of the mask, ignoring every pixel outside it."""
        return self.values(_blur(plane * self.mask, scale)) / self._cover[scale]


def _shape(x: Plane, y: Plane, area: _Area) -> dict[str, float]:
    """Measure the shape from the normals' x and y. Fingers are convex tubes, and a sheet is nearly flat."""
    tilts, local = (np.array([area.smooth(x, scale), area.smooth(y, scale)]) for scale in (FINE, FINGER))
    least, most = np.linalg.eigvalsh(np.cov(tilts, bias=True))
    divergence = cv2.Sobel(x, -1, 1, 0, scale=1 / 8) - cv2.Sobel(y, -1, 0, 1, scale=1 / 8)
    return {
        "tilt_across": _log(most) / 2,
        "tilt_along": _log(least) / 2,
        "relief": _log(np.linalg.norm(tilts - local, axis=0).mean()),
        "convexity": _quantiles(area.values(divergence), 0.5)[0],
    }


def _spectrum(near: Plane, far: Plane, area: _Area) -> dict[str, float]:
    """Compare the frame at 950 nm (`far`) with the frame at 850 nm (`near`).

    Water darkens tissue at 950 nm, and the contrast of blood changes too. Paper, latex, toner and ink change
    less.
    """
    near, far = _log_plane(near), _log_plane(far)
    near_level, far_level = area.smooth(near, FINE), area.smooth(far, FINE)
    near_detail = near_level - area.smooth(near, FINGER)
    far_detail = far_level - area.smooth(far, FINGER)
    low, middle, high = _quantiles(far_level - near_level, 0.1, 0.5, 0.9)
    return {
        "ratio_950_850": middle,
        "ratio_spread": _log(high - low),
        "contrast_950_850": float(near_detail @ far_detail / (near_detail @ near_detail + TINY)),
    }


def _texture(albedo: Plane, area: _Area) -> dict[str, float]:
    """Measure the albedo's contrast at three scales.

    Veins lie under scattering tissue, so they are faint. Toner and marker are darker, and inkjet ink is
    fainter.
    """
    albedo = _log_plane(albedo)
    fine, vein, finger = (area.smooth(albedo, scale) for scale in (FINE, VEIN, FINGER))
    details = {"fine": area.values(albedo) - fine, "vein": fine - vein, "finger": vein - finger}
    return {
        f"texture_{name}": _log(np.ptp(_quantiles(detail, 0.02, 0.98))) for name, detail in details.items()
    }


def _sharpness(albedo: Plane, area: _Area, factor: int) -> float:
    """Measure how much a slight blur flattens the albedo's strongest edges, at full resolution.

    It hardly flattens real veins, which tissue has blurred already. `area` is `factor` times smaller than the
    albedo.
    """
    rows, columns = np.divmod(area.pixels, area.mask.shape[1])
    pixels = (rows * albedo.shape[1] + columns) * factor
    sharp = _log_plane(albedo)
    crisp, soft = (
        np.array([cv2.Sobel(plane, -1, 1, 0).take(pixels), cv2.Sobel(plane, -1, 0, 1).take(pixels)])
        for plane in (sharp, _blur(sharp, 0.7 * factor))
    )
    strength = (soft * soft).sum(axis=0)
    edges = strength >= _quantiles(strength, 0.9)[0]
    ratios = (crisp * soft).sum(axis=0)[edges] / (strength[edges] + TINY)
    return _log(_quantiles(ratios, 0.65)[0])


def _reflection(images: Plane, lights: NDArray[Any], area: _Area) -> dict[str, float]:
    """Measure the light that a matte surface cannot explain.

    Its median rises with sheen or translucence, and its highest values rise with gloss.
    """
    if len(lights) == 3:
        return {}  # three readings always fit
    # A matte surface's readings lie in the span of the lights' x, y and z. These vectors span the rest.
    complement = np.linalg.svd(lights)[0][:, 3:].T.astype(np.float32)
    unexplained = np.tensordot(complement, images, 1)
    residual = np.linalg.norm([area.smooth(plane, FINE) for plane in unexplained], axis=0)
    brightness = area.smooth(np.abs(images).sum(axis=0), FINE)
    typical, highlights = _quantiles(residual / (brightness + TINY * brightness.max()), 0.5, 0.98)
    return {"residual": _log(typical), "highlights": _log(highlights)}


def _bands(frames: LitFrames) -> list[NDArray[Any]]:
    """Return the frames at 850 and 950 nm, or raise `AcquisitionError` if one is missing or blank."""
    for wavelength in WAVELENGTHS:
        if np.shape(frames.bands.get(wavelength, ())) != np.shape(frames.images)[1:]:
            raise AcquisitionError(f"missing {wavelength} nm frame")
    bands = [frames.bands[wavelength] for wavelength in WAVELENGTHS]
    require_frames(bands)
    return bands


def _inner(mask: Plane, otherwise: Plane) -> Plane:
    """Return a mask without its rim, or `otherwise` if nothing would be left."""
    inner = cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0)
    return inner if inner.any() else otherwise


def _blur(plane: Plane, scale: float) -> Plane:
    size = 2 * round(2 * scale) + 1
    return cv2.GaussianBlur(plane, (size, size), scale)


def _quantiles(values: NDArray[Any], *shares: float) -> list[float]:
    """Return the values at these shares of the sorted order, without interpolating."""
    return np.sort(values)[(np.array(shares) * len(values)).astype(int)].tolist()


def _log_plane(plane: Plane) -> Plane:
    """Return the logarithm of a plane, whose darkest values are first raised to 1% of its white."""
    floor = max(0.01 * white_level(plane, float(plane.max())), float(np.finfo(np.float32).tiny))
    return np.log(np.maximum(plane, floor))


def _log(value: float) -> float:
    return float(np.log(max(value, 0) + TINY))
