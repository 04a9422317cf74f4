"""Random numbers that depend only on what is drawn, and never on the order or the thread of the drawing."""

import hashlib

import numpy as np


def generator(*key: object) -> np.random.Generator:
    """Return the random generator that belongs to a key, such as ("pose", person, hand, capture)."""
    digest = hashlib.blake2b("/".join(map(str, key)).encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


def bounded_normal(rng: np.random.Generator, deviation: float) -> float:
    """Draw from a normal distribution, clipped at 2.5 standard deviations.

    An operator would not keep a capture from the far tails.
    """
    return deviation * float(np.clip(rng.normal(), -2.5, 2.5))
