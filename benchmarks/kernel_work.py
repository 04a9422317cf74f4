"""A call of each kernel on a typical input, and the work that its method counts for that call."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import onnx
from harness import real_data
from machine import ARITHMETIC, BITS, BYTES, STEPS, TALLIES

from candy_bio.imaging.descriptors.keypoints import descriptor_distances
from candy_bio.imaging.descriptors.texture import oriented_gradients, uniform_patterns
from candy_bio.imaging.miura.scores import miura_scores
from candy_bio.imaging.photometric.stereo import fit_surface
from candy_bio.imaging.photometric.surface import RecoveredShape, hand_region
from candy_bio.imaging.veins import tracking
from candy_bio.imaging.veins.curvature import maximum_curvature
from candy_bio.imaging.veins.enhancement import SHIPPED_WEIGHTS, vein_probability
from candy_bio.imaging.veins.filters import gabor_veins, principal_curvature, wide_lines
from candy_bio.simulation import Presentation
from candy_bio.simulation.optics.lighting import LitSurface
from candy_bio.simulation.optics.raster import Projection
from candy_bio.simulation.optics.sensor import record
from candy_bio.simulation.optics.surfaces import blur
from candy_bio.simulation.varied.hands import capsules

Case = tuple[str, Callable[[], object], dict[str, float]]
SHIFTS = {(380, 672): (80, 90), (130, 400): (20, 40)}
TEMPLATES = 64


def fingers(shape: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
    stored = np.load(real_data() / "peer_outputs.npz")
    resize = partial(cv2.resize, dsize=shape[::-1], interpolation=cv2.INTER_AREA)
    pairs = zip(stored["image"], stored["mask"], strict=True)
    return [(resize(image), resize(mask.view(np.uint8)) > 0) for image, mask in pairs]


def vein_maps(shape: tuple[int, int]) -> np.ndarray:
    maps = [maximum_curvature(*sample) for sample in fingers(shape)]
    return np.array([np.roll(maps[i % 4], i // 4, axis=1) for i in range(TEMPLATES)])


def convolution_work(weights: Path, shape: tuple[int, ...]) -> float:
    """The multiply-adds of a network's convolutions."""
    model = onnx.load(weights)
    for side, size in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], shape, strict=True):
        side.dim_value = size
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model).graph
    taps = {one.name: np.prod(one.dims) for one in graph.initializer}
    sides = {
        one.name: [side.dim_value for side in one.type.tensor_type.shape.dim[2:]] for one in graph.value_info
    }
    return sum(
        taps[node.input[1]] * np.prod(sides[node.output[0]]) for node in graph.node if node.op_type == "Conv"
    )


def vein_kernels() -> Iterator[Case]:
    """Of a filter, only the taps count. Its input and output are too small to bind."""
    image, mask = fingers((380, 672))[0]
    with mock.patch.object(tracking, "above_median", np.sum):
        steps = float(tracking.repeated_line_tracking(image, mask))
    for name, extract, work in (
        ("Maximum curvature", maximum_curvature, {ARITHMETIC: 8 * 41 * image.size}),
        ("Wide lines", wide_lines, {ARITHMETIC: 3 * 81 * image.size}),
        ("Principal curvature", principal_curvature, {ARITHMETIC: (4 * 25 + 6 * 17) * image.size}),
        ("Gabor", gabor_veins, {ARITHMETIC: 8 * 23**2 * image.size}),
        ("Line tracking", tracking.repeated_line_tracking, {STEPS: steps}),
    ):
        yield f"{name}, 380x672", partial(extract, image, mask), work
    for (height, width), (rows, columns) in SHIFTS.items():
        maps = vein_maps((height, width))
        cores = np.pad(maps[:16, rows:-rows, columns:-columns], ((0, 0), (0, 0), (1, 1)))
        run_ends = np.count_nonzero(cores[..., 1:-1] > cores[..., :-2] & cores[..., 2:])
        work = {BITS: run_ends * TEMPLATES * (2 * rows + 1) * (2 * columns + 1)}
        yield (
            f"Miura, 16 x 64 of {height}x{width}",
            partial(miura_scores, maps[:16], maps, (rows, columns)),
            work,
        )
    image, mask = fingers((80, 256))[0]
    work = {ARITHMETIC: convolution_work(SHIPPED_WEIGHTS, image.shape)}
    yield "The enhancer, 80x256", partial(vein_probability, image / 255, mask), work


