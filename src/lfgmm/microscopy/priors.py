"""Optional priors on a volume, each as the gradient of its penalty."""

from collections.abc import Callable

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_in_range

type Penalty = Callable[[Array], Array]

# The weights at a strength of 1, relative to the data term's sensitivity, for simulated specimens.
SPARSITY_WEIGHT = 0.05
VARIATION_WEIGHT = 0.02
SPARSITY_KNEE = 0.1  # of the light-weighted mean voxel; brighter voxels are barely penalized
MAX_STRENGTH = 10  # the gradient of the total variation stays above -1


def create_penalty(prior: str | None, strength: float) -> Penalty | None:
    """Return the gradient of the penalty that `prior` names."""
    strength = check_in_range(strength, (0, MAX_STRENGTH), "strength")
    if prior is None:
        return None
    if prior not in _GRADIENTS:
        raise ParameterError(Parameter("prior", prior), f" must be one of {', '.join(_GRADIENTS)}")
    return lambda volume: strength * _GRADIENTS[prior](volume)


def _compute_sparsity_gradient(volume: Array) -> Array:
    """Differentiate the sum of log(knee + x). The sum of x would only rescale the volume."""
    knee = SPARSITY_KNEE * float(np.square(volume).sum(dtype=float) / volume.sum(dtype=float))
    return SPARSITY_WEIGHT * knee / (knee + volume)


def _compute_variation_gradient(volume: Array) -> Array:
    """Differentiate the isotropic total variation, smoothed at the scale of the mean voxel."""
    differences = [np.diff(volume, axis=axis, append=volume.take([-1], axis)) for axis in range(3)]
    norm = np.sqrt(sum(map(np.square, differences)) + float(volume.mean(dtype=float)) ** 2)
    zero = np.float32(0)
    divergence = sum(np.diff(differences[axis] / norm, 1, axis, zero) for axis in range(3))
    return -VARIATION_WEIGHT * np.asarray(divergence)


_GRADIENTS = {"sparsity": _compute_sparsity_gradient, "tv": _compute_variation_gradient}
