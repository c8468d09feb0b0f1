"""The public `load` and `info`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array, Shape, Sliceable, ViewSelection
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.errors import wrap_read_errors
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import PathLike
from lfgmm.loading import open_light_field

if TYPE_CHECKING:
    from lfgmm.lenslets.lattice import Lattice


@dataclass(frozen=True, eq=False)
class Info:
    """The description of a file or directory. Arrays that it does not store are None.

    Attributes
    ----------
    grid, size : (int, int)
        Rows and columns of views; height and width of each.
    channels, bit_depth : int
        Of the stored pixels; floats have 16, 32 or 64 bits.
    dtype : numpy.dtype
        The stored type.
    clue : str
        The format, and where the grid came from.
    names : str array, (row, column)
        The views' file names.
    positions : array, (row, column, 2)
        The cameras' y and x.
    weights : array, (row, column, y, x)
        The confidence in each pixel.
    disparity : array, (y, x) or (row, column, y, x)
        In pixels per view step.
    icc_profile : bytes or None
        The colour profile, for `save`.
    variables : dict
        The names and shapes of the file's other arrays, for `variable=`.
    camera : dict
        The model and the settings of a Lytro camera, as text.
    """

    grid: tuple[int, int]
    size: tuple[int, int]
    channels: int
    bit_depth: int
    dtype: np.dtype[Any]
    clue: str
    names: Array | None = field(repr=False)
    positions: Array | None = field(repr=False)
    weights: Array | None = field(repr=False)
    disparity: Array | None = field(repr=False)
    icc_profile: bytes | None = field(repr=False)
    variables: Mapping[str, Shape]
    camera: Mapping[str, str]


def load(
    path: PathLike,
    views: ViewSelection = None,
    *,
    region: tuple[slice, slice] | None = None,
    grid: tuple[int, int] | None = None,
    layout: str | None = None,
    border: int | None = None,
    frame: int | None = None,
    pitch: float | None = None,
    origin: tuple[float, float] | None = None,
    angle: float | None = None,
    flat: PathLike | ArrayLike | None = None,
    dark: PathLike | ArrayLike | None = None,
    lattice: Lattice | PathLike | None = None,
    bayer: str | None = None,
    gamma: str | None = None,
    variable: str | None = None,
    axes: str | None = None,
) -> Array:
    """Read a light field from a directory of views, a zip file, an array file or one image.

    Whatever the file or its pixels determine is detected, and an option overrides it. An option
    that does not apply to the input is an error. EXIF orientation is applied.

    Parameters
    ----------
    path : path
        The directory or file.
    views : int, (int, int) or (slice, slice), optional
        Read only this many rows and columns around the reference view, or these slices.
    region : (slice, slice), optional
        Read only these pixels (ys, xs) of each view.
    grid : (int, int), optional
        The rows and columns of views, or of the tiles of a quilt or a pair.
    layout : {"lenslet", "fourier", "mosaic", "quilt", "pair", "crossed", "photo"}, optional
        The arrangement of views in one image. A crossed pair has the right view first, and
        "fourier" finds the elemental images of a Fourier light-field microscope.
    border : int, optional
        Pixels between the views of a mosaic.
    frame : int, optional
        The index, from 0, in a time series (also a directory of raw frames),
        an animation or a series of scenes.
    pitch : float, optional
        Pixels from one lenslet to the next. Without `origin`, a starting value for calibration.
    origin : (y, x), optional
        The centre of any one lenslet. With `pitch`, the lattice is used as given.
    angle : float, optional
        Degrees by which the rows of lenslets descend to the right.
    flat : path or array, optional
        An evenly lit image through the same lenslets. It gives the lattice, and the views are
        divided by it; where it is too dim, they and their weights (see `info`) are zero.
        For a Lytro file, it is a raw white image, or a directory of them.
    dark : path or array, optional
        An image without light, which is subtracted first.
    lattice : Lattice or path, optional
        The result of `calibrate_lenslets`, or the file that it was saved to.
    bayer : str, optional
        The colour filter array of a raw frame, such as "BGGR".
    gamma : {"srgb", "linear"}, optional
        The encoding to which a Lytro file is developed; by default sRGB.
    variable : str, optional
        The array to read from a MATLAB, HDF5 or .npz file.
    axes : str, optional
        The order of an array's axes, such as "y x channel row column". The names are row, column,
        y, x, channel, view (all views in row-major order) and frame.

    Returns
    -------
    float32 array, (row, column, y, x[, channel])
        Integers are scaled to [0, 1], and greyscale light fields have no channel axis. A .pfm file,
        and any single image or map that `save` wrote, gives (y, x[, channel]).
    """
    options = _collect_options(locals())
    with open_light_field(path, options) as record, wrap_read_errors(path):
        pixels = record.read_float_pixels()
        return pixels[0, 0] if record.is_image else pixels


def info(
    path: PathLike,
    views: ViewSelection = None,
    *,
    region: tuple[slice, slice] | None = None,
    grid: tuple[int, int] | None = None,
    layout: str | None = None,
    border: int | None = None,
    frame: int | None = None,
    pitch: float | None = None,
    origin: tuple[float, float] | None = None,
    angle: float | None = None,
    flat: PathLike | ArrayLike | None = None,
    dark: PathLike | ArrayLike | None = None,
    lattice: Lattice | PathLike | None = None,
    bayer: str | None = None,
    gamma: str | None = None,
    variable: str | None = None,
    axes: str | None = None,
) -> Info:
    """Describe the light field that `load` would return for the same arguments.

    Returns
    -------
    Info
        The grid, size and bit depth, and the stored metadata.
    """
    options = _collect_options(locals())
    with open_light_field(path, options) as record, wrap_read_errors(path):
        shape = record.pixels.shape
        dtype = record.pixels.dtype
        return Info(
            grid=(shape[0], shape[1]),
            size=(shape[2], shape[3]),
            channels=record.channel_count,
            bit_depth=8 * dtype.itemsize if dtype.kind == "f" else record.white_level.bit_length(),
            dtype=dtype,
            clue=record.detection_source,
            names=record.names,
            positions=record.positions,
            weights=_read_map(record.weights),
            disparity=_read_map(record.disparity),
            icc_profile=record.icc_profile,
            variables=dict(record.variables),
            camera=dict(record.camera),
        )


def _collect_options(arguments: Mapping[str, Any]) -> LoadOptions:
    return LoadOptions(**{name: value for name, value in arguments.items() if name != "path"})


def _read_map(values: Sliceable | None) -> Array | None:
    if values is None:
        return None
    check_allocation_size(values.shape, "the map")
    return np.array(as_float(values))
