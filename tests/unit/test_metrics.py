import numpy as np
import pytest
from skimage import color
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import add_noise, render_views

from lfgmm import metrics

TRUTH = render_views((1, 2))
RESULT = add_noise(TRUTH, np.reshape([0.01, 0.1], (2, 1, 1, 1)))


def test_psnr_is_averaged_over_views_and_can_be_of_luma():
    pairs = list(zip(TRUTH[0], RESULT[0], strict=True))
    assert metrics.psnr(RESULT, TRUTH) == pytest.approx(
        np.mean([peak_signal_noise_ratio(*p) for p in pairs])
    )
    lumas = [color.rgb2ycbcr(image)[..., 0] for image in pairs[0]]
    assert metrics.psnr(*pairs[0], luma=True) == pytest.approx(
        peak_signal_noise_ratio(*lumas, data_range=255), abs=1e-3
    )


@pytest.mark.parametrize(
    ("window", "skimage_options"), [(None, {"gaussian_weights": True}), (7, {})]
)
def test_ssim_equals_scikit_image(window, skimage_options):
    options = {"data_range": 1, "channel_axis": 2, "use_sample_covariance": False} | skimage_options
    expected = np.mean(
        [structural_similarity(a, b, **options) for a, b in zip(RESULT[0], TRUTH[0], strict=True)]
    )
    assert metrics.ssim(RESULT, TRUTH, window=window) == pytest.approx(expected, abs=1e-4)


def test_disparity_errors_exclude_the_border_and_non_finite_ground_truth():
    truth = np.zeros((4, 5))
    estimate = np.full((4, 5), 9.0)
    estimate[1:3, 1:4] = [[5, 0.05, 0.1], [0, 0, -0.2]]
    truth[1, 1] = np.nan
    assert metrics.badpix(estimate, truth, border=1) == pytest.approx(40)
    assert metrics.mse(estimate, truth, border=1) == pytest.approx(0.0525 / 5)
    with pytest.raises(ValueError, match="shapes differ"):
        metrics.mse(estimate, truth.T)


def test_invalid_peak_and_border_are_refused():
    with pytest.raises(ValueError, match="peak= must be a positive number"):
        metrics.psnr(np.eye(8), np.ones((8, 8)), peak=0)
    with pytest.raises(ValueError, match="border= must be at least 0"):
        metrics.mse(np.eye(8), np.ones((8, 8)), border=-1)
