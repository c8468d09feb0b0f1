import numpy as np
import pytest
from support import compute_psnr, render_views

from lfgmm.operators import Downsample
from lfgmm.training import cameras


def test_hexagonal_sampling_equals_naive_decoder():
    lf = np.random.default_rng(0).random((1, 2, 8, 12, 1))
    rows = (lf[:, :, ::2] + lf[:, :, 1::2]) / 2
    expected = (rows[:, :, :, ::2] + rows[:, :, :, 1::2]) / 2
    displaced = (rows[:, :, 1::2, 1:-1:2] + rows[:, :, 1::2, 2::2]) / 2
    expected[:, :, 1::2, 1:-1] = (displaced[:, :, :, 1:] + displaced[:, :, :, :-1]) / 2
    actual = cameras.sample_hexagonally(lf, 2, (1, 1), 1, (2, 3))
    np.testing.assert_allclose(actual[:, :, :, 1:-1], expected[:, :, :, 1:-1])


@pytest.mark.parametrize("spacings", cameras.HEXAGONAL_SPACINGS)
@pytest.mark.parametrize("axes", [(2, 3), (3, 2)])
def test_hexagonal_sampling_does_not_displace_image(spacings, axes):
    y, x = np.indices((36, 42))
    ramp = (y + 0.7 * x)[None, None, ..., None]
    error = cameras.sample_hexagonally(ramp, 3, spacings, 0, axes)
    error -= Downsample(ramp.shape, 3).forward(ramp)
    assert abs(error[:, :, 2:-2, 2:-2]).max() < 0.05


@pytest.mark.parametrize(
    "degrade_image", [cameras.remosaic_image, lambda image: cameras.recompress_image(image, 90)]
)
def test_processing_changes_detail_and_keeps_colours(degrade_image):
    image = np.rint(render_views()[2, 2] * [255, 160, 60]).astype(np.uint8)
    result = degrade_image(image)
    np.testing.assert_allclose(result.mean((0, 1)), image.mean((0, 1)), atol=1.5)
    assert 25 < compute_psnr(result / 255, image / 255) < 55
