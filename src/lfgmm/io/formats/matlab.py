"""MATLAB files: versions 5 to 7 through SciPy, and version 7.3, which is HDF5."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import as_float, get_white_level
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import arrays
from lfgmm.io.atomic_write import open_atomically
from lfgmm.io.formats.foreign_hdf5 import list_datasets
from lfgmm.io.formats.variables import (
    AXES_VARIABLE,
    DEFAULT_VARIABLE,
    create_variables,
    read_variables,
)
from lfgmm.io.layouts.axes import find_plausible_orders
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.quantization import quantize
from lfgmm.io.record import LIGHT_FIELD_AXES, LightFieldRecord

MAX_VERSION_5_SIZE = 2**31 * 3 // 4  # bytes; a variable has 2 GB, and weights add a third
_NUMERIC_CLASSES = ("double", "single", "int", "uint")  # prefixes
_WEIGHTED_CHANNEL_COUNTS = (2, 4)
_SCIPY_HEADER = b"MATLAB 5.0 MAT-file Platform:"  # MATLAB's has a comma


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the light field. As in LFToolbox, the last of LF's two or four channels is a weight."""
    if h5py.is_hdf5(path):
        record, names = _read_version_7_3(path, options, stack)
    else:
        record, names = _read_version_5(path, options)
    if len(names) > 1:
        return _restore_8_bit_colour(record)
    is_lftoolbox = posixpath.basename(names[0]) == DEFAULT_VARIABLE and options.axes is None
    if is_lftoolbox and _has_weight_channel(record, path):
        detection_source = f"{record.detection_source}; its last channel is LFToolbox's weight"
        record = replace(record.split_weight_channel(), detection_source=detection_source)
    return record


def _has_weight_channel(record: LightFieldRecord, path: Path) -> bool:
    if record.channel_count != 2 or not _may_be_release_0_1(path):
        return record.channel_count in _WEIGHTED_CHANNEL_COUNTS
    # That release stored two channels of pixels as LF. A constant uint16 one is a weight.
    last_channel = np.asarray(record.pixels)[..., 1]
    return last_channel.dtype == np.uint16 and 0 < last_channel.min() == last_channel.max()


def _may_be_release_0_1(path: Path) -> bool:
    """Return whether the file has SciPy's header and only the variable that lfgmm 0.1 wrote."""
    with path.open("rb") as file:
        if file.read(len(_SCIPY_HEADER)) != _SCIPY_HEADER:
            return False
    (name, _, kind), *others = scipy.io.whosmat(path)
    return not others and name in (DEFAULT_VARIABLE, "views") and kind.startswith(_NUMERIC_CLASSES)


def _restore_8_bit_colour(record: LightFieldRecord) -> LightFieldRecord:
    """Convert colour planes that hold 8-bit levels as doubles, as in MIT's archive."""
    pixels = np.asarray(record.pixels)
    if pixels.dtype.kind == "f" and pixels.min() >= 0 and 1 < pixels.max() <= 255:
        levels = pixels.astype(np.uint8)
        if np.array_equal(levels, pixels):
            return replace(record, pixels=levels, white_level=255)
    return record


def _read_version_7_3(
    path: Path, options: LoadOptions, stack: ExitStack
) -> tuple[LightFieldRecord, list[str]]:
    file = stack.enter_context(h5py.File(path))
    # HDF5 holds MATLAB's column-major arrays with their axes reversed.
    shapes = {name: shape[::-1] for name, shape in list_datasets(file, options).items()}

    def read_variable(name: str) -> Sliceable:
        return LazySlice(arrays.find_dataset(file, name), axes=range(len(shapes[name]))[::-1])

    return read_variables(shapes, read_variable, path, options, "MATLAB v7.3 variable")


def _read_version_5(path: Path, options: LoadOptions) -> tuple[LightFieldRecord, list[str]]:
    @cache
    def load_variable(name: str) -> Array:
        # `mat_dtype` restores doubles that MATLAB stored in a smaller integer type.
        return scipy.io.loadmat(path, variable_names=[name], mat_dtype=True)[name]

    directory = scipy.io.whosmat(path)
    shapes = {name: shape for name, shape, kind in directory if kind.startswith(_NUMERIC_CLASSES)}
    nested_arrays: dict[str, Array] = {}
    if (options.variable or DEFAULT_VARIABLE) not in shapes:  # their shapes need a full read
        for name, _, kind in directory:
            if kind in ("struct", "cell"):
                nested_arrays.update(_flatten_variable(name, load_variable(name)))
    shapes |= {name: array.shape for name, array in nested_arrays.items()}

    def read_variable(name: str) -> Array:
        check_allocation_size(shapes[name], f"the variable '{name}'")
        return nested_arrays[name] if name in nested_arrays else load_variable(name)

    has_note = any(name == AXES_VARIABLE for name, _, _ in directory)
    note = "".join(load_variable(AXES_VARIABLE).flat) if has_note else None
    if shapes and _may_be_release_0_1(path):
        (shape,) = shapes.values()
        if len(shape) in (4, 5) and len(find_plausible_orders(shape, options)) != 1:
            note = " ".join(LIGHT_FIELD_AXES[: len(shape)])
    return read_variables(shapes, read_variable, path, options, "MATLAB v5 variable", note)


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Yield the numeric fields of a struct, or a cell array of views as one array."""
    if not isinstance(value, np.ndarray) or not value.size:
        return
    if value.dtype.names and value.size == 1:
        for field_name in value.dtype.names:
            yield from _flatten_variable(f"{name}/{field_name}", value[field_name].item())
    elif value.dtype.kind in "fiu":
        yield name, value
    elif value.dtype == object:
        cell_types = {(cell.shape, cell.dtype) for cell in value.flat}
        if len(cell_types) == 1 and isinstance(value.flat[0], np.ndarray):
            cells = np.stack(list(value.flat))
            if cells.dtype.kind in "fiu" and min(cells.shape[1:3]) > 1:
                yield name, cells.reshape(*value.shape, *cells.shape[1:])


def can_store_weights(record: LightFieldRecord) -> bool:
    """Return whether the weights can be the last channel, as in LFToolbox."""
    return record.channel_count + 1 in _WEIGHTED_CHANNEL_COUNTS and not record.implicit_axis_count


def check(path: Path, record: LightFieldRecord) -> None:
    """Raise if the array exceeds the size limit of version 5."""
    byte_count = int(np.prod(record.pixels.shape)) * record.pixels.dtype.itemsize
    if byte_count >= MAX_VERSION_5_SIZE:
        raise ValueError(
            f"'{path}' would have {byte_count:,} bytes, and the limit of MATLAB's version 5 is "
            f"{MAX_VERSION_5_SIZE:,}; use an .h5 file"
        )


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write the variable LF as LFToolbox does, with any weights as its last channel."""
    name = "views" if record.channel_count in _WEIGHTED_CHANNEL_COUNTS else DEFAULT_VARIABLE
    has_weights = record.weights is not None and can_store_weights(record)
    if has_weights:
        pixels = record.read_full_range_pixels()
        white_level = get_white_level(pixels.dtype)
        weights = quantize(as_float(record.weights), pixels.dtype, white_level)
        channels = [pixels.reshape(*weights.shape, -1), weights[..., None]]
        record = replace(record, pixels=np.concatenate(channels, 4), white_level=white_level)
    variables = create_variables(record, name)
    if has_weights:  # a second variable distinguishes the file from release 0.1's
        variables[AXES_VARIABLE] = " ".join(record.axes)
    with open_atomically(path, overwrite) as file:
        scipy.io.savemat(file, variables)
