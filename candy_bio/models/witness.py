"""Noticing that a model no longer computes what it did, as after a new release or an edit of a user's code.

A model keeps a simulated picture, and what it made of it. It holds no picture of anyone's hand.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import CandyError
from candy_bio.core.samples import LitFrames
from candy_bio.database.readers.images import read_image
from candy_bio.models.model import Model
from candy_bio.runtime.digest import is_ours

MAX_DRIFT = 0.01
"""As a share of the model's scale: room for another processor's rounding, and for little else."""
PICTURES = Path(__file__).with_name("witnesses")
_TURN_DEGREES = 3
_RELIEF = 20.0


def witness_of(model: Model) -> dict[str, Any] | None:
    """None if the model can do nothing with a simulated picture."""
    picture = read_image(PICTURES / f"{model.anatomy}.png")
    sizes = [picture.shape, model.form.shape] if len(model.form.shape) > 1 else []
    if not all(is_ours(step) for _, step in model.steps):  # it may take only its own data's size
        sizes.reverse()
    for height, width, *_ in sizes:
        sized = cv2.resize(picture, (width, height))
        if model.task == "pad":
            samples = [_lit(sized, model) if model.form.lights else sized]
        else:
            turn = cv2.getRotationMatrix2D((width / 2, height / 2), _TURN_DEGREES, 1)
            samples = [sized, cv2.warpAffine(sized, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)]
        try:
            features = [model.features(sample) for sample in samples]
            return {
                "samples": samples,
                "features": features[0],
                "scores": _scores(model, features[0], features),
            }
        except CandyError:
            continue
    return None


def still_holds(model: Model, witness: dict[str, Any]) -> bool:
    """Whether the model gives the witness the scores that it gave, from its old features and its new."""
    try:
        now = [model.features(sample) for sample in witness["samples"]]
        scores = [_scores(model, first, now) for first in (witness["features"], now[0])]
        if model.task == "pad":  # far from the training data, a detector's score may not move at all
            before, after = _numbers(witness["features"]), _numbers(now[0])
            if not np.linalg.norm(after - before) <= MAX_DRIFT * np.linalg.norm(before):
                return False
        return all(
            np.allclose(one, witness["scores"], rtol=MAX_DRIFT / 10, atol=MAX_DRIFT * model.scale)
            for one in scores
        )
    except (CandyError, IndexError, ValueError):  # features of another shape, or of more fingers
        return False


def _scores(model: Model, first: list[Any], every: list[list[Any]]) -> NDArray[np.float64]:
    return np.array(model.verdict(first)) if model.task == "pad" else model.part_scores([first], every)


def _numbers(value: Any) -> NDArray[np.float64]:
    if isinstance(value, dict | list | tuple):
        return np.concatenate([[], *map(_numbers, value.values() if isinstance(value, dict) else value)])
    return (
        np.empty(0)
        if value is None or isinstance(value, str)
        else np.nan_to_num(np.asarray(value, float).ravel())
    )


def _lit(picture: NDArray[Any], model: Model) -> LitFrames:
    """The picture under the model's lights, with its brightness taken for height."""
    down, across = np.gradient(_RELIEF * cv2.GaussianBlur(picture / 255, (0, 0), 5))
    normals = np.dstack([-across, down, np.ones(picture.shape)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    lights = np.array(model.form.lights)
    frames = picture * np.clip(np.moveaxis(normals @ lights.T, 2, 0), 0, 1)
    return LitFrames(frames.astype(np.uint8), lights, dict.fromkeys(model.form.bands, picture))
