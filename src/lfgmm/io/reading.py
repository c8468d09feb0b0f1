"""Opening a file with the reader of its format."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import registry
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.formats.lytro import list_batch_captures
from lfgmm.io.frame_series import Frame, list_frames
from lfgmm.io.layouts import composite
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.layouts.grid import infer_grid
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import DecodedImage, LightFieldRecord, PathLike


@contextmanager
def open_record(path: PathLike, options: LoadOptions) -> Iterator[LightFieldRecord]:
    """Yield the selected part of a light field, or an undecoded `raw_frame`."""
    source = resolve_existing_path(path)
    if captures := list_batch_captures(source):
        raise ValueError(
            f"'{path}' holds raw Lytro files, each of which is a light field; pass one of them, "
            f"such as '{captures[0]}'"
        )
    if source.is_dir() and (options.frame is not None or options.get_specified_names("lenslet")):
        frames = list_frames(source, options)
        with wrap_read_errors(path):
            source, position, _ = frames[select_frame(len(frames), options.frame)]
        path = source
        options = replace(options, frame=position)
    with ExitStack() as stack:
        with wrap_read_errors(path):
            file_format = registry.detect_input_format(source)
            if names := find_inapplicable_options(file_format, options):
                raise ParameterError(
                    Parameter(names[0]), f" does not apply to a {file_format.name} input; omit it"
                )
            module = file_format.import_module()
            if not (hasattr(module, "read") or hasattr(module, "decode_frames")):
                raise ValueError(f"the {file_format.name} format stores no light field or image")
            record = getattr(module, "read", composite.read)(source, options, stack)
            if file_format.selects_views:
                record = record.select(None, options.region)
            elif record.raw_frame is None:
                # In a composite image, the grid has already determined how the views were cut.
                if options.grid and options.grid != record.pixels.shape[:2] and not record.layout:
                    view_count = math.prod(record.pixels.shape[:2])
                    record = record.reshape_grid(infer_grid(view_count, options.grid))
                record = record.select(options.views, options.region)
        yield record


def read_frames(frames: Iterable[Frame], options: LoadOptions) -> Iterator[DecodedImage]:
    """Yield the undecoded image of each of the frames that `list_frames` returned."""
    for path, group in itertools.groupby(frames, lambda frame: frame.path):
        positions = [frame.position for frame in group]
        module = registry.detect_input_format(path).import_module()
        if None not in positions and hasattr(module, "read_frames"):
            with wrap_read_errors(path):
                yield from module.read_frames(path, positions)
            continue
        for position in positions:
            frame_options = LoadOptions(
                layout="photo", frame=position, variable=options.variable, axes=options.axes
            )
            try:
                with open_record(path, frame_options) as record, wrap_read_errors(path):
                    pixels = np.atleast_3d(np.array(record.pixels[0, 0]))
            except ParameterError as error:
                if Parameter("layout") not in error.args:  # which the caller did not pass
                    raise
                raise ValueError(f"'{path}' holds a light field; expected a raw frame") from error
            yield DecodedImage(pixels, record.white_level)


def find_inapplicable_options(file_format: registry.Format, options: LoadOptions) -> list[str]:
    """Return the names of the specified options that the format's reader would ignore."""
    scopes = {option.metadata["scope"] for option in fields(options)}
    return options.get_specified_names(*scopes - {"all", *file_format.option_scopes})


def read_array(path: PathLike) -> Array:
    """Read the stored numbers of a map, mask or kernel, without scaling.

    The result is an image (y, x[, channel]) or a light field; a .npy file may have any shape.
    """
    source = resolve_existing_path(path)
    module = registry.detect_input_format(source).import_module()
    if hasattr(module, "read_array"):
        with wrap_read_errors(path):
            return module.read_array(source)
    with open_record(source, LoadOptions()) as record, wrap_read_errors(path):
        check_allocation_size(record.pixels.shape, "the light field")
        values = np.array(record.pixels)
    values = values[..., 0] if values.shape[4:] == (1,) else values
    return values[0, 0] if values.shape[:2] == (1, 1) else values
