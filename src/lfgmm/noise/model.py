"""The model of a light field's noise."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from lfgmm.core.types import Array, Shape

PSD_TERM_COUNT = 3
# Standard errors from which a difference is not chance, in every test on the noise. Gaussian noise
# exceeds it once in 4,000.
SIGNIFICANCE = 3.5


@dataclass(frozen=True, eq=False, repr=False)
class Noise:
    """The noise of a light field; ``float(noise)`` is its overall standard deviation.

    All values are on the scale of the result: [0, 1] for uint8 and uint16.

    Attributes
    ----------
    sigma : float
        The root mean square over pixels and channels in the median view, before clipping.
    levels, deviations : array, (channel, knot)
        The standard deviation at each brightness: linear between the knots, and constant beyond.
    view_factors : array, (row, column)
        The factor on the deviations in each view.
    correlation : array, (channel, channel)
        Between the channels of one pixel.
    grain : array, (channel, 3, 3)
        Correlation between neighbouring pixels, for each eigenvector of `correlation`. The
        logarithm of the power spectrum is the sum of ``grain[i, j] * cos(i * wy) * cos(j * wx)``.
    limits : array, (2, channel)
        The black and the white level at which values were clipped; infinite where they were not.
    stripes : bool array, (2,)
        Whether the rows, and whether the columns, of each view have random offsets. The other
        attributes describe the noise without them.
    """

    sigma: float
    levels: Array
    deviations: Array
    view_factors: Array
    correlation: Array
    grain: Array
    limits: Array
    stripes: Array = field(default_factory=lambda: np.zeros(2, bool))

    def __float__(self) -> float:
        return self.sigma

    def __repr__(self) -> str:
        return (
            f"Noise(sigma={self.sigma:.3g}, "
            f"by brightness {self.deviations.min():.3g} to {self.deviations.max():.3g}, "
            f"by view x{self.view_factors.min():.2f} to x{self.view_factors.max():.2f}, "
            f"{'correlated' if self.grain.any() else 'white'}, "
            f"{'striped, ' if self.stripes.any() else ''}"
            f"{'clipped' if np.isfinite(self.limits).any() else 'not clipped'})"
        )

    @classmethod
    def white(cls, sigma: float, grid: Shape, limits: Array) -> Noise:
        """Create the model of independent noise of one level, clipped at `limits` (2, channel)."""
        channel_count = limits.shape[1]
        return cls(
            sigma,
            levels=np.zeros((channel_count, 1)),
            deviations=np.full((channel_count, 1), sigma),
            view_factors=np.ones(grid),
            correlation=np.eye(channel_count),
            grain=np.zeros((channel_count, PSD_TERM_COUNT, PSD_TERM_COUNT)),
            limits=limits,
        )

    @property
    def gains(self) -> Array:
        """The brightness of one photon (channel,): the slope of the variance at the dark end."""
        index = self.levels.shape[1] // 3
        if not index:
            return np.zeros(len(self.levels))
        growth = self.deviations[:, index] ** 2 - self.deviations[:, 0] ** 2
        return (growth / (self.levels[:, index] - self.levels[:, 0])).clip(0)

    @property
    def offsets(self) -> Array:
        """The brightness (channel,) at which the variance would vanish; -inf without a gain."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = self.deviations[:, 0] ** 2 / self.gains
        return np.where(self.gains > 0, self.levels[:, 0] - distances, -np.inf)

    def deviation(self, channel: int, brightness: Array) -> Array:
        """Return the standard deviation at the given brightness, in a view of factor 1."""
        return np.interp(brightness, self.levels[channel], self.deviations[channel])


def compute_psd_basis(length: int) -> Array:
    """Return the terms of the log spectrum (frequency, term) at the frequencies of a DCT."""
    return np.cos(np.outer(np.arange(length) * np.pi / length, np.arange(PSD_TERM_COUNT)))
