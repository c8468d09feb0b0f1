"""Volumes as OME-TIFF, with their axes and voxel size."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import open_atomically
from lfgmm.io.errors import resolve_existing_path, translate_decoder_errors, wrap_read_errors
from lfgmm.io.record import PathLike

SUFFIXES = (".tif", ".tiff")
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**27  # leaves room for the page headers and the metadata

type VoxelSize = tuple[float, float, float]


def save_volume(
    path: PathLike, volume: ArrayLike, voxel_size: Sequence[float], *, overwrite: bool = False
) -> None:
    """Write a volume or a focal stack as OME-TIFF, whole or not at all.

    Parameters
    ----------
    path : path
        The file, normally with the suffix .ome.tif.
    volume : array, ([channel, ]z, y, x)
        The values, which are stored as float32.
    voxel_size : (z, y, x)
        In micrometres, as `Optics.compute_voxel_size` returns it.
    overwrite : bool
        Replace an existing file.
    """
    values = as_ndarray(volume).astype(np.float32, copy=False)
    if values.ndim not in (3, 4) or not values.size:
        raise ValueError(f"volume must have axes ([channel, ]z, y, x), got shape {values.shape}")
    write_volumes(path, [values], "CZYX"[-values.ndim :], values.shape, voxel_size, overwrite)


def write_volumes(
    path: PathLike,
    volumes: Iterable[Array],
    axes: str,
    shape: Shape,
    voxel_size: Sequence[float],
    overwrite: bool,
) -> None:
    """Write float32 `volumes`, one at a time, as one OME-TIFF image of `shape`."""
    check_volume_path(Path(path))
    size_z, size_y, size_x = check_voxel_size(voxel_size)
    metadata: dict[str, object] = {"axes": axes}
    for axis, size in zip("ZYX", (size_z, size_y, size_x), strict=True):
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    with open_atomically(path, overwrite) as file:
        tifffile.imwrite(
            file,
            (plane for volume in volumes for plane in volume.reshape(-1, *shape[-2:])),
            shape=shape,
            dtype=np.float32,
            bigtiff=4 * math.prod(shape) > MAX_CLASSIC_TIFF_BYTES,
            ome=True,
            photometric="minisblack",
            resolution=(1e4 / size_x, 1e4 / size_y),  # for readers that ignore the OME metadata
            resolutionunit="centimeter",
            metadata=metadata,
        )


def load_volume(path: PathLike) -> tuple[Array, VoxelSize]:
    """Read an OME-TIFF volume.

    Returns
    -------
    volume : array, ([time, ][channel, ]z, y, x)
        The stored values. The first two axes are present if their length is above 1.
    voxel_size : (z, y, x)
        In micrometres.
    """
    source = resolve_existing_path(path)
    with wrap_read_errors(path):
        voxel_size = read_voxel_size(source)
        if voxel_size is None:
            raise ValueError("expected an OME-TIFF volume with its voxel size in micrometres")
        with tifffile.TiffFile(source) as file:
            series = file.series[0]
            check_allocation_size(series.shape, "the volume")
            with translate_decoder_errors():
                values = series.asarray()
            axes = series.axes
    values = values.transpose(np.argsort(["TSCZYX".find(axis) for axis in axes]))
    return values if "Z" in axes else values[..., None, :, :], voxel_size


def read_voxel_size(path: Path) -> VoxelSize | None:
    """Return the voxel size in micrometres, or None if `path` is no OME-TIFF volume."""
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        return None
    with translate_decoder_errors(), tifffile.TiffFile(path) as file:
        if not file.ome_metadata:
            return None
        images = tifffile.xml2dict(file.ome_metadata)["OME"].get("Image", {})
    pixels = (images[0] if isinstance(images, list) else images).get("Pixels", {})
    sizes = [pixels.get(f"PhysicalSize{axis}") for axis in "ZYX"]
    units = {pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"}
    return check_voxel_size(sizes) if all(sizes) and units == {"µm"} else None


def check_volume_path(path: Path) -> None:
    """Raise unless `path` has the suffix of a TIFF file."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write a volume to '{path}'; use the suffix .ome.tif")


def check_voxel_size(voxel_size: Sequence[float]) -> VoxelSize:
    """Return `voxel_size` as three positive floats."""
    if np.shape(voxel_size) != (3,) or not all(0 < size < math.inf for size in voxel_size):
        raise ValueError(
            f"voxel_size must be (z, y, x) in micrometres, all positive; got {voxel_size!r}"
        )
    return float(voxel_size[0]), float(voxel_size[1]), float(voxel_size[2])
