import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import aslinearoperator
from support import ReadTrackingArray, add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm import operators as ops
from lfgmm.networks.refiner import Refiner

RNG = np.random.default_rng(0)
COLOUR = render_views((3, 3), (32, 32))
GREY = COLOUR[..., 0]
CODES = RNG.random((4, 3, 3))
PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
SAMPLING_MATRIX = sparse.eye_array(GREY.size, format="csr")[RNG.random(GREY.size) < 0.6]
MISSING = RNG.random(GREY.shape) < 0.3
# Each operator's constructor, and its minimum PSNR at sigma = 0.005.
PROBLEMS = {
    "blur": (lambda shape: ops.Blur(shape, np.ones((3, 4))), 31),
    "coded": (lambda shape: ops.CodedAperture(shape, CODES), 28),
    "stack": (lambda shape: ops.FocalStack(shape, [-1, 0, 1]), 28),
    "views": (lambda shape: ops.SelectViews(shape, [(0, 0), (2, 2), (0, 2)]), 29),
    "composed": (lambda shape: ops.Downsample(shape, 2) @ ops.Blur(shape, np.ones((1, 3))), 26),
    "masked blur": (lambda shape: ops.Mask(shape, MISSING) @ ops.Blur(shape, PSF), 28),
    "custom": (lambda shape: ops.Custom(shape, aslinearoperator(SAMPLING_MATRIX)), 29),
}


def create_problem(name, sigma, truth=GREY):
    operator = PROBLEMS[name][0](truth.shape)
    return add_noise(operator.forward(truth), sigma), operator


@pytest.mark.parametrize("name", PROBLEMS)
def test_any_operator(name):
    result = lfgmm.restore(*create_problem(name, 0.005))
    assert compute_psnr(result, GREY) > PROBLEMS[name][1]


@pytest.mark.parametrize(
    ("name", "gain", "offset"), [("blur", 1e-4, 0), ("blur", 300, 7500), ("coded", 1e-4, 2e-3)]
)
def test_gain_and_offset_equivariance(name, gain, offset):
    observed, operator = create_problem(name, 0.005)
    expected_psnr = compute_psnr(lfgmm.restore(observed, operator), GREY)
    transformed = gain * observed + operator.forward(np.full(GREY.shape, offset, np.float32))
    result = (lfgmm.restore(transformed, operator) - offset) / gain
    assert compute_psnr(result, GREY) == pytest.approx(expected_psnr, abs=0.15)


@pytest.mark.parametrize("name", ["blur", "coded"])
def test_outlier_has_local_effect(name):
    truth = render_views((3, 3), (64, 64))[..., 0]
    observed, operator = create_problem(name, 0.005, truth)
    far = np.s_[:, :, 32:, 32:]
    expected_psnr = compute_psnr(lfgmm.restore(observed, operator)[far], truth[far])
    observed[0, 1, 2, 2] = 1000
    assert compute_psnr(lfgmm.restore(observed, operator)[far], truth[far]) > expected_psnr - 0.5


def test_hdr_is_restored_in_dark_and_bright_regions():
    exposure = np.geomspace(1e-3, 1, 32)[(np.arange(128) - 48).clip(0, 31)].astype(np.float32)
    truth = np.tile(GREY, 4)
    blur = ops.Blur(truth.shape, PSF)
    observed = blur.forward(truth * exposure)
    result = lfgmm.restore(observed, blur) / exposure
    for region in (np.s_[..., :36], np.s_[..., 90:]):
        input_psnr = compute_psnr((observed / exposure)[region], truth[region])
        assert compute_psnr(result[region], truth[region]) > input_psnr + 2


def test_deblurring_photon_counts_beats_gaussian_filter():
    truth = 4 * render_views()[..., 1]
    blur = ops.Blur(truth.shape, PSF)
    counts = np.random.default_rng(0).poisson(blur.forward(truth).clip(0)).astype(np.float32)
    baseline = ndimage.gaussian_filter(counts, 2, axes=(2, 3))
    assert compute_psnr(lfgmm.restore(counts, blur), truth) > compute_psnr(baseline, truth) + 1


def test_coded_aperture_with_mirrored_views():
    truth = render_views((3, 3), (48, 48), (-2, 2))
    operator = ops.CodedAperture(truth.shape, CODES)
    reference_psnr, mirrored_psnr = (
        compute_psnr(lfgmm.restore(operator.forward(lf)[0], operator), lf)
        for lf in (truth, truth[::-1])
    )
    assert mirrored_psnr > reference_psnr - 2


def test_coded_aperture_with_large_disparity():
    truth = render_plane(13, (3, 3), 64)
    operator = ops.CodedAperture(truth.shape, CODES)
    observed = operator.forward(truth)
    mean_view = np.broadcast_to(truth.mean((0, 1)), truth.shape)
    result = lfgmm.restore(observed, operator, 0.002)
    assert compute_psnr(result, truth) > compute_psnr(mean_view, truth) + 8


