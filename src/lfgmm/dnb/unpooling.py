"""Bayesian unpooling: the codes of a layer's view from the coarser view (Equations 11 and 13)."""

import numpy as np
from scipy import special

from lfgmm.core.types import Array
from lfgmm.dnb.dictionary import Dictionary
from lfgmm.dnb.layers import pad_for_patches, pool_dictionary
from lfgmm.dnb.patch_coding import extract_patches
from lfgmm.dnb.probability import MarginalCodes

MEAN_FIELD_SWEEP_COUNT = 2
POOLED_SIGMA_FRACTION = 0.5  # averaging 2x2 pixels halves the standard deviation of white noise


def unpool_codes(
    dictionary: Dictionary, coarser_image: Array, positions: Array
) -> tuple[Array, Array]:
    """Return the codes and the means that Equation 11 decodes at `positions` (2, patch).

    The coarser view is coded with the pooled atoms, which inverts Equation 7. Each pooled atom has
    the index of its original, so the codes also apply to `dictionary`.
    """
    pooled = pool_dictionary(dictionary)
    padded = pad_for_patches(coarser_image, pooled.patch_size)
    patches = extract_patches(padded, pooled.patch_size, positions // 2)
    return pooled.encode_patches(patches, POOLED_SIGMA_FRACTION * dictionary.sigma)


def infer_assignments(
    dictionary: Dictionary, marginal: MarginalCodes, unpooled_codes: Array, sigma: float
) -> Array:
    """Return the posterior mean of the codes (patch, atom) under Equation 13, by mean field.

    The Bernoulli prior is Equation 9, in which hidden shifts contribute the atoms' usage. The
    likelihood compares the patch with the unpooled one, at noise level `sigma`. Its precision is
    multiplied by the hidden probability: for visible shifts, the coarser view only repeats the
    pixels that the prior already holds.
    """
    hidden_probability = 1 - marginal.visibility
    hidden = hidden_probability[:, None]
    assignments = np.minimum(marginal.assignments, 1 - hidden)
    prior = (assignments + hidden * dictionary.usage).clip(1e-6, 1 - 1e-6)
    prior_log_odds = special.logit(prior)
    posterior = assignments + hidden * (unpooled_codes != 0)
    weights = (marginal.codes + hidden * unpooled_codes) / posterior.clip(1e-6)
    atoms = dictionary.atoms.reshape(len(dictionary.atoms), -1)
    gram = atoms @ atoms.T
    precision = hidden_probability / sigma**2
    difference = unpooled_codes - posterior * weights
    used_atoms = np.flatnonzero(weights.any(0))
    for k in np.tile(used_atoms, MEAN_FIELD_SWEEP_COUNT):
        weight = weights[:, k]
        correlation = difference @ gram[k] + gram[k, k] * weight * posterior[:, k]
        log_likelihood_ratio = precision * weight * (correlation - gram[k, k] * weight / 2)
        posterior[:, k] = special.expit(prior_log_odds[:, k] + log_likelihood_ratio)
        difference[:, k] = unpooled_codes[:, k] - posterior[:, k] * weight
    return posterior * weights
