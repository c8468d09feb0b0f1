"""The public `save`, and the writing of records that it shares with the commands."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float, as_sliceable
from lfgmm.core.point_cloud import PointCloud
from lfgmm.core.types import Array, Shape
from lfgmm.io import registry, writing
from lfgmm.io.atomic_write import write_atomically
from lfgmm.io.images import filter_icc_profile
from lfgmm.io.quantization import check_unit_range
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT, LightFieldRecord, PathLike, create_record


def save(
    path: PathLike,
    lf: Any,
    *,
    bit_depth: int | None = None,
    layout: str | None = None,
    names: Any = None,
    positions: Any = None,
    weights: Any = None,
    disparity: Any = None,
    icc_profile: bytes | None = None,
    voxel_size: tuple[float, float, float] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a light field, an image or a point cloud, atomically.

    Parameters
    ----------
    path : path
        Its suffix selects the format: .h5, .mat, .npy, .npz, .tif (a page for each view), .png and
        other images, .pfm, or .gif, .webp and .mp4 (an animation). No suffix means a directory.
    lf : array, (row, column, y, x[, channel])
        The light field. Also an image or map (y, x[, channel]), or a focal stack
        (plane, y, x[, channel]), which is stored as one row of views.
    bit_depth : {8, 16}, optional
        Round to this many bits. By default the array's type is kept, and floats become 16 bits in
        a directory or PNG, and 8 in a JPEG. Noise outside [0, 1] is clipped, and data on another
        scale is an error.
    layout : {"mosaic", "lenslet", "quilt", "pair", "crossed", "anaglyph"}, optional
        The arrangement of views in one image; by default a mosaic, or a quilt if the name is like
        ``scene_qs5x9.png``. A quilt holds only the middle row, and a pair or a red-cyan anaglyph
        only the outermost views of that row.
    names, positions, weights, disparity, icc_profile : optional
        As `info` returns them. One that the format cannot store is an error; HDF5 stores all.
    voxel_size : (z, y, x), optional
        In micrometres. A volume or focal stack (z, y, x[, 3]) requires it for an .ome.tif file.
    overwrite : bool
        Replace an existing file, or the views of the same names in a directory.
    """
    target = writing.resolve_output_path(path)
    record_options = {
        "bit_depth": bit_depth,
        "layout": layout,
        "names": names,
        "positions": positions,
        "weights": weights,
        "disparity": disparity,
        "icc_profile": icc_profile,
    }
    if voxel_size is not None or _is_ome_volume(target, lf):
        from lfgmm.io.ome_tiff import save_volume  # tifffile is slow to import

        _refuse_options(record_options, f"the volume '{path}'")
        if voxel_size is None:
            raise ValueError(
                f"'{path}' is a volume, so voxel_size must be (z, y, x) in micrometres"
            )
        save_volume(target, lf, voxel_size, overwrite=overwrite)
        return
    file_format = registry.get_output_format(target)
    module = file_format.import_module()
    if hasattr(module, "write_object"):
        _refuse_options(record_options, f"the {file_format.name} file '{path}'")
        with write_atomically(target, overwrite) as temporary:
            module.write_object(temporary, lf)
        return
    if isinstance(lf, PointCloud):
        raise ValueError(f"cannot write a point cloud to '{path}'; name a .ply file")
    record = _attach_metadata(
        create_record(as_sliceable(lf)), names, positions, weights, disparity, icc_profile
    )
    stored_fields = writing.get_stored_fields(target, record, layout)
    for name in writing.OPTIONAL_FIELDS:
        if getattr(record, name) is not None and name not in stored_fields:
            raise ValueError(f"'{path}' cannot store {name}; save to an .h5 file")
    convert_and_write(target, record, overwrite, layout, bit_depth)


def convert_and_write(
    path: Path, record: LightFieldRecord, overwrite: bool, layout: str | None, bit_depth: int | None
) -> None:
    """Write a record at `bit_depth`, if given. Refuse floats whose range integers cannot hold."""
    if bit_depth not in (None, 8, 16):
        raise ParameterError(Parameter("bit_depth"), f" must be 8 or 16, got {bit_depth!r}")
    is_quantized = bit_depth or writing.get_forced_bit_depth(path, record, layout)
    if is_quantized and record.pixels.dtype.kind == "f":
        check_unit_range(record.pixels)
    write_light_field(
        path, record.convert_bit_depth(bit_depth) if bit_depth else record, overwrite, layout
    )


def write_light_field(
    path: Path, record: LightFieldRecord, overwrite: bool, layout: str | None = None
) -> None:
    """Write a record atomically, with the metadata that the format stores.

    If the format requires integers, floats are clipped: see `convert_and_write`.
    """
    writing.check_output(path, record, overwrite, layout)
    if writing.is_animation_output(path, record, layout):
        from lfgmm.visualization.animate import save_animation  # Numba is slow to import

        lf = record.get_light_field()
        save_animation(path, lf, overwrite=overwrite, icc_profile=record.icc_profile)
    else:
        writing.write_record(path, record, overwrite, layout)


def _is_ome_volume(path: Path, values: Any) -> bool:
    is_ome_name = path.name.lower().endswith((".ome.tif", ".ome.tiff"))
    shape: Shape = np.shape(values) if is_ome_name else ()
    return (len(shape) == 3 and shape[2] > MAX_COLOUR_CHANNEL_COUNT) or shape[3:] == (3,)


def _refuse_options(options: dict[str, Any], description: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ParameterError(Parameter(name), f" does not apply to {description}; omit it")


def _attach_metadata(
    record: LightFieldRecord,
    names: Any,
    positions: Any,
    weights: Any,
    disparity: Any,
    icc_profile: bytes | None,
) -> LightFieldRecord:
    shape = tuple(record.pixels.shape[:4])
    if names is not None:
        names = _check_field_shape("names", np.asarray(names, str).astype(object), shape[:2])
    if positions is not None:
        positions = _check_field_shape("positions", np.asarray(positions, float), (*shape[:2], 2))
    if weights is not None:
        weights = _check_field_shape("weights", as_float(weights), shape)
    if disparity is not None:
        disparity = _check_field_shape("disparity", np.float32(disparity), shape[2:], shape)
    if icc_profile is not None and not filter_icc_profile(icc_profile, record.channel_count):
        raise ValueError(f"icc_profile is not a profile for {record.channel_count} channels")
    return replace(
        record,
        names=names,
        positions=positions,
        weights=weights,
        disparity=disparity,
        icc_profile=icc_profile,
    )


def _check_field_shape(name: str, values: Any, *shapes: Shape) -> Array:
    if values.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, got {values.shape}"
        )
    return values