def pad_kernels() -> Iterator[Case]:
    scene, rng = Presentation(1, seed=11), np.random.default_rng(0)
    steps = [step for step in scene.rig.sequence if step.role == "photometric"][:4]
    frames = np.float32([scene.render(scene.rig.cameras[0], step) for step in steps])
    stereo = partial(
        fit_surface, frames, np.array([bank.direction for bank in scene.rig.banks]), frames.max()
    )
    fit = stereo()
    shape = RecoveredShape(np.moveaxis(fit[:3], 0, 2), fit[3], hand_region(fit))
    yield (
        "Photometric stereo, 4 x 480x640",
        stereo,
        {BYTES: frames.nbytes + fit.nbytes, ARITHMETIC: 9 * frames.size},
    )
    yield (
        "K-means and its largest part",
        partial(hand_region, fit),
        {BYTES: fit.nbytes + 4 * shape.region.size},
    )
    yield "Histogram of normals", shape.histogram, {TALLIES: shape.region.sum()}
    patch = rng.normal(size=(100, 100)).astype(np.float32)
    yield "HoG at three scales, 100x100", partial(oriented_gradients, patch), {TALLIES: 3 * patch.size}
    yield "LBP, 100x100", partial(uniform_patterns, patch), {TALLIES: patch.size}
    sets = list(rng.integers(120, size=(16, 200, 128), dtype=np.uint8))
    yield (
        "SIFT distances, 16 x 16 of 200",
        partial(descriptor_distances, sets, sets),
        {ARITHMETIC: 3200**2 * 128},
    )


def simulator_kernels() -> Iterator[Case]:
    """Each float32 plane counts once when it is written, and once for each pass that reads it."""
    sheet = Presentation(1, species="A1", seed=11)
    rig, camera, (surface,) = sheet.rig, sheet.rig.cameras[0], sheet.surfaces()
    light = np.full((camera.height, camera.width), 0.5, np.float32)
    lit, plane, rng = LitSurface(surface, camera, rig), light.nbytes, np.random.default_rng(0)
    yield "Rasterising a print, 480x640", partial(Projection, surface, camera), {BYTES: 6 * plane}
    # Projection 6, cover 2, two maps 4 each, four shadows 2 each, and shading 19.
    yield (
        "That with maps, shadows and shading",
        partial(LitSurface, surface, camera, rig),
        {BYTES: 43 * plane},
    )
    yield "Painting under one light", partial(lit.paint, light.copy(), [0], 850), {BYTES: 6 * plane}
    yield (
        "The lens's blur",
        partial(blur, light, 0.7),
        {BYTES: 2 * plane, ARITHMETIC: 10 * light.size},
    )
    yield "Exposure and noise", partial(record, light, 1, 1023, rng), {BYTES: 3.5 * plane}

    vessels = Presentation(1, seed=11).surfaces()[0].material.vessels
    spreads = vessels._shadow()[0][:, :-1] * vessels.px_per_mm
    lengths = np.linalg.norm(np.diff(vessels.curves[..., :2], axis=1), axis=2) * vessels.px_per_mm
    dabbed = np.sum(lengths / spreads * (6 * spreads + 2) ** 2)
    yield "A hand's veins", vessels.absorbance, {BYTES: 8 * dabbed}
    knots = np.array(
        [[[100 + 30 * n, 100, 5, 20, 0, 0], [100 + 30 * n, 300, 5, 20, 0, 40.0]] for n in range(12)]
    )
    labels, planes = np.zeros(light.shape, np.uint8), np.zeros((capsules.PLANES, *light.shape), np.float32)
    draw = partial(capsules.draw_part, knots, 2.0, 1.0, 5, labels, planes)
    yield (
        "Twelve capsules of a made-up sensor's hand",
        draw,
        {BYTES: 10 * plane, ARITHMETIC: 50 * 12 * 255 * 55},
    )
