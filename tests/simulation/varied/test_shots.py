from dataclasses import replace

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.protocols import make_verification_protocol
from candy_bio.simulation import sensor_catalogue
from candy_bio.simulation.truth import FOREARM, HAND, THUMB
from candy_bio.simulation.varied.hands import capsules
from candy_bio.simulation.varied.shots import VIEWS, Shot


def test_a_capsule_has_the_area_and_height_of_its_geometry():
    labels, planes = np.zeros((60, 100), np.uint8), np.zeros((capsules.PLANES, 60, 100), np.float32)
    knots = np.array([[[30, 30, 5, 12, 0, 0], [70, 30, 5, 12, 0, 40.0]]])
    capsules.draw_part(knots, 0.3, 1.0, 3, labels, planes)
    assert planes[capsules.COVER].sum() == pytest.approx(40 * 24 + np.pi * 144, rel=0.01)
    assert planes[capsules.HEIGHT, 36, 50] == pytest.approx(5 + np.sqrt(144 - 36), abs=0.01)
    assert planes[capsules.PLACE_COLUMN :, 36, 50] == pytest.approx((6, 20), abs=0.01)


@pytest.mark.parametrize("view", VIEWS)
def test_a_picture_follows_from_its_recipe_alone(view):
    shot = Shot(view, 1, sensor=3)
    first = shot.load()
    assert (first.shape, first.dtype) == (shot.shape, shot.dtype)
    changes = [{"person": 2}, {"visit": 2}, {"number": 2}, {"hand": "left"}, {"seed": 1}]
    others = [replace(shot, **change) for change in changes]
    assert all(other.load().shape == first.shape and (other.load() != first).any() for other in others)
    assert len({each.fingerprint() for each in (shot, *others, replace(shot, sensor=4))}) == 7
    np.testing.assert_array_equal(shot.load(), first)


def test_a_second_visit_moves_a_finger_more_than_a_second_shot():
    def moved(**change):
        shots = [Shot("finger", 1, sensor=sensor) for sensor in range(25)]
        return np.mean([np.mean(shot.labels() != replace(shot, **change).labels()) for shot in shots])

    assert moved(visit=2) > 1.3 * moved(number=2) > 0


@pytest.mark.parametrize(("hand", "turn"), [("right", -1), ("left", 1)])
def test_the_thumb_lies_beside_the_index_on_the_side_of_its_hand(hand, turn):
    for sensor in range(6):
        labels = Shot("hand", 1, hand, sensor=sensor).labels()
        at = {n: np.argwhere(labels == n).mean(axis=0) @ (1j, 1) for n in (1, 2, 3, 4, HAND, THUMB)}
        aside = {n: ((place - at[HAND]) / (at[2] - at[HAND])).imag * -turn for n, place in at.items()}
        assert aside[4] < aside[3] < aside[2] < aside[1] and aside[THUMB] > 0 and FOREARM in labels


def test_the_catalogue_holds_two_visits_of_each_finger():
    table = sensor_catalogue("finger", subjects=2)
    assert table["key"].is_unique and set(table.groupby(["person", "hand", "finger", "visit"]).size()) == {3}
    assert len(table) == 2 * 2 * 3 * 2 * 3
    with pytest.raises(InputError, match="anatomy 'dorsal' is not simulated"):
        sensor_catalogue("dorsal")


def test_a_protocol_on_a_made_up_sensor_says_that_it_is_simulated():
    protocol = make_verification_protocol(
        sensor_catalogue("crop", 4), anatomy="crop", enrol_where={"visit": 1}
    )
    assert protocol.origin.simulated and set(protocol.groups["eval"].probes["visit"]) == {2}
