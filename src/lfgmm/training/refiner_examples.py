"""Training examples of the refiner: the errors that the adaptive mixture makes.

The probabilities and ranges are chosen by eye to span what the solvers pass to the refiner.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import ALL_VIEWS, compute_view_offsets
from lfgmm.core.types import Array
from lfgmm.networks.refiner import Blocks
from lfgmm.networks.refiner_inputs import compute_polynomial_bases
from lfgmm.noise import Noise
from lfgmm.noise.whitening import whiten
from lfgmm.priors import adaptive

GREY_PROBABILITY = 0.12
SENSOR_PROBABILITY = 0.15
SIGMA_RANGE = (3 / 255, 60 / 255)
MISESTIMATE_PROBABILITY = 0.5
MISESTIMATE_DEVIATION = 0.07  # of the logarithm of the noise level
# The patch stride of each pass of the mixture, and how often that occurs.
STRIDE_PROBABILITIES = {(2, 2): 0.4, (2,): 0.4, (3,): 0.1, (3, 3): 0.1}
# Whether the y and the x axis are mirrored, and whether they are then exchanged.
SYMMETRIES = list(itertools.product((False, True), repeat=3))


class RefinerExamples(NamedTuple):
    """The blocks of one light field.

    Attributes
    ----------
    blocks : float16 array, (block, 3, colour axis, view, y, x)
        The estimate, its residual and its error.
    bases : array, (block, symmetry, colour axis, component, view)
        For each of `SYMMETRIES`.
    """

    blocks: Array
    bases: Array


def create_examples(lf: Array, seed: Sequence[int]) -> RefinerExamples:
    """Add noise to a light field in [0, 1] with a channel axis, and denoise it with the mixture."""
    rng = np.random.default_rng(seed)
    if rng.random() < GREY_PROBABILITY:
        lf = lf.mean(-1, keepdims=True)
    truth = whiten(lf.reshape(-1, *lf.shape[2:]), _sample_noise_model(lf, rng), ALL_VIEWS)
    deviation = MISESTIMATE_DEVIATION * (rng.random() < MISESTIMATE_PROBABILITY)
    noisy = truth + rng.lognormal(0, deviation) * rng.standard_normal(truth.shape, np.float32)
    geometry = SceneAnalysis(lf).geometry
    cost_volume = geometry.compute_cost_volume(noisy.reshape(lf.shape), ALL_VIEWS)
    view_offsets = geometry.get_view_offsets(ALL_VIEWS)
    colour_basis = adaptive.fit_colour_basis(noisy)
    noisy = colour_basis.to_planes(noisy)
    index = rng.choice(len(STRIDE_PROBABILITIES), p=list(STRIDE_PROBABILITIES.values()))
    strides = [adaptive.Strides(stride, stride) for stride in list(STRIDE_PROBABILITIES)[index]]
    estimate = adaptive.apply_mixture(noisy, cost_volume, view_offsets, strides)
    splitter = Blocks(estimate, cost_volume, view_offsets)
    parts = (estimate, noisy - estimate, colour_basis.to_planes(truth) - estimate)
    blocks = np.array(list(zip(*map(splitter.split, parts), strict=True)), np.float16)
    bases = []
    for *is_mirrored, is_transposed in SYMMETRIES:
        offsets = np.where(is_mirrored, -view_offsets, view_offsets)
        bases.append(compute_polynomial_bases(offsets[:, ::-1] if is_transposed else offsets))
    return RefinerExamples(blocks, np.array([bases] * len(blocks)))


def _sample_noise_model(lf: Array, rng: np.random.Generator) -> Noise:
    """Draw a noise model; whitening for it changes the statistics of the signal."""
    sigma = np.exp(rng.uniform(*np.log(SIGMA_RANGE)))
    noise = Noise.white(sigma, lf.shape[:2], np.full((2, lf.shape[4]), np.inf))
    if rng.random() < SENSOR_PROBABILITY:
        grain = np.zeros_like(noise.grain)
        grain[:, 0, 1] = grain[:, 1, 0] = rng.uniform(0.2, 1.2)
        squared_radius = (compute_view_offsets(lf.shape[:2]) ** 2).sum(-1)
        factors = 1 + rng.uniform(0, 1) * squared_radius / max(squared_radius.max(), 1)
        noise = replace(noise, grain=grain, view_factors=factors / 2)
    return noise
