"""Windows bitmaps."""

import io
from typing import BinaryIO

from PIL import BmpImagePlugin

from lfgmm.io.formats.pillow import decode_selected_frames, encode_with_pillow
from lfgmm.io.images import DecodedImage


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode the one frame."""
    # `Image.open` would refuse a large mosaic.
    image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
    return decode_selected_frames(image, [0], len(data))


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode the image. The format has no text field, so the note follows the pixel data."""
    encode_with_pillow(file, image, "BMP")
    file.write(note.encode())
