"""The renderer against geometry and photon statistics."""

from dataclasses import dataclass

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.rigs import Bank, Camera, Step, load_rig
from candy_bio.simulation import EmptyScene, MirrorSphere, Presentation, Scene, WhiteTarget
from candy_bio.simulation.optics.sensor import BLACK_LEVEL, FULL_WELL_ELECTRONS, READ_ELECTRONS, record
from candy_bio.simulation.optics.surfaces import NEUTRAL, Material, Patch, Surface, grid

RIG = load_rig()
LEFT, VEIN = RIG.camera("left"), RIG.sequence[0]
CENTRED = LEFT.model_copy(update={"position_mm": (0, 0, 0)})


def lit_by(*banks, wavelength=850):
    return Step(role="vein", wavelength=wavelength, banks=banks)


def rays(camera):
    rows, columns = np.indices((camera.height, camera.width))
    vectors = grid(columns - (camera.width - 1) / 2, (camera.height - 1) / 2 - rows, -camera.focal_px)
    return vectors / np.linalg.norm(vectors, axis=2, keepdims=True)


@dataclass(frozen=True)
class Cards(Scene):
    """Matte squares, each given as (half side, distance, slope along x)."""

    cards: tuple

    def surfaces(self):
        x = np.linspace(-1, 1, 9)
        points = [
            grid(half * x, half * x[:, None], slope * half * x - far) for half, far, slope in self.cards
        ]
        return [Surface([Patch(card, card[..., :2]) for card in points], Material(NEUTRAL))]


@pytest.mark.parametrize("camera", RIG.cameras[:2])
def test_a_sphere_has_the_outline_and_normals_that_ray_tracing_gives(camera):
    truth, ray = MirrorSphere(radius_mm=20).truth(camera), rays(camera)
    centre = np.subtract((0, 0, -RIG.distance_mm), camera.position_mm)
    reach = (ray @ centre) ** 2 - centre @ centre + 20**2
    assert np.count_nonzero(truth.mask != (reach > 0)) < 10
    inside = reach > 20
    normals = (ray[inside] * (ray[inside] @ centre - np.sqrt(reach[inside]))[:, None] - centre) / 20
    np.testing.assert_allclose(truth.normals[inside], normals, atol=0.003)


@pytest.mark.parametrize("bank", RIG.banks)
def test_a_mirror_spheres_highlight_reflects_the_ray_towards_the_bank(bank):
    frame = MirrorSphere().render(LEFT, lit_by(bank.name))
    spot = frame == LEFT.full_scale
    normal, ray = MirrorSphere().truth(LEFT).normals[spot].mean(axis=0), rays(LEFT)[spot].mean(axis=0)
    normal /= np.linalg.norm(normal)
    assert np.degrees(np.arccos((ray - 2 * (ray @ normal) * normal) @ bank.direction)) < 1.5


def test_a_tilted_matte_card_follows_lamberts_law():
    scene, normal = Cards(((40, 110, 0.4),)), np.array([-0.4, 0, 1]) / np.hypot(0.4, 1)
    levels = [scene.render(CENTRED, lit_by(bank.name))[230:250, 310:330].mean() for bank in RIG.banks]
    cosines = [normal @ bank.direction for bank in RIG.banks]
    assert np.corrcoef(levels, cosines)[0, 1] > 0.999
    assert levels[1] / levels[0] == pytest.approx(cosines[1] / cosines[0], rel=0.07)  # less bounced light


@pytest.mark.parametrize(
    "direction", [(1, 0, 1), (-1, 0, 1), (0, 1, 1), (0, -1, 1), (1, 0.5, 1), (-0.5, 1, 1)]
)
def test_a_card_casts_its_shadow_away_from_the_light(direction):
    rig = RIG.model_copy(update={"banks": (Bank(name="lamp", direction=direction, wavelengths=(850,)),)})
    frame = Cards(((200, 110, 0), (10, 100, 0)), rig=rig).render(CENTRED, lit_by("lamp"))
    x, y = (round(44 * value) for value in direction[:2])  # just outside the near card's 36 pixels
    assert frame[240 + y, 320 - x] < 0.15 * frame[240 - y, 320 + x]


def test_noise_is_that_of_counted_photons_and_unrelated_between_rows_and_frames():
    light, rng = np.full((480, 640), 0.25, np.float32), np.random.default_rng(0)
    first, second = (record(light, 2, 4095, rng) / 4095 for _ in range(2))
    electrons = np.sqrt(0.5 * FULL_WELL_ELECTRONS + READ_ELECTRONS**2)
    assert first.mean() == pytest.approx(0.5 + BLACK_LEVEL, abs=1e-4)
    assert first.std() == pytest.approx(electrons / FULL_WELL_ELECTRONS, rel=0.02)
    for one, other in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01


def test_without_light_or_an_object_a_frame_is_dark():
    assert Presentation(1).render(LEFT, None).mean() == pytest.approx(BLACK_LEVEL * 1023, abs=0.1)
    assert Presentation(1).render(RIG.camera("colour"), VEIN).max() < 5  # it filters infrared out
    assert EmptyScene().render(LEFT, VEIN).max() < 0.06 * 1023
    assert not EmptyScene().truth(LEFT).mask.any()


def test_a_white_target_fills_the_view_unsaturated_under_each_bank():
    assert WhiteTarget().truth(LEFT).mask.all()
    for bank in RIG.banks:
        frame = WhiteTarget().render(LEFT, lit_by(bank.name))
        assert 400 < frame.min() < frame.max() < 1023


def test_another_take_differs_only_by_noise():
    first, second = (WhiteTarget().render(LEFT, VEIN, take).astype(float) for take in (0, 1))
    assert 5 < (first - second).std() < 15


@pytest.mark.parametrize("species", ["", "B3", "B4", "B5"])
@pytest.mark.parametrize("distance_mm", [15, 110, 900])
def test_any_rig_renders(species, distance_mm):
    camera = Camera(name="odd", width=37, height=17, pixel_format="Y16", bit_depth=16, focal_px=20)
    rig = RIG.model_copy(update={"cameras": (camera,), "distance_mm": distance_mm})
    frame = Presentation(1, species=species, rig=rig).render(camera, lit_by("ne", "sw", wavelength=760))
    assert frame.shape == (17, 37)
    assert frame.max() > 2 * BLACK_LEVEL * camera.full_scale


def test_an_unknown_bank_is_named():
    with pytest.raises(InputError, match=r"'top'.*ne, nw"):
        WhiteTarget().render(LEFT, lit_by("top"))
