"""A call of each kernel of the regions and of `ridge`, and the work that its method counts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import real_data
from kernel_work import Case, convolution_work
from machine import ARITHMETIC, SHORTS

from candy_bio.baselines.ridge import ridge
from candy_bio.imaging.regions import networks
from candy_bio.imaging.regions.views import VIEW
from candy_bio.imaging.ridge.search.peaks import spectrum_shape
from candy_bio.imaging.ridge.search.pose import find_poses
from candy_bio.imaging.ridge.search.spectra import lattice_for
from candy_bio.imaging.ridge.settings import FINGER
from candy_bio.imaging.ridge.stretch.blocks import BLOCK, ROWS
from candy_bio.imaging.ridge.stretch.refinement import correlations

_TURNS = 32
_FIELD_OPERATIONS = 3 * (13 + 11) + 20 + 4 * 6 + 60
"""A pixel's share of three Gaussians, a closing, four small blurs and the Hessian's arithmetic."""


def ridge_kernels() -> Iterator[Case]:
    view = np.random.default_rng(0).random(VIEW, np.float32)
    for finder in "skin-finder", "hand-finder":
        work = {ARITHMETIC: convolution_work(Path(networks.__file__).with_name(f"{finder}.onnx"), VIEW)}
        yield f"The {finder}, a look", partial(networks.class_shares, finder, view), work
    region, field, _ = ridge("finger")
    paths = sorted((real_data() / "finger_mmcbnu" / "images").rglob("*.png"))
    regions = region.transform([cv2.imread(str(path), 0) for path in paths])
    yield (
        "Ridge's template",
        partial(field.apply, regions[0]),
        {ARITHMETIC: _FIELD_OPERATIONS * regions[0].size},
    )

    templates = field.transform(regions) * 30
    spectra, fields = np.array([one["spectrum"] for one in templates]), [one["fine"] for one in templates]
    down, across = lattice_for(fields[0].shape).shifts
    rows, columns = spectrum_shape(down, across)
    shifts = 2 * int(FINGER.search.shift[1] * across / lattice_for(fields[0].shape).period[1]) + 1
    # A split-radix transform takes about 3 n log2 n operations, and a real one half of that.
    transforms = 3 * (rows * across * np.log2(across) + shifts / 2 * down * np.log2(down))
    each = _TURNS * (6 * rows * columns + transforms + shifts * down)
    alone = partial(find_poses, spectra, fields[:4], replace(FINGER.search, least_agreement=np.inf))
    yield f"Ridge's search, {len(spectra)} x 4", alone, {SHORTS: 4 * len(spectra) * each}
    _, poses = find_poses(spectra, fields[:4], FINGER.search)
    # Every other cell counts: two channels, multiplied and added at each shift.
    cells = sum(np.count_nonzero(fields[place][..., 3]) for place in poses.references)
    look = partial(correlations, fields.__getitem__, fields.__getitem__, poses)
    yield f"Ridge's refinement, {len(poses.turns)} poses", look, {SHORTS: 2 * 2 * ROWS * BLOCK * cells / 2}