class Flip(ops.Operator):
    def _forward(self, lf):
        return lf[:, :, :, ::-1].copy()

    _adjoint = _forward


def test_subclass_without_declared_support_is_not_tiled():
    truth = np.tile(GREY[:2, :2, :8], 25) + np.linspace(0, 1, 800, dtype=np.float32)
    flip = Flip(truth.shape)
    assert compute_psnr(lfgmm.restore(flip.forward(truth), flip, 0.002), truth) > 45


def test_subclass_with_declared_support_is_read_in_tiles():
    class Attenuate(ops.Operator):
        mixes_views = False
        reach = 0

        def _forward(self, lf):
            return lf / 2

        _adjoint = _forward

    truth = np.tile(GREY[:1, :1, :8], 50)
    observed = ReadTrackingArray(np.tile(truth, (2, 1, 1, 1)) / 2)
    result = lfgmm.restore(observed, Attenuate(observed.shape), 0.001)
    assert compute_psnr(result[:1], truth) > 45
    assert observed.max_read_size <= observed.array.size / 2


@pytest.mark.parametrize("name", ["blur", "views"])
def test_given_refiner_is_used(name, monkeypatch):
    refiner = Refiner.shipped()
    monkeypatch.setattr(Refiner, "resolve_prior", lambda prior, *_: prior or pytest.fail("default"))
    calls = []
    monkeypatch.setattr(Refiner, "refine", lambda self, noisy, x, *_: calls.append(self) or x)
    lfgmm.restore(*create_problem(name, 0.02), 0.02, prior=refiner)
    assert calls
    assert all(called is refiner for called in calls)


@pytest.mark.parametrize("name", ["blur", "coded", "custom"])
def test_constant_light_field_stays_constant(name):
    value = 0 if name == "custom" else 3
    result = lfgmm.restore(*create_problem(name, 0, np.full_like(GREY, value)))
    np.testing.assert_allclose(result, value, atol=1e-3)


def test_repeated_views_are_averaged():
    operator = ops.SelectViews(GREY.shape, [(0, 0), (2, 2), (0, 0)])
    observed = operator.forward(GREY) + np.float32([0.1, 0, -0.1])[:, None, None]
    np.testing.assert_allclose(lfgmm.restore(observed, operator)[0, 0], GREY[0, 0], atol=1e-6)


@pytest.mark.parametrize("name", ["blur", "coded", "stack", "views", "composed", "mask"])
def test_subspace_method_accepts_every_local_operator(name):
    truth = render_plane(1, (3, 3), 20)
    prior = lfgmm.priors.train_disparity_prior(
        [COLOUR[1, 1]], size=12, grid=(3, 3), disparities=[-1, 0, 1]
    )
    if name == "mask":
        operator = ops.Mask(truth.shape, np.random.default_rng(0).random(truth.shape) < 0.7)
    else:
        operator = PROBLEMS[name][0](truth.shape)
    result = lfgmm.restore(operator.forward(truth), operator, 0.002, method="subspace", prior=prior)
    assert compute_psnr(result[:, :, 4:-4, 4:-4], truth[:, :, 4:-4, 4:-4]) > 30


BUILT_IN_OPERATORS = {
    "identity": ops.Identity(GREY.shape),
    "mask": ops.Mask(GREY.shape, MISSING),
    **{name: PROBLEMS[name][0](GREY.shape) for name in ["views", "blur", "coded", "stack"]},
}


@pytest.mark.parametrize("name", BUILT_IN_OPERATORS)
def test_custom_operator_is_within_1_db_of_built_in_one(name):
    operator = BUILT_IN_OPERATORS[name]
    observed = add_noise(operator.forward(GREY), 0.005)
    custom = ops.Custom(GREY.shape, operator.forward, operator.adjoint)
    expected_psnr = compute_psnr(lfgmm.restore(observed, operator), GREY)
    assert compute_psnr(lfgmm.restore(observed, custom), GREY) > expected_psnr - 1


def test_schedule_adapts_to_a_mask_that_is_not_declared():
    mask = ops.Mask(GREY.shape, np.random.default_rng(0).random(GREY.shape) < 0.8)
    scaled = ops.Custom(GREY.shape, lambda x: 3 * mask.forward(x), lambda y: 3 * mask.adjoint(y))
    assert scaled.missing is None
    expected_psnr = compute_psnr(lfgmm.restore(mask.forward(GREY), mask, 0.002), GREY)
    result = lfgmm.restore(scaled.forward(GREY), scaled, 0.006)
    assert compute_psnr(result, GREY) > expected_psnr - 1


