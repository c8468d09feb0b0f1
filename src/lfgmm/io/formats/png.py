"""PNG. Pillow reads the metadata; it would reduce 16-bit colour pixels to 8 bits."""

import io
import zlib
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from lfgmm.core.validation import check_allocation_size
from lfgmm.io.formats.pillow import decode_selected_frames
from lfgmm.io.images import DecodedImage, create_image

_HEADER_SIZE = 33  # the signature and the IHDR chunk
_COMPRESSION_LEVEL = 2  # favours speed


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode the image, or the frames of an animated PNG."""
    header = PngImagePlugin.PngImageFile(io.BytesIO(data))
    check_allocation_size((header.height, header.width, 4), "the image")
    if header.n_frames > 1:
        return decode_selected_frames(header, range(header.n_frames), len(data))
    samples = imagecodecs.png_decode(data)
    exif = Image.Exif()
    exif.load(header.info.get("exif", b""))
    has_alpha = samples.shape[2:] in ((2,), (4,))
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return [create_image(samples, has_alpha, header.info.get("icc_profile"), orientation)]


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode 8 or 16 bits, with the note as a comment."""
    samples = image.stack_alpha()
    samples = np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    data = memoryview(imagecodecs.png_encode(samples, level=_COMPRESSION_LEVEL))
    file.write(data[:_HEADER_SIZE])
    if note:
        PngImagePlugin.putchunk(file, b"tEXt", b"Comment\0" + note.encode())
    if image.icc_profile:
        PngImagePlugin.putchunk(
            file, b"iCCP", b"ICC Profile\0\0" + zlib.compress(image.icc_profile)
        )
    file.write(data[_HEADER_SIZE:])
