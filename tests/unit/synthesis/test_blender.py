"""The kernels around the blender against direct implementations, and its training."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lfgmm.networks.blender import Blender, Candidates, compute_inputs
from lfgmm.stereo.projection import project_disparity
from lfgmm.synthesis import warping


def create_candidates(seed, source_count, channel_count):
    rng = np.random.default_rng(seed)
    size = (8, 12)
    disparity = rng.uniform(-3, 3, (source_count, *size)).astype(np.float32)
    return Candidates(
        rng.uniform(0, 0.2, (2, source_count, channel_count, *size)).astype(np.float32),
        disparity,
        rng.random(disparity.shape) < 0.8,
        np.stack([disparity.min(0) - rng.random(size, np.float32), disparity.max(0)]),
        rng.dirichlet(np.ones(source_count)),
        rng.uniform(-1, 1, (source_count, 2)).astype(np.float32),
    )


CANDIDATES = st.builds(create_candidates, st.integers(0, 99), st.integers(1, 4), st.integers(1, 4))


def compute_features_naively(candidates, slot_weights, span):
    def compress(values):
        return np.sqrt(abs(values) / (abs(values) + 0.1))

    slots = np.arange(4) % len(candidates.weights)
    grey = candidates.colours.mean(2)[:, slots] / span
    far, near = candidates.disparity_range
    is_near = candidates.disparity[slots] > (far + near) / 2
    is_occluded = ~candidates.visibility_mask[slots]
    weights = slot_weights[:, None, None] * np.where(is_occluded, 0.1, 1)
    weights /= weights.sum(0)
    layers = np.where(is_near, grey, grey[::-1])
    means = (weights * layers).sum(1, keepdims=True)
    deviations = abs(layers - means)
    gap = (near - far) / (near - far + 2)
    image = (weights * grey[0]).sum(0)
    derivatives = [
        ndimage.correlate1d(image, taps, axis, mode="nearest")
        for taps in ([-1, 0, 1], [1, -2, 1])
        for axis in (0, 1)
    ]
    return np.concatenate(
        [
            *compress(np.where(is_near, deviations, deviations[::-1])),
            is_occluded,
            0.5 + (is_near - 0.5) * gap,
            [gap],
            compress((weights * deviations).sum(1)),
            compress(means[0] - means[1]),
            compress(np.array(derivatives)),
        ]
    )


@given(CANDIDATES)
def test_features_equal_their_definition(candidates):
    features, geometry = compute_inputs(candidates, 0.7)
    expected = compute_features_naively(candidates, geometry[:4], 0.7)
    np.testing.assert_allclose(features**2, expected**2, atol=1e-5)


@given(CANDIDATES)
def test_blend_equals_the_function_that_is_trained(candidates):
    torch = pytest.importorskip("torch")
    from lfgmm.training.blender_training import apply_outputs

    features, geometry = (part[None] for part in compute_inputs(candidates, 1))
    outputs = Blender.shipped().run_graph(features, geometry)
    colours = candidates.colours[:, np.arange(4) % len(candidates.weights)]
    channels = np.moveaxis(colours.reshape(8, *colours.shape[2:]), 1, 0)
    expected = apply_outputs(*map(torch.tensor, (channels, features, geometry, outputs)))
    actual = Blender.shipped().blend(candidates, 1)
    np.testing.assert_allclose(actual, expected[:, 0].permute(1, 2, 0), atol=1e-5)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 30), st.integers(1, 30))
def test_candidates_equal_spline_interpolation(seed, channel_count, height, width):
    rng = np.random.default_rng(seed)
    image = rng.random((height, width, channel_count), np.float32)
    disparity = 3 * ndimage.uniform_filter(rng.standard_normal((height, width)), 3)
    offset = np.array([rng.uniform(-1, 1), 1])
    shift = rng.uniform(-2, 2, 2)
    projection = project_disparity(disparity, offset)
    splines = warping.fit_splines(image)
    box = np.s_[height // 3 : height, width // 4 : width]
    candidates = warping.warp_candidates(
        [splines], [projection], np.ones(1), offset[None], shift[None], box
    )

    def sample(coordinates):
        clamped = coordinates.clip(0, np.reshape([height - 1, width - 1], (2, 1, 1)))
        planes = np.moveaxis(image, 2, 0)
        return np.array([ndimage.map_coordinates(p, clamped, mode="mirror") for p in planes])

    own = projection.disparity[box]
    far, near = ndimage.minimum_filter(own, 11), ndimage.maximum_filter(own, 7)
    other = np.where(own > (far + near) / 2, far, near)
    first = projection.coordinates[:, *box]
    second = np.where(abs(other - own) > 0.75, np.mgrid[box] + other * offset[:, None, None], first)
    actual = candidates.colours[:, 0, :, : own.shape[0], : own.shape[1]]
    expected = [sample(coordinates + shift[:, None, None]) for coordinates in (first, second)]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    whole = warping.warp_source(splines, projection.coordinates)
    np.testing.assert_allclose(np.moveaxis(whole, 2, 0), sample(projection.coordinates), atol=1e-4)


def test_training_is_seeded_and_changes_every_weight():
    pytest.importorskip("torch")
    from lfgmm.training.blender_training import fit_blender
    from lfgmm.training.recipes import create_job

    job = replace(create_job(None, 3, 0.01, None, "cpu", None, 0, False), scene_count=1)
    first, second = (fit_blender(Blender.shipped(), job).arrays for _ in range(2))
    for name, start in Blender.shipped().arrays.items():
        np.testing.assert_array_equal(first[name], second[name])
        assert 0 < abs(first[name] - start).max() < 0.05
