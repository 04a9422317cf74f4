from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import candy_bio


def levels(pictures):
    return [[np.mean(picture), np.std(picture)] for picture in pictures]


@dataclass
class Hands:
    """A dozen people's bright blobs on a dark ground. Nothing but `change` tells an attack."""

    root: Path
    pattern = "{person}/{species}_{shot}.png"

    def picture(self, person, rng):
        own = np.random.default_rng(person)
        axes, angle, level = own.integers((28, 22), (48, 40)), own.uniform(0, 180), own.uniform(130, 170)
        picture = np.full((96, 128), rng.uniform(18, 22))
        centre = rng.integers((60, 44), (68, 52))
        cv2.ellipse(
            picture, centre.tolist(), axes.tolist(), angle, 0, 360, level * rng.uniform(0.97, 1.03), -1
        )
        return (cv2.GaussianBlur(picture, (0, 0), 1) + rng.normal(0, 2, picture.shape)).astype(np.uint8)

    def write(self, people=12, **changes):
        """Each keyword is a species, and what is done to its pictures."""
        rng, rows = np.random.default_rng(0), {"train": [], "dev": [], "eval": []}
        for person in range(people):
            (self.root / "images" / f"p{person}").mkdir(parents=True)
            for species, change in {"": np.copy, **changes}.items():
                for shot in range(3):
                    name = f"p{person}/{species or 'bonafide'}_{shot}.png"
                    made = change(self.picture(person, rng))
                    data = made if isinstance(made, bytes) else cv2.imencode(".png", made)[1].tobytes()
                    (self.root / "images" / name).write_bytes(data)
                    rows[list(rows)[person % 3]].append(f"{name},p{person},{species}")
        (self.root / "protocol").mkdir()
        for group, lines in rows.items():
            text = "\n".join(["filename,subject,attack_type", *lines])
            (self.root / "protocol" / f"{group}.csv").write_text(text + "\n")
        return self

    def runs(self, pipelines=None, protocol="protocol", **options):
        steps = [FunctionTransformer(levels), StandardScaler(), LogisticRegression()]
        options = {"data": self.root / "images", "anatomy": "dorsal", "workers": 1} | options
        return candy_bio.run_experiment(
            "pad", [self.root / protocol], pipelines or {"mine": steps}, **options
        )


@pytest.fixture
def hands(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path / "cache"))
    return Hands(tmp_path)
