"""The frames of a series: listing, calibrating, fingerprinting and decoding them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.fingerprint import compute_fingerprint
from lfgmm.core.types import Array
from lfgmm.io import registry
from lfgmm.io.errors import wrap_read_errors
from lfgmm.io.frame_series import Frame, list_frames
from lfgmm.io.images import DecodedImage
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.reading import read_frames
from lfgmm.io.record import LightFieldRecord, RawFrame
from lfgmm.lenslets.decoding import read_correction, select_lattice
from lfgmm.lenslets.fourier import FourierDecoder
from lfgmm.lenslets.lattice import Lattice
from lfgmm.loading import decode_raw_frame, open_light_field
from lfgmm.microscopy.measured_psf import check_stack
from lfgmm.microscopy.optics import FourierOptics, Optics

CALIBRATION_FRAME_COUNT = 8  # frames that are averaged for the lattice, the aperture and the depths
STACK_OPTIONS = ("frame", "dark", "variable", "axes")  # all that apply beside a measured stack

type Decoder = Callable[[DecodedImage], LightFieldRecord]


class Views(NamedTuple):
    """One frame, as `VolumeReconstructor` takes it: views, or with a stack the raw pixels."""

    channels: Array  # the first axis is the channel
    weights: Array | None
    positions: Array | None


@dataclass(frozen=True)
class Series:
    """The frames to reconstruct, each with the fingerprint of all that its views depend on."""

    frames: list[Frame]
    fingerprints: list[str]
    sample: Views  # the mean of the first frames
    read_views: Callable[[Sequence[Frame]], Iterator[Views]]


def open_series(
    source: Path,
    target: Path,
    optics: Optics | FourierOptics | None,
    stack: Array | None,
    options: LoadOptions,
) -> Series:
    """List the frames, calibrate the lattice, and read each frame once for its fingerprint."""
    _check_options(options, optics)
    frames = list_frames(source, options, target)
    if optics is not None and len(frames) == 1 and _holds_views(frames[0].path, options):
        with open_light_field(frames[0].path, options) as record, wrap_read_errors(source):
            views = _split_channels(record, optics, is_grey=False)
        if not np.ptp(views.channels, axis=0).any():
            views = views._replace(channels=views.channels[:1])
        frames = [Frame(frames[0].path, options.frame)]
        return Series(frames, [compute_fingerprint(*views)], views, lambda f: (views for _ in f))
    if options.frame is not None:
        with wrap_read_errors(source):
            frames = [frames[select_frame(len(frames), options.frame)]]

    first = next(read_frames(frames[:1], options))
    if stack is not None:  # before a long series is read
        check_stack(stack, first.pixels.shape[:2])
    total = np.zeros(first.pixels.shape, np.float32)
    is_grey = options.bayer is None  # whether the channels of every frame are identical
    pixel_fingerprints = []
    for index, image in enumerate(read_frames(frames, options)):
        if image.pixels.shape != total.shape:
            raise ValueError(
                f"'{frames[index].path}' has shape {image.pixels.shape}, but the first frame has "
                f"shape {total.shape}"
            )
        if index < CALIBRATION_FRAME_COUNT:
            total += image.pixels
        is_grey = is_grey and bool((image.pixels == image.pixels[..., :1]).all())
        pixel_fingerprints.append(compute_fingerprint(image.pixels, image.white_level))
    mean_image = DecodedImage(total / min(len(frames), CALIBRATION_FRAME_COUNT), first.white_level)
    with wrap_read_errors(source):
        flat = read_correction(options.flat, "flat", first)
        dark = read_correction(options.dark, "dark", first)
        decode, lattice = _create_decoder(mean_image, flat, dark, optics, options)

    def decode_views(image: DecodedImage, path: Path) -> Views:
        with wrap_read_errors(path):
            return _split_channels(decode(image).select(None, options.region), optics, is_grey)

    def read_views(selected: Sequence[Frame]) -> Iterator[Views]:
        for frame, image in zip(selected, read_frames(selected, options), strict=True):
            yield decode_views(image, frame.path)

    # The text of a lattice is rounded, so it does not depend on the order of floating-point sums.
    common = compute_fingerprint(flat, dark, str(lattice), options.region, options.bayer, is_grey)
    fingerprints = [compute_fingerprint(common, each) for each in pixel_fingerprints]
    return Series(frames, fingerprints, decode_views(mean_image, source), read_views)


def _check_options(options: LoadOptions, optics: Optics | FourierOptics | None) -> None:
    layout = "fourier" if isinstance(optics, FourierOptics) else "lenslet"
    for name, value in vars(options).items():
        if optics is None and value is not None and name not in STACK_OPTIONS:
            raise ParameterError(Parameter(name), " does not apply with ", Parameter("psf"))
        if name in ("views", "grid", "border", "layout", "gamma") and value not in (None, layout):
            raise ParameterError(Parameter(name), " does not apply to these optics; omit it")


def _create_decoder(
    image: DecodedImage,
    flat: Array | None,
    dark: Array | None,
    optics: Optics | FourierOptics | None,
    options: LoadOptions,
) -> tuple[Decoder, Lattice | None]:
    """Return the function that decodes each frame, and its lattice, given a typical `image`."""
    if optics is None:

        def subtract_dark(image: DecodedImage) -> LightFieldRecord:
            pixels = np.divide(image.pixels, image.white_level, dtype=np.float32)
            return LightFieldRecord((pixels if dark is None else pixels - dark)[None, None], 1)

        return subtract_dark, None
    if isinstance(optics, FourierOptics):
        decoder = FourierDecoder(image, options)
        optics.check_pitch(decoder.plan.lattice.pitch)
        if options.lattice is None and options.pitch is None and flat is None:
            decoder = FourierDecoder(
                image,
                replace(
                    options,
                    lattice=optics.adopt_pitch(decoder.plan.lattice),
                    origin=None,
                    angle=None,
                ),
            )
        return decoder.decode, decoder.plan.lattice
    lattice, _ = select_lattice(image.pixels, flat, replace(options, layout="lenslet"))
    if lattice.kind != "square" or not math.isclose(lattice.aspect, 1, abs_tol=0.05):
        raise ValueError(
            f"the optical model requires square lenslets, got a {lattice}, "
            f"aspect {lattice.aspect:.3f}"
        )
    options = replace(options, lattice=lattice, pitch=None, origin=None, angle=None, frame=None)
    return lambda image: decode_raw_frame(RawFrame(image, "lenslet"), options), lattice


def _split_channels(
    record: LightFieldRecord, optics: Optics | FourierOptics | None, is_grey: bool
) -> Views:
    lf = record.read_float_pixels()
    channels = np.moveaxis(lf.reshape(*lf.shape[:4], -1), 4, 0)[: 1 if is_grey else None]
    return Views(
        channels[:, 0, 0] if optics is None else channels,
        None if record.weights is None else np.array(record.weights),
        record.positions if isinstance(optics, FourierOptics) else None,
    )


def _holds_views(path: Path, options: LoadOptions) -> bool:
    """Return whether `path` is an array file of decoded views, such as the output of `denoise`."""
    if options.get_specified_names("lenslet") or registry.detect_input_format(path).max_image_size:
        return False
    with open_light_field(path, options) as record:
        return not record.is_image and record.layout is None
