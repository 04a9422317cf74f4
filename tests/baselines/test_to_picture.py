"""`Region.to_picture`: read the picture where it points, and the region's own pixels must come back."""

import copy
import pickle

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio import arrays
from candy_bio.baselines import Clahe, CropRegion, PolygonRegion, WholePicture, default_region
from candy_bio.baselines.pad.features import PresentationRegion, SkinRegion
from candy_bio.database import open_dataset
from candy_bio.database.samplesets.reading import each_value
from candy_bio.simulation import candy_catalogue, dorsal_catalogue, sensor_catalogue

HAND = "role == 'vein' and species == ''"


def picture_of(anatomy):
    if anatomy == "hand":
        return candy_catalogue(subjects=1).query(HAND).source.iloc[0].load()
    if anatomy in ("dorsal", "crop"):
        return dorsal_catalogue(1).source.iloc[0].load()
    return sensor_catalogue(anatomy, 1).source.iloc[0].load()


def misfit(region, picture, shift=(0, 0)):
    """One less the correlation of a region with the picture, read at its `to_picture` plus a shift."""
    rows, columns = np.indices(region.shape)
    x, y = np.tensordot(region.to_picture, [columns + shift[0], rows + shift[1], np.ones(region.shape)], 1)
    read = cv2.remap(picture.astype(np.float32), x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR)
    inner = cv2.erode(region.mask.view(np.uint8), np.ones((9, 9), np.uint8), borderValue=0) > 0
    pair = (cv2.GaussianBlur(one, (0, 0), 1.5)[inner] for one in (read, np.asarray(region)))
    return 1 - np.corrcoef(*pair)[0, 1]


def assert_points_at_its_pixels(region, picture):
    assert region.to_picture.shape == (2, 3)
    beside = [misfit(region, picture, shift) for shift in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    assert misfit(region, picture) < min(0.01, *beside)


@pytest.mark.parametrize("anatomy", ["hand", "finger", "dorsal", "palm", "crop"])
def test_each_anatomys_regions_point_at_their_pixels(anatomy):
    upright = picture_of(anatomy)
    for picture, size in ((upright, None), (np.rot90(upright), 100), (upright, 300)):
        for region in default_region(anatomy, size).transform([picture]):
            assert_points_at_its_pixels(region, picture)


@pytest.mark.parametrize(
    "step",
    [
        WholePicture(),
        CropRegion("finger", top=40, bottom=60, left=25, size=200),
        CropRegion("crop", top=10, left=70, right=5),
        PolygonRegion("dorsal", [(40, 60), (50, 200), (190, 180), (170, 50)]),
        PresentationRegion("dorsal", size=96),
        SkinRegion("dorsal"),
    ],
    ids=repr,
)
def test_the_other_region_steps_point_at_their_pixels(step):
    picture = picture_of("dorsal")
    assert_points_at_its_pixels(step.transform([picture])[0], picture)


def test_it_survives_storage_and_steps_that_keep_the_shape_but_not_a_slice():
    [region] = default_region("dorsal").transform([picture_of("dorsal")])
    stored = arrays.loads(arrays.dumps(region)), pickle.loads(pickle.dumps(region)), copy.deepcopy(region)
    for kept in (*stored, region / 2, Clahe().apply(region)):
        np.testing.assert_array_equal(kept.to_picture, region.to_picture)
    assert region[10:].to_picture is None and region.T.to_picture is None


def test_a_sampleset_of_regions_has_it(tmp_path):
    picture, step = picture_of("dorsal"), default_region("dorsal", 64)
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images" / "a_1.png"), picture)
    samples = open_dataset(tmp_path / "images", pattern="{person}_{shot}.png").samples()
    expected = step.transform([picture])[0].to_picture
    regions = candy_bio.transform(step, samples)
    np.testing.assert_allclose(regions["to_picture"][0], expected)
    [region] = each_value(regions.compute())
    np.testing.assert_allclose(region.to_picture, expected)
