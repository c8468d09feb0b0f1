"""Slices of sliceable arrays that defer reading."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Sliceable

type Index = slice | int


class LazySlice:
    """The region `box` of ``source.transpose(axes)``, which is read only when it is indexed.

    An integer as the last index of `box` selects one channel and removes that axis. Slices may have
    negative steps, which HDF5 and Zarr do not support themselves.
    """

    def __init__(
        self, source: Sliceable, box: Sequence[Index] = (), axes: Sequence[int] | None = None
    ) -> None:
        self.source = source
        self.dtype = source.dtype
        self._axes = list(range(len(source.shape)) if axes is None else axes)
        self._ranges = _slice_ranges([range(source.shape[axis]) for axis in self._axes], box)
        self._drops_last_axis = bool(box) and not isinstance(box[-1], slice)
        self.shape = tuple(map(len, self._ranges[:-1] if self._drops_last_axis else self._ranges))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        indices = index if isinstance(index, tuple) else (index,)
        ranges = _slice_ranges(self._ranges, indices)
        ascending = [slice(min(r), max(r) + 1, abs(r.step)) for r in ranges]
        values = as_ndarray(self.source[tuple(ascending[axis] for axis in np.argsort(self._axes))])
        reversed_axes = tuple(axis for axis, r in enumerate(ranges) if r.step < 0)
        values = np.flip(values.transpose(self._axes), reversed_axes)
        if self._drops_last_axis:
            values = values[..., 0]
        return values[tuple(slice(None) if isinstance(i, slice) else 0 for i in indices)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def _slice_ranges(ranges: list[range], box: Sequence[Index]) -> list[range]:
    """Apply one index to each of the first ranges; an integer leaves a range of length 1."""
    slices = [i if isinstance(i, slice) else slice(i, i + 1 or None) for i in box]
    return [r[slices[axis]] if axis < len(box) else r for axis, r in enumerate(ranges)]
