"""Images that Pillow decodes, for the formats that have no module and as a base for others."""

import io
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from lfgmm.core.validation import check_allocation_size
from lfgmm.io.errors import create_damage_error
from lfgmm.io.images import DecodedImage, decode_pillow_image

# A few bytes can state a canvas of gigabytes. Photos and renderings have under 100 pixels per byte.
MAX_UNCHECKED_PIXEL_COUNT = 2**24
MAX_PIXELS_PER_BYTE = 2000
_GIF_FRAME_SIZE = re.compile(rb"\x21\xf9\x04.{4}\x00,.{4}(.{4})", re.DOTALL)  # after its timing


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode all frames."""
    if data.startswith(b"GIF"):  # opening it allocates the canvas, which any frame can enlarge
        sizes = [data[6:10].ljust(4), *_GIF_FRAME_SIZE.findall(data)]
        width, height = np.frombuffer(b"".join(sizes), "<u2").reshape(-1, 2).max(0).tolist()
        _check_pixel_count(max(len(sizes) - 1, 1), width, height, len(data))
    image = Image.open(io.BytesIO(data))
    return decode_selected_frames(image, range(getattr(image, "n_frames", 1)), len(data))


def _check_pixel_count(frame_count: int, width: int, height: int, file_size: int) -> None:
    if frame_count * width * height > MAX_UNCHECKED_PIXEL_COUNT + MAX_PIXELS_PER_BYTE * file_size:
        raise create_damage_error(
            f"it states {frame_count} frames of {height}x{width} pixels in {file_size:,} bytes"
        )
    check_allocation_size((frame_count, height, width, 4), "the image")


def decode_selected_frames(
    image: Image.Image, indices: Sequence[int], file_size: int
) -> list[DecodedImage]:
    """Decode the frames at `indices` of an open image, and close it."""
    frames: list[DecodedImage] = []
    with image:
        for index in indices:
            image.seek(index)
            _check_pixel_count(len(indices), image.width, image.height, file_size)
            frames.append(decode_pillow_image(image))
    return frames


def encode_with_pillow(
    file: BinaryIO, image: DecodedImage, format_name: str, **options: Any
) -> None:
    """Encode 8-bit greyscale or RGB pixels."""
    pixels = image.pixels[..., 0] if image.pixels.shape[2] == 1 else image.pixels
    Image.fromarray(pixels).save(file, format_name, icc_profile=image.icc_profile, **options)
