"""JPEG, and MPO files of several JPEG frames."""

import io
from typing import BinaryIO

from PIL import JpegImagePlugin

from lfgmm.io.formats.jpeg_depth import decode_inverse_depth as decode_inverse_depth
from lfgmm.io.formats.pillow import decode_selected_frames, encode_with_pillow
from lfgmm.io.images import DecodedImage

_MP_ENTRY_TAG = 0xB002
_MIN_VIEW_SCALE = 0.9  # a smaller frame is a preview or a gain map


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode the frames that are views."""
    # `Image.open` would refuse a large mosaic.
    image = JpegImagePlugin.jpeg_factory(io.BytesIO(data))
    entries = getattr(image, "mpinfo", {}).get(_MP_ENTRY_TAG, [])
    indices = [
        index
        for index, entry in enumerate(entries)
        if index and "Thumbnail" not in entry["Attribute"]["MPType"]
    ]
    frames = decode_selected_frames(image, [0, *indices], len(data))
    min_shape = [_MIN_VIEW_SCALE * length for length in frames[0].pixels.shape]
    return [
        frame
        for frame in frames
        if all(length >= limit for length, limit in zip(frame.pixels.shape, min_shape, strict=True))
    ]


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode at the highest quality, without chroma subsampling."""
    encode_with_pillow(file, image, "JPEG", comment=note, quality=100, subsampling=0)
