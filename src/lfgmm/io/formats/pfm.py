"""Portable float maps, in which HCI and Middlebury store disparity."""

import math
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lfgmm.core.types import Array
from lfgmm.io.atomic_write import open_atomically
from lfgmm.io.errors import create_damage_error
from lfgmm.io.images import DecodedImage
from lfgmm.io.layouts.array import create_record_from_array
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

_HEADER = re.compile(rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+([-+]?)[.\d][-+.\deE]{0,40}(?:\r\n|\s)")


def decode_map(data: bytes) -> Array:
    """Return float32 (y, x) or (y, x, 3), top row first.

    The scale's sign is the byte order. Its magnitude is ignored: Middlebury writes 1/255 over
    values that are already in pixels.
    """
    if not (header := _HEADER.match(data)):
        raise create_damage_error("invalid PFM header")
    shape = (int(header[3]), int(header[2]), *([3] if header[1] == b"F" else []))
    byte_count = 4 * math.prod(shape)
    start = header.end()
    if header[0].endswith(b"\r\n") and len(data) - start == byte_count - 1:
        start -= 1  # that line feed is the first byte of the data
    if not 0 < byte_count <= len(data) - start:
        raise create_damage_error(f"its header states shape {shape}")
    values = np.frombuffer(data, "<f4" if header[4] == b"-" else ">f4", byte_count // 4, start)
    return values.reshape(shape)[::-1].astype(np.float32)


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode the map as an image."""
    return [DecodedImage(np.atleast_3d(decode_map(data)), 1)]


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the one map."""
    return create_record_from_array(decode_map(path.read_bytes()), path, options, "PFM")


def check(path: Path, record: LightFieldRecord) -> None:
    """Raise unless the record is one map or RGB image."""
    if not record.is_image or record.channel_count not in (1, 3):
        shape = record.pixels.shape[record.implicit_axis_count :]
        raise ValueError(
            f"'{path}': PFM stores one map (y, x) or RGB image, not shape {shape}; use an .h5 file"
        )


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write little-endian floats, bottom row first."""
    values = record.read_float_pixels()[0, 0]
    identifier = "Pf" if record.channel_count == 1 else "PF"
    with open_atomically(path, overwrite) as file:
        file.write(f"{identifier}\n{values.shape[1]} {len(values)}\n-1\n".encode())
        file.write(values[::-1].astype("<f4").tobytes())
