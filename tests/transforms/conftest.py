from collections import Counter

import cv2
import numpy as np
import pytest

from candy_bio.database import ImageFile, open_dataset


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """Eight people's crops, three each, with a cache of the test's own."""
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path / "cache"))
    random, folder = np.random.default_rng(0), tmp_path / "images"
    folder.mkdir()
    for person in "abcdefgh":
        pattern = cv2.GaussianBlur(random.random((64, 64)), None, 2)
        for shot in (1, 2, 3):
            picture = 150 + 500 * (pattern - 0.5) + random.normal(0, 2, pattern.shape)
            cv2.imwrite(str(folder / f"{person}_{shot}.png"), picture.clip(1, 255).astype(np.uint8))
    return open_dataset(folder, pattern="{person}_{shot}.png", anatomy="crop")


@pytest.fixture
def reads(monkeypatch):
    """How often each file has been decoded."""
    counts, load = Counter(), ImageFile.load
    monkeypatch.setattr(ImageFile, "load", lambda self: counts.update([self.path]) or load(self))
    return counts
