"""Gibbs sampling of the sparse dictionary model (Equation 6 and Algorithm 1).

A patch is the sum over atoms of assignment x weight x atom, plus white noise. Assignments are
Bernoulli, with a Beta prior that drives the usage of redundant atoms to 0. Atoms and weights are
Gaussian, and the precisions have Gamma priors.
"""

import numpy as np
from scipy import special

from lfgmm.core.types import Array

GAMMA_HYPERPARAMETER = 1e-6  # shape and rate of the Gamma priors, as in the paper
MIN_SIGMA_FRACTION = 1e-3  # of the patches' RMS; the chain would not mix on noise-free data
# The burn-in heuristics below were tuned on planted dictionaries and the benchmark scenes.
MAX_ATOM_CORRELATION = 0.95
PATCHES_PER_REQUIRED_USE = 500  # an atom that fewer than 1 in this many patches use is unused
BURN_IN_FRACTION = 0.7  # of the sweeps, in which unused atoms are reinitialized


class GibbsSampler:
    """The state of a Markov chain over patches (patch, value), observed where `known_mask` is set.

    Attributes
    ----------
    atoms : array, (atom, value)
    usage : array, (atom,)
        The probability that a patch uses each atom.
    codes : array, (atom, patch)
        Assignment times weight.
    residual : array, (patch, value)
        Zero at unobserved values.
    sigma, weight_std : float
        The standard deviations of the noise and of the weights.
    """

    def __init__(
        self,
        patches: Array,
        known_mask: Array | None,
        atoms: Array,
        usage: Array,
        rng: np.random.Generator,
    ) -> None:
        self.known_mask = None
        self.residual = np.array(patches, np.float32)
        self._value_count = float(patches.size)
        if known_mask is not None and not known_mask.all():
            self.known_mask = known_mask.astype(np.float32)
            self.residual *= self.known_mask
            self._value_count = float(known_mask.sum())
        self.atoms = atoms.astype(np.float32)
        self.usage = usage.copy()
        self.rng = rng
        self.codes = np.zeros((len(atoms), len(patches)), np.float32)
        norm = float(np.linalg.norm(self.residual))
        self.sigma = norm / max(self._value_count, 1) ** 0.5 + 1e-12
        self.weight_std = self.sigma * patches.shape[1] ** 0.5
        self._min_sigma = MIN_SIGMA_FRACTION * self.sigma

    def sample_codes(self, use_mode: bool = False) -> None:
        """Sample each atom's assignments, with the weights integrated out, and then its weights.

        `use_mode` takes the mode of each conditional distribution instead of a sample.
        """
        ridge = (self.sigma / self.weight_std) ** 2
        if self.known_mask is None:
            energies = (self.atoms**2).sum(1, keepdims=True)
        else:
            energies = self.atoms**2 @ self.known_mask.T
        penalties = compute_penalties(energies, ridge, self.usage[:, None])
        for atom, codes, energy, penalty in zip(
            self.atoms, self.codes, energies, penalties, strict=True
        ):
            correlation = self.residual @ atom + energy * codes
            log_odds = correlation**2 / ((energy + ridge) * (2 * self.sigma**2)) - penalty
            if not use_mode:
                uniform = self.rng.random(len(correlation), np.float32).clip(1e-7)
                log_odds += np.log(uniform / (1 - uniform))
            indices = np.flatnonzero((log_odds > 0) | (codes != 0))
            precision = np.broadcast_to(energy + ridge, correlation.shape)[indices]
            weights = correlation[indices] / precision
            if not use_mode:
                normal = self.rng.standard_normal(len(indices), np.float32)
                weights += self.sigma / np.sqrt(precision) * normal
            weights *= log_odds[indices] > 0
            self._subtract_from_residual(indices, np.outer(weights - codes[indices], atom))
            codes[indices] = weights

    def sample_atoms(self, prior_means: Array) -> None:
        """Sample each atom, given the patches that use it."""
        length = self.atoms.shape[1]
        noise_precision = self.sigma**-2
        for atom, codes, prior_mean in zip(self.atoms, self.codes, prior_means, strict=True):
            indices = np.flatnonzero(codes)
            weights = codes[indices]
            if self.known_mask is None:
                energy = weights @ weights
            else:
                energy = weights**2 @ self.known_mask[indices]
            precision = length + noise_precision * energy
            correlation = weights @ self.residual[indices] + energy * atom
            mean = (length * prior_mean + noise_precision * correlation) / precision
            sample = mean + self.rng.standard_normal(length, np.float32) / np.sqrt(precision)
            self._subtract_from_residual(indices, np.outer(weights, sample - atom))
            atom[:] = sample

    def sample_usage(self) -> None:
        """Sample the usage of each atom, and the standard deviation of the weights."""
        atom_count, patch_count = self.codes.shape
        counts = np.count_nonzero(self.codes, axis=1)
        usage = self.rng.beta(1 / atom_count + counts, 1 + patch_count - counts)
        self.usage = usage.clip(1e-9, 1 - 1e-6)
        if counts.sum() > 1:
            self.weight_std = self._sample_std(self.codes, counts.sum())

    def sample_sigma(self, fitted_count: int) -> None:
        """Sample the noise level; `fitted_count` degrees of freedom were removed beforehand."""
        count = max(self._value_count - fitted_count, 2)
        self.sigma = max(self._sample_std(self.residual, count), self._min_sigma)

    def reinitialize_unused_atoms(self, min_use_count: int) -> None:
        """Restart rare and duplicate atoms from the largest residuals. Valid only in burn-in."""
        normalized = self.atoms / (np.linalg.norm(self.atoms, axis=1, keepdims=True) + 1e-12)
        duplicate_mask = (np.triu(abs(normalized @ normalized.T), 1) > MAX_ATOM_CORRELATION).any(0)
        unused_mask = duplicate_mask | (np.count_nonzero(self.codes, axis=1) < min_use_count)
        worst_patches = np.argsort(-np.einsum("np,np->n", self.residual, self.residual))
        for atom_index, patch_index in zip(
            np.flatnonzero(unused_mask), worst_patches, strict=False
        ):
            new_atom = self.residual[patch_index].copy()
            indices = np.flatnonzero(self.codes[atom_index])
            change = np.outer(-self.codes[atom_index, indices], self.atoms[atom_index])
            self._subtract_from_residual(indices, change)
            self.atoms[atom_index] = new_atom / (np.linalg.norm(new_atom) + 1e-12)
            self.codes[atom_index] = 0
            self.usage[atom_index] = 1 / len(self.residual)

    def _subtract_from_residual(self, indices: Array, change: Array) -> None:
        if self.known_mask is not None:
            change = change * self.known_mask[indices]
        self.residual[indices] -= change

    def _sample_std(self, values: Array, count: float) -> float:
        rate = GAMMA_HYPERPARAMETER * self._min_sigma**2 + float(np.vdot(values, values)) / 2
        return float(self.rng.gamma(GAMMA_HYPERPARAMETER + count / 2, 1 / rate) ** -0.5)


