"""The compiled kernels of matching and projection, against direct definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lfgmm.stereo import costs as matching_costs
from lfgmm.stereo.labelling import solve_labelling
from lfgmm.stereo.likelihood import shift_views
from lfgmm.stereo.projection import project_disparity, sample_other_view
from lfgmm.stereo.semi_global import aggregate_costs
from lfgmm.stereo.view_selection import select_matching_views

SEEDS = st.integers(0, 1000)


@given(SEEDS)
def test_shifted_views_are_b_spline_samples(seed):
    rng = np.random.default_rng(seed)
    padded = rng.random((3, 17, 18), np.float32)
    shifts = rng.uniform(-2.9, 2.9, (3, 2))
    for view, shift, result in zip(padded, shifts, shift_views(padded, shifts, 5), strict=True):
        coordinates = np.mgrid[5:12:2, 5:13:2] + shift[:, None, None]
        expected = ndimage.map_coordinates(view, coordinates, prefilter=False)
        np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 5), (4, 1), (2, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_labelling_attains_the_minimum_of_an_exhaustive_search(shape, seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((*shape, 4), np.float32)
    penalties = rng.uniform(0.1, 0.5, (2, *shape)).astype(np.float32)

    def compute_energies(labels):
        energies = costs[*np.indices(shape), labels].sum((1, 2))
        for axis, large in enumerate([penalties[0, :-1], penalties[1, :, :-1]]):
            steps = abs(np.diff(labels, axis=axis + 1))
            energies += np.select([steps == 1, steps > 1], [large.clip(max=0.2), large]).sum((1, 2))
        return energies

    labellings = np.reshape(list(itertools.product(range(4), repeat=np.prod(shape))), (-1, *shape))
    energy = compute_energies(solve_labelling(costs, 0.2, penalties, 30)[None])[0]
    assert energy == pytest.approx(compute_energies(labellings).min(), abs=1e-5)


def test_semi_global_aggregation_is_the_sum_of_four_recursions():
    rng = np.random.default_rng(0)
    costs = rng.random((5, 6, 7), np.float32)
    penalties = [rng.uniform(0.2, 1, shape).astype(np.float32) for shape in [(4, 7), (5, 6)]]
    steps = abs(np.subtract.outer(range(6), range(6)))

    def aggregate_line(line_costs, line_penalties):
        paths = [line_costs[0]]
        for cost, penalty in zip(line_costs[1:], line_penalties, strict=True):
            transitions = np.select([steps == 1, steps > 1], [0.1, penalty])
            paths.append(cost + (paths[-1] + transitions).min(1) - paths[-1].min())
        return np.array(paths)

    expected = np.zeros(costs.shape)
    for order in (np.s_[:], np.s_[::-1]):
        for x in range(7):
            expected[order, :, x] += aggregate_line(costs[order, :, x], penalties[0][order, x])
        for y in range(5):
            expected[y, :, order] += aggregate_line(costs[y].T[order], penalties[1][y, order]).T
    np.testing.assert_allclose(aggregate_costs(costs, 0.1, penalties), expected, atol=1e-4)


def test_matching_costs_are_those_of_the_best_half_plane():
    rng = np.random.default_rng(0)
    images = rng.random((9, 8, 9, 3), np.float32)
    offsets = np.delete(np.indices((3, 3)).reshape(2, -1).T - 1.0, 4, 0)
    translations = rng.normal(0, 0.2, offsets.shape)
    candidates = np.array([-1.5, 0.3, 2])
    result = matching_costs.compute_matching_costs(
        images[0], images[1:], offsets, translations, candidates, 0.1
    )
    features = [matching_costs._compute_features(image).swapaxes(0, 1) for image in images]
    masks = matching_costs.list_half_planes(offsets)
    for index, candidate in enumerate(candidates):
        view_costs = []
        for planes, shift in zip(features[1:], translations - candidate * offsets, strict=True):
            warped = [ndimage.shift(plane, -shift, order=1, cval=np.nan) for plane in planes]
            differences = abs(warped - features[0]) / 0.1
            colour = 1 / (1 + differences[:3].mean(0) / matching_costs.COLOUR_SCALE)
            gradient = 1 / (1 + differences[3:].mean(0) / matching_costs.GRADIENT_SCALE)
            cost = 1 - colour - matching_costs.GRADIENT_WEIGHT * (gradient - colour)
            view_costs.append(np.nan_to_num(cost, nan=matching_costs.OUT_OF_FRAME_COST))
        view_costs = np.array(view_costs)
        halves = [view_costs[mask].mean(0) + matching_costs.HALF_PLANE_PENALTY for mask in masks]
        best = np.min([view_costs.mean(0), *halves], 0)
        expected = best + matching_costs.ALL_VIEWS_WEIGHT * (view_costs.mean(0) - best)
        np.testing.assert_allclose(result[:, index], expected, atol=1e-4)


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
