from functools import cache

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.rigs import load_rig
from candy_bio.simulation import ARTEFACTS, SPECIES, DorsalPresentation, Presentation, display_attack
from candy_bio.simulation.people.poses import held_pose

RIG = load_rig()
LEFT, VEIN = RIG.camera("left"), RIG.sequence[0]
FINGERS_AREA, BESIDE = np.s_[200:300, 330:410], np.s_[220:260, 60:140]


@cache
def seen(species):
    scene = Presentation(4, species=species)
    return scene.render(LEFT, VEIN), scene.truth(LEFT)


def dorsal(species="", capture=1):
    scene = DorsalPresentation(1, capture=capture, species=species)
    return scene.render(scene.rig.cameras[0], scene.rig.sequence[0])


def fine_detail(image):
    return np.median(
        np.abs(cv2.Laplacian(cv2.GaussianBlur(np.float32(image), (0, 0), 0.7), cv2.CV_32F))[image > 100]
    )


@pytest.mark.parametrize("name", SPECIES)
def test_a_species_has_the_shape_of_its_form_and_a_hands_exposure(name):
    (frame, truth), form = seen(name), SPECIES[name].form
    assert (frame.dtype, frame.shape) == (seen("")[0].dtype, seen("")[0].shape)
    assert 0.5 < np.quantile(frame[120:360, 213:427], 0.95) / 1023 < 0.76
    assert not truth.veins.any()
    assert truth.mask[BESIDE].all() == (form in ("sheet", "transparency"))
    assert (truth.normals[FINGERS_AREA][..., 0].std() > 0.3) == (form == "glove")


def test_toner_is_black_in_the_infrared_and_dye_is_not():
    laser, inkjet = (
        frame[BESIDE].mean() / frame[FINGERS_AREA].mean() for frame, _ in map(seen, ("A2", "A4"))
    )
    assert laser < 0.25
    assert inkjet > 0.6


def test_only_a_marker_makes_veins_show_on_an_inkjet_print():
    plain, traced = (cv2.GaussianBlur(np.float32(seen(name)[0]), (0, 0), 1) for name in ("A4", "B8"))
    plain, traced = ((cv2.blur(frame, (9, 9)) - frame)[FINGERS_AREA].std() for frame in (plain, traced))
    assert traced > 2 * plain


def test_glossy_paper_glares():
    glossy, matte = (seen(name)[0][:100, :150].max() for name in ("A1", "A2"))
    assert glossy > 1.5 * matte


def test_a_cut_out_is_as_large_as_the_hand_that_it_copies():
    sheet = Presentation(4, species="B6").surfaces()[0].material
    source = Presentation(4, capture=0)
    hand = source.truth(LEFT).mask
    px_per_mm = LEFT.focal_px / -held_pose(source).shift[2]
    widest = sheet.outline.sum(axis=1).max() / sheet.px_per_mm
    assert widest == pytest.approx(hand.sum(axis=1).max() / px_per_mm, abs=4)


def test_a_glove_bears_the_targets_veins_on_another_hand():
    wearer, strokes = (
        pigment.amount for pigment in Presentation(4, species="B3").surfaces()[0].material.pigments[1:]
    )
    target = Presentation(4).surfaces()[0].material.vessels.absorbance()
    likeness = np.corrcoef([target.ravel(), strokes.ravel(), wearer.ravel()])[0]
    assert likeness[1] > likeness[2] + 0.15


def test_hands_and_instruments_are_held_alike():
    hands, instruments = (
        np.array([np.hstack(held_pose(Presentation(1, "right", n, species, rig=RIG))) for n in range(600)])
        for species in ("", "B5")
    )
    assert (np.abs(hands.mean(axis=0) - instruments.mean(axis=0)) < 0.2 * hands.std(axis=0)).all()
    np.testing.assert_allclose(hands.std(axis=0), instruments.std(axis=0), rtol=0.15)


@pytest.mark.parametrize("artefact", ARTEFACTS)
def test_a_replay_keeps_the_picture_and_its_exposure_and_adds_noise(artefact):
    image = dorsal()
    replay = display_attack(image, artefact, seed=1)
    assert np.corrcoef(image.ravel(), replay.ravel())[0, 1] > 0.98
    assert replay[image > 100].mean() == pytest.approx(image[image > 100].mean(), rel=0.05)
    assert fine_detail(replay) > 1.2 * fine_detail(image)
    assert fine_detail(dorsal(artefact)) > 1.2 * fine_detail(image)
    np.testing.assert_array_equal(replay, display_attack(image, artefact, seed=1))
    assert (replay != display_attack(image, artefact, seed=2)).any()


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint16, 4), (np.uint16, 256), (np.float32, 1 / 256)])
def test_a_replay_is_the_same_at_any_bit_depth(dtype, scale):
    image = dorsal()
    replay = display_attack(image.astype(dtype) * scale, "artefact2")
    assert replay.dtype == dtype
    np.testing.assert_allclose(replay / scale, display_attack(image, "artefact2"), atol=0.7)


def test_a_real_dorsal_image_can_be_replayed(real_data):
    image = cv2.imread(str(min((real_data / "dorsal" / "images").iterdir())))
    replay = display_attack(image, "artefact1")
    assert np.corrcoef(image[..., 0].ravel(), replay.ravel())[0, 1] > 0.98


def test_what_cannot_be_replayed_is_refused():
    with pytest.raises(InputError, match="artefact1, artefact2"):
        display_attack(dorsal(), "monitor")
    with pytest.raises(InputError, match="too small"):
        display_attack(np.ones(5), "artefact1")
    with pytest.raises(AcquisitionError, match="blank"):
        display_attack(np.zeros((40, 40)), "artefact1")
