"""Training step 2: the dictionaries and the renderer together, under the depth probabilities.

One image has no true second view to compare with. As in the paper's Section III, the views share
each dictionary, so the chains continue on patches of the input and of the rendered views.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lfgmm.core.types import Array
from lfgmm.dnb.dictionary import MAX_TRAINING_PATCH_COUNT, Dictionary, sample_patches
from lfgmm.dnb.gibbs import GibbsSampler
from lfgmm.dnb.layers import Layer, pad_for_patches
from lfgmm.dnb.patch_coding import extract_patches, subtract_means
from lfgmm.dnb.rendering import DnbRenderer
from lfgmm.dnb.unpooling import unpool_codes

SWEEP_COUNT = 3


def train_jointly(
    layers: Sequence[Layer], max_view_offset: float, temperature: float, rng: np.random.Generator
) -> tuple[list[Dictionary], list[float]]:
    """Return each layer's updated dictionary, and its noise level for Equation 13."""
    sigmas = [layer.dictionary.sigma for layer in layers]
    renderer = DnbRenderer(layers, sigmas, max_view_offset, temperature)
    corner_views = [renderer.render_layers(np.full(2, sign * max_view_offset)) for sign in (-1, 1)]
    images = [[view.image for view in views] for views in zip(*corner_views, strict=True)]
    dictionaries = [
        update_dictionary(layer.dictionary, np.stack([layer.image, *views]), rng)
        for layer, views in zip(layers, images, strict=True)
    ]
    unpooling_sigmas = [
        estimate_unpooling_sigma(dictionary, views[0], coarser_views[0], rng)
        for dictionary, views, coarser_views in zip(dictionaries, images, images[1:], strict=False)
    ]
    # The coarsest layer takes codes of its own image, whose noise level is the dictionary's.
    return dictionaries, [*unpooling_sigmas, sigmas[-1]]


def update_dictionary(dictionary: Dictionary, views: Array, rng: np.random.Generator) -> Dictionary:
    """Sample the atoms and their usage again, on views (view, y, x, channel).

    The noise level stays that of the input, because rendered views have no noise.
    """
    patches, _ = sample_patches(views, None, dictionary.patch_size, rng)
    atoms = dictionary.atoms.reshape(len(dictionary.atoms), -1)
    codes, _ = dictionary.encode_patches(patches.reshape(-1, *dictionary.atoms.shape[1:]))
    chain = GibbsSampler(patches - codes @ atoms, None, atoms, dictionary.usage, rng)
    chain.codes[:] = codes.T
    chain.sigma = dictionary.sigma
    chain.weight_std = dictionary.spread
    for _ in range(SWEEP_COUNT):
        chain.sample_codes()
        chain.sample_atoms(atoms)
        chain.sample_usage()
    new_atoms = chain.atoms.reshape(dictionary.atoms.shape)
    return replace(dictionary, atoms=new_atoms, usage=chain.usage, spread=chain.weight_std)


def estimate_unpooling_sigma(
    dictionary: Dictionary, image: Array, coarser_image: Array, rng: np.random.Generator
) -> float:
    """Return the RMS error of unpooled patches along the atoms, weighted by their usage.

    The error is correlated between pixels, so its RMS per pixel would be far too small.
    """
    size = dictionary.patch_size
    positions = rng.integers(np.array(image.shape[:2])[:, None], size=(2, MAX_TRAINING_PATCH_COUNT))
    _, patches = subtract_means(extract_patches(pad_for_patches(image, size), size, positions))
    atoms = dictionary.atoms.reshape(len(dictionary.atoms), -1)
    errors = patches - unpool_codes(dictionary, coarser_image, positions)[0] @ atoms
    variances = ((errors @ atoms.T) ** 2).mean(0) / (atoms**2).sum(1)
    return max(float(np.average(variances, weights=dictionary.usage)) ** 0.5, dictionary.sigma)
