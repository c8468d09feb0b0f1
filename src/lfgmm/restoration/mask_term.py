"""The data term of a mask, whose step has a closed form."""

import math

import numpy as np

from lfgmm.core.levels import ToneCurve
from lfgmm.core.types import Array
from lfgmm.imaging.filters import sum_3x3
from lfgmm.noise.observation import WeightedObservation
from lfgmm.operators import Identity
from lfgmm.restoration.data_term import DataTerm, make_planar, smooth_density
from lfgmm.restoration.robust_scale import compute_robust_rms

LINEAR_CURVE = ToneCurve(0, math.inf)
# Of a zero residual, where an adjacent known pixel has 6; tuned on the eight benchmark scenes.
RESIDUAL_PRIOR_WEIGHT = 12


class MaskDataTerm(DataTerm):
    """The identity, with a weight of 0 where `known` is False. Both arrays have five axes."""

    CAN_AMPLIFY = False

    def __init__(self, values: Array, known: Array, noise: WeightedObservation | float) -> None:
        self._known = make_planar(known)
        super().__init__(Identity(values.shape), values, noise, LINEAR_CURVE)

    def compute_density(self) -> Array:
        """Return the local fraction of known values."""
        return smooth_density(np.moveaxis(self._known, -1, 0).astype(np.float32))

    def compute_final_step(self, estimate: Array, deviation: float) -> Array:
        """Without noise, predict each pixel's residual from those of its known neighbours."""
        if self.noise_level:
            return super().compute_final_step(estimate, deviation)
        residual = np.moveaxis(self._values, -1, 0) - estimate
        known = np.broadcast_to(np.moveaxis(self._known, -1, 0), residual.shape)
        return np.stack(list(map(_interpolate_residual, residual * known, known)))

    def _measure_operator(self) -> None:
        super()._measure_operator()
        self._is_used = self._known

    def _solve(
        self, residual: Array, weights: Array | float, damping: float, slopes: Array | float
    ) -> Array:
        return np.moveaxis(residual * (weights / (weights + damping)), -1, 0)

    def _forward(self, estimate: Array) -> Array:
        return np.moveaxis(estimate, 0, -1)


def _interpolate_residual(residual: Array, known: Array) -> Array:
    """Predict the residual (..., y, x) from the `known` neighbours in the same view.

    This recovers what is particular to a view, such as its exposure. The coefficient is regressed
    on the known pixels, so it is 0 if the residual is white noise.
    """
    if not known.any():
        return residual
    limit = 3 * compute_robust_rms(residual[known])
    residual = residual.clip(-limit, limit)
    neighbour_sum, neighbour_weight = (
        sum_3x3(sum_3x3(values)) - 9 * values for values in (residual, known.astype(np.float32))
    )
    prediction = neighbour_sum / (neighbour_weight + RESIDUAL_PRIOR_WEIGHT)
    energy = np.square(prediction[known]).sum(dtype=np.float64)
    covariance = (prediction * residual).sum(dtype=np.float64)
    return np.float32(np.clip(covariance / (energy or 1), 0, 1.5)) * prediction
