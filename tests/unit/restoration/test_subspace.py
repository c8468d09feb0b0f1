"""The subspace method against dense reference implementations of its equations."""

import numpy as np
import pytest
from scipy import sparse
from support import VIEW_ORDERS, add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm import operators, priors
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.priors.disparity import get_default_disparity_prior
from lfgmm.restoration import subspace

IMAGE = render_views((1, 1), (40, 40))[0, 0]
SMALL_PRIOR = priors.train_disparity_prior([IMAGE], size=4, grid=(3, 3), disparities=range(-2, 3))


def compute_dense_covariance(gaussian):
    return gaussian.lift @ (gaussian.lift @ gaussian.covariance).T


@pytest.mark.parametrize("d", [-2, 0, 1])
def test_a_gaussian_is_that_of_shifted_images(d):
    tiled = np.pad(IMAGE.mean(-1, dtype=float), (0, 40), "symmetric")
    coordinates = (
        d * compute_view_offsets((3, 3)).reshape(-1, 1, 2) + np.indices((4, 4)).reshape(2, -1).T
    )
    samples = [np.roll(tiled, -offset, (0, 1)).ravel() for offset in coordinates.reshape(-1, 2)]
    covariance = np.cov(samples, bias=True)
    np.testing.assert_allclose(
        compute_dense_covariance(SMALL_PRIOR.gaussian(d)), covariance, atol=1e-7
    )
    assert np.linalg.matrix_rank(covariance) == (4 + 2 * abs(d)) ** 2


@pytest.mark.parametrize("observations", [10, 144])
def test_the_low_rank_gain_is_equation_7(observations):
    gaussian, h = SMALL_PRIOR.gaussian(1), np.random.default_rng(0).random((observations, 144))
    covariance = compute_dense_covariance(gaussian)
    expected = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + 0.01 * np.eye(observations))
    gain = gaussian.compute_lmmse_gain(sparse.csr_array(h @ gaussian.lift), 0.1)
    np.testing.assert_allclose(gaussian.lift @ gain, expected, atol=1e-7)


@pytest.mark.parametrize("d", [-3, 0, 2])
def test_the_disparity_of_a_plane_is_found(d):
    lf = add_noise(render_plane(d), 0.05)[..., None]
    prior, view_offsets = get_default_disparity_prior(), compute_view_offsets((5, 5))
    disparity = subspace.estimate_patch_disparity(lf, prior, Levels(0, 1), view_offsets)
    assert np.median(disparity) == d


@pytest.mark.parametrize("order", ["reference", "turned"])
def test_denoising_a_plane(order):
    expected_views = VIEW_ORDERS[order](render_plane(1))
    assert (
        compute_psnr(
            lfgmm.denoise(add_noise(expected_views, 0.1), 0.1, method="subspace"), expected_views
        )
        > 32
    )


@pytest.mark.parametrize(("grid", "size"), [((1, 4), (21, 30)), ((4, 7), (3, 5))])
def test_other_grids_and_sizes(grid, size):
    expected_views = render_views(grid, size, (0, 0))
    result = lfgmm.denoise(
        add_noise(expected_views, 0.1), 0.1, method="subspace", prior=SMALL_PRIOR
    )
    assert compute_psnr(result, expected_views) > 23


def test_a_prior_is_saved_and_loaded(tmp_path):
    SMALL_PRIOR.save(tmp_path / "prior.h5")
    loaded, lf = priors.load(tmp_path / "prior.h5"), add_noise(render_plane(1, (3, 3), 16), 0.1)
    results = [lfgmm.denoise(lf, 0.1, method="subspace", prior=p) for p in (SMALL_PRIOR, loaded)]
    np.testing.assert_array_equal(*results)
    with pytest.raises(FileExistsError):
        SMALL_PRIOR.save(tmp_path / "prior.h5")


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([], {}, "got none"),
        ([np.ones((20, 20))], {}, "texture"),
        (IMAGE, {}, "list of images"),
        ([IMAGE], {"disparities": [0.5]}, "whole"),
        ([IMAGE], {"disparities": [40]}, "limit"),
    ],
)
def test_bad_training_input(images, options, message):
    with pytest.raises(ValueError, match=message):
        priors.train_disparity_prior(images, **options)


def test_result_is_independent_of_gain_offset_and_a_distant_outlier():
    lf = add_noise(render_plane(1, (3, 3), 32), 0.05)
    expected = lfgmm.denoise(lf, 0.05, method="subspace", prior=SMALL_PRIOR)
    lf[0, 0, 0, 0] = 1000
    actual = (lfgmm.denoise(4 * lf + 25, 0.2, method="subspace", prior=SMALL_PRIOR) - 25) / 4
    np.testing.assert_allclose(actual[..., 8:, 8:], expected[..., 8:, 8:], atol=2e-3)


def test_disparities_beyond_the_stored_lags_are_omitted_on_a_large_grid():
    prior = priors.train_disparity_prior([IMAGE], size=4, grid=(1, 2), disparities=[0, 7])
    lf = render_views((1, 11), (8, 8), (0, 0))[..., :1]
    offsets = compute_view_offsets((1, 11))
    assert not subspace.estimate_patch_disparity(lf, prior, Levels(0, 1), offsets).any()


def test_masked_blur_excludes_pixels_that_depend_on_the_patch_exterior():
    lf = render_plane(0, (2, 2), 24)
    prior = priors.train_disparity_prior([IMAGE], size=8, grid=(2, 2), disparities=[0])
    blur = operators.Blur(lf.shape, np.outer([1, 2, 1], [1, 2, 1]))
    missing = np.zeros(lf.shape, bool)
    missing[0, 0, 0, 0] = True
    psnrs = [
        compute_psnr(lfgmm.restore(h.forward(lf), h, 0, method="subspace", prior=prior), lf)
        for h in (blur, operators.Mask(lf.shape, missing) @ blur)
    ]
    assert psnrs[1] > psnrs[0] - 0.5
