"""Single images at their full bit depth, in any format that has a codec."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Array, Shape
from lfgmm.io import registry
from lfgmm.io.atomic_write import open_checked
from lfgmm.io.errors import wrap_read_errors
from lfgmm.io.record import DecodedImage

# The axes to reverse for each EXIF orientation. Orientations 5 to 8 swap the axes first.
_FLIPPED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
# The colour space in bytes 16 to 20 of an ICC profile, for each channel count.
_PROFILE_COLOUR_SPACES = {1: b"GRAY", 3: b"RGB "}


def create_image(
    samples: Array, has_alpha: bool, icc_profile: bytes | None = None, orientation: int = 1
) -> DecodedImage:
    """Create an image from full-range samples (y, x[, sample]), whose last may be the alpha."""
    samples = np.atleast_3d(samples)
    pixels = samples[..., :-1] if has_alpha else samples
    return DecodedImage(
        pixels,
        get_white_level(samples.dtype),
        samples[..., -1] if has_alpha else None,
        filter_icc_profile(icc_profile, pixels.shape[2]),
        orientation,
    )


def filter_icc_profile(profile: bytes | None, channel_count: int) -> bytes | None:
    """Return `profile` if it describes pixels of `channel_count` channels, unlike one for CMYK."""
    is_valid = profile and profile[16:20] == _PROFILE_COLOUR_SPACES.get(channel_count)
    return profile if is_valid else None


def orient_array(array: Array, orientation: int) -> Array:
    """Apply an EXIF orientation to the first two axes."""
    swapped = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
    return np.flip(swapped, _FLIPPED_AXES.get(orientation, ()))


def apply_orientation(image: DecodedImage) -> DecodedImage:
    """Return the image as a viewer displays it."""
    return image._replace(
        pixels=orient_array(image.pixels, image.orientation),
        alpha=None if image.alpha is None else orient_array(image.alpha, image.orientation),
        orientation=1,
    )


def decode_pillow_image(image: Image.Image) -> DecodedImage:
    """Convert a palette, CMYK and the like to greyscale or RGB, keeping 16 bits and floats."""
    image.load()  # applies and removes the orientation of a TIFF file
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode.startswith("I") or image.mode == "F":
        samples = np.asarray(image, "f4" if image.mode == "F" else "u2")
    else:
        mode = "RGB" if image.mode == "P" else Image.getmodebase(image.mode)
        samples = np.asarray(image.convert(f"{mode}A" if image.has_transparency_data else mode))
    has_alpha = samples.shape[2:] in ((2,), (4,))
    return create_image(samples, has_alpha, image.info.get("icc_profile"), orientation)


def read_image(path: Path | zipfile.Path) -> DecodedImage:
    """Decode a file that holds one image, and apply its orientation."""
    with wrap_read_errors(path.name):
        data = path.read_bytes()
        file_format = registry.detect_format(path.name, data[: registry.SIGNATURE_SIZE])
        module = file_format.import_module()
        if not hasattr(module, "decode_frames"):
            raise ValueError(f"expected an image, got a {file_format.name} file")
        frames = module.decode_frames(data)
        if len(frames) > 1 and not file_format.has_primary_frame:
            raise ValueError(f"expected one image, got {len(frames)} frames; save one of them")
        return apply_orientation(frames[0])


def can_store_image(
    file_format: registry.Format, shape: Shape, dtype: np.dtype[Any], white_level: int
) -> bool:
    """Return whether a format stores an image of `shape` (y, x[, channel]) without conversion."""
    if max(shape[:2]) > file_format.max_image_size:
        return False
    if white_level != get_white_level(dtype) and not file_format.stores_white_level:
        return False
    return file_format.max_bit_depth is None or (
        shape[2:] in ((), (1,), (3,))
        and dtype.kind == "u"
        and 8 * dtype.itemsize <= file_format.max_bit_depth
    )


def write_image(
    path: Path, image: DecodedImage, note: str = "", file_format: registry.Format | None = None
) -> None:
    """Encode an image in `file_format` or that of the suffix of `path`, not atomically.

    JPEG is written at its highest quality, and the other formats losslessly. `note` is ASCII text
    to embed in the file.
    """
    file_format = file_format or registry.get_output_format(path)
    if "weights" not in file_format.fields:
        image = image._replace(alpha=None)
    pixels = image.pixels.astype(image.pixels.dtype.newbyteorder("="), copy=False)
    profile = filter_icc_profile(image.icc_profile, pixels.shape[2])
    with open_checked(path) as file:
        image = image._replace(pixels=pixels, icc_profile=profile)
        file_format.import_module().encode_image(file, image, note)
