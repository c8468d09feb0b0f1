"""The interface through which solvers apply a prior."""

from typing import Protocol

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack


class Denoiser(Protocol):
    """A prior on light fields, in the form of its estimator for additive white Gaussian noise."""

    def denoise(self, stack: ViewStack, sigma: float) -> Array:
        """Return `stack.pixels` (view, y, x, channel) less noise of standard deviation `sigma`."""
        ...
