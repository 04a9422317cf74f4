"""Surface normals and albedo from pictures under distant lights (Woodham, 1980).

Directions are x right, y up, z towards the camera. A reading is albedo * (normal . light).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.specks import white_level
from candy_bio.imaging.vectors import LANES, any_lane, floats, load, maximum, sqrt, store, where

SHADOW = 0.1
"""A reading under this share of its pixel's brightest is in shadow."""
CAST_SHADOW = 0.3
"""A dark reading is only dim, and is kept, if the other lights predict more than it by under this share."""
NOISE_GAIN = 4.0
"""Readings are left out only while that raises the variance of the fit by less than this factor."""
COPLANAR = 0.01
"""Lights lie in one plane when their least singular value is under this share of their greatest."""
_FAR_ABOVE_WHITE = 4
"""Saturated readings this many times the white level are lowered to just above all other readings."""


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
    if 0 < _FAR_ABOVE_WHITE * white_level(stack, peak) < peak:
        # Beside so high a reading, a pixel's good readings would all pass for shadows.
        peak = np.nextafter(stack[stack < peak].max(), peak)
        stack = np.minimum(stack, peak)
    fit = fit_surface(stack, directions, peak)
    return np.ascontiguousarray(np.moveaxis(fit[:3], 0, 2)), fit[3].copy()


def fit_surface(images: NDArray[Any], lights: NDArray[Any], peak: float) -> NDArray[np.float32]:
    """Fit every pixel, and return the normals' x, y and z and the albedo as (4, H, W).

    The images must be finite. Readings at `peak` count as saturated.
    """
    readings = np.ascontiguousarray(images, np.float32).reshape(len(images), -1)
    pixels = readings.shape[1]
    if pixels < LANES:
        readings = np.pad(readings, ((0, 0), (0, LANES)))
    fit = np.empty((4, readings.shape[1]), np.float32)
    hashable_lights = tuple(map(tuple, np.asarray(lights).tolist()))
    _fit(readings, *_solver(hashable_lights), float(peak), fit)
    return fit[:, :pixels].reshape(4, *images.shape[1:])


@lru_cache(maxsize=16)
def _solver(lights: tuple[tuple[float, ...], ...]) -> tuple[NDArray[np.float32], NDArray[np.float32], float]:
    """Return the lights, their pseudo-inverse as (K, 3), and the highest variance that a fit may have."""
    inverse = np.linalg.pinv(checked_lights(lights)).T
    return (
        np.array(lights, np.float32),
        inverse.astype(np.float32, order="C"),
        NOISE_GAIN * np.sum(inverse**2),
    )


def checked_lights(lights: ArrayLike) -> NDArray[np.floating]:
    """Return the lights as a (K, 3) array, or refuse them if they cannot determine a normal."""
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


def fit_in_numpy(readings: NDArray[Any], lights: NDArray[Any], peak: float) -> NDArray[np.float64]:
    """What `_fit` computes for the K readings of one pixel: the normal's x, y and z, and the albedo."""
    scaled_normal = np.linalg.pinv(lights) @ readings
    lit = readings > SHADOW * readings.max(initial=0)
    usable = lit & (readings < peak)
    kept = usable if usable.sum() >= 3 else lit

    normal_matrix = lights[kept].T @ lights[kept]
    is_determined = np.linalg.det(normal_matrix) > 1e-6 * normal_matrix.trace() ** 3
    if not usable.all() and is_determined:
        second_fit = np.linalg.solve(normal_matrix, lights[kept].T @ readings[kept])
        is_precise = np.linalg.inv(normal_matrix).trace() < NOISE_GAIN * np.sum(np.linalg.pinv(lights) ** 2)
        missing_light = np.sum(lights[~lit] @ second_fit - readings[~lit])
        if is_precise and (missing_light <= 0 or missing_light > CAST_SHADOW * readings.max()):
            scaled_normal = second_fit

    albedo = np.linalg.norm(scaled_normal)
    return np.append(scaled_normal / albedo if albedo else (0, 0, 1), albedo)


@kernel
def _fit(
    readings: NDArray[Any],
    lights: NDArray[Any],
    inverse: NDArray[Any],
    variance_limit: float,
    peak: float,
    fit: NDArray[Any],
) -> None:
    """Fill `fit` with each pixel's normal and albedo.

    Each pixel is first fitted to all of its readings. If some are shadowed or saturated, it is fitted again
    without them, by solving the 3 x 3 normal equations with their cofactors. The second fit is used if it is
    well determined, and agrees that the dark readings are in shadow.
    """
    count, pixels = readings.shape
    for start in range(0, pixels, LANES):
        at = min(start, pixels - LANES)
        x = y = z = brightest = usable = floats(0)
        for k in range(count):
            reading = load(readings, (k, at))
            x, y, z = x + reading * inverse[k, 0], y + reading * inverse[k, 1], z + reading * inverse[k, 2]
            brightest = maximum(brightest, reading)
        for k in range(count):
            reading = load(readings, (k, at))
            usable += where((reading > SHADOW * brightest) & (reading < peak), 1, 0)
        if any_lane(usable < count):
            # The normal equations of the readings that are kept, and the sums of those in shadow.
            xx = xy = xz = yy = yz = zz = bx = by = bz = dark_x = dark_y = dark_z = dark = floats(0)
            for k in range(count):
                reading, lx, ly, lz = load(readings, (k, at)), lights[k, 0], lights[k, 1], lights[k, 2]
                lit = reading > SHADOW * brightest
                # A clipped reading says more than a shadowed one, so it is taken back when too few are left.
                kept, unlit = where(lit & ((reading < peak) | (usable < 3)), 1, 0), where(lit, 0, 1)
                kx, ky, kz = kept * lx, kept * ly, kept * lz
                xx, xy, xz = xx + kx * lx, xy + kx * ly, xz + kx * lz
                yy, yz, zz = yy + ky * ly, yz + ky * lz, zz + kz * lz
                bx, by, bz = bx + kx * reading, by + ky * reading, bz + kz * reading
                dark_x, dark_y, dark_z = dark_x + unlit * lx, dark_y + unlit * ly, dark_z + unlit * lz
                dark += unlit * reading
            cxx, cxy, cxz = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
            cyy, cyz, czz = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
            determinant, trace = xx * cxx + xy * cxy + xz * cxz, xx + yy + zz
            scale = 1 / determinant
            kept_x = (cxx * bx + cxy * by + cxz * bz) * scale
            kept_y = (cxy * bx + cyy * by + cyz * bz) * scale
            kept_z = (cxz * bx + cyz * by + czz * bz) * scale
            # How much more light the second fit predicts for the dark readings than they have.
            missing = kept_x * dark_x + kept_y * dark_y + kept_z * dark_z - dark
            better = (
                (usable < count)
                & (determinant > 1e-6 * trace * trace * trace)  # more than rounding
                & (cxx + cyy + czz < variance_limit * determinant)  # the inverse's trace is the variance
                & ((missing <= 0) | (missing > CAST_SHADOW * brightest))
            )
            x, y, z = where(better, kept_x, x), where(better, kept_y, y), where(better, kept_z, z)
        length = sqrt(x * x + y * y + z * z)
        scale = where(length > 0, 1 / length, 0)
        store(fit, (0, at), x * scale)
        store(fit, (1, at), y * scale)
        store(fit, (2, at), where(length > 0, z * scale, 1))
        store(fit, (3, at), length)
