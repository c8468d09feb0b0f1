"""From a command's paths to arrays and back, keeping names, bit depth and colour profile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import lfgmm
from lfgmm.api.save import write_light_field
from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import registry, writing
from lfgmm.io.atomic_write import check_output_path
from lfgmm.io.errors import resolve_existing_path
from lfgmm.io.images import DecodedImage, filter_icc_profile, read_image
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.photos import as_photo
from lfgmm.io.quantization import NormalizedArray, check_unit_range, quantize
from lfgmm.io.reading import find_inapplicable_options, read_array
from lfgmm.io.record import LightFieldRecord, create_record
from lfgmm.loading import open_light_field

type Input = LightFieldRecord | DecodedImage


@contextmanager
def open_input(source: Path, load_options: dict[str, Any]) -> Iterator[LightFieldRecord]:
    """Open a light field. Its pixels are read on demand, inside the `with` block."""
    with open_light_field(source, LoadOptions(**load_options)) as record:
        yield record


@contextmanager
def open_input_with_gamma(source: Path, load_options: dict[str, Any]) -> Iterator[LightFieldRecord]:
    """Open a light field for a command to which --gamma states the encoding of any input."""
    file_format = registry.detect_input_format(resolve_existing_path(source))
    gamma = load_options.get("gamma")
    if "camera" not in file_format.option_scopes:
        load_options = load_options | {"gamma": None}
    with open_input(source, load_options) as record:
        yield replace(record, gamma=gamma or record.gamma)


def split_load_options(sources: list[Path], load_options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the options for each of a command's inputs, less those meant for another input."""
    options = LoadOptions(**load_options)
    formats = [registry.detect_input_format(resolve_existing_path(source)) for source in sources]
    inapplicable = [set(find_inapplicable_options(each, options)) for each in formats]
    unused = set.intersection(*inapplicable)  # these stay, for the reader to report
    return [
        {name: value for name, value in load_options.items() if name not in names - unused}
        for names in inapplicable
    ]


@contextmanager
def _open_with_placeholder(
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    grid: tuple[int, int] | None = None,
    factor: int = 1,
) -> Iterator[tuple[LightFieldRecord, LightFieldRecord]]:
    """Yield the input's record, and a placeholder for the result that `target` is checked for.

    The result has the input's metadata, `grid`, and views that are `factor` times as large.
    """
    check_output_path(target, overwrite)
    with open_input(source, load_options) as record:
        shape = record.pixels.shape
        result_shape = (*(grid or shape[:2]), shape[2] * factor, shape[3] * factor, *shape[4:])
        result = writing.create_placeholder_record(record, result_shape)
        writing.check_output(target, result, overwrite)
        _check_value_range(target, result, record)
        yield record, result


@contextmanager
def open_source(
    source: Path, target: Path, load_options: dict[str, Any], overwrite: bool
) -> Iterator[LightFieldRecord]:
    """Open a light field, after checking that `target` can store a result like it."""
    with _open_with_placeholder(source, target, load_options, overwrite) as (record, _):
        yield record


@contextmanager
def _open_output(
    path: Path, record: LightFieldRecord, overwrite: bool
) -> Iterator[NormalizedArray]:
    """Yield an `out=` for a result with the shape, type and metadata of `record`.

    A format that can stream receives each tile as it is assigned.
    """
    writing.check_output(path, record, overwrite)
    writer = registry.get_output_format(path).import_module()
    if hasattr(writer, "open_streaming_output"):
        with writer.open_streaming_output(path, record, overwrite) as pixels:
            yield NormalizedArray(pixels, record.white_level)
    else:
        check_allocation_size(record.pixels.shape, "the result")
        pixels = np.empty(record.pixels.shape, record.pixels.dtype)
        yield NormalizedArray(pixels, record.white_level)
        write_light_field(path, record.replace_pixels(pixels), overwrite)


def run_streaming_task(
    task: Callable[..., object],
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    factor: int = 1,
) -> None:
    """Run `task(lf, out=)`, which reads and writes HDF5 one tile at a time."""
    with (
        _open_with_placeholder(source, target, load_options, overwrite, factor=factor) as (
            record,
            result,
        ),
        _open_output(target, result, overwrite) as out,
    ):
        task(record.get_light_field(), out=out)


