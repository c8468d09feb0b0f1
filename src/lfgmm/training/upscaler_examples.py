"""Training examples of the upscaler: light fields, downsampled by random cameras.

The probabilities and ranges are chosen by eye to span what users' files hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.core.types import Array
from lfgmm.networks.camera import describe_camera
from lfgmm.networks.upscaler import Upscaler
from lfgmm.networks.upscaler_features import OUTPUT_CHANNELS, ViewFeatures, unshuffle_pixels
from lfgmm.operators import Downsample
from lfgmm.priors.adaptive import AdaptiveDenoiser
from lfgmm.stereo.alignment import Aligner

CROP_SIZE = 36  # input pixels
VIEW_COUNTS = {2: 2, 3: 2, 4: 7}  # of one scene, for each factor
NOISE_PROBABILITY = 0.3
SIGMA_RANGE = (1 / 255, 12 / 255)
# In use, the noise is estimated, and aliasing can pass for some.
FALSE_NOISE_PROBABILITY = 0.12
FALSE_SIGMA_RANGE = (0.4 / 255, 2.5 / 255)

type Example = tuple[Array, Array]


class Symmetries(NamedTuple):
    """The indices of a stage's features that change when the light field is negated or mirrored.

    Attributes
    ----------
    signed : array
        Change sign with the image.
    odd : array, (axis, feature)
        Change sign when the y or the x axis is mirrored.
    grids : tuple of slices
        Square grids of sub-pixel positions.
    """

    signed: Array
    odd: Array
    grids: tuple[slice, ...] = ()


INITIAL_SYMMETRIES = Symmetries(np.r_[:15], np.array([[4, 8, 13, 14], [6, 10, 12, 14]]))
FUSION_SYMMETRIES = Symmetries(
    np.r_[:28, 44:57], 42 + INITIAL_SYMMETRIES.odd, (slice(0, 16), slice(16, 25), slice(28, 37))
)


def create_examples(first_stage: Upscaler | None, lf: Array, seed: Sequence[int]) -> list[Example]:
    """Return float16 (features, target) for the stage after `first_stage`, or for the first.

    `lf` is in [0, 1], and has a channel axis. A target is (factor ** 2, y, x).
    """
    rng = np.random.default_rng(seed)
    examples = []
    for factor, view_count in VIEW_COUNTS.items():
        height, width = (length // factor for length in lf.shape[2:4])
        mixture = rng.dirichlet(np.full(lf.shape[4], 2.0)).astype(np.float32)
        truth = (lf[:, :, : height * factor, : width * factor] @ mixture)[..., None]
        blur = _sample_blur(factor, rng)
        aligner, noisy, sigma = _observe(Downsample(truth.shape, factor, blur).forward(truth), rng)
        camera = describe_camera(factor, blur)._replace(sigma=sigma)
        for index in rng.permutation(len(noisy))[:view_count]:
            view = ViewFeatures(aligner, noisy, index, camera)
            detail = truth[divmod(index, lf.shape[1])][..., 0] - view.upsample_view()
            target = unshuffle_pixels(detail, factor)
            features = view.compute_initial_features()
            if first_stage is not None:
                outputs = first_stage(features)
                features = view.compute_fusion_features(outputs)
                target -= outputs[OUTPUT_CHANNELS[factor]]
            for row, column in np.ndindex(height // CROP_SIZE, width // CROP_SIZE):
                box = (slice(i * CROP_SIZE, (i + 1) * CROP_SIZE) for i in (row, column))
                crop = (slice(None), *box)
                examples.append(
                    (features[crop].astype(np.float16), target[crop].astype(np.float16))
                )
    return examples


def augment_example(symmetries: Symmetries, example: Example, rng: np.random.Generator) -> Example:
    """Mirror and negate an example at random. The target is NaN for the other factors."""
    features, target = (part.astype(np.float32) for part in example)
    for axis in (0, 1):
        if rng.random() < 0.5:
            features = np.flip(features, axis + 1)
            target = _flip_grid(np.flip(target, axis + 1), axis)
            features[symmetries.odd[axis]] *= -1
            for grid in symmetries.grids:
                features[grid] = _flip_grid(features[grid], axis)
    sign = rng.choice([-1, 1])
    features[symmetries.signed] *= sign
    outputs = np.full((OUTPUT_CHANNELS[4].stop, CROP_SIZE, CROP_SIZE), np.nan, np.float32)
    outputs[OUTPUT_CHANNELS[round(len(target) ** 0.5)]] = sign * target
    return features, outputs


def _flip_grid(channels: Array, axis: int) -> Array:
    size = round(len(channels) ** 0.5)
    return channels[np.flip(np.arange(size**2).reshape(size, size), axis).ravel()]


def _sample_blur(factor: int, rng: np.random.Generator) -> str | Array:
    kind = rng.choice(["bicubic", "box", "lens"], p=[0.42, 0.42, 0.16])
    if kind != "lens":
        return str(kind)
    distances = np.arange(-2 * factor, 2 * factor + 1) / factor
    taps = np.convolve(np.exp(-0.5 * (distances / rng.uniform(0.1, 0.6)) ** 2), np.ones(factor))
    return np.outer(taps, taps)


def _observe(lf: Array, rng: np.random.Generator) -> tuple[Aligner, Array, float]:
    """Return the aligner of the denoised views, the noisy views, and the assumed noise level."""
    sigma = 0.0
    if rng.random() < NOISE_PROBABILITY:
        sigma = float(np.exp(rng.uniform(*np.log(SIGMA_RANGE))))
        lf = lf + np.float32(sigma) * rng.standard_normal(lf.shape, np.float32)
    if rng.random() < (0.6 if sigma else FALSE_NOISE_PROBABILITY):
        sigma = float(np.hypot(sigma, np.exp(rng.uniform(*np.log(FALSE_SIGMA_RANGE)))))
    geometry = SceneAnalysis(lf).geometry
    cost_volume = geometry.compute_cost_volume(lf, ALL_VIEWS)
    noisy = geometry.create_view_stack(lf, ALL_VIEWS)
    stack = (
        replace(noisy, pixels=AdaptiveDenoiser(cost_volume).denoise(noisy, sigma))
        if sigma
        else noisy
    )
    return Aligner(stack, stack.pixels[..., 0], cost_volume), noisy.pixels[..., 0], sigma
