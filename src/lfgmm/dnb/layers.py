"""Deep dictionary learning (DDL): three layers, joined by Bayesian pooling (Equations 7, 8, 12)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from lfgmm.core.types import Array, Shape
from lfgmm.dnb.dictionary import BATCH_SIZE, Dictionary, fit_dictionary
from lfgmm.dnb.patch_coding import accumulate_patches, extract_patches
from lfgmm.stereo.projection import dilate_foreground

LAYER_COUNT = 3
PATCH_SIZE = 8  # of the finest layer
ATOM_COUNT = 128
SWEEP_COUNT = 24
# Pooled weights saturate at this multiple of their standard deviation. It was not tuned.
SIGMOID_RANGE = 4.0
# These were tuned on the benchmark scenes.
WINDOW_STD = 0.25  # of the aggregation window, as a fraction of the patch size
MIN_RAMP_WIDTH = 4  # pixels
MIN_DISCONTINUITY = 0.35  # of disparity, in pixels of the pooled layer


@dataclass(frozen=True)
class Layer:
    """An image (y, x, channel) and its disparity, with the code of the patch around each pixel.

    Attributes
    ----------
    codes : sparse array, (pixel, atom)
        Assignment times weight, in row-major order of the pixels.
    means : array, (pixel, channel)
        The mean colour of each patch.
    pooling_index : array, (2, y / 2, x / 2)
        The offset, 0 or 1 along each axis, of the pixel of greatest weight in each 2x2 region.
    """

    dictionary: Dictionary
    image: Array
    disparity: Array
    codes: sparse.csr_array
    means: Array
    pooling_index: Array

    @cached_property
    def disparity_gradient(self) -> Array:
        """The result of `compute_ramp_gradient`."""
        return compute_ramp_gradient(self.disparity)


def compute_ramp_gradient(disparity: Array) -> Array:
    """Return the gradient magnitude of a map (y, x), without that of sharp discontinuities."""
    components = (ndimage.correlate1d(disparity, [-0.5, 0, 0.5], axis) for axis in (0, 1))
    return ndimage.grey_opening(np.hypot(*components), MIN_RAMP_WIDTH)


def encode_layer(dictionary: Dictionary, image: Array, disparity: Array) -> Layer:
    """Code the patch around every pixel, and max-pool the pixels' weights."""
    size = dictionary.patch_size
    height, width = disparity.shape
    padded = pad_for_patches(image, size)
    positions = np.indices((height, width)).reshape(2, -1)
    code_batches = []
    mean_batches = []
    for start in range(0, height * width, BATCH_SIZE):
        patches = extract_patches(padded, size, positions[:, start : start + BATCH_SIZE])
        batch_codes, batch_means = dictionary.encode_patches(patches)
        code_batches.append(sparse.csr_array(batch_codes))
        mean_batches.append(batch_means)
    codes = sparse.vstack(code_batches, "csr")
    # The weight of a pixel is the mean over the patches that contain it.
    patch_weights = abs(codes).sum(1).reshape(height, width)
    pixel_weights = ndimage.uniform_filter(patch_weights, size, origin=size % 2 - 1)
    pooling_index = compute_pooling_index(pixel_weights)
    return Layer(dictionary, image, disparity, codes, np.vstack(mean_batches), pooling_index)