@pytest.mark.parametrize("psf", [np.eye(7), PSF], ids=["diagonal", "symmetric"])
def test_blind_deblurring_is_within_1_db(psf):
    blur = ops.Blur(GREY.shape, psf)
    observed = add_noise(blur.forward(GREY), 1 / 255)
    expected_psnr = compute_psnr(lfgmm.restore(observed, blur, 1 / 255), GREY)
    assert compute_psnr(lfgmm.restore(observed, blur), GREY) > expected_psnr - 1


def test_kernels_per_view_and_channel_beat_their_mean():
    kernels = np.zeros((3, 3, 5, 5, 3))
    for row, column, channel in np.ndindex(3, 3, 3):
        kernels[row, column, :, :, channel] = np.roll(np.pad(np.ones((3, 3)), 1), channel - 1, 1)
        kernels[row, column, 2 * row, 2 * column] += 3
    blur = ops.Blur(COLOUR.shape, kernels)
    observed = add_noise(blur.forward(COLOUR), 0.005)
    mean_blur = ops.Blur(COLOUR.shape, kernels.mean((0, 1, 4)))
    mean_psnr = compute_psnr(lfgmm.restore(observed, mean_blur, 0.005), COLOUR)
    assert compute_psnr(lfgmm.restore(observed, blur, 0.005), COLOUR) > max(mean_psnr + 5, 32)


def test_mosaic_behind_a_coded_aperture():
    camera = ops.CodedAperture(COLOUR.shape, CODES)
    missing = np.indices((32, 32)).sum(0)[..., None] % 3 != np.arange(3)
    operator = ops.Mask(camera.output_shape, missing) @ camera
    assert compute_psnr(lfgmm.restore(operator.forward(COLOUR), operator), COLOUR) > 25


@pytest.mark.parametrize("name", ["identity", "mask", "blur"])
def test_callback_receives_each_estimate(name):
    operator = BUILT_IN_OPERATORS[name]
    observed = add_noise(operator.forward(GREY), 0.01)
    estimates = []
    result = lfgmm.restore(observed, operator, 0.01, iterations=4, callback=estimates.append)
    assert [estimate.shape for estimate in estimates] == [GREY.shape] * 4
    assert compute_psnr(estimates[-1], GREY) > compute_psnr(estimates[0], GREY)
    np.testing.assert_array_equal(estimates[-1], result)
    np.testing.assert_array_equal(lfgmm.restore(observed, operator, 0.01, iterations=4), result)


@pytest.mark.parametrize("name", ["mask", "blur", "coded"])
def test_iteration_starts_from_initial(name):
    operator = BUILT_IN_OPERATORS[name]
    observed = operator.forward(GREY)
    default, exact = (
        compute_psnr(lfgmm.restore(observed, operator, initial=initial, iterations=1), GREY)
        for initial in (None, GREY)
    )
    assert exact > default + 2


@pytest.mark.parametrize("name", ["mask", "blur"])
def test_iteration_recovers_from_a_constant_initial(name):
    operator = BUILT_IN_OPERATORS[name]
    result = lfgmm.restore(operator.forward(GREY), operator, initial=np.zeros(GREY.shape))
    assert compute_psnr(result, GREY) > 25


def test_greater_strength_gives_a_smoother_result():
    observed, operator = create_problem("blur", 0.02)
    weak, default, strong = (
        np.diff(lfgmm.restore(observed, operator, 0.02, strength=strength)).std()
        for strength in (0.3, 1, 3)
    )
    assert weak > 1.05 * default > 1.05**2 * strong


@pytest.mark.parametrize("sigma", [0, None])
def test_observation_that_contradicts_the_operator_does_not_diverge(sigma):
    observed = np.random.default_rng(0).random(GREY.shape, np.float32)
    result = lfgmm.restore(observed, ops.Blur(GREY.shape, PSF), sigma)
    assert abs(result - 0.5).max() < 2.5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"iterations": 0}, ValueError, "iterations"),
        ({"strength": 0}, ValueError, "strength"),
        ({"callback": 1}, TypeError, "callback"),
        ({"initial": GREY[:2]}, ValueError, "initial"),
        ({"initial": np.nan * GREY}, ValueError, "NaN"),
        ({"iterations": 3, "method": "subspace"}, ValueError, "does not iterate"),
    ],
)
def test_invalid_iteration_options_are_rejected(options, error, message):
    with pytest.raises(error, match=message):
        lfgmm.restore(*create_problem("blur", 0), **options)


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="all channels"):
        lfgmm.restore(COLOUR, ops.Blur(COLOUR.shape, np.ones((3, 3, 3))), method="subspace")
    with pytest.raises(ValueError, match="observation has shape"):
        lfgmm.restore(GREY, ops.Downsample(GREY.shape, 2))
    with pytest.raises(TypeError, match="Custom"):
        lfgmm.restore(GREY, np.eye(3))
    with pytest.raises(ValueError, match="within patches"):
        lfgmm.restore(GREY, ops.Custom(GREY.shape, np.copy, np.copy), method="subspace")
