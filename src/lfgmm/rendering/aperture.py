"""The aperture of a synthetic lens: which viewpoints it integrates, with which weights."""

import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape

APERTURE_SHAPES = ("square", "disc", "gaussian")
MAX_APERTURE = 32
PLASTIC_NUMBER = 1.324717957244746  # generates Roberts' two-dimensional low-discrepancy sequence


@dataclass(frozen=True)
class Aperture:
    """An aperture at the centre of a `grid`, whose `size` is a multiple of the grid's longer side.

    `shape` is one of `APERTURE_SHAPES`, or weights (row, column), which a `size` above 1 enlarges.
    """

    grid: Shape
    size: float
    shape: str | ArrayLike

    def __post_init__(self) -> None:
        if not isinstance(self.size, numbers.Real) or not 0 <= float(self.size) <= MAX_APERTURE:
            raise ParameterError(
                Parameter("aperture"),
                f" must be from 0 (a pinhole) to {MAX_APERTURE}, where 1 is the width of the grid; "
                f"got {self.size!r}",
            )
        if isinstance(self.shape, str):
            is_valid = self.shape in APERTURE_SHAPES
        else:
            weights = np.asarray(self.shape, float)
            is_valid = (
                weights.shape == self.grid and weights.min() >= 0 and 0 < weights.sum() < np.inf
            )
        if not is_valid:
            raise ParameterError(
                Parameter("shape"),
                f" must be one of {', '.join(APERTURE_SHAPES)}, or non-negative weights of shape "
                f"{self.grid} with a positive sum",
            )

    @property
    def radius(self) -> float:
        """The distance in view steps from the centre to the outermost viewpoints."""
        size = self.size if isinstance(self.shape, str) else max(self.size, 1)
        return size * (max(self.grid) - 1) / 2

    @property
    def centre(self) -> Array:
        """The centre of the grid, which moves to the reference view as the aperture closes."""
        reference = np.array(self.grid) // 2
        return reference + min(self.size, 1) * ((np.array(self.grid) - 1) / 2 - reference)

    def compute_weights(self, positions: Array) -> Array:
        """Return the weights of grid positions (..., 2); a view on the rim counts in part."""
        offsets = positions - self.centre
        if not isinstance(self.shape, str):
            nearest = np.rint(self.centre + offsets / max(self.size, 1)).astype(int)
            nearest = nearest.clip(0, np.array(self.grid) - 1)
            return np.asarray(self.shape, float)[*np.moveaxis(nearest, -1, 0)]
        if self.shape == "square":
            return (self.radius + 1 - abs(offsets)).clip(0, 1).prod(-1)
        distances = np.hypot(offsets[..., 0], offsets[..., 1])
        if self.shape == "disc":
            return (self.radius + 1 - distances).clip(0, 1)
        return np.exp(-2 * (distances / (self.radius + 0.3)) ** 2)

    def sample_positions(self, count: int) -> tuple[Array, Array]:
        """Return `count` grid positions that cover the aperture evenly, and their weights.

        A smaller `count` gives the first of the same samples. Some weights may be 0.
        """
        fractions = 0.5 + np.arange(count)[:, None] / [PLASTIC_NUMBER, PLASTIC_NUMBER**2]
        points = 2 * (fractions % 1) - 1
        # The grid bounds the aperture, except that a single row or column is widened to a lens.
        grid = np.array(self.grid)
        half_extent = np.where(grid > 1, max(self.size, 1) * (grid - 1) / 2, np.inf)
        positions = self.centre + points * np.minimum(self.radius, half_extent)
        weights = self.compute_weights(positions)
        if isinstance(self.shape, str) and self.shape != "square":
            weights *= np.hypot(*points.T) <= 1
        return positions, weights
