from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage
from sklearn.cluster import KMeans

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.cues import material_cues
from candy_bio.imaging.intensity import normalise_frames
from candy_bio.imaging.photometric.surface import ALBEDO_SPREAD, RecoveredShape, reconstruct
from candy_bio.rigs import load_rig
from candy_bio.simulation import EmptyScene, Presentation

LIGHTS = np.array([[1, 1, 2], [-1, 1, 2], [-1, -1, 2], [1, -1, 2]]) / np.sqrt(6)
Y, X = np.mgrid[119.5:-120:-1, -159.5:160] / 90
BALL = np.hypot(X, Y) < 0.8
ROUND = np.dstack([X, Y, np.sqrt(np.abs(1 - X**2 - Y**2))]) * BALL[..., None]
FLAT = np.dstack([0 * X + 0.28, 0 * X, 0 * X + 0.96])


def photograph(normals, albedo=1.0, far=0.5, gloss=0.0, noise=0.002):
    rng = np.random.default_rng(0)
    halfway = (LIGHTS + np.eye(3)[2]) / np.linalg.norm(LIGHTS + np.eye(3)[2], axis=1, keepdims=True)
    clean = np.maximum(normals @ LIGHTS.T, 0).transpose(2, 0, 1) * albedo
    clean += gloss * np.maximum(normals @ halfway.T, 0).transpose(2, 0, 1) ** 60
    frames = np.array([*clean, clean.mean(axis=0), far * clean.mean(axis=0)])
    *images, near, far = np.abs(frames + rng.normal(0, noise, frames.shape))
    return LitFrames(np.array(images), LIGHTS, {850: near, 950: far})


def capture(scene):
    rig = load_rig()
    steps = {
        role: [step for step in rig.sequence if (step.role, step.shot) == (role, 1)]
        for role in ("photometric", "vein")
    }
    images = np.array([scene.render(rig.camera("left"), step) for step in steps["photometric"]])
    bands = {step.wavelength: scene.render(rig.camera("left"), step) for step in steps["vein"]}
    directions = {bank.name: bank.direction for bank in rig.banks}
    return LitFrames(images, np.array([directions[step.banks[0]] for step in steps["photometric"]]), bands)


@pytest.fixture(scope="module")
def hand():
    return capture(Presentation(1))


def test_the_region_is_the_largest_bright_part():
    speck = np.hypot(X - 1.5, Y) < 0.1
    region = reconstruct(photograph(ROUND + FLAT * speck[..., None])).region
    assert (region == BALL).all()


def test_the_largest_part_is_found_among_many_that_together_outweigh_it():
    stripes = (np.arange(320) % 40 < 20) & (np.abs(Y) < 0.9) & (X > -0.3)
    disc = np.hypot(X + 1.1, Y - 0.8) < 0.4
    assert (reconstruct(photograph(FLAT * (stripes | disc)[..., None])).region == disc).all()


def test_the_region_is_that_of_k_means_on_every_pixel(hand):
    surface = reconstruct(hand)
    albedo = surface.albedo.ravel() * ALBEDO_SPREAD / surface.albedo.std()
    clusters = KMeans(2, random_state=0).fit(np.c_[surface.normals.reshape(-1, 3), albedo])
    bright = clusters.labels_ == clusters.cluster_centers_[:, 3].argmax()
    labels, _ = ndimage.label(bright.reshape(surface.region.shape))
    expected = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    assert (surface.region != expected).sum() < 0.002 * expected.sum()


def test_a_simulated_hand_has_its_true_outline_and_normals(hand):
    surface, truth = reconstruct(hand), Presentation(1).truth(load_rig().camera("left"))
    assert (surface.region & truth.mask).sum() > 0.93 * (surface.region | truth.mask).sum()
    cosines = (surface.normals * truth.normals).sum(axis=2)[truth.mask]
    assert np.degrees(np.arccos(cosines.clip(-1, 1))).mean() < 12


@pytest.mark.parametrize("bins", [1, 2, 8, 41, 90])
def test_the_histogram_counts_the_two_angles(bins):
    rng = np.random.default_rng(0)
    normals = rng.normal(size=(100, 100, 3)).astype(np.float32)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    normals[0, :6] = np.r_[np.eye(3), -np.eye(3)]
    region = rng.random((100, 100)) < 0.7
    angles = np.degrees(np.arcsin(normals[region].astype(float)))
    expected = np.histogram2d(angles[:, 2], angles[:, 0], bins, [(-90, 90)] * 2)[0]
    histogram = RecoveredShape(normals, normals[..., 0], region).histogram(bins)
    np.testing.assert_allclose(histogram * region.sum(), expected)


@pytest.mark.parametrize("noise", [0.001, 0.01])
def test_an_even_sheet_that_fills_the_picture_is_described(noise):
    frames = photograph(FLAT, noise=noise)
    surface = reconstruct(frames)
    assert surface.region.all()
    # 73.7 degrees to the x-y plane and 16.3 to the y-z plane, in bins of 4.39 from -90.
    assert np.unravel_index(surface.histogram().argmax(), (41, 41)) == (37, 24)
    assert np.isfinite(list(material_cues(frames).values())).all()


