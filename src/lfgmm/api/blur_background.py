"""The public `blur_background`."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array
from lfgmm.core.validation import check_in_range, check_pixel
from lfgmm.execution.executor import TileExecutor
from lfgmm.io import registry
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.file_sets import list_image_files
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.photos import Photo, as_photo, read_embedded_inverse_depth
from lfgmm.loading import open_light_field
from lfgmm.networks.depth_models import (
    ModelArgument,
    estimate_inverse_depth,
    load_default_model,
    resolve_model,
)
from lfgmm.networks.devices import check_device
from lfgmm.rendering.burst_input import BurstSource, FrameReader
from lfgmm.rendering.bursts import MATCHING_PIXEL_COUNT, analyze_burst
from lfgmm.rendering.depth_maps import fill_disparity_holes, validate_map
from lfgmm.rendering.gamma import check_gamma
from lfgmm.rendering.portrait import WORKING_PIXEL_COUNT, render_portrait
from lfgmm.rendering.stereo_pairs import estimate_pair_disparity
from lfgmm.stereo.burst_tracking import reduce_frame

MAX_APERTURE = 8


def blur_background(
    source: Photo | BurstSource,
    *,
    at: tuple[int, int] | None = None,
    aperture: float = 1.0,
    depth: ArrayLike | None = None,
    model: ModelArgument | None = None,
    model_output: str | None = None,
    device: str = "cpu",
    reference: int | None = None,
    gamma: str = "srgb",
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Give a photo a shallow depth of field, with the whole subject in focus.

    Parameters
    ----------
    source : photo, stereo pair or burst
        One photo as for `from_image`; a pair as ``(left, right)``, an MPO file or a spatial HEIC
        file; or a burst as for `from_burst`. An array of three axes is one photo.
    at : (y, x), optional
        A pixel of the subject; what is nearer or farther is blurred. By default the main subject
        is detected, and only what is behind it is blurred.
    aperture : float
        From 0 to 8. With 1, the farthest points become discs of 3% of the longer side.
    depth, model, model_output, device : optional
        For one photo; as for `from_image`.
    reference : int, optional
        For a burst; as for `from_burst`.
    gamma : {"srgb", "linear"}
        The encoding of the photo and of the result. The blur is computed in linear light.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (y, x[, channel])
        The photo, the left view or the reference frame, at its size.
    """
    tile_executor = TileExecutor(workers, executor, progress)
    aperture = check_in_range(aperture, (0, MAX_APERTURE), "aperture")
    check_gamma(gamma)
    check_device(device)
    if depth is not None and model is not None:
        raise ParameterError(
            "pass either ", Parameter("depth"), " or ", Parameter("model"), ", not both"
        )
    depth_model = resolve_model(model, model_output)
    frames = _find_frames(source)
    if frames is not None and (depth is not None or model is not None):
        name = "model" if depth is None else "depth"
        raise ParameterError(Parameter(name), " applies only to one photo, not to a pair or burst")
    is_pair = isinstance(frames, list) and len(frames) == 2
    if reference is not None and (frames is None or is_pair):
        raise ParameterError(Parameter("reference"), " applies only to a burst")

    disparity = None
    if frames is None:
        source = cast(Photo, source)
        photo = as_photo(source)
        if depth is not None:
            disparity = fill_disparity_holes(1 / validate_map(depth, photo.shape, "depth"))
        elif depth_model is None:
            disparity = read_embedded_inverse_depth(source)
    elif is_pair:
        photo, disparity = _match_pair(cast(list[Photo], frames), tile_executor)
    else:
        burst = analyze_burst(FrameReader(frames), reference, tile_executor)
        photo = as_float(burst.frames[0])
        photo = photo[..., 0] if photo.shape[2] == 1 else photo
        disparity = burst.disparity
        del burst
    image = np.atleast_3d(photo)
    pixel = None if at is None else check_pixel(at, image.shape[:2], "at")
    small = reduce_frame(image, WORKING_PIXEL_COUNT)
    levels = SceneAnalysis(small[None, None]).levels
    if disparity is None:
        depth_model = depth_model or load_default_model()
        disparity = estimate_inverse_depth(depth_model, small, levels, device)
    result = render_portrait(image, levels, disparity, pixel, aperture, gamma, tile_executor)
    return result.reshape(photo.shape)


def _find_frames(source: Photo | BurstSource) -> BurstSource | None:
    """Return a list for a pair, a `BurstSource` for more frames, and None for one photo."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Sequence):
            return list(source)
        shape: tuple[int, ...] = getattr(source, "shape", ())
        if len(shape) < 4:
            return None
        frames = cast(Array, source)
        return [frames[0], frames[1]] if shape[0] == 2 else frames
    path = resolve_existing_path(source)
    if path.is_dir():
        return list(list_image_files(path))
    file_format = registry.detect_input_format(path)
    if file_format is registry.VIDEO:
        return path
    if file_format.name == "HEIF" or path.suffix.lower() == ".mpo":
        with wrap_read_errors(path):
            frame_count = len(file_format.import_module().decode_frames(path.read_bytes()))
        if frame_count > 1:
            with open_light_field(path, LoadOptions()) as record:
                if record.pixels.shape[:2] == (1, 2):
                    return list(record.read_float_pixels()[0])
    return None


def _match_pair(frames: Sequence[Photo], tile_executor: TileExecutor) -> tuple[Array, Array]:
    """Return the left view, and its disparity at a reduced size."""
    left, right = map(as_photo, frames)
    if left.shape != right.shape:
        raise ValueError(
            f"left and right differ in size: shapes {left.shape} and {right.shape}; "
            "crop or resize one of them"
        )
    pair = [reduce_frame(np.atleast_3d(view), MATCHING_PIXEL_COUNT) for view in (left, right)]
    return left, estimate_pair_disparity(np.stack(pair), tile_executor)
