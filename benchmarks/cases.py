"""How each scored task's input is derived from a light field, and how its result is scored."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import lfgmm
from lfgmm import metrics, operators
from lfgmm.imaging.resampling import resize_image
from lfgmm.training.cameras import sample_hexagonally

CORNERS = np.s_[::4, ::4]


@dataclass
class Scene:
    """A light field on disk."""

    path: Path

    @cached_property
    def info(self):
        """The metadata of the file."""
        return lfgmm.info(self.path)

    def crop_views(self, size=None, count=5):
        """Return the central views in the reference order, cropped around their centre."""
        lf = _load_oriented_views(self.path, self.info.grid, count)
        sizes = np.array([min(size or length, length // 4 * 4) for length in lf.shape[2:4]])
        starts = (lf.shape[2:4] - sizes) // 2
        return lf[:, :, *map(slice, starts, starts + sizes, strict=True)].copy()


@cache
def _load_oriented_views(path, grid, count):
    starts = [max(length - count, 0) // 2 for length in grid]
    lf = lfgmm.orient(lfgmm.load(path, views=tuple(slice(i, i + count) for i in starts)))
    return lf if lf.ndim == 5 else np.stack([lf] * 3, -1)


class Case(NamedTuple):
    """A call that is ready to run, and the function that scores its result."""

    call: Callable
    score: Callable


def create_psnr_scorer(truth, input_views=np.s_[:0], luma=False):
    """Create a function that computes the PSNR over all views except `input_views`."""
    scored = np.ones(truth.shape[:2], bool)
    scored[input_views] = False
    return lambda lf: {
        "dB": metrics.psnr(lf.clip(0, 1)[scored][None], truth[scored][None], luma=luma)
    }


def draw_white_noise(shape):
    """Draw the same noise every time."""
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def quantize(lf):
    """Clip and round, as an 8-bit file does."""
    return np.rint(lf.clip(0, 1) * 255).astype(np.uint8)


def create_denoise_case(level, scene):
    """White noise of a known level."""
    truth = scene.crop_views(192)
    noisy = truth + level / 255 * draw_white_noise(truth.shape)
    return Case(partial(lfgmm.denoise, noisy, level / 255), create_psnr_scorer(truth))


def create_denoise_blind_case(scene):
    """White noise of an unknown level from 12 to 28 of 255, in an 8-bit file."""
    truth = scene.crop_views(192)
    level = 12 + zlib.crc32(scene.path.name.encode()) % 17
    noisy = truth + level / 255 * draw_white_noise(truth.shape)
    return Case(partial(lfgmm.denoise, quantize(noisy)), create_psnr_scorer(truth))


def add_sensor_noise(lf):
    """Add correlated noise that depends on the channel, the brightness and the view."""
    noise = ndimage.gaussian_filter(draw_white_noise(lf.shape), 0.6, axes=(2, 3))
    view_factor = 1 + ((np.indices((5, 5)) - 2) ** 2).sum(0)[..., None, None, None] / 8
    level = np.sqrt(0.004 * lf + 0.0002) * view_factor * [1.2, 0.8, 1.4]
    return quantize(lf + noise / noise.std() * level)


def create_denoise_sensor_case(scene):
    """Sensor noise, in an 8-bit file."""
    truth = scene.crop_views(192)
    return Case(partial(lfgmm.denoise, add_sensor_noise(truth)), create_psnr_scorer(truth))


def create_denoise_photons_case(scene):
    """Simulate 60 photons at white in greyscale, with a black level and dead corner views."""
    truth = scene.crop_views(192).mean(-1)
    rng = np.random.default_rng(0)
    truth[CORNERS] = 0
    counts = 100 + 40 * rng.poisson(60 * truth) + rng.normal(0, 20, truth.shape)
    call = partial(lfgmm.denoise, np.rint(counts).clip(0).astype(np.uint16))
    return Case(call, lambda lf: create_psnr_scorer(truth, CORNERS)((lf * 65535 - 100) / 2400))


def create_super_resolve_case(factor, scene):
    """MATLAB's bicubic downsampling, scored on luma."""
    truth = scene.crop_views(256)
    observed = operators.Downsample(truth.shape, factor, "bicubic").forward(truth)
    return Case(
        partial(lfgmm.super_resolve, observed, factor, blur="bicubic", sigma=0),
        create_psnr_scorer(truth, luma=True),
    )


