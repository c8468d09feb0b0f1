"""Allocation, validation and writing of the `out=` array."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.execution.tiling import Box


def write_region(out: Sliceable, box: Box, result: Array) -> None:
    """Write (row, column, y, x, channel) into a light field, which may be greyscale."""
    out[box] = result if len(out.shape) == 5 else result[..., 0]


def prepare_output(out: Sliceable | None, shape: Shape, source: Sliceable) -> Sliceable:
    """Validate the caller's `out=` against `shape` and the input `source`, or allocate it."""
    if out is None:
        check_allocation_size(shape, "the result, without out=,")
        return np.empty(shape, np.float32)
    if not isinstance(getattr(out, "dtype", None), np.dtype):
        raise TypeError(f"out must be an array with a NumPy dtype, got {type(out).__name__}")
    if tuple(out.shape) != tuple(shape) or out.dtype.kind != "f":
        raise ValueError(f"out must hold floats of shape {shape}, got {out.dtype} of {out.shape}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
    if any(_is_aliased(a, b) for a in _unwrap_array(out) for b in _unwrap_array(source)):
        raise ValueError(
            "out must not be the input or share its storage: each tile reads a halo of its "
            "neighbours' input pixels; pass another array or file"
        )
    return out


def _unwrap_array(array: Sliceable) -> Iterator[Sliceable]:
    """Yield `array`, and the arrays that it reads from if it is a lazy slice, xarray or Dask."""
    yield array
    if isinstance(array, LazySlice):
        yield from _unwrap_array(array.source)
    elif hasattr(array, "variable"):
        # The public `data` of an xarray would load a file-backed array into memory.
        yield from _unwrap_array(array.variable._data)
    elif hasattr(array, "__dask_graph__"):
        for node in array.__dask_graph__().values():
            if hasattr(value := getattr(node, "value", node), "shape"):
                yield value


def _is_aliased(first: Sliceable, second: Sliceable) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.shares_memory(first, second) or _overlaps_in_file(first, second)
    # Two handles of one HDF5 dataset have equal ids, and those of a Zarr array equal store paths.
    if hasattr(first, "store_path") and hasattr(second, "store_path"):
        return _get_zarr_location(first) == _get_zarr_location(second)
    return first is second or (hasattr(first, "id") and first.id == getattr(second, "id", None))


def _get_zarr_location(array: Sliceable) -> str:
    root = getattr(array.store, "root", getattr(array.store, "path", None))  # local, fsspec
    return str(array.store_path if root is None else (Path(root) / array.path).resolve())


def _overlaps_in_file(first: Array, second: Array) -> bool:
    """Tell whether two memory maps, which have different addresses, cover the same file bytes."""
    first_range = _get_file_range(first)
    second_range = _get_file_range(second)
    if first_range is None or second_range is None or first_range[0] != second_range[0]:
        return False
    return first_range[1] < second_range[2] and second_range[1] < first_range[2]


def _get_file_range(array: Array) -> tuple[tuple[int, int], int, int] | None:
    """Return the (device, inode) and the first and last offset of a view of a memory map."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or not root.filename or not Path(root.filename).exists():
        return None
    status = Path(root.filename).stat()
    start, stop = (address - byte_bounds(root)[0] + root.offset for address in byte_bounds(array))
    return (status.st_dev, status.st_ino), start, stop