def compute_penalties(energies: Array, ridge: float, usage: Array) -> Array:
    """Return the log odds against each assignment, which the fit to the patch must exceed.

    `energies` are the atoms' squared norms, and `ridge` is (sigma / weight_std) ** 2.
    """
    return 0.5 * np.log1p(energies / ridge) - special.logit(usage).astype(np.float32)


def run_chain(
    patches: Array,
    known_mask: Array | None,
    atom_count: int,
    sweep_count: int,
    rng: np.random.Generator,
    prior_means: Array | None = None,
    fitted_count: int = 0,
) -> GibbsSampler:
    """Run a new chain with `atom_count` atoms, then remove the unused ones and sort by usage.

    `prior_means` (atom, value) are the means of the atoms' priors and their initial values.
    """
    atoms = patches[rng.integers(len(patches), size=atom_count)]
    atoms = atoms + 1e-9 * rng.standard_normal(atoms.shape)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    if prior_means is None:
        prior_means = np.zeros(atoms.shape, np.float32)
    else:
        atoms = prior_means
    chain = GibbsSampler(patches, known_mask, atoms, np.full(atom_count, 1 / atom_count), rng)
    min_use_count = max(2, len(patches) // PATCHES_PER_REQUIRED_USE)
    for sweep in range(sweep_count):
        chain.sample_codes()
        chain.sample_atoms(prior_means)
        chain.sample_usage()
        # Annealing: sigma falls by at most a factor of 100 in two thirds of the sweeps. The most
        # common atoms then form first, and the codes stay sparse.
        min_sigma = chain.sigma * 0.01 ** (1.5 / sweep_count)
        chain.sample_sigma(fitted_count)
        chain.sigma = max(chain.sigma, min_sigma)
        if sweep % 4 == 3 and sweep < BURN_IN_FRACTION * sweep_count:
            chain.reinitialize_unused_atoms(min_use_count)
    counts = np.count_nonzero(chain.codes, axis=1)
    used_count = max(1, np.count_nonzero(counts >= min_use_count))
    used_indices = np.argsort(-counts, kind="stable")[:used_count]
    chain.atoms = chain.atoms[used_indices]
    chain.usage = chain.usage[used_indices]
    chain.codes = chain.codes[used_indices]
    return chain
