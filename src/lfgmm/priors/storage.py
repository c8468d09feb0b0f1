"""Loading of saved priors."""

import os

from lfgmm.io.arrays import load_arrays
from lfgmm.networks.refiner import Refiner
from lfgmm.networks.upscaler import Upscaler
from lfgmm.priors.disparity import DisparityPrior

PRIOR_TYPES: dict[str, type[DisparityPrior | Refiner | Upscaler]] = {
    prior.KIND: prior for prior in (DisparityPrior, Refiner, Upscaler)
}


def load(path: str | os.PathLike[str]) -> DisparityPrior | Refiner | Upscaler:
    """Read a prior that its `save` method wrote.

    Parameters
    ----------
    path : path
        The HDF5 file.

    Returns
    -------
    DisparityPrior, Refiner or Upscaler
    """
    kind, arrays = load_arrays(path, PRIOR_TYPES)
    try:
        return PRIOR_TYPES[kind].from_arrays(arrays)
    except KeyError as error:
        raise ValueError(f"'{path}' is damaged: it lacks {error}; save the prior again") from error
