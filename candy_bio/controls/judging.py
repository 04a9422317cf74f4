"""Running a control: giving it the task of a detector or of a matcher, and scoring how well it does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from candy_bio.controls.control import LEAST_PEOPLE, Control
from candy_bio.controls.measuring import BYTES, Layout, Properties
from candy_bio.metrics.thresholds import eer

_TREES = 40
_MOST_TRAINING_SAMPLES = 2000
"""Of each class. More would only take longer."""
_NEARLY_AS_TELLING = 0.8
"""A property is named if it separates the classes at least this well, as a share of the best one."""
_CUES_NAMED = 3
_NO_BACKGROUND = "the pictures show no background"


def detect_attacks(name: str, samples: pd.DataFrame, properties: Sequence[Properties]) -> Control:
    """Train a control to tell attacks by these properties, and test it on other people.

    Parameters
    ----------
    name : str
        The control's name.
    samples : pandas.DataFrame
        A row for each sample, with its `person`, its `species`, and whether it `trains`.
    properties : sequence of dict
        Each sample's. A sample with none is left out.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    is_measured = np.array([bool(measured) for measured in properties])
    if name == "background" and is_measured.mean() < 0.5:
        return Control(name, not_run=_NO_BACKGROUND)
    table = pd.DataFrame([measured for measured in properties if measured], dtype=float)
    samples = samples[is_measured]
    is_bona_fide = (samples["species"] == "").to_numpy()
    trains = samples["trains"].to_numpy(bool)
    if len(set(is_bona_fide[trains])) < 2:
        return Control(name, not_run="it needs bona fide samples and attacks to learn from")
    if len(set(is_bona_fide[~trains])) < 2:
        return Control(name, not_run="it needs bona fide samples and attacks of other people to be tested on")

    rng, values = np.random.default_rng(0), table.to_numpy()
    classes = np.flatnonzero(trains & is_bona_fide), np.flatnonzero(trains & ~is_bona_fide)
    training_rows = np.concatenate([rng.permutation(rows)[:_MOST_TRAINING_SAMPLES] for rows in classes])
    # Trees take properties in any units, and species that differ from bona fide samples in opposite ways.
    trees = ExtraTreesClassifier(
        _TREES, max_features=None, min_samples_leaf=2, class_weight="balanced", random_state=0
    )
    trees.fit(values[training_rows], is_bona_fide[training_rows])
    scores = trees.predict_proba(values[~trains])[:, 1]

    control = _from_scores(name, scores, is_bona_fide[~trains], samples["person"][~trains])
    cues = _cues(table, is_bona_fide)
    if name == "file":
        cues = tuple(dict.fromkeys([*cues, *_marks_of_one_species(table, samples)]))[:_CUES_NAMED]
    # Of a file's properties, only its bytes follow the attack: a blurred picture is packed smaller.
    may_be_true_cue = name != "file" or cues == (BYTES,)
    left_out = int(np.count_nonzero(~is_measured))
    return replace(control, cues=cues, may_be_true_cue=may_be_true_cue, left_out=left_out)


def third_of_the_people(samples: pd.DataFrame) -> list[str]:
    """Choose a third of the people to train a control, for data that has no protocol."""
    # The people whom attacks copy are listed first, so that taking every third puts some on each side.
    copied = samples["person"][samples["species"] != ""]
    return list(pd.concat([copied, samples["person"]]).unique()[::3])


def _cues(table: pd.DataFrame, is_bona_fide: NDArray[np.bool_]) -> tuple[str, ...]:
    """Name the properties whose distributions differ most between the classes.

    The names only explain a result. They play no part in whether the control beats chance.
    """
    from scipy.stats import ks_2samp

    found = ks_2samp(table[is_bona_fide], table[~is_bona_fide], method="asymp")
    gaps = pd.Series(found.statistic, table.columns).sort_values(ascending=False, kind="stable")
    telling = gaps[gaps > _NEARLY_AS_TELLING * gaps.max()]
    names = dict.fromkeys(str(name).partition(":")[0] for name in telling.index)
    return tuple(names)[:_CUES_NAMED]


