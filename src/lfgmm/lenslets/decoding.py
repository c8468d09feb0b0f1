"""Decoding a lenslet image according to the load options."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_image, get_white_level
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_finite
from lfgmm.io import registry
from lfgmm.io.errors import GRID_PARAMETER, resolve_existing_path
from lfgmm.io.images import DecodedImage, read_image
from lfgmm.io.layouts.lenslets import split_lenslets
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.reading import read_array
from lfgmm.io.record import LightFieldRecord, PathLike, create_record_from_views
from lfgmm.lenslets import raw_frames
from lfgmm.lenslets.calibration import estimate_lattice, get_integer_corner
from lfgmm.lenslets.lattice import Lattice
from lfgmm.lenslets.sampling import compute_sample_offsets, sample_views

MAX_NORMALIZED_VALUE = 2  # a float frame with larger values is in counts, not in [0, 1]


def calibrate_lenslets(image: PathLike | ArrayLike, pitch: float | None = None) -> Lattice:
    """Measure the square or hexagonal lattice of lenslets in a raw image.

    Parameters
    ----------
    image : path or array, (y, x[, channel])
        A flat field, which gives the most accurate result, or a frame of a specimen.
    pitch : float, optional
        A starting value in pixels, which may be wrong by 10%.

    Returns
    -------
    Lattice
        Its ``pitch``, ``origin``, ``angle`` and ``kind``. Pass it, or the file that its ``save``
        method writes, to `load` as ``lattice=``.
    """
    pixels = _normalize_image(_read_source(image, "image"), "image")
    if pitch is not None:
        Lattice(pitch, (0, 0))  # validates it
    lattice = estimate_lattice(pixels, pitch)
    if lattice is None:
        raise _create_calibration_error("image", pixels.shape, pitch, is_flat=False)
    return lattice


def decode_lenslet_image(
    image: DecodedImage, options: LoadOptions, detection_source: str
) -> LightFieldRecord:
    """Decode the views. If `options.layout` is None, a lattice must be detected in the pixels."""
    flat = read_correction(options.flat, "flat", image)
    dark = read_correction(options.dark, "dark", image)
    lattice = None
    if options.get_specified_names("lenslet") or not (options.grid and options.layout):
        lattice, detection_source = select_lattice(image.pixels, flat, options)
    detection_source = f"lenslet picture, {detection_source}"

    if lattice is None:
        assert options.grid is not None
        decode = partial(split_lenslets, grid=options.grid)
    elif (corner := get_integer_corner(lattice)) and options.grid in (None, (lattice.pitch,) * 2):
        decode = partial(split_lenslets, grid=(int(lattice.pitch),) * 2, corner=corner)
    else:
        view_count = get_view_count(lattice)
        grid = options.grid or (view_count, view_count)
        offsets = compute_sample_offsets(grid, 1 / get_views_per_pitch(lattice, options))
        decode = partial(sample_views, lattice=lattice, offsets=offsets)
    is_resampled = decode.func is sample_views
    if not is_resampled and flat is None and dark is None and options.bayer is None:
        views = decode(image.stack_alpha())
        return create_record_from_views(views, image, detection_source, "lenslet")

    frame = _normalize_image(image, "the frame")
    is_mosaic = is_resampled and options.bayer is None and raw_frames.has_colour_mosaic(frame)
    if is_mosaic:
        detection_source += "; colour filter array averaged to grey"

    def decode_corrected(pixels: Array) -> Array:
        if dark is not None:
            pixels = pixels - dark
        if options.bayer is not None:
            pixels = raw_frames.demosaic_frame(pixels, options.bayer)
        return decode(raw_frames.remove_colour_mosaic(pixels) if is_mosaic else pixels)

    views = decode_corrected(frame)
    weights = None
    if flat is not None:
        flat_views = decode_corrected(flat)
        if dark is None:
            views, flat_views = raw_frames.subtract_offset(views, flat_views, (2, 3))
        views, weights = raw_frames.divide_by_flat(views, flat_views)
    views = views[..., 0] if views.shape[4] == 1 else views
    return LightFieldRecord(
        views, 1, weights=weights, detection_source=detection_source, layout="lenslet"
    )


def select_lattice(frame: Array, flat: Array | None, options: LoadOptions) -> tuple[Lattice, str]:
    """Return the lattice that the options state or the pixels show, and a description of it."""
    if options.lattice is not None:
        for name in ("pitch", "origin", "angle"):
            if getattr(options, name) is not None:
                raise ParameterError(Parameter("lattice"), " conflicts with ", Parameter(name))
        is_path = isinstance(options.lattice, str | os.PathLike)
        if not is_path and not isinstance(options.lattice, Lattice):
            raise TypeError(f"lattice must be a Lattice or a path, got {options.lattice!r}")
        return Lattice.load(options.lattice) if is_path else options.lattice, "as given"
    stated = {
        name: value for name in ("origin", "angle") if (value := getattr(options, name)) is not None
    }
    pitch = options.pitch
    if pitch is not None:
        nominal = replace(Lattice(pitch, ((pitch - 1) / 2,) * 2), **stated)
        if options.origin is not None:
            return nominal, "as given"

    name = "pixels" if flat is None else "flat field"
    pixels = check_finite(frame, "the frame") if flat is None else flat
    lattice = estimate_lattice(pixels, pitch, is_lenslet_image=options.layout is not None)
    if lattice is None and flat is not None:  # a flat field may show only the vignetting
        name = "pixels"
        lattice = estimate_lattice(check_finite(frame, "the frame"), pitch)
    has_integer_pitch = pitch is not None and not pitch % 1
    if lattice is None and has_integer_pitch and (flat is None or estimate_lattice(flat) is None):
        return nominal, "as given"  # a rectified image need not show its lenslets
    if options.layout is None and (
        lattice is None or options.grid not in (None, (get_view_count(lattice),) * 2)
    ):
        raise _create_layout_error()
    if lattice is None:
        source = "frame" if flat is None else "flat field"
        raise _create_calibration_error(source, frame.shape, pitch, is_flat=flat is not None)
    lattice = replace(lattice, **stated)
    is_integer = get_integer_corner(lattice) is not None
    return lattice, f"{f'pitch {lattice.pitch:g}' if is_integer else lattice} from the {name}"


def get_view_count(lattice: Lattice) -> int:
    """Return the views along each axis: an integer pitch, or else the next lower odd number."""
    is_integer = not lattice.pitch % 1
    return int(lattice.pitch) if is_integer else int(lattice.pitch - 1) // 2 * 2 + 1


def get_views_per_pitch(lattice: Lattice, options: LoadOptions) -> float:
    """Return the view steps per lenslet.

    The views span exactly one lenslet, so that an array's shape gives its angular scale. Only an
    explicit grid, or an explicit pitch and origin, samples views one pixel apart.
    """
    is_explicit = options.grid is not None or None not in (options.pitch, options.origin)
    return lattice.pitch if is_explicit else get_view_count(lattice)


def _read_source(source: PathLike | ArrayLike, name: str) -> DecodedImage:
    if isinstance(source, str | os.PathLike):
        path = resolve_existing_path(source)
        if registry.detect_input_format(path) is not registry.LYTRO:
            return read_image(path)
        source = read_array(path)
    pixels = as_ndarray(source)
    if pixels.dtype.kind == "i" or pixels.itemsize > 2:  # counts, which have no white level
        pixels = pixels.astype(np.float32)
    as_image(pixels, name)  # validates it
    return DecodedImage(np.atleast_3d(pixels), get_white_level(pixels.dtype))


def _normalize_image(image: DecodedImage, name: str) -> Array:
    return check_finite(np.divide(image.pixels, image.white_level, dtype=np.float32), name)


def read_correction(
    source: PathLike | ArrayLike | None, name: str, frame: DecodedImage
) -> Array | None:
    """Read a flat field or a dark frame, on the scale of the normalized `frame`."""
    if source is None:
        return None
    image = _read_source(source, name)
    shape = frame.pixels.shape
    if image.pixels.shape not in (shape, (*shape[:2], 1)):
        raise ParameterError(
            Parameter(name), f" has shape {image.pixels.shape}, but the frame has shape {shape}"
        )
    # An average of several frames is commonly saved as floats, in the counts of the sensor.
    is_counts = [
        item.white_level > 1 or item.pixels.max() > MAX_NORMALIZED_VALUE for item in (image, frame)
    ]
    if all(is_counts) and 1 in (image.white_level, frame.white_level):
        image = image._replace(white_level=frame.white_level)
    return _normalize_image(image, name)


def _create_layout_error() -> ParameterError:
    return ParameterError(
        "cannot detect the view layout; pass ",
        Parameter("flat"),
        " or ",
        Parameter("pitch"),
        " for a lenslet image, ",
        Parameter("layout", "mosaic"),
        " with ",
        GRID_PARAMETER,
        ", ",
        Parameter("layout", "fourier"),
        ", ",
        Parameter("layout", "pair"),
        " or ",
        Parameter("layout", "photo"),
        ". To refocus a single photo, use from-image",
    )


def _create_calibration_error(
    source: str, shape: Shape, pitch: float | None, *, is_flat: bool
) -> ParameterError:
    constraint = "" if pitch is None else f" with a pitch within 10% of {pitch:g}"
    remedy = "" if is_flat else "; calibrate on a flat field, in which every lenslet is lit"
    return ParameterError(
        f"found no lattice of lenslets{constraint} in the {source} of {shape[0]}x{shape[1]} "
        f"pixels{remedy}"
    )
