"""Binary PGM and PPM with any white level, such as JPEG Pleno's 1023."""

import math
import re
from typing import BinaryIO

import numpy as np

from lfgmm.io.errors import create_damage_error
from lfgmm.io.images import DecodedImage

_SEPARATOR = rb"(?:\s|#[^\r\n]*[\r\n])+"
_HEADER = re.compile(rb"P([56])" + (_SEPARATOR + rb"(\d{1,9})") * 3 + rb"\s")


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode the images of a file; the format allows several in sequence."""
    frames = []
    offset = 0
    while header := _HEADER.match(data, offset):
        magic_number, width, height, white_level = map(int, header.groups())
        shape = (height, width, 3 if magic_number == 6 else 1)
        dtype = np.dtype(">u1" if white_level < 256 else ">u2")
        offset = header.end() + math.prod(shape) * dtype.itemsize
        if not (0 < white_level < 2**16 and header.end() < offset <= len(data)):
            raise create_damage_error(f"its header states {shape} with white at {white_level}")
        pixels = np.frombuffer(data, dtype, math.prod(shape), header.end()).reshape(shape)
        frames.append(DecodedImage(pixels.astype(dtype.newbyteorder("=")), white_level))
    if not frames:
        raise create_damage_error("invalid Netpbm header")
    return frames


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode with the note as a header comment."""
    height, width, channel_count = image.pixels.shape
    magic_number = 6 if channel_count == 3 else 5
    comment = f"# {note}\n" if note else ""
    file.write(f"P{magic_number}\n{comment}{width} {height}\n{image.white_level}\n".encode())
    file.write(image.pixels.astype(">u1" if image.white_level < 256 else ">u2").tobytes())
