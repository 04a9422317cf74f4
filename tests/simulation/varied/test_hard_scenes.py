import numpy as np
import pytest

from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.truth import HAND, THUMB
from candy_bio.simulation.varied.draws import Draws
from candy_bio.simulation.varied.hands.hard_scenes import hard_scene
from candy_bio.simulation.varied.hands.skeleton import Gesture
from candy_bio.simulation.varied.hands.whole_hand import hand_layer


def draws(seed):
    return Draws(*np.random.default_rng(seed).spawn(4))


def hand(zoom=0.8, **gesture):
    skin = palmar_skin(Person(1, 0, "training"), "right", 0)
    return hand_layer(draws(0), skin, (120, 160), left=False, gesture=Gesture(**gesture), zoom=zoom)


def test_rolled_up_fingers_and_a_folded_thumb_are_not_labelled_as_such():
    assert {1, 2, 3, 4, THUMB} <= set(hand().labels.flat)
    assert {1, 2, 3, 4, THUMB} & set(hand(closed=(0, 0, 1, 1), thumb_across=1).labels.flat) == {1, 2}


def test_spreading_moves_the_outer_fingers_apart():
    def distance(labels):
        return np.linalg.norm(np.argwhere(labels == 1).mean(axis=0) - np.argwhere(labels == 4).mean(axis=0))

    assert distance(hand(spread=(20, 20, 20)).labels) > 1.3 * distance(hand(spread=(1, 1, 1)).labels)


def test_half_the_zoom_gives_a_quarter_of_the_area():
    near, far = (np.count_nonzero(hand(zoom).labels == HAND) for zoom in (0.8, 0.4))
    assert far / near == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("background", ["room", "wall", "legs"])
def test_shadows_sleeves_and_clutter_are_never_labelled_as_skin(background):
    layer = hand()
    for seed in range(12):
        scene = hard_scene(layer, draws(seed), background, narrow_beam=seed % 2)
        assert np.isfinite(scene.light).all() and HAND in scene.labels
        assert ((scene.labels == layer.labels) | (scene.labels == 0)).all()