def create_super_resolve_blind_case(blur, sigma, scene):
    """Downsampling by 2, and then white noise whose level is not given."""
    truth = scene.crop_views(256)
    observed = operators.Downsample(truth.shape, 2, blur).forward(truth)
    observed = observed + sigma * draw_white_noise(observed.shape)
    run = partial(lfgmm.super_resolve, observed, 2, blur=blur)
    return Case(run, create_psnr_scorer(truth, luma=True))


def create_super_resolve_sensor_case(scene):
    """Pixels twice as wide, with noise of 4/255, in an 8-bit file."""
    truth = scene.crop_views(256)
    observed = operators.Downsample(truth.shape, 2).forward(truth)
    observed = quantize(observed + 4 / 255 * draw_white_noise(observed.shape))
    return Case(partial(lfgmm.super_resolve, observed, 2), create_psnr_scorer(truth, luma=True))


def create_super_resolve_hexagonal_case(scene):
    """Every other row is sampled half a pixel aside and interpolated back, as by a decoder."""
    truth = scene.crop_views(256)
    observed = sample_hexagonally(truth, 2, (1, 1), 1, (2, 3))
    return Case(partial(lfgmm.super_resolve, observed, 2), create_psnr_scorer(truth, luma=True))


def create_inpaint_case(scene):
    """80% of the pixels are missing."""
    truth = scene.crop_views(192)
    missing = np.random.default_rng(0).random(truth.shape[:4]) < 0.8
    return Case(
        partial(lfgmm.inpaint, truth * ~missing[..., None], missing), create_psnr_scorer(truth)
    )


def create_stereo_case(scene):
    """Synthesise all views from the ends of the central row."""
    truth = scene.crop_views(256)
    return Case(
        partial(lfgmm.from_stereo, *truth[2, ::4]), create_psnr_scorer(truth, np.s_[2, ::4])
    )


def create_corners_case(scene):
    """Synthesise all views from the four corners."""
    truth = scene.crop_views(256)
    return Case(
        partial(lfgmm.interpolate_views, truth[CORNERS], (5, 5)), create_psnr_scorer(truth, CORNERS)
    )


def create_corners_7_case(scene):
    """Synthesise 7x7 views from the four corners, scored on luma as angular networks are."""
    if min(scene.info.grid) >= 7:
        truth = scene.crop_views(192, 7)
        corners = np.s_[::6, ::6]
        call = partial(lfgmm.interpolate_views, truth[corners], (7, 7))
        return Case(call, create_psnr_scorer(truth, corners, luma=True))


def create_disparity_case(has_noise, scene):
    """Score as the HCI benchmark does, where the true disparity is stored."""
    truth = scene.info.disparity

    def score(estimate):
        errors = (
            metrics.badpix(estimate, truth, border=15),
            100 * metrics.mse(estimate, truth, border=15),
        )
        return dict(zip(["BadPix", "MSE x100"], errors, strict=True))

    if truth is not None:
        lf = add_sensor_noise(scene.crop_views()) if has_noise else scene.crop_views(count=9)
        return Case(partial(lfgmm.estimate_disparity, lf), score)


def create_single_image_case(reduction, scene):
    """Synthesise all views from the central one and its true disparity, which may be coarse."""
    if (true_disparity := scene.info.disparity) is not None:
        truth = scene.crop_views()
        coarse = resize_image(
            resize_image(true_disparity, np.floor_divide(true_disparity.shape, reduction)),
            true_disparity.shape,
        )
        return Case(
            partial(lfgmm.from_image, truth[2, 2], disparity=coarse),
            create_psnr_scorer(truth, (2, 2)),
        )


TASKS = {
    **{f"denoise-{level}": partial(create_denoise_case, level) for level in (10, 20, 50)},
    "denoise-blind": create_denoise_blind_case,
    "denoise-sensor": create_denoise_sensor_case,
    "denoise-photons": create_denoise_photons_case,
    **{f"sr-{factor}": partial(create_super_resolve_case, factor) for factor in (2, 4)},
    "sr-2-box": partial(create_super_resolve_blind_case, "box", 0),
    "sr-2-noisy": partial(create_super_resolve_blind_case, "bicubic", 2 / 255),
    "sr-sensor": create_super_resolve_sensor_case,
    "sr-2-hexagonal": create_super_resolve_hexagonal_case,
    "inpaint": create_inpaint_case,
    "stereo": create_stereo_case,
    "corners": create_corners_case,
    "corners-7": create_corners_7_case,
    "disparity": partial(create_disparity_case, False),
    "disparity-sensor": partial(create_disparity_case, True),
    "single-exact": partial(create_single_image_case, 1),
    "single-coarse": partial(create_single_image_case, 16),
}
