"""Images that Pillow decodes, for the formats that have no module and as a base for others."""

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

from PIL import Image

from lfgmm.io.errors import translate_decoder_errors
from lfgmm.io.images import DecodedImage, check_image_size, decode_pillow_image


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode all frames."""
    with translate_decoder_errors():
        image = Image.open(io.BytesIO(data))
        frame_count = getattr(image, "n_frames", 1)
    return decode_selected_frames(image, range(frame_count))


def decode_selected_frames(image: Image.Image, indices: Iterable[int]) -> list[DecodedImage]:
    """Decode the frames at `indices` of an open image, and close it."""
    frames: list[DecodedImage] = []
    with image:
        for index in indices:
            with translate_decoder_errors():
                image.seek(index)
            check_image_size((len(frames) + 1, image.height, image.width, 4))
            frames.append(decode_pillow_image(image))
    return frames


def encode_with_pillow(
    file: BinaryIO, image: DecodedImage, format_name: str, **options: Any
) -> None:
    """Encode 8-bit greyscale or RGB pixels."""
    pixels = image.pixels[..., 0] if image.pixels.shape[2] == 1 else image.pixels
    Image.fromarray(pixels).save(file, format_name, icc_profile=image.icc_profile, **options)
