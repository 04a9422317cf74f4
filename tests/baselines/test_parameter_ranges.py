"""A number that a built-in step cannot use is refused by name, whatever `--set` was given."""

import numpy as np
import pytest

from candy_bio.baselines import load_pipeline
from candy_bio.core.errors import InputError
from candy_bio.pipelines.parameters import with_parameters

NAMES = {
    "verification": ["sift"],
    "pad": ["texture", "hog-svm", "fourier", "bsif", "lpq", "tv-lbp", "normals-gmm", "multicue"],
}
NUMBERS = {
    f"{type(step).__name__}.{parameter}": (step, parameter)
    for task, names in NAMES.items()
    for name in names
    for _, step in load_pipeline(name, "dorsal", task).steps
    for parameter, value in step.get_params().items()
    if type(value) in (int, float)
}


@pytest.mark.parametrize("value", ["abc", -1])
@pytest.mark.parametrize("name", NUMBERS)
def test_a_bad_number_is_refused_by_name(name, value):
    step, parameter = NUMBERS[name]
    samples = list(np.random.default_rng(0).random((4, 64, 64), np.float32))
    with pytest.raises(InputError, match=f"{parameter} is '?{value}'?; give a"):
        with_parameters(step, {parameter: value}).fit(samples, [1, 0, 1, 0]).transform(samples)
