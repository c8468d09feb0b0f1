"""Each stage of the iterative solver gains on some problem, compared with the solver without it."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm import operators as ops
from lfgmm.networks.refiner import Refiner
from lfgmm.restoration import (
    data_term,
    general,
    hole_filling,
    plane_fitting,
    plug_and_play,
)
from lfgmm.restoration.data_term import DataTerm

COLOUR = render_views((3, 3), (32, 32))
GREY = COLOUR[..., 0]
PARALLAX = render_views((3, 3), (32, 32), (-3, 3))
PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
UNIFORM = np.random.default_rng(0).random(GREY.shape)
MISSING = UNIFORM < 0.8


def blur(truth, sigma=0.005, psf=PSF, error=0.0, white_level=np.inf):
    operator = ops.Blur(truth.shape, psf)
    observed = (add_noise(operator.forward(truth), sigma) + error).clip(max=white_level)
    return np.float32(observed), operator, truth.clip(max=white_level)


def observe(operator, truth):
    return operator.forward(truth), operator, truth


def create_highlights(peak):
    truth = GREY.copy()
    truth[:, :, 8:11, 8:11] = peak
    return blur(truth, 0.02, np.hypot(*np.indices((5, 5)) - 2) < 2.5)


def create_bayer_mosaic():
    truth = COLOUR.mean(-1, keepdims=True) * np.float32([1, 0.9, 0.8])
    missing = np.tile([[0, 1], [1, 2]], (16, 16))[..., None] != np.arange(3)
    return observe(ops.Mask(truth.shape, missing), truth)


def create_coded_images():
    truth = render_views((3, 3), (32, 32), (-2, 2))[..., 0]
    codes = np.random.default_rng(0).random((4, 3, 3))
    return observe(ops.CodedAperture(truth.shape, codes), truth)


PROBLEMS = {
    "blur": lambda: blur(GREY),
    "mask": lambda: observe(ops.Mask(COLOUR.shape, MISSING), COLOUR),
    "mosaic": create_bayer_mosaic,
    "coded": create_coded_images,
    "highlights": lambda: create_highlights(100),
    "weak highlights": lambda: create_highlights(6),
    "saturated": lambda: blur(np.where(np.median(GREY) < GREY, 6, GREY), white_level=1),
    "hot pixels": lambda: blur(GREY, error=UNIFORM < 0.003),
    "fixed pattern": lambda: blur(
        render_plane(0, (3, 3), 32), 0.002, error=add_noise(np.zeros((32, 32)), 0.01)
    ),
    "sparse mask": lambda: observe(ops.Mask(GREY.shape, UNIFORM < 0.99), GREY),
    "parallax": lambda: observe(ops.Mask(GREY.shape, MISSING), PARALLAX[..., 0]),
    "thin lines": lambda: blur(np.where(np.arange(32) % 8, GREY / 8 + 0.8, 0), 0.001),
    "photons": lambda: (
        np.float32(np.random.default_rng(0).poisson(4 * blur(GREY, 0)[0]) / 4),
        *blur(GREY)[1:],
    ),
    "attenuation": lambda: observe(ops.Custom(GREY.shape, lambda x: x / 2, lambda y: y / 2), GREY),
}


@cache
def create_problem(name):
    return PROBLEMS[name]()


def score_problem(name):
    """Return the PSNR of the default call, up to the truth's maximum and logarithmic above 1."""
    observed, operator, truth = create_problem(name)
    result = lfgmm.restore(observed, operator).clip(max=truth.max())
    return compute_psnr(*(np.minimum(x, 1) + np.log(np.maximum(x, 1)) for x in (result, truth)))


get_default_psnr = cache(score_problem)


def ignore_clipping(residuals, variances, signs):
    return residuals, np.full_like(variances, 0.005**2)


def skip_defects(stack, noise, disparity_range, weigh=general.weigh_observation):
    return weigh(stack, noise, None)


# The problem, the attribute that disables the stage with its value, and the minimum gain in dB.
STAGES = {
    "prior": ("blur", plug_and_play.SinglePassDenoiser, "denoise", lambda _, s, __: s.pixels, 1),
    "refiner": ("mask", Refiner, "refine", lambda _, noisy, estimate, *__: estimate, 0.2),
    "final stride": ("mask", plug_and_play, "FINAL_STRIDE", 4, 0.05),
    "momentum": ("mask", plug_and_play, "MAX_MOMENTUM", 0, 0.2),
    "step limit": ("sparse mask", plug_and_play, "MAX_STEP_SIZE", 100, 0.05),
    "strength floor": ("mask", plug_and_play, "STRENGTH_PER_CORRECTION", 0, 1),
    "chroma strength": ("mask", plug_and_play, "MIN_CHROMA_STRENGTH", 1, 0.1),
    "geometry update": ("parallax", plug_and_play, "GEOMETRY_UPDATE_ITERATIONS", (), 0.5),
    "warm start": ("coded", plug_and_play, "WARM_STRENGTH", 0.2, 0.1),
    "deviation limit": ("photons", plug_and_play, "MAX_DEVIATION", np.inf, 0.3),
    "tone curve": ("weak highlights", plug_and_play, "HDR_KNEE", np.inf, 0.1),
    "final step": ("attenuation", DataTerm, "compute_final_step", lambda *_: 0, 1),
    "model error": ("highlights", data_term, "MODEL_ERROR", 0, 1),
    "unexplained residual": ("fixed pattern", DataTerm, "CAN_AMPLIFY", False, 1),
    "inequality": ("saturated", data_term, "_linearize_inequalities", ignore_clipping, 1),
    "saturated deviation": ("saturated", data_term, "SATURATED_DEVIATION", 0, 0.3),
    "variance smoothing": ("photons", data_term, "sum_3x3", lambda planes: 9 * planes, 1),
    "defects": ("hot pixels", general, "weigh_observation", skip_defects, 1),
    "range": ("highlights", general, "HDR_UNDERSHOOT", 100, 0.1),
    "wide range": ("thin lines", general, "MAX_UNDERSHOOT", 0, 1),
    "other channels": ("mosaic", hole_filling, "CHANNEL_ITERATION_COUNT", 0, 1),
    "local misfit": ("coded", plane_fitting, "LOCAL_MISFIT_EXPONENT", 0, 0.2),
}


@pytest.mark.parametrize("stage", STAGES)
def test_removing_a_stage_lowers_the_psnr(stage, monkeypatch):
    problem, owner, name, value, min_gain = STAGES[stage]
    psnr = get_default_psnr(problem)
    monkeypatch.setattr(owner, name, value)
    assert psnr > score_problem(problem) + min_gain


def test_exact_values_among_clipped_ones_leave_no_spikes():
    truth = np.broadcast_to(np.linspace(0.8, 1.15, 32), GREY.shape) * (GREY > 0.4)
    observed, operator, _ = blur(truth, 0.04, white_level=1)
    result = lfgmm.restore(observed, operator)
    assert result[ndimage.minimum_filter(truth, 7, axes=(2, 3)) > 1].min() > 0.9


def test_errors_shared_by_all_views_are_not_amplified():
    observed, _, truth = create_problem("fixed pattern")
    assert get_default_psnr("fixed pattern") > compute_psnr(observed, truth)
