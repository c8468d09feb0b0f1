"""Opening a light field: `io` reads the file, and `lenslets` decodes a raw frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.io.errors import wrap_read_errors
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.reading import open_record
from lfgmm.io.record import LightFieldRecord, PathLike, RawFrame


@contextmanager
def open_light_field(path: PathLike, options: LoadOptions) -> Iterator[LightFieldRecord]:
    """Yield the selected part of a light field. Array files are read only as they are sliced."""
    with open_record(path, options) as record:
        if record.raw_frame is not None:
            with wrap_read_errors(path):
                decoded = decode_raw_frame(record.raw_frame, options)
                decoded = replace(
                    decoded, icc_profile=record.icc_profile, variables=record.variables
                )
                record = decoded.select(options.views, options.region)
        if record.is_grid_guessed:
            _check_guessed_grid(path, record)
        yield record


def _check_guessed_grid(path: PathLike, record: LightFieldRecord) -> None:
    from lfgmm.stereo.grid_check import is_grid_irregular  # OpenCV is slow to import

    if is_grid_irregular(record.pixels):
        raise ParameterError(
            f"the images in '{path}' were not taken on a regular grid. For a handheld capture, "
            "use the command from-burst (lfgmm.from_burst); if they are a grid, pass ",
            Parameter("grid"),
        )


def decode_raw_frame(frame: RawFrame, options: LoadOptions) -> LightFieldRecord:
    """Decode all views of a frame. The decoders need SciPy and Numba, which are slow to import."""
    options = replace(options, layout=frame.layout, grid=frame.grid)
    if frame.layout == "fourier":
        from lfgmm.lenslets.fourier import FourierDecoder

        return FourierDecoder(frame.image, options).decode(frame.image)
    if frame.layout == "lytro":
        from lfgmm.lenslets.lytro import decode_lytro_frame

        return decode_lytro_frame(frame, options)
    from lfgmm.lenslets.decoding import decode_lenslet_image

    return decode_lenslet_image(frame.image, options, frame.detection_source)
