"""Volumes as OME-TIFF, with their axes, scale, depths, timing and optics."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size, check_in_range
from lfgmm.io.atomic_write import open_atomically, register_inputs
from lfgmm.io.errors import create_damage_error, resolve_existing_path, wrap_read_errors
from lfgmm.io.file_sets import list_image_files
from lfgmm.io.formats.tiff_pages import get_frame_interval, select_series
from lfgmm.io.record import PathLike

SUFFIXES = (".tif", ".tiff")
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**27  # leaves room for the page headers and the metadata

type VoxelSize = tuple[float, float, float]


@dataclass(frozen=True)
class VolumeMetadata:
    """What an OME-TIFF volume states besides its values.

    Attributes
    ----------
    voxel_size : (z, y, x)
        In micrometres.
    z : list of float or None
        The depth of each plane, in micrometres.
    frame_interval : float or None
        The seconds from one time point to the next.
    settings : dict of str
        The optics and the other settings of the reconstruction, as text.
    """

    voxel_size: VoxelSize
    z: Sequence[float] | None = None
    frame_interval: float | None = None
    settings: Mapping[str, str] = field(default_factory=dict)


def save_volume(
    path: PathLike,
    volume: ArrayLike,
    voxel_size: Sequence[float],
    *,
    z: ArrayLike | None = None,
    frame_interval: float | None = None,
    optics: Any = None,
    overwrite: bool = False,
) -> None:
    """Write a volume or a focal stack as OME-TIFF, whole or not at all.

    Parameters
    ----------
    path : path
        The file, normally with the suffix .ome.tif.
    volume : array, ([time, ][channel, ]z, y, x) or (z, y, x, 3)
        The values, which are stored as float32.
    voxel_size : (z, y, x)
        In micrometres, as `Optics.compute_voxel_size` returns it.
    z : array, optional
        The depth of each plane, in micrometres.
    frame_interval : float, optional
        In seconds. With it, the first of four axes is time.
    optics : Optics, optional
        Stored as an annotation, for `read_volume_metadata`.
    overwrite : bool
        Replace an existing file.
    """
    values = as_ndarray(volume).astype(np.float32, copy=False)
    if values.ndim not in (3, 4, 5) or not values.size:
        raise ValueError(f"volume must have axes ([time, ][channel, ]z, y, x), got {values.shape}")
    axes = "TCZYX"[-values.ndim :]
    if values.ndim == 4 and frame_interval is not None:
        axes = "TZYX"
    elif values.ndim == 4 and values.shape[3] == 3:
        axes = "ZYXS"
    settings = {name: str(value) for name, value in asdict(optics).items()} if optics else {}
    depths = None if z is None else np.ravel(z).tolist()
    metadata = VolumeMetadata(check_voxel_size(voxel_size), depths, frame_interval, settings)
    write_volumes(path, [values], axes, values.shape, metadata, overwrite)


def write_volumes(
    path: PathLike,
    volumes: Iterable[Array],
    axes: str,
    shape: Shape,
    metadata: VolumeMetadata,
    overwrite: bool,
) -> None:
    """Write float32 `volumes`, one at a time, as one OME-TIFF image of `shape`."""
    check_volume_path(Path(path))
    z_axis = axes.index("Z")
    ome: dict[str, object] = {"axes": axes, "MapAnnotation": dict(metadata.settings)}
    ome |= {f"PhysicalSize{a}": size for a, size in zip("ZYX", metadata.voxel_size, strict=True)}
    ome |= {f"PhysicalSize{axis}Unit": "µm" for axis in "ZYX"}
    if metadata.z is not None:
        if len(metadata.z) != shape[z_axis]:
            raise ValueError(f"z must have {shape[z_axis]} depths, got {len(metadata.z)}")
        depths = list(metadata.z) * math.prod(shape[:z_axis])
        ome["Plane"] = {"PositionZ": depths, "PositionZUnit": ["µm"] * len(depths)}
    if metadata.frame_interval is not None:
        ome["TimeIncrement"] = check_frame_interval(metadata.frame_interval)  # in seconds
    with open_atomically(path, overwrite) as file:
        tifffile.imwrite(
            file,
            (plane for volume in volumes for plane in volume.reshape(-1, *shape[z_axis + 1 :])),
            shape=shape,
            dtype=np.float32,
            bigtiff=4 * math.prod(shape) > MAX_CLASSIC_TIFF_BYTES,
            ome=True,
            photometric="rgb" if "S" in axes else "minisblack",
            # For readers that ignore the OME metadata.
            resolution=(1e4 / metadata.voxel_size[2], 1e4 / metadata.voxel_size[1]),
            resolutionunit="centimeter",
            metadata=ome,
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
    voxel_size = read_volume_metadata(path).voxel_size
    with _open_planes(path) as (series, indices):
        check_allocation_size(series.shape, "the volume")
        values = _read_planes(series, indices)
    return values.squeeze(tuple(axis for axis in (0, 1) if values.shape[axis] == 1)), voxel_size


def list_volume_files(source: PathLike) -> list[Path]:
    """Return a file, or the files of a directory in order, and register them as inputs."""
    path = resolve_existing_path(source)
    paths = list_image_files(path) if path.is_dir() else [path]
    register_inputs(*paths)
    return paths


def iterate_volumes(path: PathLike) -> Iterator[Array]:
    """Yield the values (channel, z, y, x) of each time point in a file or a directory."""
    for file_path in list_volume_files(path):
        with _open_planes(file_path) as (series, indices):
            yield from (_read_planes(series, each[None])[0] for each in indices)


@contextmanager
def _open_planes(path: PathLike) -> Iterator[tuple[tifffile.TiffPageSeries, Array]]:
    """Yield a volume's series, and the indices (time, channel, z) of its pages."""
    with wrap_read_errors(path), tifffile.TiffFile(resolve_existing_path(path)) as file:
        series = select_series(file)[0]
        if series.kind != "ome" or any(page is None for page in series):
            raise create_damage_error("some planes that its OME metadata states are missing")
        axes = [axis for axis in series.axes if axis not in "YXS"]
        indices = np.arange(len(series)).reshape([series.sizes[axis] for axis in axes])
        yield series, tifffile.transpose_axes(indices, "".join(axes), "TCZ")


