"""`denoise` as a prior for the library deepinv. This needs the extra lfgmm[deepinv]."""

from typing import Any

import numpy as np

from lfgmm.api.denoise import denoise
from lfgmm.core.arrays import as_ndarray
from lfgmm.core.validation import check_grid

try:
    import deepinv
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"lfgmm.deepinv requires {error.name}; install the extra lfgmm[deepinv]"
    ) from error


class Denoiser(deepinv.models.Denoiser):
    """A ``deepinv.models.Denoiser`` whose batch holds the views of a light field, row by row.

    deepinv's physics then act on each view. No gradient flows through it.

    Parameters
    ----------
    grid : int or (rows, columns)
        The views of one light field. A batch may hold several light fields, one after another.
    **options
        Further arguments of `lfgmm.denoise`, such as ``prior=`` and ``workers=``.
    """

    def __init__(self, grid: int | tuple[int, int], **options: Any) -> None:
        super().__init__()
        self.grid = check_grid(grid)
        self.options = options

    def forward(self, x: torch.Tensor, sigma: float | torch.Tensor, **_: Any) -> torch.Tensor:
        """Denoise `x` (view, channel, y, x). `sigma` is one value, or one for each view."""
        view_count = self.grid[0] * self.grid[1]
        if x.ndim != 4 or len(x) % view_count:
            raise ValueError(
                f"x must have axes (view, channel, y, x) and a multiple of {view_count} views for "
                f"grid {self.grid}, got shape {tuple(x.shape)}"
            )
        sigmas = np.broadcast_to(as_ndarray(sigma).ravel(), len(x)).reshape(-1, view_count)
        if np.ptp(sigmas, axis=1).any():
            raise ValueError("sigma must be the same for all views of a light field")
        light_fields = as_ndarray(x.float().movedim(1, -1).unflatten(0, (-1, *self.grid)))
        results = [
            denoise(lf, float(level), **self.options)
            for lf, level in zip(light_fields, sigmas[:, 0], strict=True)
        ]
        return torch.from_numpy(np.stack(results)).flatten(0, 2).movedim(-1, 1).to(x)
