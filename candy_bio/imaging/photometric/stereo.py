"""Surface normals and albedo from pictures under distant lights (Woodham, 1980).

Directions are x right, y up, z towards the camera. A reading is albedo * (normal . light).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.jit import kernel

SHADOW = 0.1
"""A reading under this share of its pixel's brightest is in shadow."""
CAST_SHADOW = 0.3
"""...unless the other lights predict a little more than it, but under this share: then it is merely dim."""
NOISE_GAIN = 4.0
"""Readings are left out only while that raises the variance of the fit by less than this factor."""
COPLANAR = 0.01
"""Lights lie in one plane when their least singular value is under this share of their greatest."""

# Pixels are fitted a run at a time. A run's sums lie at fixed offsets in one buffer, so the loops vectorise.
_RUN = 256
_XX, _XY, _XZ, _YY, _YZ, _ZZ, _KEPT_X, _KEPT_Y, _KEPT_Z, _ALL_X, _ALL_Y, _ALL_Z = range(0, 12 * _RUN, _RUN)
_DARK_X, _DARK_Y, _DARK_Z, _DARK, _BRIGHTEST, _USABLE, _END = range(12 * _RUN, 19 * _RUN, _RUN)


def photometric_stereo(
    images: ArrayLike, lights: ArrayLike
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Unit normals (H, W, 3) and albedo (H, W) from K images (K, H, W) and their K lights (K, 3).

    Each pixel is fitted by least squares without its shadowed and saturated readings, as long as the rest
    determine a normal. A light's length is its strength, and the albedo is on the scale of the images.
    A pixel that no light reaches has albedo 0 and faces the camera.

    Parameters
    ----------
    images : (K, H, W) array
        One grey picture for each light.
    lights : (K, 3) array
        Directions towards the lights: x right, y up, z to the camera.

    Returns
    -------
    normals : (H, W, 3) array of float32
        Of unit length.
    albedo : (H, W) array of float32
        On the scale of the images.
    """
    directions = checked_lights(lights)
    try:
        stack = np.ascontiguousarray(images, dtype=np.float32)
    except ValueError:
        raise InputError("the images differ in size; give one grey image of one size per light") from None
    if stack.ndim != 3 or len(stack) != len(directions) or not stack.size:
        raise InputError(
            f"images of shape {stack.shape} do not go with {len(directions)} lights; "
            f"give one grey image per light, as ({len(directions)}, height, width)"
        )
    # A sensor clips at one value, so whatever the bit depth, saturated readings are those at the peak.
    peak = stack.max()
    for value in (peak, stack.min()):
        if not np.isfinite(value):
            raise InputError(f"the images hold the value {value}; photometric stereo needs finite readings")
    inverse = np.linalg.pinv(directions).T
    normals = np.empty((*stack.shape[1:], 3), np.float32)
    albedo = np.empty(stack.shape[1:], np.float32)
    variance_limit = np.float32(NOISE_GAIN * np.sum(inverse**2))
    directions, inverse = (np.ascontiguousarray(matrix, np.float32) for matrix in (directions, inverse))
    readings = stack.reshape(len(stack), -1)
    _fit(readings, directions, inverse, peak, variance_limit, normals.ravel(), albedo.ravel())
    return normals, albedo


def checked_lights(lights: ArrayLike) -> NDArray[np.floating]:
    """The lights as a (K, 3) array, if they can determine a normal."""
    directions = np.asarray(lights, dtype=float)
    if directions.ndim != 2 or directions.shape[1] != 3 or not np.isfinite(directions).all():
        raise InputError(f"lights {directions.tolist()} are not directions; give x, y and z for each light")
    spread = np.linalg.svd(directions, compute_uv=False)
    if len(spread) < 3 or spread[2] <= COPLANAR * spread[0]:
        raise InputError(
            f"the lights {directions.round(3).tolist()} lie in one plane, which leaves the normals "
            "undetermined; use three or more lights from different sides, or correct their directions"
        )
    return directions


@kernel
def _fit(
    stack: NDArray[Any],
    lights: NDArray[Any],
    inverse: NDArray[Any],
    peak: np.float32,
    variance_limit: np.float32,
    normals: NDArray[Any],
    albedo: NDArray[Any],
) -> None:
    sums = np.empty(_END, np.float32)
    for start in range(0, len(albedo), _RUN):
        stop = start + _RUN
        sums[:] = 0
        for k in range(len(stack)):
            readings = stack[k, start:stop]
            for p in range(len(readings)):
                sums[_BRIGHTEST + p] = max(sums[_BRIGHTEST + p], readings[p])
        for k in range(len(stack)):
            readings = stack[k, start:stop]
            for p in range(len(readings)):
                lit = readings[p] > np.float32(SHADOW) * sums[_BRIGHTEST + p]
                sums[_USABLE + p] += np.float32(lit & (readings[p] < peak))
        for k in range(len(stack)):
            _add_light(stack[k, start:stop], lights[k], inverse[k], peak, sums)
        _solve(sums, variance_limit, normals[3 * start : 3 * stop], albedo[start:stop])


@kernel
def _add_light(
    readings: NDArray[Any], light: NDArray[Any], inverse: NDArray[Any], peak: np.float32, sums: NDArray[Any]
) -> None:
    """Add to the normal equations of the kept readings, the fit of all readings, and the shadowed ones."""
    x, y, z = light[0], light[1], light[2]
    inverse_x, inverse_y, inverse_z = inverse[0], inverse[1], inverse[2]
    for p in range(min(len(readings), _RUN)):
        reading = readings[p]
        lit = reading > np.float32(SHADOW) * sums[_BRIGHTEST + p]
        # A clipped reading says more than a shadowed one, so it is taken back when too few are left.
        kept = np.float32(lit & ((reading < peak) | (sums[_USABLE + p] < 3)))
        dark = np.float32(not lit)
        sums[_XX + p] += kept * (x * x)
        sums[_XY + p] += kept * (x * y)
        sums[_XZ + p] += kept * (x * z)
        sums[_YY + p] += kept * (y * y)
        sums[_YZ + p] += kept * (y * z)
        sums[_ZZ + p] += kept * (z * z)
        sums[_KEPT_X + p] += kept * reading * x
        sums[_KEPT_Y + p] += kept * reading * y
        sums[_KEPT_Z + p] += kept * reading * z
        sums[_ALL_X + p] += reading * inverse_x
        sums[_ALL_Y + p] += reading * inverse_y
        sums[_ALL_Z + p] += reading * inverse_z
        sums[_DARK_X + p] += dark * x
        sums[_DARK_Y + p] += dark * y
        sums[_DARK_Z + p] += dark * z
        sums[_DARK + p] += dark * reading


@kernel
def _solve(
    sums: NDArray[Any], variance_limit: np.float32, normals: NDArray[Any], albedo: NDArray[Any]
) -> None:
    for p in range(min(len(albedo), _RUN)):
        xx, xy, xz = sums[_XX + p], sums[_XY + p], sums[_XZ + p]
        yy, yz, zz = sums[_YY + p], sums[_YZ + p], sums[_ZZ + p]
        bx, by, bz = sums[_KEPT_X + p], sums[_KEPT_Y + p], sums[_KEPT_Z + p]
        all_x, all_y, all_z = sums[_ALL_X + p], sums[_ALL_Y + p], sums[_ALL_Z + p]
        cxx, cxy, cxz = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        cyy, cyz, czz = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        determinant, trace = xx * cxx + xy * cxy + xz * cxz, xx + yy + zz
        x = (cxx * bx + cxy * by + cxz * bz) / determinant
        y = (cxy * bx + cyy * by + cyz * bz) / determinant
        z = (cxz * bx + cyz * by + czz * bz) / determinant
        missing = x * sums[_DARK_X + p] + y * sums[_DARK_Y + p] + z * sums[_DARK_Z + p] - sums[_DARK + p]
        better = (
            (determinant > np.float32(1e-6) * trace * trace * trace)  # more than rounding
            & (cxx + cyy + czz < variance_limit * determinant)  # the inverse's trace is the fit's variance
            & ((missing <= 0) | (missing > np.float32(CAST_SHADOW) * sums[_BRIGHTEST + p]))
        )
        x, y, z = x if better else all_x, y if better else all_y, z if better else all_z
        length = np.sqrt(x * x + y * y + z * z)
        scale = np.float32(1) / length if length > 0 else np.float32(0)
        albedo[p] = length
        normals[3 * p] = x * scale
        normals[3 * p + 1] = y * scale
        normals[3 * p + 2] = z * scale if length > 0 else np.float32(1)
