"""Single photos, as a viewer displays them."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lfgmm.core.lightfield import as_image
from lfgmm.core.types import Array
from lfgmm.io import registry
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.file_sets import list_image_files
from lfgmm.io.images import DecodedImage, apply_orientation, decode_pillow_image, read_image

type Photo = ArrayLike | str | os.PathLike[str] | Image.Image


def as_photo(photo: Photo) -> Array:
    """Return a path, a PIL image or an array as float32 (y, x[, channel]), with its orientation."""
    if isinstance(photo, Image.Image):
        return convert_decoded_image(apply_orientation(decode_pillow_image(photo)))
    if isinstance(photo, str | os.PathLike):
        return convert_decoded_image(read_photo(Path(photo)))
    return as_image(photo, "the photo").reshape(np.shape(photo))


def convert_decoded_image(image: DecodedImage) -> Array:
    """Return the pixels as float32 (y, x[, channel]), with the white level at 1."""
    pixels = as_image(np.divide(image.pixels, image.white_level, dtype=np.float32), "the photo")
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def read_photo(path: Path) -> DecodedImage:
    """Decode an image file, and apply its orientation."""
    return read_image(resolve_existing_path(path))


def iterate_frames(path: Path, indices: Collection[int] | None = None) -> Iterator[DecodedImage]:
    """Yield the upright frames of a video, or the photos of a directory, one at a time.

    If `indices` is given, only those are yielded, in ascending order.
    """
    source = resolve_existing_path(path)
    with wrap_read_errors(path):
        if source.is_dir():
            files = list_image_files(source)
            selection = range(len(files)) if indices is None else sorted(set(indices))
            yield from (read_photo(files[index]) for index in selection)
        else:
            from lfgmm.io.formats.video import read_video_frames  # OpenCV is slow to import

            yield from (DecodedImage(rgb, 255) for rgb in read_video_frames(source, indices))


def read_embedded_inverse_depth(photo: Photo) -> Array | None:
    """Return the positive relative inverse depth (y, x) that a photo's file holds, if any."""
    if not isinstance(photo, str | os.PathLike):
        return None
    path = resolve_existing_path(photo)
    module = registry.detect_input_format(path).import_module()
    if not hasattr(module, "decode_inverse_depth"):
        return None
    with wrap_read_errors(path):
        return module.decode_inverse_depth(path.read_bytes())
