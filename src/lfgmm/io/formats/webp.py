"""WebP: lossless images, and the frames of animations."""

from typing import BinaryIO

import numpy as np

from lfgmm.io.formats import pillow
from lfgmm.io.images import DecodedImage

_GREYSCALE_NOTE = "lfgmm greyscale;"
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Label="{}"/>'
    "</rdf:RDF></x:xmpmeta>"
)


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode all frames, and restore the single channel of our own greyscale images."""
    frames = pillow.decode_frames(data)
    if _GREYSCALE_NOTE.encode() in data and not np.ptp(frames[0].pixels, 2).any():
        return [frame._replace(pixels=frame.pixels[..., :1]) for frame in frames]
    return frames


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode losslessly, with the note in XMP. The format has no greyscale mode."""
    if image.pixels.shape[2] == 1:
        image = image._replace(icc_profile=None)
        note += _GREYSCALE_NOTE
    xmp = _XMP.format(note).encode() if note else b""
    pillow.encode_with_pillow(file, image, "WEBP", xmp=xmp, lossless=True)
