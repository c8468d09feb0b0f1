"""The layout of a composite image, from the options, the file's metadata and its name."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Shape
from lfgmm.core.validation import check_grid
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.layouts.quilt import parse_quilt_name
from lfgmm.io.layouts.stereo import find_stereo_descriptor
from lfgmm.io.load_options import LAYOUTS, LoadOptions

# The layout in the note of an image or map that is not a light field.
SINGLE_IMAGE = "image"
PAIR_LAYOUTS = ("pair", "crossed")
_NOTE_START = b"lfgmm layout="
_NOTE = re.compile(_NOTE_START + rb"([a-z]+) grid=([1-9][0-9]{0,4})x([1-9][0-9]{0,4});")


class ImageLayout(NamedTuple):
    """The arrangement of the views in an image. A `name` of None leaves it to the pixels."""

    name: str | None
    grid: tuple[int, int] | None = None
    detection_source: str = "as given"
    border: int | None = None
    view_aspect_ratio: float | None = None
    pixel_aspect_ratio: float = 1


def format_note(layout: str, grid: Shape) -> str:
    """Return the text that `detect_layout` finds in our own images."""
    return f"{_NOTE_START.decode()}{layout} grid={grid[0]}x{grid[1]};"


def check_layout(layout: str | None, choices: tuple[str, ...], option: str | None = None) -> None:
    """Raise unless `layout` is None or one of `choices`."""
    if layout not in (None, *choices):
        raise ParameterError(
            Parameter("layout", option=option),
            f" must be one of {', '.join(choices)}; got {layout!r}",
        )


def detect_layout(path: Path, size: Shape, options: LoadOptions, metadata: bytes) -> ImageLayout:
    """Return the first stored statement that agrees with the options, overridden by them."""
    check_layout(options.layout, LAYOUTS)
    name = options.layout
    if lenslet_options := options.get_specified_names("lenslet"):
        if name not in (None, "lenslet", "fourier"):
            raise ParameterError(
                Parameter(lenslet_options[0]), " does not apply to ", Parameter("layout", name)
            )
        name = name or "lenslet"
    layout = ImageLayout(name)
    if options.pitch is None and options.lattice is None:
        for statement in _find_statements(path, size, options, metadata):
            is_pair = name in PAIR_LAYOUTS and statement.name in PAIR_LAYOUTS
            if name in (None, statement.name) or is_pair:
                layout = statement._replace(name=name or statement.name)
                break
    if options.grid:
        layout = layout._replace(
            grid=options.grid, detection_source="as given", view_aspect_ratio=None
        )
    if options.border is not None:
        if layout.name not in ("mosaic", *PAIR_LAYOUTS):
            raise ParameterError(Parameter("border"), " requires ", Parameter("layout", "mosaic"))
        layout = layout._replace(border=options.border)
    return layout


def _find_statements(
    path: Path, size: Shape, options: LoadOptions, metadata: bytes
) -> Iterator[ImageLayout]:
    """Yield what the file states about its layout, most reliable first."""
    note = _NOTE.match(metadata, max(metadata.find(_NOTE_START), 0))
    quilt = parse_quilt_name(path.name)
    if note:
        name = note[1].decode()
        aspect_ratio = quilt.aspect_ratio if quilt and name == "quilt" else None
        if name in LAYOUTS or (name == SINGLE_IMAGE and not options.grid):
            tile_grid = (int(note[2]), int(note[3]))
            yield ImageLayout(name, tile_grid, "from the note in the file", 0, aspect_ratio)
    if quilt:
        yield ImageLayout("quilt", quilt.grid, "from the name", 0, quilt.aspect_ratio)
    if stereo := find_stereo_descriptor(path, metadata):
        yield ImageLayout(
            stereo.layout,
            stereo.grid,
            stereo.detection_source,
            pixel_aspect_ratio=stereo.pixel_aspect_ratio,
        )
    if not (note or options.grid) and options.layout in (None, "lenslet"):
        for sidecar in (path.with_name(f"{path.name}.json"), path.with_suffix(".json")):
            if grid := _read_sidecar_grid(sidecar, size):
                yield ImageLayout("lenslet", grid, f"from {sidecar.name}")


def _read_sidecar_grid(sidecar: Path, size: Shape) -> tuple[int, int] | None:
    """Return the grid in LFToolbox's JSON file, unless it describes an image of another size."""
    if not sidecar.is_file() or b"LFSize" not in (content := sidecar.read_bytes()).replace(
        b"\0", b""
    ):
        return None
    try:
        shape = json.loads(content)["DecodeOptions"]["LFSize"]
        grid = check_grid(shape[:2])
        view_size = check_grid(shape[2:4])
    except (ValueError, KeyError, TypeError) as error:
        raise ParameterError(
            f"'{sidecar.name}' has no valid DecodeOptions.LFSize ({error}); correct it, or pass ",
            Parameter("layout", "lenslet"),
            " with ",
            GRID_PARAMETER,
        ) from error
    is_current = all(abs(size[axis] / grid[axis] - view_size[axis]) <= 1 for axis in (0, 1))
    return grid if is_current else None
