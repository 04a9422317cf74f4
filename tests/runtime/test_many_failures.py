"""What a user is told and shown when many samples fail."""

import re

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio.core.errors import InputError


def verify_with_noise_for(study, subjects):
    """Run `ridge` on the study, after putting sensor noise in place of these subjects' pictures."""
    rng = np.random.default_rng(0)
    for subject in range(8):
        for shot in range(3):
            noise = rng.normal(120, 20, (128, 128))
            picture = noise if subject in subjects else 120 + 6 * (cv2.GaussianBlur(noise, (0, 0), 2) - 120)
            cv2.imwrite(str(study.image(subject, shot)), picture.clip(0, 255).astype(np.uint8))
    options = {"data": study.root / "images", "cache": study.root / "cache", "workers": 1}
    return candy_bio.verify(study.root / "protocol", "ridge", anatomy="crop", **options)


def test_a_run_that_stops_draws_the_failed_pictures_and_names_other_ways(study):
    with pytest.raises(InputError, match=r'18 of 24 samples .* "nothing in view"') as refusal:
        verify_with_noise_for(study, range(6))
    assert all(way in str(refusal.value) for way in ("--anatomy", "region__mask=otsu", "PolygonRegion"))
    sheet = cv2.imread(re.search(r"shows 18 of them: (.*)", str(refusal.value))[1])
    first_tile = sheet[42 : 42 + 128, :128, 0]
    noise = cv2.imread(str(study.image(0, 0)), 0)
    assert np.corrcoef(first_tile.ravel(), noise.ravel())[0, 1] > 0.99


def test_a_run_that_goes_on_says_what_to_try_and_keeps_the_pictures_for_its_report(study):
    run = verify_with_noise_for(study, (1, 5))
    assert "6 of 24 samples failed" in run.notes[0] and "PolygonRegion" in run.notes[0]
    _, failure = run.regions()[0]
    assert (failure.reason, failure.picture.shape) == ("nothing in view", (128, 128))


def test_files_that_cannot_be_read_get_no_sheet(study):
    for path in (study.root / "images").iterdir():
        path.write_text("not a picture")
    with pytest.raises(InputError, match="Check that --data names") as refusal:
        study.verify()
    assert "contact sheet" not in str(refusal.value)
