"""The compiled kernels of matching and projection, against direct definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lfgmm.stereo import costs
from lfgmm.stereo.labelling import pass_messages
from lfgmm.stereo.planes import fit_planes
from lfgmm.stereo.projection import project_disparity, sample_other_view
from lfgmm.stereo.view_selection import select_matching_views

SEEDS = st.integers(0, 1000)


def test_variances_are_those_of_b_spline_samples():
    rng = np.random.default_rng(0)
    images = rng.random((4, 16, 17, 1), np.float32)
    shifts = rng.uniform(-2, 2, (3, 4, 2)) * np.array([[0], [1], [1], [1]])
    subsets = np.float32([[0, 1 / 3, 1 / 3, 1 / 3], [0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    variances, minima = costs.compute_variances(list(images), shifts, subsets)
    features = [[costs.LUMA_WEIGHT * grey, *np.gradient(grey)] for grey in images[..., 0]]
    for index, view_shifts in enumerate(shifts):
        samples = np.array(
            [
                [ndimage.shift(plane, -shift, prefilter=False)[5:-5, 5:-5] for plane in planes]
                for planes, shift in zip(features, view_shifts, strict=True)
            ]
        )
        means = np.tensordot(subsets, ((samples - samples[0]) ** 2).sum(1), 1)
        np.testing.assert_allclose(
            variances[5:-5, index, 5:-5], samples.var(0, ddof=1).sum(0), 1e-3
        )
        np.testing.assert_allclose(minima[5:-5, index, 5:-5], means.min(0), 1e-3)


@pytest.mark.parametrize("shape", [(1, 5), (4, 1), (2, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_message_passing_attains_the_minimum_of_an_exhaustive_search(shape, seed):
    rng = np.random.default_rng(seed)
    unaries = rng.random((*shape, 4), np.float32)
    penalties = rng.uniform(0.1, 0.5, (2, *shape)).astype(np.float32)

    def compute_energies(labels):
        energies = unaries[*np.indices(shape), labels].sum((1, 2))
        for axis, large in enumerate([penalties[0, :-1], penalties[1, :, :-1]]):
            steps = abs(np.diff(labels, axis=axis + 1))
            energies += np.select([steps == 1, steps > 1], [large.clip(max=0.2), large]).sum((1, 2))
        return energies

    labellings = np.reshape(list(itertools.product(range(4), repeat=np.prod(shape))), (-1, *shape))
    beliefs, _ = pass_messages(unaries.swapaxes(1, 2).copy(), 0.2, penalties, 30)
    energy = compute_energies(beliefs.argmin(1)[None])[0]
    assert energy == pytest.approx(compute_energies(labellings).min(), abs=1e-5)


def test_message_passing_gathers_weak_evidence_from_a_large_area():
    unaries = np.random.default_rng(0).normal(0, 0.3, (75, 5, 67)).astype(np.float32)
    unaries[:, 3] -= 0.02
    beliefs, _ = pass_messages(unaries, 1, np.full((2, 75, 67), 2, np.float32), 3)
    assert (beliefs.argmin(1) == 3).mean() > 0.95


@pytest.mark.parametrize("first_axis", [0, 1])
def test_planes_are_weighted_least_squares_fits(first_axis):
    rng = np.random.default_rng(0)
    weights = rng.uniform(100, 900, (30, 31)).astype(np.float32)
    y, x = np.indices(weights.shape)
    values = (0.1 * y - 0.2 * x + rng.normal(0, 0.1, weights.shape)).astype(np.float32)
    decays = [np.full(shape, 0.9, np.float32) for shape in [(29, 31), (30, 30)]]
    decays[1][:, 19] = 0
    actual, _ = fit_planes(weights, weights * values, decays, first_axis)
    for row, column in [(0, 0), (12, 19), (29, 7)]:
        scale = np.sqrt(weights * 0.9 ** (abs(y - row) + abs(x - column)) * (x < 20)).ravel()
        design = np.stack([np.ones_like(y), y - row, x - column], 2).reshape(-1, 3)
        expected = np.linalg.lstsq(design * scale[:, None], values.ravel() * scale)[0][0]
        assert actual[row, column] == pytest.approx(expected, abs=0.01)


@given(SEEDS, st.sampled_from([(0, 1), (-1, 0), (1, -2)]))
def test_projection_keeps_the_nearest_point_of_each_pixel(seed, view_offset):
    disparity = np.random.default_rng(seed).integers(-2, 3, (7, 8)).astype(np.float32)
    view_offset = np.array(view_offset)
    z_buffer = np.full(disparity.shape, -np.inf, np.float32)
    targets = {}
    for pixel, value in np.ndenumerate(disparity):
        target = pixel - int(value) * view_offset
        if ((target >= 0) & (target < disparity.shape)).all():
            targets[pixel] = tuple(target)
            z_buffer[*target] = max(z_buffer[*target], value)
    projection = project_disparity(disparity, view_offset)
    is_hit = np.isfinite(z_buffer)
    np.testing.assert_array_equal(projection.disparity[is_hit], z_buffer[is_hit])
    sources = projection.coordinates[:, is_hit].astype(int)
    np.testing.assert_array_equal(disparity[*sources], z_buffer[is_hit])
    for pixel, value in np.ndenumerate(sample_other_view(z_buffer, disparity, view_offset)):
        assert value == (z_buffer[targets[pixel]] if pixel in targets else np.inf)


def test_disocclusion_is_filled_with_mirrored_background():
    disparity = np.float32([[0] * 4 + [3] * 3 + [0] * 5])
    projection = project_disparity(disparity, np.array([0, 1]))
    assert projection.disparity[0].tolist() == [0, 3, 3, 3] + [0] * 8
    assert np.flatnonzero(~projection.visibility_mask).tolist() == [4, 5, 6]
    assert projection.coordinates[1, 0].tolist() == [0, 4, 5, 6, 9, 8, 7, 7, 8, 9, 10, 11]


def test_projection_by_zero_terminates_with_nan():
    disparity = np.float32([[1, np.nan]])
    assert project_disparity(disparity, np.zeros(2)).disparity.tolist() == [[1, 0]]


def test_matching_views_start_with_the_reference_and_respect_the_distance():
    offsets = np.indices((7, 7)).reshape(2, -1).T - 3
    selected = offsets[select_matching_views(offsets, 4, (1, 0), max_distance=2)].tolist()
    assert selected[0] == [1, 0]
    assert sorted(selected[1:]) == [[-1, -2], [-1, 2], [3, -2], [3, 2]]
