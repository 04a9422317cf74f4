from dataclasses import replace

import numpy as np
import pytest

from candy_bio.rigs import load_rig
from candy_bio.simulation import FINGERS, DorsalPresentation, Presentation
from candy_bio.simulation.people.vessels import Vessels

RIG = load_rig()
LEFT, RIGHT, COLOUR = RIG.cameras
NM850, NM950 = RIG.sequence[0], RIG.sequence[3]


def vein_contrast(scene, step):
    """How much the true veins darken the skin, measured against the same hand with other veins."""
    camera, other_veins = scene.rig.cameras[0], replace(scene, veins=1)
    ratio = np.log((scene.render(camera, step) + 1.0) / (other_veins.render(camera, step) + 1.0))
    own, others = scene.truth(camera).veins, other_veins.truth(camera).veins
    return (ratio[others & ~own].mean() - ratio[own & ~others].mean()) / 2


@pytest.mark.parametrize("person", range(1, 7))
@pytest.mark.parametrize(("hand", "camera"), [("left", RIGHT), ("right", LEFT)])
def test_four_closed_fingers_point_up_in_order_with_room_to_turn(person, hand, camera):
    truth = Presentation(person, hand, capture=person).truth(camera)
    pixels = [np.argwhere(truth.finger(name)) for name in FINGERS]
    columns, tips = [finger[:, 1].mean() for finger in pixels], [finger[:, 0].min() for finger in pixels]
    assert (np.diff(columns) < 0).all() if hand == "right" else (np.diff(columns) > 0).all()
    assert np.argmax(tips) == 3
    across = np.sort([truth.labels[:, 1:], truth.labels[:, :-1]], axis=0)
    assert all(((across[0] == label) & (across[1] == label + 1)).any() for label in (1, 2, 3))
    down, right = np.abs(np.concatenate(pixels) - (239.5, 319.5)).T
    assert (down * np.cos(np.radians(15)) + right * np.sin(np.radians(15))).max() < 240
    assert truth.labels[-1].max() == 5


def test_the_two_cameras_see_the_hand_at_the_disparity_of_its_distance():
    left, right = (np.argwhere(Presentation(1).truth(camera).finger("middle")) for camera in (LEFT, RIGHT))
    disparity = np.subtract(*(pixels[pixels[:, 0] < pixels[0, 0] + 8, 1].mean() for pixels in (left, right)))
    tip = Presentation(1).surfaces()[0].patches[1].points[-1].mean(axis=0)
    baseline = RIGHT.position_mm[0] - LEFT.position_mm[0]
    assert LEFT.focal_px * baseline / disparity == pytest.approx(-tip[2], abs=4)


@pytest.mark.parametrize("kind", [Presentation, DorsalPresentation])
def test_other_veins_change_nothing_but_the_veins(kind):
    scene = kind(2)
    truth, other_veins = (one.truth(scene.rig.cameras[0]) for one in (scene, replace(scene, veins=1)))
    np.testing.assert_array_equal(truth.normals, other_veins.normals)
    assert (truth.veins & other_veins.veins).sum() < 0.4 * truth.veins.sum()
    assert vein_contrast(scene, scene.rig.sequence[0]) > 0.03


def test_seeds_and_cohorts_have_different_people():
    scenes = [Presentation(1), Presentation(1, seed=1), Presentation(1, cohort="training"), Presentation(2)]
    veins = [scene.surfaces()[0].material.vessels.absorbance().ravel() for scene in scenes]
    assert (np.corrcoef(veins)[np.triu_indices(4, 1)] < 0.5).all()


def test_a_hand_keeps_its_veins_and_changes_its_pose():
    first, second = Presentation(1), Presentation(1, capture=2)
    np.testing.assert_array_equal(*(scene.surfaces()[0].material.vessels.curves for scene in (first, second)))
    assert (first.truth(LEFT).labels != second.truth(LEFT).labels).mean() > 0.01


def test_veins_are_fainter_and_the_frame_darker_at_950_nm_and_skin_is_red_in_white_light():
    scene = Presentation(3)
    truth, (strong, weak) = scene.truth(LEFT), (scene.render(LEFT, step) for step in (NM850, NM950))
    assert 0.3 < weak[truth.mask].mean() / strong[truth.mask].mean() < 0.5
    assert 0 < vein_contrast(scene, NM950) < vein_contrast(scene, NM850)
    red, green, blue = scene.render(COLOUR, RIG.sequence[-1])[scene.truth(COLOUR).mask].mean(axis=0)
    assert red > green > blue


def test_a_deeper_vein_is_fainter_and_wider_but_keeps_its_true_width():
    def across(depth_mm):
        curve = np.array([[[10, y, 0.55, depth_mm] for y in np.linspace(0, 20, 48)]])
        vessels = Vessels(curve, shape=(200, 200), px_per_mm=10)
        return vessels.absorbance()[100], vessels.mask()[100]

    (shallow, shallow_mask), (deep, deep_mask) = across(0.8), across(2)
    assert shallow.argmax() == deep.argmax() == 100
    assert deep.max() < shallow.max() / 2
    assert (deep > deep.max() / 2).sum() > (shallow > shallow.max() / 2).sum()
    assert shallow_mask.sum() == deep_mask.sum() == 11
