"""Training examples of the upscaler: crops of its features, with the detail that it must find."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.core.types import Array
from lfgmm.networks.camera import describe_camera
from lfgmm.networks.upscaler import LUMA, Upscaler
from lfgmm.networks.upscaler_features import OUTPUT_CHANNELS, ViewFeatures, unshuffle_pixels
from lfgmm.priors.adaptive import AdaptiveDenoiser
from lfgmm.stereo.alignment import Aligner
from lfgmm.training.cameras import Capture, capture_views

CROP_SIZE = 36  # input pixels
VIEW_COUNTS = {2: 3, 3: 3, 4: 9}  # of one scene, for each factor
# These are chosen by eye. In use, the noise is estimated, and aliasing can pass for some.
GREY_PROBABILITY = 0.2
MISESTIMATE_PROBABILITY = 0.6
FALSE_NOISE_PROBABILITY = 0.12
FALSE_SIGMA_RANGE = (0.4 / 255, 2.5 / 255)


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


def create_examples(
    first_stage: Upscaler | None, lf: Array, seed: Sequence[int]
) -> dict[int, Array]:
    """Return, for each factor, examples for the stage after `first_stage`, or for the first.

    `lf` is in [0, 1], and has a channel axis. Examples are float16 (crop, channel, y, x): the
    features, and then the ``factor ** 2`` channels of the target.
    """
    rng = np.random.default_rng(seed)
    examples = {}
    for factor, view_count in VIEW_COUNTS.items():
        height, width = (length // factor for length in lf.shape[2:4])
        truth = lf[:, :, : height * factor, : width * factor]
        mixture = LUMA[0]
        if lf.shape[4] != len(mixture) or rng.random() < GREY_PROBABILITY:
            truth = truth[..., rng.integers(lf.shape[4]), None]
            mixture = np.ones(1, np.float32)
        capture = capture_views(truth, factor, rng)
        sigma = _sample_estimated_sigma(capture.sigma, rng)
        aligner, noisy = _align_views(capture._replace(sigma=sigma), mixture)
        camera = describe_camera(factor, capture.blur)._replace(sigma=sigma)
        crops = []
        for index in rng.permutation(len(noisy))[:view_count]:
            view = ViewFeatures(aligner, noisy, index, camera)
            detail = truth[divmod(index, lf.shape[1])] @ mixture - view.upsample_view()
            target = unshuffle_pixels(detail, factor)
            features = view.compute_initial_features()
            if first_stage is not None:
                outputs = first_stage(features)
                features = view.compute_fusion_features(outputs)
                target -= outputs[OUTPUT_CHANNELS[factor]]
            channels = np.concatenate([features, target]).astype(np.float16)
            for row, column in np.ndindex(height // CROP_SIZE, width // CROP_SIZE):
                box = (slice(i * CROP_SIZE, (i + 1) * CROP_SIZE) for i in (row, column))
                crops.append(channels[:, *box])
        examples[factor] = np.stack(crops)
    return examples


def transform_examples(
    examples: Tensor, factor: int, symmetries: Symmetries, axes: Sequence[int], sign: int
) -> Tensor:
    """Return the examples of the light field that is mirrored along `axes` and times `sign`."""
    channel_count = examples.shape[1]
    target = slice(channel_count - factor**2, channel_count)
    order = np.arange(channel_count)
    signs = np.ones(channel_count, np.float32)
    signs[symmetries.signed] = signs[target] = sign
    for axis in axes:
        signs[symmetries.odd[axis]] *= -1
        for grid in (*symmetries.grids, target):
            size = round((grid.stop - grid.start) ** 0.5)
            order[grid] = np.flip(order[grid].reshape(size, size), axis).ravel()
    examples = examples.flip([2 + axis for axis in axes])[:, torch.from_numpy(order)]
    return examples * torch.from_numpy(signs).to(examples.device)[:, None, None]


def _sample_estimated_sigma(sigma: float, rng: np.random.Generator) -> float:
    if rng.random() < (MISESTIMATE_PROBABILITY if sigma else FALSE_NOISE_PROBABILITY):
        return float(np.hypot(sigma, np.exp(rng.uniform(*np.log(FALSE_SIGMA_RANGE)))))
    return sigma


def _align_views(capture: Capture, mixture: Array) -> tuple[Aligner, Array]:
    """Return the aligner of the denoised views and the noisy views, as `mixture` of channels."""
    geometry = SceneAnalysis(capture.views).geometry
    cost_volume = geometry.compute_cost_volume(capture.views, ALL_VIEWS)
    noisy = stack = geometry.create_view_stack(capture.views, ALL_VIEWS)
    if capture.sigma:
        stack = replace(noisy, pixels=AdaptiveDenoiser(cost_volume).denoise(noisy, capture.sigma))
    return Aligner(stack, stack.pixels @ mixture, cost_volume), noisy.pixels @ mixture
