from dataclasses import replace

import cv2
import numpy as np
import pytest

from candy_bio.imaging.ridge import settings
from candy_bio.imaging.ridge.fields.field import ZERO
from candy_bio.imaging.ridge.search.peaks import (
    LENGTH,
    PERFECT,
    Shifts,
    correlations_in_numpy,
    highest_peaks,
    spectrum_shape,
)
from candy_bio.imaging.ridge.search.pose import axes_of, best_shifts, find_poses
from candy_bio.imaging.ridge.search.spectra import lattice_for, spectrum, turned_spectra


def random_spectra(rng, count, shifts):
    values = rng.normal(size=(count, *spectrum_shape(*shifts), 2))
    return np.rint(values * LENGTH / np.sqrt((values**2).sum(axis=(1, 2, 3), keepdims=True))).astype(np.int16)


def noise_field(rng, shape, box=np.s_[2:-2, 2:-2]):
    field = np.zeros((*shape, 4))
    field[box] = cv2.GaussianBlur(rng.normal(0, 100, (*shape, 4)), (0, 0), 1)[box]
    field[..., :3] += ZERO
    field[(*box, 3)] = 255
    return np.clip(field, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("shifts", "reach"), [((32, 32), (14, 10)), ((32, 32), (7, 10)), ((48, 48), (15, 16))]
)
def test_peaks_agree_with_numpys_transform(shifts, reach):
    rng = np.random.default_rng(0)
    references, posed = random_spectra(rng, 3, shifts), random_spectra(rng, 37, shifts)
    posed[5], posed[6] = references[0], -references[0]  # the sums come nearest to overflowing here
    peaks, columns = highest_peaks(references, posed, *map(Shifts, shifts, reach))

    by_column = correlations_in_numpy(references, posed, *map(Shifts, shifts, reach)).max(axis=2)
    np.testing.assert_allclose(peaks, by_column.max(axis=2), atol=0.01 * PERFECT)
    np.testing.assert_allclose(
        np.take_along_axis(by_column, columns[..., None], 2)[..., 0], peaks, atol=0.01 * PERFECT
    )
    assert peaks[0, 5] == pytest.approx(PERFECT, rel=0.01) and columns[0, 5] == shifts[1] // 2


@pytest.mark.parametrize("shape", [(40, 128), (80, 80)])
def test_a_shift_between_those_tried_follows_from_the_phases(shape):
    rng, lattice = np.random.default_rng(0), lattice_for(shape)
    references, shifts = random_spectra(rng, 30, lattice.shifts), rng.uniform(-14, 14, (30, 2))
    down, across = lattice.frequencies()
    phases = shifts[:, 0, None, None] * across + shifts[:, 1, None, None] * down[:, None]
    moved = references @ (1, 1j) * np.exp(-2j * np.pi * phases)
    posed = np.rint(np.stack([moved.real, moved.imag], axis=-1)).astype(np.int16)
    axes, own = axes_of(lattice, (17, 20)), np.arange(30)
    _, columns = highest_peaks(references, posed, axes[0].shifts, axes[1].shifts)
    found = best_shifts(references, posed, np.array([own, own]), columns[own, own], *axes)
    assert abs(found.real - shifts[:, 0]).max() < 0.15 * axes[1].step
    assert abs(found.imag - shifts[:, 1]).max() < 0.15 * axes[0].step


def test_spectra_of_another_size_are_refused_before_the_kernel_reads_them():
    small = random_spectra(np.random.default_rng(0), 1, (32, 32))
    with pytest.raises(ValueError, match="are needed"):
        highest_peaks(small, small, Shifts(48, 15), Shifts(48, 16))


@pytest.mark.parametrize("shift", [(0, 0), (5, -14), (-10, 23)])
def test_a_shift_is_found_to_a_part_of_a_cell(shift):
    field = noise_field(np.random.default_rng(1), (40, 128), np.s_[10:-10, 24:-24])
    _, poses = find_poses(spectrum(field)[None], [np.roll(field, shift, (0, 1))], settings.FINGER.search)
    assert poses.turns[0] == pytest.approx(1) and abs(poses.shifts[0] - complex(*shift[::-1])) < 0.4


@pytest.mark.parametrize("box", [np.s_[6:-6, 4:-4], np.s_[8:-8, 32:-32]])
def test_few_non_mated_pairs_are_refined_whatever_their_size(box):
    rng = np.random.default_rng(2)
    fields = [noise_field(rng, (40, 128), box) for _ in range(60)]
    search = settings.FINGER.search
    agreement, poses = find_poses(np.array([spectrum(field) for field in fields[:30]]), fields[30:], search)
    close = agreement >= search.least_agreement
    assert 3 < np.median(agreement) < 4.2 and close.mean() < 0.2
    assert set(zip(poses.references, poses.probes, strict=True)) == set(map(tuple, np.argwhere(close)))


def test_a_turned_spectrum_is_that_of_the_turned_field():
    field = noise_field(np.random.default_rng(4), (81, 81), np.s_[12:-12, 12:-12])
    turned = np.rot90(field).astype(int)
    turned[..., 1:3] = 2 * ZERO - turned[..., 1:3]  # a quarter turn reverses the doubled direction
    (ours,) = turned_spectra(field, (1j,), np.ones(1, np.float32))
    expected = spectrum(np.clip(turned, 0, 255).astype(np.uint8))
    assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] > 0.98


def test_a_rival_lies_elsewhere_than_the_best_pose():
    half = noise_field(np.random.default_rng(3), (41, 129), np.s_[3:-3, 3:-3])
    field = (half // 2 + half[::-1, ::-1] // 2).astype(np.uint8)  # the same either way round
    _, poses = find_poses(spectrum(field)[None], [field], replace(settings.FINGER.search, rival=0.9))
    assert sorted(poses.turns.real.round()) == [-1, 1]
