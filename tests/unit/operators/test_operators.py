import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, sparse
from scipy.sparse.linalg import aslinearoperator
from support import render_plane

from lfgmm import operators as ops

RNG = np.random.default_rng(0)
PSF = RNG.random((3, 4))
BUILDERS = {
    "identity": ops.Identity,
    "stereo": lambda shape: ops.SelectViews(shape, [(1, 0), (1, 3)]),
    "corners": lambda shape: ops.SelectViews(shape, np.s_[::2, ::3]),
    "mask": lambda shape: ops.Mask(shape, RNG.random(shape[:4]) < 0.5),
    "blur": lambda shape: ops.Blur(shape, PSF),
    "wide blur": lambda shape: ops.Blur(shape, RNG.random((31, 31))),
    "mask per channel": lambda shape: ops.Mask(shape, RNG.random(shape[2:]) < 0.5),
    "blur per view": lambda shape: ops.Blur(shape, RNG.random((3, 4, 2, 3, *shape[4:]))),
    "box": lambda shape: ops.Downsample(shape, 3),
    "bicubic": lambda shape: ops.Downsample(shape, 2, "bicubic"),
    "gaussian": lambda shape: ops.Downsample(shape, 6, "gaussian"),
    "kernel": lambda shape: ops.Downsample(shape, 2, PSF),
    "coded": lambda shape: ops.CodedAperture(shape, RNG.random((2, 3, 4))),
    "stack": lambda shape: ops.FocalStack(shape, [-0.7, 0, 1.2]),
    "composition": lambda shape: ops.Downsample(shape, 2) @ ops.Blur(shape, PSF),
    "functions": lambda shape: ops.Custom(
        shape, lambda x: np.roll(x, 1, 2), lambda y: np.roll(y, -1, 2)
    ),
    "scipy": lambda shape: ops.Custom(
        shape, aslinearoperator(sparse.random(9, np.prod(shape), 0.1, random_state=0))
    ),
}
SHAPE = (3, 4, 12, 18, 2)
LF = RNG.random(SHAPE)


@pytest.mark.parametrize("shape", [SHAPE, SHAPE[:4]])
@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_adjoint_is_exact(build, shape):
    operator = build(shape)
    x = RNG.standard_normal(shape)
    y = RNG.standard_normal(operator.output_shape)
    forward = operator.forward(x)
    backprojected = operator.adjoint(y)
    assert (forward.shape, backprojected.shape) == (y.shape, x.shape)
    assert np.vdot(forward, y) == pytest.approx(np.vdot(x, backprojected), rel=1e-9)
    assert operator.forward(x.astype(np.float32)).dtype == np.float32


def test_blur_is_a_convolution():
    expected = ndimage.convolve(LF, (PSF / PSF.sum())[None, None, :, :, None])
    np.testing.assert_allclose(ops.Blur(SHAPE, PSF).forward(LF), expected)


def test_each_view_and_channel_has_its_own_kernel():
    kernels = RNG.random((3, 4, 2, 3, 2))
    blur = ops.Blur(SHAPE, kernels)
    kernel = kernels[2, 1, :, :, 1]
    expected = ndimage.convolve(LF[2, 1, :, :, 1], kernel / kernel.sum())
    np.testing.assert_allclose(blur.forward(LF)[2, 1, :, :, 1], expected)
    box = np.s_[1:3, 1:2, 0:12, 0:18]
    np.testing.assert_allclose(blur.on_patch(box, 2).forward(LF[box]), blur.forward(LF)[box])
    with pytest.raises(ValueError, match="two axes"):
        ops.Blur(SHAPE, kernels[:2])


@pytest.mark.parametrize(
    ("name", "mixes_views", "is_filter", "is_selection"),
    [
        ("identity", False, True, True),
        ("stereo", True, False, True),
        ("mask per channel", False, False, True),
        ("blur", False, True, False),
        ("coded", True, False, False),
    ],
)
def test_custom_operator_measures_its_attributes(name, mixes_views, is_filter, is_selection):
    operator = BUILDERS[name](SHAPE)
    custom = ops.Custom(SHAPE, operator.forward, operator.adjoint)
    assert (custom.mixes_views, custom.is_filter) == (mixes_views, is_filter)
    assert (custom.missing is not None) == is_selection
    if operator.missing is not None:
        np.testing.assert_array_equal(custom.missing, operator.missing)


def test_box_averages_pixels():
    expected = LF.reshape(3, 4, 4, 3, 6, 3, 2).mean((3, 5))
    np.testing.assert_allclose(ops.Downsample(SHAPE, 3).forward(LF), expected)


def test_bicubic_matches_pillow():
    image = RNG.random((40, 40), np.float32)
    expected = np.asarray(Image.fromarray(image).resize((20, 20), Image.Resampling.BICUBIC))
    downsampled = ops.Downsample((1, 1, 40, 40), 2, "bicubic").forward(image[None, None])[0, 0]
    np.testing.assert_allclose(downsampled[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)


def test_focal_stack_is_sharp_at_scene_disparity():
    lf = render_plane(2)
    sharp, defocused = ops.FocalStack(lf.shape, [2, -2]).forward(lf)[0, :, 4:-4, 4:-4]
    np.testing.assert_allclose(sharp, lf[2, 2, 4:-4, 4:-4], atol=1e-5)
    assert abs(defocused - sharp).max() > 0.02


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.Identity(SHAPE).forward(LF[:2]), "has shape"),
        (lambda: ops.Downsample(SHAPE, 5), "crop"),
        (lambda: ops.Downsample(SHAPE, 1.5), "positive integer"),
        (lambda: ops.Downsample(SHAPE, 2, "lanczos"), "bicubic"),
        (lambda: ops.Mask(SHAPE, np.zeros((5, 5), bool)), "mask has shape"),
        (lambda: ops.Mask(SHAPE, np.ones((3, 4), bool)), "every pixel"),
        (lambda: ops.SelectViews(SHAPE, [(3, 0)]), "row, column"),
        (lambda: ops.Blur(SHAPE, np.zeros((3, 3))), "positive sum"),
        (lambda: ops.Identity(SHAPE) @ ops.Downsample(SHAPE, 2), "cannot follow"),
        (lambda: ops.Custom(SHAPE, lambda x: np.roll(x, 1), lambda y: y), "dot test"),
    ],
)
def test_invalid_arguments_are_rejected(build, message):
    with pytest.raises(ValueError, match=message):
        build()