def _read_planes(series: tifffile.TiffPageSeries, indices: Array) -> Array:
    """Read pages (time, channel, z) as (time, channel, z, y, x). Samples become channels."""
    values = series.asarray(key=indices.ravel().tolist())
    values = values.reshape(*indices.shape, *series.keyframe.shape)
    values = tifffile.transpose_axes(values, f"TCZ{series.keyframe.axes}", "TCSZYX")
    return values.reshape(len(indices), -1, *values.shape[3:])


def read_volume_metadata(path: PathLike) -> VolumeMetadata:
    """Read the voxel size, depths, frame interval and settings of an OME-TIFF volume."""
    if metadata := find_volume_metadata(resolve_existing_path(path)):
        return metadata
    raise ValueError(f"'{path}' is not an OME-TIFF volume with its voxel size in micrometres")


def find_volume_metadata(path: Path) -> VolumeMetadata | None:
    """Return the metadata, or None if `path` is no OME-TIFF volume or directory of them."""
    if path.is_dir():
        first_path = min(path.glob("[!.]*.ome.tif*"), default=None)
        if first_path is None or (metadata := find_volume_metadata(first_path)) is None:
            return None
        with _open_planes(first_path) as (_, indices):
            return metadata if indices.shape[2] > 1 else None  # single planes are views
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        return None
    with wrap_read_errors(path), tifffile.TiffFile(path) as file:
        root = ElementTree.fromstring(file.ome_metadata or "<OME/>")
        pixels = next(root.iterfind(".//{*}Pixels"), root)
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX"]
        if min(sizes) <= 0 or any(pixels.get(f"PhysicalSize{a}Unit", "µm") != "µm" for a in "ZYX"):
            return None
        frame_interval = get_frame_interval(select_series(file)[0])
    planes = pixels.iterfind("{*}Plane[@PositionZ][@PositionZUnit='µm']")
    depths = {int(plane.get("TheZ", 0)): float(plane.attrib["PositionZ"]) for plane in planes}
    return VolumeMetadata(
        check_voxel_size(sizes),
        [depths[index] for index in sorted(depths)] or None,
        frame_interval,
        {entry.get("K", ""): entry.text or "" for entry in root.iterfind(".//{*}M")},
    )


def check_volume_path(path: Path) -> None:
    """Raise unless `path` has the suffix of a TIFF file."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write a volume to '{path}'; use the suffix .ome.tif")


def check_frame_interval(frame_interval: float) -> float:
    """Return `frame_interval` as positive seconds."""
    return check_in_range(frame_interval, (1e-9, 1e9), "frame_interval")


def check_voxel_size(voxel_size: Sequence[float]) -> VoxelSize:
    """Return `voxel_size` as three positive floats."""
    if np.shape(voxel_size) != (3,) or not all(0 < size < math.inf for size in voxel_size):
        raise ValueError(
            f"voxel_size must be (z, y, x) in micrometres, all positive; got {voxel_size!r}"
        )
    return float(voxel_size[0]), float(voxel_size[1]), float(voxel_size[2])
