import io

import numpy as np
import pytest
from PIL import Image

from candy_bio.core.samples import Region
from candy_bio.experiments.region_checks import check_regions
from candy_bio.imaging.contact_sheet import FailedSample, contact_sheet
from candy_bio.runtime.measures import measure


def region(seed, size=0.01, level=0.6, rows=30):
    image = level + 0.05 * np.random.default_rng(seed).random((40, 60))
    return Region(image, np.indices(image.shape)[0] < rows, size)


def checked(changes):
    """Ten subjects of four samples each."""
    measures = [measure([region(n, **changes.get(n, {}))]) for n in range(40)]
    return check_regions([f"k{n}" for n in range(40)], [n // 4 for n in range(40)], measures)


def test_regions_that_are_alike_get_no_note():
    assert checked({0: {"size": 0.012}, 5: {"level": 0.5}, 9: {"rows": 10}}).notes == ()


def test_a_subject_whose_regions_disagree_in_scale_is_named():
    check = checked({6: {"size": 0.02}})
    assert check.odd_keys == ("k4", "k6")
    assert (
        len(check.notes) == 1 and "1 of 10 subjects disagree in scale, by up to 2.0 times" in check.notes[0]
    )


@pytest.mark.parametrize(("change", "name"), [({"level": 0.2}, "brightness"), ({"rows": 12}, "area")])
def test_many_samples_unlike_the_rest_are_counted(change, name):
    check = checked(dict.fromkeys(range(12), change))
    assert set(check.odd_keys) == {f"k{n}" for n in range(12)}
    assert check.notes[0].startswith(f"12 of 40 samples have regions unlike the rest, mostly in {name}")


def test_what_is_no_picture_is_not_judged():
    assert check_regions(["a", "b"], [1, 1], [measure([np.zeros(5)])] * 2).notes == ()
    assert check_regions([], [], []).notes == ()


def test_the_contact_sheet_tints_all_but_the_skin():
    sheet = np.array(
        Image.open(io.BytesIO(contact_sheet([("a", [region(0)]), ("b\x1b", FailedSample("no skin found"))])))
    )
    (red, _, blue), outside = sheet[42 + 10, 20], sheet[42 + 35, 20].astype(int)
    assert red == blue and outside[2] > outside[0] + 50