def test_a_bowed_sheet_of_one_albedo_is_all_region():
    bowed = np.dstack([np.sin(X / 4), 0 * X, np.cos(X / 4)])
    assert reconstruct(photograph(bowed, noise=0)).region.all()


def with_frame(frames, value):
    return replace(frames, images=np.array([*frames.images[:3], np.broadcast_to(value, X.shape)]))


@pytest.mark.parametrize("describe", [reconstruct, material_cues])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: replace(f, images=f.images[:3]), "missing frames"),
        (lambda f: replace(f, images=f.images[:2], lights=f.lights[:2]), "missing frames"),
        (lambda f: replace(f, images=f.images * 0), "blank"),
        (lambda f: replace(f, images=f.images * 0 + 255), "blank"),
        (lambda f: with_frame(f, 0), "blank"),
        (lambda f: with_frame(f, f.images[3] / 100), "blank"),
        (lambda f: with_frame(f, np.nan), "not finite"),
        (lambda f: photograph(0 * ROUND), "no hand"),
        (lambda f: photograph(FLAT, albedo=0.03), "no hand"),
        (lambda f: photograph(FLAT, albedo=np.hypot(X, Y) < 0.05), "no hand"),
        (lambda f: capture(EmptyScene()), "no hand"),
    ],
)
def test_an_unusable_capture_is_a_non_response(describe, spoil, reason):
    with pytest.raises(AcquisitionError, match=reason):
        describe(spoil(photograph(ROUND)))


@pytest.mark.parametrize(
    ("bands", "reason"), [({}, "missing 950 nm"), ({950: 0 * X}, "blank"), ({950: X[1:]}, "missing")]
)
def test_the_cues_need_both_wavelengths(bands, reason):
    frames = photograph(ROUND)
    with pytest.raises(AcquisitionError, match=reason):
        material_cues(replace(frames, bands={850: frames.bands[850], **bands}))


def test_nothing_depends_on_the_intensity_scale(hand):
    wide = LitFrames(hand.images * 64, hand.lights, {nm: band * 64 for nm, band in hand.bands.items()})
    for other in (wide, normalise_frames(hand)):
        np.testing.assert_allclose(reconstruct(other).histogram(), reconstruct(hand).histogram(), atol=1e-4)
        assert material_cues(other) == pytest.approx(material_cues(hand), abs=2e-3)


def test_the_cues_of_a_matte_ball_follow_from_its_geometry():
    cues = material_cues(photograph(ROUND, far=0.6))
    assert cues["ratio_950_850"] == pytest.approx(np.log(0.6), abs=0.005)
    assert cues["contrast_950_850"] == pytest.approx(1, abs=0.05)
    assert cues["convexity"] == pytest.approx(2 / 90, rel=0.02)
    assert np.exp([cues["tilt_across"], cues["tilt_along"]]) == pytest.approx(0.39, abs=0.02)


def test_each_change_of_material_moves_its_cue():
    lines = (np.arange(320) % 20 < 4) + 0 * X
    matte = material_cues(photograph(ROUND, 1 - 0.3 * cv2.GaussianBlur(lines, (0, 0), 2)))
    drawn = material_cues(photograph(ROUND, 1 - 0.3 * lines))
    assert drawn["sharpness"] > matte["sharpness"] + 0.05
    assert drawn["texture_fine"] > matte["texture_fine"] + 1
    assert material_cues(photograph(ROUND))["texture_vein"] < matte["texture_vein"] - 2
    assert material_cues(photograph(ROUND, gloss=0.5))["highlights"] > matte["highlights"] + 1
    assert material_cues(photograph(FLAT * BALL[..., None]))["relief"] < matte["relief"] - 2


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (3, 3), (31, 47), (721, 1283)])
def test_any_size_of_picture_gives_finite_cues_or_a_non_response(shape):
    frames = photograph(ROUND)
    *images, near, far = (
        cv2.resize(image, shape[::-1]) for image in (*frames.images, *frames.bands.values())
    )
    try:
        cues = material_cues(LitFrames(np.array(images), LIGHTS, {850: near, 950: far}))
    except AcquisitionError:
        assert min(shape) < 16
    else:
        assert np.isfinite(list(cues.values())).all()


def test_three_lights_give_the_same_shape_and_every_cue_but_the_residual():
    four = photograph(ROUND)
    three = replace(four, images=four.images[:3], lights=four.lights[:3])
    region = reconstruct(four).region
    agreement = (reconstruct(three).normals * reconstruct(four).normals).sum(axis=2)
    assert np.median(agreement[region]) > np.cos(np.radians(3))
    assert material_cues(four).keys() - material_cues(three).keys() == {"residual", "highlights"}


@pytest.mark.parametrize("same_places", [True, False])
def test_stuck_pixels_and_lone_glints_leave_the_cues_of_a_dim_hand(hand, same_places):
    def spoilt(image, seed):
        specks = np.random.default_rng(0 if same_places else seed).random(image.shape) < 0.002
        return np.where(specks, 65535, image).astype(np.uint16)

    images = np.array([spoilt(image, seed) for seed, image in enumerate(hand.images)])
    frames = LitFrames(images, hand.lights, {nm: spoilt(band, nm) for nm, band in hand.bands.items()})
    assert material_cues(normalise_frames(frames)) == pytest.approx(material_cues(hand), abs=0.05)