def run_in_memory_task(
    task: Callable[[Array], Array],
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    grid: tuple[int, int] | None = None,
) -> None:
    """Write `task(lf)`, which has the input's shape, or else `grid`."""
    with _open_with_placeholder(source, target, load_options, overwrite, grid) as (record, result):
        pixels = quantize(task(record.read_float_pixels()), record.pixels.dtype, record.white_level)
        write_light_field(target, result.replace_pixels(pixels), overwrite)


def read_stereo_pair(
    source: Path, right: Path | None, load_options: dict[str, Any]
) -> tuple[Array, Array, Input]:
    """Return the left view, the right view, and the `like` argument of `write_result`."""
    if right is not None:
        if load_options:
            name = next(iter(load_options))
            raise ValueError(f"--{name} does not apply to two images; omit it, or omit --right")
        return as_photo(source), as_photo(right), read_image(source)
    with open_input(source, load_options) as record:
        grid = record.pixels.shape[:2]
        if grid != (1, 2):
            remedy = "pass --right" if grid == (1, 1) else "use the command interpolate-views"
            raise ValueError(
                f"'{source}' has {grid[0]}x{grid[1]} views, and a stereo pair has 1x2; {remedy}"
            )
        left_view, right_view = record.read_float_pixels()[0]
        return left_view, right_view, replace(record, pixels=np.asarray(record.pixels))


def check_output(target: Path, shape: Shape, like: Input, overwrite: bool) -> None:
    """Raise, before any computation, what `write_result` would raise for a result of `shape`."""
    values = np.broadcast_to(np.zeros((), _select_dtype(target, like)), shape)
    record = _create_result_record(values, like)
    writing.check_output(target, record, overwrite)
    _check_value_range(target, record, like)


def _check_value_range(target: Path, result: LightFieldRecord, like: Input) -> None:
    """Raise if `target` would clip the input's values. A result's own overshoot is clipped."""
    if like.pixels.dtype.kind == "f" and writing.get_forced_bit_depth(target, result):
        is_image = isinstance(like, DecodedImage)
        check_unit_range(like.pixels[None, None] if is_image else like.pixels)


def write_result(target: Path, values: Array, like: Input, overwrite: bool) -> None:
    """Write a light field, stack or image with the type and colour profile of the input `like`."""
    dtype = _select_dtype(target, like)
    record = _create_result_record(quantize(values, dtype, get_white_level(dtype)), like)
    write_light_field(target, record, overwrite)


def _select_dtype(target: Path, like: Input) -> np.dtype[Any]:
    stores_integers = registry.get_output_format(target).stores_integers
    return like.pixels.dtype if stores_integers else np.dtype(np.float32)


def _create_result_record(values: Array, like: Input) -> LightFieldRecord:
    record = create_record(values)
    return replace(record, icc_profile=filter_icc_profile(like.icc_profile, record.channel_count))


def check_figure_output(target: Path, overwrite: bool) -> None:
    """Raise, before any computation, if `target` cannot store an 8-bit RGB image."""
    writing.check_output(target, create_record(np.zeros((1, 1, 3), np.uint8)), overwrite)


def write_figure(target: Path, figure: Any, like: Input, overwrite: bool) -> None:
    """Write an 8-bit RGB image with the colour profile of the input `like`."""
    write_light_field(target, _create_result_record(np.asarray(figure), like), overwrite)


def read_map(path: Path) -> Array:
    """Read a map, mask or kernel with the numbers that its file stores."""
    return read_array(path)


def check_map_output(target: Path, shape: Shape, overwrite: bool) -> None:
    """Raise, before any computation, what `write_map` would raise for a map of `shape`."""
    if _stores_floats(target):
        writing.check_output(
            target, create_record(np.broadcast_to(np.float32(0), shape)), overwrite
        )
    elif len(shape) == 2:
        check_figure_output(target, overwrite)
    else:
        raise ValueError(
            f"'{target}' cannot store a map for every view; use an .h5, .npy or .tif file"
        )


def write_map(target: Path, values: Array, overwrite: bool) -> None:
    """Write a map as numbers or, if the format stores no floats, in colour with a colour bar."""
    check_map_output(target, values.shape, overwrite)
    result = values if _stores_floats(target) else lfgmm.pictures.disparity_map(values)
    lfgmm.save(target, result, overwrite=overwrite)


def _stores_floats(target: Path) -> bool:
    return registry.get_output_format(target).max_bit_depth is None
