import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lfgmm.imaging.interpolation import sample_image
from lfgmm.synthesis import blending


def blend_naively(images, candidates, min_discontinuity):
    sources = zip(candidates.source_indices, candidates.coordinates, candidates.gains, strict=True)
    colours = np.array([gain * sample_image(images[i], *yx, sharp=True) for i, yx, gain in sources])
    is_visible = candidates.visibility_mask
    weights = candidates.weights[:, None, None] * np.where(is_visible, 1, blending.OCCLUDED_WEIGHT)

    def average(values):
        return (weights[..., None] * values).sum(0) / weights.sum(0)[..., None]

    if len(images) > 2:
        nearest = np.where(is_visible, candidates.disparity, -np.inf).max(0)
        weights[candidates.disparity < nearest - min_discontinuity] *= blending.BACKGROUND_WEIGHT
        deviations = ((colours - average(colours)) ** 2).sum(-1, keepdims=True)
        weights /= (blending.CONSENSUS_SCALE * average(deviations) + deviations + 1e-30)[..., 0]
    return average(colours)


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([0, 0.05, 4]), st.integers(0, 99))
def test_blending_equals_the_naive_version(source_count, channel_count, roughness, seed):
    rng = np.random.default_rng(seed)
    images = rng.random((source_count, 7, 21, channel_count), np.float32)
    count = 2 * source_count
    candidates = blending.Candidates(count, 7, 21, channel_count)
    candidates.source_indices[:] = rng.permutation(source_count).repeat(2)
    candidates.weights[:] = rng.uniform(0.1, 1, count)
    candidates.gains[:] = rng.uniform(0.5, 2, (source_count, channel_count)).repeat(2, 0)
    shifts = rng.normal(
        rng.normal(0, 2, (source_count, 2, 1, 1)), roughness, (source_count, 2, 7, 21)
    )
    candidates.coordinates[:] = np.indices((7, 21)) + shifts.repeat(2, 0)
    candidates.coordinates[1::2] += rng.random((source_count, 2, 7, 21)) < 0.1
    candidates.disparity[:] = rng.normal(0, 1, (count, 7, 21))
    candidates.visibility_mask[:] = rng.random((count, 7, 21)) < 0.7
    result = blending.blend_candidates(blending.to_padded_planes(images), candidates, 1)
    np.testing.assert_allclose(result, blend_naively(images, candidates, 1), atol=1e-4)
