from dataclasses import replace

import cv2
import numba
import numpy as np
import pytest
from scipy.signal import correlate

from candy_bio.baselines.ridge import RidgeField, RidgeMatcher, ridge
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.imaging.regions.canvas import DORSAL_CANVAS, FINGER_CANVAS
from candy_bio.imaging.ridge.fields.backgrounds import shading_along_outline
from candy_bio.imaging.ridge.fields.chance import autocorrelation, significance
from candy_bio.imaging.ridge.fields.field import ZERO
from candy_bio.imaging.ridge.search.pose import Poses, find_poses
from candy_bio.imaging.ridge.settings import tuning_for
from candy_bio.imaging.ridge.stretch import refinement
from candy_bio.imaging.ridge.stretch.blocks import BORDER, ROWS, correlate_blocks, sampled
from candy_bio.imaging.ridge.stretch.refinement import correlations
from candy_bio.imaging.ridge.stretch.turning import Turned, turn_field
from candy_bio.imaging.vectors import LANES
from candy_bio.simulation import candy_catalogue, dorsal_catalogue

CANVASES = {"finger": FINGER_CANVAS, "dorsal": DORSAL_CANVAS}


def skin(anatomy, seed):
    """Dark lines along the zeros of smooth noise."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=CANVASES[anatomy]), (0, 0), 7)
    lines = cv2.morphologyEx((noise > 0).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    mask = np.pad(np.ones(np.subtract(lines.shape, 20), bool), 10)
    return Region(0.9 - 0.4 * cv2.GaussianBlur(lines.astype(np.float32), (0, 0), 1.5), mask)


def moved(region, matrix):
    warp = {"M": matrix, "dsize": region.shape[::-1]}
    image = cv2.warpAffine(np.asarray(region), **warp, borderValue=0.9)
    return Region(image, cv2.warpAffine(region.mask.view(np.uint8), **warp) > 0)


def score(anatomy, reference, *probes):
    """The correlation at the best pose, which is 1 for the same region."""
    first, *others = RidgeField(anatomy).transform([reference, *probes])
    search = replace(tuning_for(anatomy, bool(first["cropped"])).search, least_agreement=0)
    _, poses = find_poses(first["spectrum"][None], [other["fine"] for other in others], search)
    found = correlations(lambda _: first["fine"], lambda place: others[place]["fine"], poses)
    best = np.array([found[poses.probes == place].max() for place in range(len(others))])
    return best * first["trust"] * [other["trust"] for other in others]


def as_cells(directions):
    return np.ascontiguousarray(directions, np.int16).view(np.int32)[..., 0]


def test_blocks_correlate_as_slices_do():
    rng = np.random.default_rng(0)
    reference, probe = rng.integers(-128, 128, (2, 20, 40, 2))
    out = np.zeros((ROWS, 30), np.float32)
    numba.njit(lambda a, b, out: correlate_blocks(a, (1, 2), b, (3, 5), out, (0, 4)))(
        as_cells(reference), as_cells(probe), out
    )
    for down, x in np.ndindex(ROWS, LANES):
        block = reference[1:5, 2 + x - x % 8 :][:, :8].repeat(2, axis=0)
        products = block * probe[3 + down :, 5 + x :][:8, :8]
        assert out[down, 4 + x] == products[np.indices((8, 8)).sum(axis=0) % 2 == 0].sum()
    assert not out[:, :4].any() and not out[:, 4 + LANES :].any()


def test_turning_a_field_turns_places_and_directions_alike():
    field = RidgeField("dorsal").apply(skin("dorsal", 0))["fine"][:79, :79]
    turned, words = Turned.allocate(89, 99), field.astype(np.uint16).view(np.uint64).ravel()
    turn_field(
        words, np.array([0, 79, 0, 79]), 79, 0.8 + 0j, turned
    )  # the next turn must leave nothing of it
    area = turn_field(words, np.array([5, 75, 5, 75]), 79, 1j, turned)
    expected = np.pad(np.rot90(field) - np.array([ZERO, ZERO, ZERO, 0]), ((5, 5), (10, 10), (0, 0)))
    np.testing.assert_array_equal(turned.cells, as_cells(-expected[..., 1:3]))
    np.testing.assert_allclose(turned.mask, expected[..., 3] / 255, atol=1e-6)
    assert area == pytest.approx(turned.mask.sum())


def test_many_pairs_in_any_order_score_as_each_does_alone(monkeypatch):
    fields = [template["fine"] for template in RidgeField().transform([skin("finger", n) for n in range(5)])]
    rng = np.random.default_rng(0)
    turns, shifts = rng.choice([1, -1, 0.75, 1.2 + 0.1j], 40), rng.uniform(-1, 1, (40, 2)) @ (46, 19j)
    poses = Poses(*rng.integers(5, size=(2, 40)), turns, shifts)
    alone = [correlations(fields.__getitem__, fields.__getitem__, poses.at([n])).item() for n in range(40)]
    monkeypatch.setattr(refinement, "_STACKED_BYTES", 2 * fields[0].nbytes)
    assert correlations(fields.__getitem__, fields.__getitem__, poses).tolist() == alone


@pytest.mark.parametrize(("degrees", "signs"), [(0, (1, 0)), (45, (0, 1)), (90, (-1, 0))])
def test_a_line_gives_its_place_and_its_doubled_direction(degrees, signs):
    y, x = np.indices(DORSAL_CANVAS) - 80.5
    offset = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    template = RidgeField("dorsal").apply(1 - 0.2 * np.exp(-(offset**2) / 8))
    strength, *direction = template["fine"][40, 40, :3] - float(ZERO)
    assert strength > 30 and np.divide(direction, strength) == pytest.approx(signs, abs=0.1)
    assert np.asarray(template["veins"])[np.abs(offset[::2, ::2]) > 6].max() < strength / 2


@pytest.mark.parametrize(
    ("anatomy", "degrees", "scale", "shift"),
    [
        ("dorsal", 0, 1, (0, 0)),
        ("dorsal", 25, 1, (6, -9)),
        ("dorsal", -11, 0.88, (-15, 4)),
        ("dorsal", 4, 1.13, (3, 20)),
        ("finger", 0, 1, (45, 9)),
        ("finger", 4, 0.9, (-20, -3)),
        ("finger", -3, 1.1, (5, 5)),
        ("finger", 7, 0.85, (10, 4)),
        ("finger", 2, 0.75, (10, 4)),
        ("finger", 178, 1, (10, -3)),
    ],
)
def test_a_known_pose_is_recovered(anatomy, degrees, scale, shift):
    reference = skin(anatomy, 1)
    height, width = reference.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale) + np.c_[np.zeros((2, 2)), shift]
    probe = moved(reference, matrix)
    mated, non_mated = score(anatomy, reference, probe, moved(skin(anatomy, 2), matrix))
    assert mated > 0.75 and non_mated < 0.45
    back = RidgeMatcher(anatomy).align(*RidgeField(anatomy).transform([reference, probe]))
    places = np.array([(0.3, 0.7, 0.3, 0.7), (0.3, 0.3, 0.7, 0.7)]) * [[width], [height]]
    in_probe = (matrix @ np.r_[places, [[1] * 4]] - 0.5) / 2  # the pictures are half the regions' size
    np.testing.assert_allclose(
        back @ np.r_[in_probe, [[1] * 4]], (places - 0.5) / 2, atol=0.4 / min(scale, 1)
    )


@pytest.mark.parametrize("anatomy", CANVASES)
def test_stretch_contrast_and_what_lies_outside_the_mask_hardly_count(anatomy):
    reference = skin(anatomy, 3)
    image, mask = np.asarray(reference), reference.mask
    y, x = np.indices(image.shape, np.float32)
    stretched = cv2.remap(image, x + 3 * np.sin(y / 25), y + 3 * np.sin(x / 25), cv2.INTER_LINEAR)
    cluttered = np.where(mask, image, np.random.default_rng(0).random(image.shape))
    scores = score(
        anatomy, reference, *(Region(each, mask) for each in (image, image + 5, cluttered, stretched))
    )
    assert scores[:3] == pytest.approx(1, abs=0.04) and scores[3] > 0.82


def test_a_finger_lit_steeply_from_one_side_still_matches():
    reference = skin("finger", 5)
    faint = (np.asarray(reference) + 8) * np.exp(np.arange(80)[:, None] / 40)
    assert score("finger", reference, Region(faint, reference.mask)) > 0.85


def test_a_partial_view_scores_the_root_of_its_share_of_the_overlap():
    reference = skin("finger", 4)
    half = Region(np.asarray(reference), reference.mask & (np.arange(256) < 134))
    assert score("finger", reference, half) == pytest.approx(np.sqrt(0.5 / np.sqrt(0.5)), abs=0.05)


def test_agreement_between_long_straight_lines_counts_for_less():
    lines = 1 - 0.1 * np.cos(np.arange(160) / 2.5)[:, None] * np.ones(160)
    templates = RidgeField("crop").transform([lines, np.asarray(skin("dorsal", 0))])
    stripes, network = np.diag(RidgeMatcher("crop").compare(templates, templates))
    assert stripes < 0.7 * network


def test_the_autocorrelation_agrees_with_scipy():
    field = RidgeField().apply(skin("finger", 0))["fine"]
    full = sum(correlate(plane, plane) for plane in np.moveaxis(field[..., 1:3] - float(ZERO), 2, 0))
    lags = full[39:46, 121:134].ravel()[7:] / full[39, 127]
    np.testing.assert_allclose(autocorrelation(field), 1000 * lags, atol=0.6)


@pytest.mark.parametrize("grain", [0.7, 1.5])
def test_the_chance_spread_is_that_of_random_fields(grain):
    noise = np.random.default_rng(0).normal(size=(150, 48, 48, 4))
    fields = np.array([cv2.GaussianBlur(one, (0, 0), grain) for one in noise])
    fields = np.rint(ZERO + 20 * fields / fields.std()).astype(np.uint8)
    values = (fields[..., 1:3] - float(ZERO)).reshape(150, -1)
    lags, area = np.array([autocorrelation(fields[0])]), np.array([2.0 * 48 * 48])
    predicted = np.arctanh(0.95) / significance(np.ones(1), (lags, lags), (area, area))
    assert np.corrcoef(values)[np.triu_indices(150, 1)].std() == pytest.approx(predicted.item(), rel=0.15)


def test_shading_that_follows_a_tapering_outline_is_found():
    y, x = np.indices(FINGER_CANVAS, np.float32)
    across = (y - 40 - 4 * np.sin(x / 60)) / (34 - x / 20)
    level, mask = across**2 + across, np.abs(across) < 1
    left = (level - shading_along_outline(level, mask, 20))[np.abs(across) < 0.85]
    assert np.abs(left).max() < 0.06


def test_a_crop_counts_up_to_its_edge():
    image = np.asarray(skin("dorsal", 0))
    template = RidgeField("dorsal").apply(Region(image, np.pad(np.ones((128, 128), bool), 16)))
    energy = np.abs(template["fine"][..., :3] - float(ZERO)).mean(axis=2)
    assert template["area"] == 64 * 64 and energy[8:10, 8:72].mean() > 0.6 * energy[20:60, 20:60].mean()


def test_no_score_depends_on_the_other_templates():
    templates = RidgeField().transform([skin("finger", seed) for seed in range(3)])
    for template in templates:
        template["fine"].flags.writeable = template["spectrum"].flags.writeable = False
    compare = RidgeMatcher().compare
    alone = [[compare([reference], [probe]).item() for probe in templates] for reference in templates]
    np.testing.assert_array_equal(compare(templates, templates * 50), np.tile(alone, 50))
    assert compare([], templates).shape == (0, 3) and compare(templates, []).shape == (3, 0)


@pytest.mark.parametrize("shape", [(51, 67), (45, 400), (301, 33), (130, 131)])
@pytest.mark.parametrize("anatomy", CANVASES)
def test_regions_of_any_one_size_can_be_compared(anatomy, shape):
    image = cv2.GaussianBlur(np.random.default_rng(0).random(shape), (0, 0), 2)
    assert score(anatomy, image, image) == pytest.approx(1, abs=0.1)


def test_what_cannot_be_compared_is_named():
    finger, dorsal = (RidgeField(anatomy).apply(skin(anatomy, 0)) for anatomy in CANVASES)
    with pytest.raises(InputError, match=r"different sizes \(80x256 and 160x160\)"):
        RidgeMatcher().compare([finger], [dorsal])
    with pytest.raises(InputError, match="what RidgeField gives"):
        RidgeMatcher().align(finger, np.zeros((80, 256)))
    with pytest.raises(InputError, match="sigma is 0"):
        RidgeField(sigma=0).apply(skin("finger", 0))
    with pytest.raises(AcquisitionError, match="too small"):
        RidgeField().apply(np.eye(20))
    with pytest.raises(AcquisitionError, match="no veins"):
        RidgeField().apply(np.indices(FINGER_CANVAS).sum(axis=0))


@pytest.mark.parametrize("anatomy", ["hand", "dorsal"])
def test_the_decision_rests_on_veins(anatomy):
    frames = (
        candy_catalogue(subjects=2).query("camera == 'left'") if anatomy == "hand" else dorsal_catalogue(2)
    )
    frames = frames.query("role == 'vein' and species == '' and capture <= 2")
    pipeline = ridge(anatomy)
    for _, hand in frames.groupby(["person", "hand"]):
        first, second = hand.groupby("capture").source.first()
        twin = replace(first.scene, veins=1).render(first.camera, first.step)
        reference, *probes = (pipeline[0].transform([image]) for image in (first.load(), second.load(), twin))
        if anatomy == "dorsal":  # a closing leaves the veins on a finger's sloping sides as they are
            erased = cv2.morphologyEx(first.load(), cv2.MORPH_CLOSE, np.ones((31, 31), np.uint8))
            probes.append(pipeline[0].transform([erased]))
        mated, *others = np.mean(
            [score(anatomy, *part) for part in zip(reference, *probes, strict=True)], axis=0
        )
        assert mated > (0.35 if anatomy == "hand" else 0.55) and max(others) < mated - 0.22


@pytest.mark.parametrize(
    ("name", "anatomy", "per_subject"),
    [("dorsal", "dorsal", 4), ("finger_cluttered", "finger", 10), ("finger_mmcbnu", "finger", 10)],
)
def test_real_subjects_are_separated_with_room_to_spare(real_data, name, anatomy, per_subject):
    paths = sorted((real_data / name / "images").rglob("*.png"))[:64]
    pipeline = ridge(anatomy)
    templates = pipeline[:-1].transform([cv2.imread(str(path), 0) for path in paths])
    scores, subjects = pipeline[-1].compare(templates, templates), np.arange(len(paths)) // per_subject
    mated = subjects[:, None] == subjects
    assert scores[mated].min() > 1.2 * scores[~mated].max()


def test_twenty_poses_of_one_finger_match(real_data):
    pipeline = ridge("finger")
    images = [
        cv2.imread(str(path), 0) for path in sorted((real_data / "finger_synthetic" / "images").iterdir())
    ]
    templates = pipeline[:-1].transform(images)
    scores = pipeline[-1].compare(templates, templates)
    mirrored = pipeline[-1].compare(templates, pipeline[:-1].transform([image[::-1] for image in images]))
    assert np.quantile(scores, 0.05) > 1.3 * mirrored.max()


def test_the_same_skin_with_other_veins_does_not_match_as_a_crop():
    pipeline, scores = ridge("crop"), []
    for source in dorsal_catalogue(4).query("species == '' and capture == 1").source:
        twin = replace(source.scene, veins=1).render(source.camera, source.step)
        templates = pipeline[:-1].transform([image[70:210, 130:270] for image in (source.load(), twin)])
        scores.append(pipeline[-1].compare(templates[:1], templates)[0])
    same, twins = np.transpose(scores)
    assert np.median(twins) < 3.3 and twins.max() < 0.4 * same.min()


def test_outlines_and_crops_in_one_dataset_share_a_threshold():
    pictures = [
        source.load() for source in dorsal_catalogue(3).query("species == '' and capture <= 2").source
    ]
    pipeline, mated, non_mated = ridge("dorsal"), [], []
    for images in pictures, [image[70:210, 130:270] for image in pictures]:
        templates = pipeline[:-1].transform(images)
        scores = pipeline[-1].compare(templates[::2], templates[1::2])
        mated.append(np.diag(scores).min())
        non_mated.append(scores[~np.eye(6, dtype=bool)].max())
    assert [bool(template["cropped"]) for template in templates] == [True] * 12 and min(mated) > max(
        non_mated
    )


@pytest.mark.parametrize(("height", "top", "bottom"), [(40, 5, 34), (21, 0, 21), (22, 3, 22)])
def test_a_reference_is_sampled_like_a_chessboard_from_its_first_row_of_skin(height, top, bottom):
    field = np.full((height, 37, 4), (ZERO, ZERO, ZERO, 0), np.uint8)
    field[top:bottom] = np.random.default_rng(0).integers(1, 256, (bottom - top, 37, 4))
    spans, cells, energy, mask, block_energy = (values[0] for values in sampled([field]))
    y, x = np.nonzero(np.indices((bottom - top, 37)).sum(axis=0) % 2 == 0)
    directions = field[top + y, x, 1:3] - np.int64(ZERO)
    assert spans.tolist() == [top, bottom]
    np.testing.assert_array_equal(cells[y // 2, x], as_cells(directions))
    np.testing.assert_array_equal(mask[y // 2, x], field[top + y, x, 3])
    expected = np.zeros(block_energy.shape)
    np.add.at(expected, (y // 8 + 1, x // 8 + BORDER), np.square(directions).sum(axis=1))
    np.testing.assert_array_equal(block_energy, expected)
    assert energy.sum() == expected.sum()


def test_a_reference_with_an_empty_mask_correlates_with_nothing():
    probe, first = RidgeField().apply(skin("finger", 0))["fine"], np.zeros(1, np.intp)
    empty, pose = np.full_like(probe, (ZERO, ZERO, ZERO, 0)), Poses(first, first, first + 1 + 0j, first + 0j)
    assert sampled([empty]).spans.tolist() == [[0, 0]]
    assert correlations(lambda _: empty, lambda _: probe, pose).tolist() == [0]


@pytest.mark.filterwarnings("error")
def test_a_crop_that_fills_its_canvas_gives_no_warning():
    assert RidgeField("crop").apply(np.asarray(skin("dorsal", 0)))["area"] > 0.95 * 80 * 80
