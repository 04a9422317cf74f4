import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.imaging.descriptors.codes import code_histogram, independent_filters, local_phase_filters
from candy_bio.imaging.descriptors.statistics import (
    fit_asymmetric_gaussian,
    quality_measures,
    spectral_bandwidths,
)
from candy_bio.imaging.descriptors.texture import block_patterns, structure_and_noise, uniform_patterns

NOISE = np.random.default_rng(0).normal(size=(120, 120)).astype(np.float32)


def test_lpq_codes_are_the_signs_of_each_windows_fourier_transform():
    image = NOISE[:20, :24]
    windows = np.fft.ifftshift(sliding_window_view(image, (5, 5)), axes=(2, 3))
    lowest = np.fft.fft2(windows)[:, :, [0, 1, 1, -1], [1, 0, 1, 1]]
    codes = (np.dstack([lowest.real, lowest.imag]) > 0) @ 2 ** np.arange(8)
    expected = np.bincount(codes.ravel(), minlength=256) / codes.size
    np.testing.assert_allclose(code_histogram(image, local_phase_filters(5, decorrelate=False)), expected)


def test_lpq_filters_are_uncorrelated_under_the_papers_model_of_a_picture():
    places = np.indices((5, 5)).reshape(2, -1).T
    model = 0.9 ** np.linalg.norm(places - places[:, None], axis=2)
    filters = local_phase_filters(5).reshape(8, -1)
    covariance = filters @ model @ filters.T
    np.testing.assert_allclose(covariance, np.diag(covariance.diagonal()), atol=1e-3)


def test_bsif_finds_the_independent_causes_of_its_patches():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(3, 9))
    causes -= causes.mean(axis=1, keepdims=True)
    patches = rng.laplace(size=(2000, 3)) @ causes + rng.normal(size=(2000, 1))
    filters = independent_filters(patches.reshape(-1, 3, 3), side=3, bits=3).reshape(3, 9)
    responses = np.abs(filters @ causes.T)
    assert sorted(responses.argmax(axis=1)) == [0, 1, 2]
    assert (responses.max(axis=1) > 0.85 * responses.sum(axis=1)).all()
    np.testing.assert_allclose(filters.sum(axis=1), 0, atol=1e-9)


def test_impossible_filters_are_refused():
    with pytest.raises(InputError, match="odd"):
        local_phase_filters(4)
    with pytest.raises(InputError, match="bits"):
        independent_filters([NOISE], side=3, bits=9)
    with pytest.raises(AcquisitionError, match="smaller"):
        code_histogram(NOISE[:4], local_phase_filters(5))


def test_total_variation_keeps_a_step_and_takes_off_the_noise():
    step = np.where(np.arange(120) < 60, 0.2, 0.8) * np.ones((120, 1))
    structure, noise = structure_and_noise(step + 0.01 * NOISE)
    assert np.abs(structure - step).mean() < 0.002
    assert np.corrcoef(noise.ravel(), NOISE.ravel())[0, 1] > 0.95


def test_blocks_are_described_row_by_row():
    histograms = block_patterns(NOISE, 3).reshape(9, 59)
    np.testing.assert_array_equal(histograms[5], uniform_patterns(NOISE[40:80, 80:]))


def test_the_bandwidth_is_that_of_the_blur():
    # A Gaussian blur's energy is exp(-(2 pi sigma f)^2), and frequencies run from -0.5 to 0.5.
    noise = np.random.default_rng(0).normal(size=(400, 400))
    blurred = cv2.GaussianBlur(noise, (1, 0), sigmaX=0, sigmaY=1.5)
    vertical, horizontal = spectral_bandwidths(blurred).reshape(2, 4)
    expected = 2 * np.sqrt(np.array([6, 12, 24]) * np.log(10) / 10) / (2 * np.pi * 1.5)
    assert vertical[1:] == pytest.approx(expected, rel=0.1)
    assert horizontal[1:].tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", [0.7, 1, 2])
def test_an_asymmetric_generalised_gaussian_is_recovered(shape):
    rng = np.random.default_rng(0)
    sizes = np.abs(stats.gennorm.rvs(shape, size=200_000, random_state=rng))
    values = np.where(rng.random(sizes.size) < 1 / 3, -sizes, 2 * sizes)
    variance = stats.gennorm.var(shape)
    assert fit_asymmetric_gaussian(values) == pytest.approx(
        [shape, values.mean(), variance, 4 * variance], rel=0.05
    )


def test_quality_measures_notice_blur_and_count_grey_levels():
    sharp = 0.5 + 0.1 * NOISE
    before, after = quality_measures(sharp), quality_measures(cv2.GaussianBlur(sharp, (0, 0), 2))
    assert len(before) == 38
    assert after[-2] > before[-2]
    assert before[3] < 0 < after[3]  # the mean product of neighbours
    assert quality_measures(np.tile(np.arange(16) / 255, (16, 1)))[-1] == pytest.approx(4)
    assert np.isfinite(quality_measures(np.ones((16, 16)))).all()
