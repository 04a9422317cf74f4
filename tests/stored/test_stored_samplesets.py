"""samplesets/v1.nc holds the regions of a made-up ramp and of a blank picture. Never write it again."""

from pathlib import Path

import numpy as np

from candy_bio.database import open_samples, values_of
from candy_bio.database.dataset import as_dataset


def test_saved_regions():
    regions = open_samples(Path(__file__).with_name("samplesets") / "v1.nc")
    assert regions.failure.values.tolist() == ["", "blank image"]
    assert as_dataset(regions).origin.description == "a sampleset of 2 simulated ready-made regions"
    (region,) = values_of(regions.sel(person="007"))
    assert region.shape == (32, 32) and (np.diff(np.asarray(region)[16][region.mask[16]]) > 0).all()
