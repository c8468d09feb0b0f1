"""Conversion of other libraries' arrays. All pixels that a caller passes enter through here."""

import sys

import numpy as np

from lfgmm.core.types import Array


def as_ndarray(array: object) -> Array:
    """Convert to a plain NumPy array, without a copy where possible.

    A PyTorch tensor may be on any device and may require gradients. A masked array with masked
    elements is refused, because `numpy.asarray` would return its fill values as pixels.
    """
    torch = sys.modules.get("torch")  # a caller that has a tensor has imported PyTorch
    if torch is not None and isinstance(array, torch.Tensor):
        return (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)
    if isinstance(array, list | tuple) and array and not np.isscalar(array[0]):
        return np.array([as_ndarray(item) for item in array])
    result = np.asanyarray(array)
    if np.ma.is_masked(result):
        raise ValueError(
            f"the masked array has {np.ma.count_masked(result):,} masked elements, which this "
            "function cannot ignore; fill them first with lfgmm.inpaint, or with array.filled(0)"
        )
    return np.asarray(result)
