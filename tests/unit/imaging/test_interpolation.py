"""The compiled samplers and the fast filters against direct evaluations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from lfgmm.imaging import filters
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import downsample_mean, evaluate_cubic_kernel, resize_image

IMAGE = np.random.default_rng(0).random((12, 14, 3), np.float32)
COORDINATES = st.floats(-3, 16, width=32)


def evaluate_windowed_sinc(distances):
    """Six taps, corrected so that the weights sum to 1 and have no first moment."""
    weights = np.sinc(distances) * np.sinc(distances / 4) * ((distances > -3) & (distances <= 3))
    weights /= weights.sum()
    left = np.flatnonzero(distances <= 0)[-1]
    weights[left : left + 2] += weights @ distances * np.array([1, -1])
    return weights


@pytest.mark.parametrize(
    ("sharp", "kernel", "tolerance"),
    [(False, evaluate_cubic_kernel, 1e-5), (True, evaluate_windowed_sinc, 1e-2)],
)
@given(COORDINATES, COORDINATES, st.sampled_from([1, 3]))
def test_sampling_is_a_separable_convolution(sharp, kernel, tolerance, y, x, channel_count):
    image = IMAGE[..., :channel_count]
    weights_y = kernel(np.arange(-3, 15) - np.clip(y, 0, 11))
    weights_x = kernel(np.arange(-3, 17) - np.clip(x, 0, 13))
    padded = np.pad(image, ((3, 3), (3, 3), (0, 0)), "edge")
    expected = np.einsum("y,x,yxc->c", weights_y, weights_x, padded)
    result = sample_image(image, np.array([y]), np.array([x]), sharp=sharp)
    np.testing.assert_allclose(result[0], expected, atol=tolerance)


@pytest.mark.parametrize("size", [(30, 21), (8, 9)])
def test_resizing_equals_pillow_away_from_the_border(size):
    expected = np.asarray(Image.fromarray(IMAGE[..., 0]).resize(size[::-1], Image.BICUBIC))
    interior = tuple(slice(length // 4, -length // 4) for length in size)
    result = resize_image(IMAGE[..., 0], size)
    np.testing.assert_allclose(result[interior], expected[interior], atol=1e-5)


def test_downsampling_averages_complete_blocks():
    expected = IMAGE[:, :12].reshape(4, 3, 4, 3, 3).mean((1, 3))
    np.testing.assert_allclose(downsample_mean(IMAGE, 3), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "reduce_window"),
    [
        (filters.sum_3x3, np.sum),
        (filters.min_3x3, np.min),
        (filters.max_3x3, np.max),
        (filters.median_3x3, lambda window: np.median(np.median(window.reshape(3, 3), 0))),
    ],
)
def test_3x3_filters_equal_scipy(function, reduce_window):
    expected = ndimage.generic_filter(IMAGE[..., 0], reduce_window, 3, mode="nearest")
    np.testing.assert_allclose(function(IMAGE[..., 0]), expected, atol=1e-5)


def test_gradient_of_a_cubic_polynomial_is_exact():
    y, x = np.indices((9, 9), float)
    gradient = filters.compute_gradient(y**3 - 2 * x)
    np.testing.assert_allclose(
        gradient[:, 2:-2, 2:-2], np.array([3 * y**2, 0 * x - 2])[:, 2:-2, 2:-2]
    )
