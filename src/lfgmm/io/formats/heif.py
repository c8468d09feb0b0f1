"""HEIC photos, stereo pairs and depth maps, through pillow-heif, whose wheels are GPL."""

from __future__ import annotations

import io
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.extras import require_extra
from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.images import DecodedImage, create_image
from lfgmm.io.layouts import composite
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

if TYPE_CHECKING:
    import pillow_heif

UNIFORM_DEPTH = 2  # libheif's representation type; the other three are greater for nearer
MAX_DEPTH_RATIO = 20  # of the farthest to the nearest point, if the file states no range


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the left and right images of a spatial photo, unless the options select an image."""
    file = _open_file(path.read_bytes())
    groups = [g["images"] for g in file.info.get("entity_groups", ()) if g["type"] == "ster"]
    if not groups or None in groups[0] or options.frame is not None or options.layout == "photo":
        return composite.read(path, options, stack)
    frames = [_decode_image(file[index]) for index in groups[0]]
    return composite.join_frames(frames, options, "HEIF stereo group")


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode each image, the primary one first. libheif applies their orientation."""
    images = sorted(_open_file(data), key=lambda image: not image.info["primary"])
    return list(map(_decode_image, images))


def _decode_image(image: pillow_heif.HeifImage) -> DecodedImage:
    return create_image(_decode_samples(image), image.has_alpha, image.info.get("icc_profile"))


def decode_inverse_depth(data: bytes) -> Array | None:
    """Return the positive relative inverse depth (y, x) of the primary image, if it has any."""
    file = _open_file(data)
    if not file.info.get("depth_images"):
        return None
    depth_image = file.info["depth_images"][0]
    values = np.atleast_3d(as_float(_decode_samples(depth_image)))[..., 0]
    width, height = file.size
    if (width - height) * (values.shape[1] - values.shape[0]) < 0:
        raise ParameterError(
            "its depth map is not rotated with the photo; pass ",
            Parameter("model"),
            " to estimate the depth instead",
        )
    return convert_depth_samples(values, depth_image.info["metadata"])


def convert_depth_samples(values: Array, metadata: dict[str, float]) -> Array:
    """Map samples in [0, 1] to inverse depth, by the file's depth representation."""
    near = metadata.get("z_near", 0)
    far = metadata.get("z_far", 0)
    if 0 < near < far:
        min_fraction = near / far
    elif 0 < metadata.get("d_min", 0) < metadata.get("d_max", 0):
        min_fraction = metadata["d_min"] / metadata["d_max"]
    else:
        min_fraction = 1 / MAX_DEPTH_RATIO
    scaled = np.float32(min_fraction) + np.float32(1 - min_fraction) * values
    return 1 / scaled if metadata.get("representation_type") == UNIFORM_DEPTH else scaled


def _open_file(data: bytes) -> pillow_heif.HeifFile:
    require_extra("pillow_heif", "heic")
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = joblib.cpu_count()
    return pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)


def _decode_samples(image: pillow_heif.HeifImage) -> Array:
    """Return uint8 samples, or 10 and 12 bits scaled to uint16."""
    check_allocation_size((*image.size[::-1], 4), "the image")
    return np.asarray(image)[:, : image.size[0]].copy()