def _marks_of_one_species(table: pd.DataFrame, samples: pd.DataFrame) -> list[str]:
    """Name the ways of saving a file that set a whole species apart from every bona fide sample.

    Among all the attacks, such a mark can seem slight beside their size in bytes.
    """
    species = samples["species"].to_numpy()
    properties = table.drop(columns=BYTES, errors="ignore")
    bona_fide = properties[species == ""]
    marks = []
    for name, attacks in properties[species != ""].groupby(species[species != ""]):
        if samples["person"][species == name].nunique() >= LEAST_PEOPLE:
            is_apart = (attacks.max() < bona_fide.min()) | (attacks.min() > bona_fide.max())
            marks += list(properties.columns[is_apart])
    return marks


def match(trials: pd.DataFrame, layouts: Mapping[int, Layout]) -> list[Control]:
    """Score trials by the background alone, and by the outline alone. Nothing is trained.

    Parameters
    ----------
    trials : pandas.DataFrame
        A row for each trial, with the places of its `probe` and its `reference` in `layouts`, the probe's
        `person`, and whether it `is_mated`.
    layouts : mapping of int to Layout
    """
    names = ("background", "outline")
    is_mated, people = trials["is_mated"].to_numpy(bool), trials["person"]
    if len(set(is_mated)) < 2:
        return [Control(name, not_run="it needs mated and non-mated trials") for name in names]
    if np.mean([layout.background.any() for layout in layouts.values()]) < 0.5:
        return [Control(name, not_run=_NO_BACKGROUND) for name in names]

    pairs = list(zip(trials["probe"], trials["reference"], strict=True))
    outlines = {place: _centred(layout.skin) for place, layout in layouts.items()}
    backgrounds = [_background_likeness(layouts[probe], layouts[reference]) for probe, reference in pairs]
    overlaps = [_overlap(outlines[probe], outlines[reference]) for probe, reference in pairs]
    return [
        replace(_from_scores("background", backgrounds, is_mated, people), may_be_true_cue=False),
        _from_scores("outline", overlaps, is_mated, people),
    ]


def _background_likeness(first: Layout, second: Layout) -> float:
    """Return how alike two pictures are where neither shows skin, from 0 to 1."""
    shared = (first.background & second.background).view(np.uint8)
    total = cv2.norm(first.levels + second.levels, cv2.NORM_L1, shared)
    difference = cv2.norm(first.levels, second.levels, cv2.NORM_L1, shared)
    return 1 - difference / total if total else 0.0


def _centred(skin: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Move a skin mask to the middle of its picture, as a region step would."""
    if not skin.any():
        return skin
    down, right = np.array(skin.shape) / 2 - np.argwhere(skin).mean(axis=0)
    shift = np.array([[1, 0, right], [0, 1, down]])
    return cv2.warpAffine(skin.astype(np.float32), shift, skin.shape[::-1]) > 0.5


def _overlap(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """Return the intersection over union of two masks."""
    both, either = int(np.count_nonzero(first & second)), int(np.count_nonzero(first | second))
    return both / max(either, 1)


def _from_scores(name: str, scores: ArrayLike, is_positive: NDArray[np.bool_], people: ArrayLike) -> Control:
    """Make a control from its scores: its equal error rate, and each person's mean score in each class."""
    by_person = pd.Series(np.asarray(scores, float), np.asarray(people, str))
    positives, negatives = by_person[is_positive], by_person[~is_positive]
    return Control(
        name,
        eer(positives.to_numpy(), negatives.to_numpy()),
        positives=positives.groupby(level=0).mean().to_dict(),
        negatives=negatives.groupby(level=0).mean().to_dict(),
    )
