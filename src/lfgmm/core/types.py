"""Type aliases that all layers share."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]

type Shape = tuple[int, ...]

# An ndarray, or any object with a shape, a NumPy dtype and slicing, such as an HDF5 dataset. It is
# not a Protocol, because a task returns its `out=` argument where callers expect an ndarray.
type Sliceable = Any

type ViewSelection = int | tuple[int | slice, int | slice] | None