def pad_for_patches(image: Array, size: int) -> Array:
    """Pad an image so that the patch with its corner at (y, x) is centred on the pixel (y, x)."""
    return np.pad(image, [(size // 2, (size - 1) // 2)] * 2 + [(0, 0)], "edge")


def compute_pooling_index(weights: Array) -> Array:
    """Return the offset (2, y / 2, x / 2) of the maximum in each 2x2 region of `weights`."""
    padded = np.pad(weights, [(0, length % 2) for length in weights.shape], constant_values=-1)
    regions = np.stack([padded[dy::2, dx::2] for dy, dx in np.ndindex(2, 2)])
    return np.array(np.divmod(regions.argmax(0), 2))


def get_unpooled_positions(pooling_index: Array, shape: Shape) -> Array:
    """Return the pixels (2, region) of an image of `shape` that `pooling_index` selects."""
    positions = (2 * np.indices(pooling_index.shape[1:]) + pooling_index).reshape(2, -1)
    return np.minimum(positions, np.array(shape[:2])[:, None] - 1)


def pool_dictionary(dictionary: Dictionary) -> Dictionary:
    """Halve the atoms by dark-channel pooling (Equation 8): each channel's 2x2 minimum.

    The atoms keep a mean of 0, because the mean colour of a patch is coded separately.
    """
    count, size, _, channel_count = dictionary.atoms.shape
    atoms = dictionary.atoms.reshape(count, size // 2, 2, size // 2, 2, channel_count).min((2, 4))
    return replace(dictionary, atoms=atoms - atoms.mean((1, 2), keepdims=True))


def pool_layer(layer: Layer) -> tuple[Array, Array]:
    """Return the next layer's image, decoded from the pooled codes (Equation 7), and disparity."""
    shape = layer.pooling_index.shape[1:]
    positions = get_unpooled_positions(layer.pooling_index, layer.disparity.shape)
    indices = np.ravel_multi_index(tuple(positions), layer.disparity.shape)
    # The sigmoid is centred and has slope 1 at 0, so that weights keep their sign and unit.
    limit = SIGMOID_RANGE * layer.dictionary.spread
    codes = limit * np.tanh(layer.codes[indices].toarray() / limit)
    patches = pool_dictionary(layer.dictionary).decode_patches(codes, layer.means[indices])
    image = aggregate_patches(patches, np.indices(shape).reshape(2, -1), np.empty((*shape, 0)))
    # Pooled pixels on an object's boundary have part of its colour, so they must move with it.
    disparity = layer.disparity[*positions].reshape(shape) / 2
    return image, dilate_foreground(disparity, MIN_DISCONTINUITY)


def aggregate_patches(patches: Array, positions: Array, guide: Array) -> Array:
    """Average patches at `positions`, weighted by a window and by similarity in `guide`."""
    size = patches.shape[1]
    profile = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (WINDOW_STD * size)) ** 2)
    window = np.outer(profile, profile).astype(np.float32)
    totals = np.zeros((*guide.shape[:2], patches.shape[3] + 1), np.float32)
    weights = np.ones(len(patches), np.float32)
    accumulate_patches(patches, weights, positions, window, guide.astype(np.float32), totals)
    return totals[..., :-1] / totals[..., -1:]


def encode_layers(
    dictionaries: Sequence[Dictionary], image: Array, disparity: Array
) -> list[Layer]:
    """Pass an image through the layers, from fine to coarse."""
    layers = [encode_layer(dictionaries[0], image, disparity)]
    for dictionary in dictionaries[1:]:
        layers.append(encode_layer(dictionary, *pool_layer(layers[-1])))
    return layers


def learn_layers(image: Array, disparity: Array, rng: np.random.Generator) -> list[Layer]:
    """Run Algorithm 1: learn each layer from the pooled output of the previous one."""
    dictionary = fit_dictionary(image[None], None, PATCH_SIZE, ATOM_COUNT, SWEEP_COUNT, rng)
    layers = [encode_layer(dictionary, image, disparity)]
    for index in range(1, LAYER_COUNT):
        image, disparity = pool_layer(layers[-1])
        atoms = compute_prior_atoms(dictionary, is_last=index == LAYER_COUNT - 1)
        prior_means = atoms.reshape(len(atoms), -1)
        dictionary = fit_dictionary(
            image[None], None, atoms.shape[1], len(atoms), SWEEP_COUNT, rng, prior_means
        )
        layers.append(encode_layer(dictionary, image, disparity))
    return layers


def compute_prior_atoms(dictionary: Dictionary, is_last: bool) -> Array:
    """Return the unit-norm means of the next layer's prior on atoms, H in Equation 12.

    They are the pooled atoms. The last layer instead takes the minimum over the channels.
    """
    if is_last:
        atoms = dictionary.atoms.min(3, keepdims=True).repeat(dictionary.atoms.shape[3], 3)
        atoms -= atoms.mean((1, 2), keepdims=True)
    else:
        atoms = pool_dictionary(dictionary).atoms
    return atoms / (np.sqrt((atoms**2).sum((1, 2, 3), keepdims=True)) + 1e-12)
