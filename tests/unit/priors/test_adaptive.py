import numpy as np
import pytest
from support import add_noise, compute_psnr, render_plane, render_views

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.priors import Refiner, train_disparity_prior
from lfgmm.priors.adaptive import DENSE_STRIDES, SPARSE_STRIDES, AdaptiveDenoiser
from lfgmm.priors.shrinkage import compute_principal_axes
from lfgmm.restoration.subspace import SubspaceDenoiser


def prepare_tile(lf):
    geometry = SceneAnalysis(lf).geometry
    return geometry.create_view_stack(lf, ALL_VIEWS), geometry.compute_cost_volume(lf, ALL_VIEWS)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_principal_axes_are_singular_vectors(shape):
    samples = np.random.default_rng(0).standard_normal(shape, np.float32)
    variances, axes = compute_principal_axes(samples, 1e-4)
    np.testing.assert_allclose(axes * variances @ axes.T, samples.T @ samples / shape[0], atol=1e-4)
    np.testing.assert_allclose(axes.T @ axes, np.eye(6), atol=1e-4)


def test_second_pass_and_refiner_each_raise_psnr():
    expected = render_views(size=(64, 64), rng=3)
    stack, cost_volume = prepare_tile(add_noise(expected, 0.08))
    denoisers = [
        AdaptiveDenoiser(cost_volume, strides=DENSE_STRIDES[:1]),
        AdaptiveDenoiser(cost_volume),
        AdaptiveDenoiser(cost_volume, Refiner.shipped()),
    ]
    psnrs = [compute_psnr(stack.unflatten(d.denoise(stack, 0.08)), expected) for d in denoisers]
    assert (np.diff(psnrs) > 0.3).all()


def test_sparse_patches_cost_little_on_many_views():
    expected = render_views((7, 7), (48, 48), rng=3)
    stack, cost_volume = prepare_tile(add_noise(expected, 0.08))
    dense, sparse = (
        stack.unflatten(
            AdaptiveDenoiser(cost_volume, Refiner.shipped(), strides).denoise(stack, 0.08)
        )
        for strides in (DENSE_STRIDES, SPARSE_STRIDES)
    )
    assert compute_psnr(sparse, expected) > compute_psnr(dense, expected) - 0.5


def test_both_mixtures_implement_the_denoiser_protocol():
    expected = render_plane(1, (3, 3), 32)[..., None]
    noisy = add_noise(expected, 0.1)
    stack, cost_volume = prepare_tile(noisy)
    prior = train_disparity_prior([render_views()[0, 0]], size=8, disparities=range(-1, 2))
    levels = SceneAnalysis(noisy).levels
    for denoiser in AdaptiveDenoiser(cost_volume), SubspaceDenoiser(prior, levels):
        denoised = stack.unflatten(denoiser.denoise(stack, 0.1))
        assert compute_psnr(denoised, expected) > compute_psnr(noisy, expected) + 8
