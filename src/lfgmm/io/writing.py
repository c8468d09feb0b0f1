"""Checking an output, and writing it with the writer of its format."""

import os
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Shape
from lfgmm.io import registry
from lfgmm.io.atomic_write import check_output_file, check_output_path
from lfgmm.io.layouts import composite
from lfgmm.io.record import LightFieldRecord, PathLike

OPTIONAL_FIELDS = ("names", "positions", "weights", "disparity", "icc_profile")


def resolve_output_path(path: PathLike) -> Path:
    """Expand `~`. A trailing separator marks a directory, even if its name looks like a file's.

    `Path` drops that separator, so such a directory is created here.
    """
    target = Path(path).expanduser()
    is_directory = os.fspath(path).endswith(("/", os.sep))
    if (
        is_directory
        and registry.has_file_suffix(target)
        and not registry.find_format_by_suffix(target.name)
    ):
        target.mkdir(parents=True, exist_ok=True)
    return target


def create_placeholder_record(record: LightFieldRecord, shape: Shape) -> LightFieldRecord:
    """Return `record` with zeros of `shape` as its pixels, which take no memory."""
    return record.replace_pixels(np.broadcast_to(np.zeros((), record.pixels.dtype), shape))


def check_output(
    path: Path, record: LightFieldRecord, overwrite: bool, layout: str | None = None
) -> None:
    """Raise if `path` cannot store a record of this shape and type. Read no pixels."""
    file_format = registry.get_output_format(path)
    writer, record = _select_writer(path, record, layout)
    if file_format is registry.DIRECTORY:
        check_output_path(path, overwrite)
    else:
        check_output_file(path, overwrite)
    if record.is_image and is_animation_output(path, record, layout):
        raise ValueError(f"'{path}' would be an animation; write an image to .png, .tif or .jpg")
    if bit_depth := get_forced_bit_depth(path, record, layout):
        pixels = np.broadcast_to(np.zeros((), f"uint{bit_depth}"), record.pixels.shape)
        record = replace(record, pixels=pixels, white_level=2**bit_depth - 1)
    if hasattr(writer, "check"):
        writer.check(path, record)
    if overwrite and file_format is registry.DIRECTORY:
        writer.check_replacement(path, record)


def write_record(path: Path, record: LightFieldRecord, overwrite: bool, layout: str | None) -> None:
    """Write a record that `check_output` accepted, to an output that is not an animation."""
    writer, record = _select_writer(path, record, layout)
    bit_depth = get_forced_bit_depth(path, record, layout)
    writer.write(path, record.convert_bit_depth(bit_depth) if bit_depth else record, overwrite)


def get_stored_fields(path: Path, record: LightFieldRecord, layout: str | None) -> set[str]:
    """Return the optional fields of `record` that an output at `path` stores."""
    stored_fields = set(registry.get_output_format(path).fields)
    writer, record = _select_writer(path, record, layout)
    if hasattr(writer, "can_store_weights") and not writer.can_store_weights(record):
        stored_fields.discard("weights")
    return stored_fields


def get_forced_bit_depth(
    path: Path, record: LightFieldRecord, layout: str | None = None
) -> int | None:
    """Return the bit depth to which the pixels must be reduced for `path`, if they must."""
    bit_depth = registry.get_output_format(path).max_bit_depth
    # An animation has its own display range.
    if bit_depth is None or is_animation_output(path, record, layout):
        return None
    dtype = record.pixels.dtype
    return bit_depth if dtype.kind == "f" or 8 * dtype.itemsize > bit_depth else None


def is_animation_output(path: Path, record: LightFieldRecord, layout: str | None) -> bool:
    """Return whether `path` would be an animation. WebP stores a layout or one view as an image."""
    file_format = registry.get_output_format(path)
    is_still = file_format.max_image_size and (layout or record.pixels.shape[:2] == (1, 1))
    return file_format.is_animation and not is_still


def _select_writer(
    path: Path, record: LightFieldRecord, layout: str | None
) -> tuple[ModuleType, LightFieldRecord]:
    """Return the module that writes `path`, and the record with the layout to write."""
    file_format = registry.get_output_format(path)
    module = file_format.import_module()
    if file_format.max_image_size and not is_animation_output(path, record, layout):
        if layout or record.layout or record.is_image or not hasattr(module, "write"):
            return composite, replace(record, layout=composite.select_layout(path, record, layout))
    elif layout:
        raise ParameterError(
            Parameter("layout", layout, "--as"),
            f" requires an image file such as .png or .tif, got '{path}'",
        )
    if not (hasattr(module, "write") or file_format.is_animation):
        raise ValueError(
            f"'{path}': the {file_format.name} format cannot store a light field or an image"
        )
    return module, record
