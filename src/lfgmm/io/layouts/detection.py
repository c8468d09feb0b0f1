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
from lfgmm.io.load_options import LAYOUTS, LoadOptions

# The layout in the note of an image or map that is not a light field.
SINGLE_IMAGE = "image"
PAIR_LAYOUTS = ("pair", "crossed")
_NOTE_START = b"lfgmm layout="
_NOTE = re.compile(_NOTE_START + rb"([a-z]+) grid=([1-9][0-9]{0,4})x([1-9][0-9]{0,4});")
# As in "scene_qs5x9a1.5.png": the columns, the rows, and the aspect ratio of a view.
_QUILT_NAME = re.compile(r"(?i)_qs([1-9]\d{0,3})x([1-9]\d{0,3})(?:a(\d{0,2}\.\d+|\d{1,2}))?")
# The APP3 segment of a JPS file: length, identifier, length, separation, flags, layout, type.
_JPS_DESCRIPTOR = re.compile(rb"\xff\xe3.._JPSJPS_...(.)(.)\x01", re.DOTALL)
_MAX_DESCRIPTOR_OFFSET = 2**20
_HALF_HEIGHT, _HALF_WIDTH, _LEFT_FIRST = 1, 2, 4
_JPS_GRIDS = {2: (1, 2), 3: (2, 1)}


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


def parse_quilt_name(name: str) -> ImageLayout | None:
    """Return the tile grid and the displayed width / height of a view, if `name` states them."""
    if not (match := _QUILT_NAME.search(name)):
        return None
    grid = (int(match[2]), int(match[1]))
    return ImageLayout("quilt", grid, "from the name", 0, float(match[3] or 0) or None)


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
        aspect_ratio = quilt.view_aspect_ratio if quilt and name == "quilt" else None
        if name in LAYOUTS or (name == SINGLE_IMAGE and not options.grid):
            tile_grid = (int(note[2]), int(note[3]))
            yield ImageLayout(name, tile_grid, "from the note in the file", 0, aspect_ratio)
    if quilt:
        yield quilt
    if descriptor := _JPS_DESCRIPTOR.search(metadata, 0, _MAX_DESCRIPTOR_OFFSET):
        yield _parse_jps_descriptor(flags=descriptor[1][0], layout_code=descriptor[2][0])
    elif path.suffix.lower() in (".jps", ".pns"):
        yield ImageLayout("crossed", (1, 2), "from the suffix")
    if not (note or options.grid) and options.layout in (None, "lenslet"):
        for sidecar in (path.with_name(f"{path.name}.json"), path.with_suffix(".json")):
            if grid := _read_sidecar_grid(sidecar, size):
                yield ImageLayout("lenslet", grid, f"from {sidecar.name}")


def _parse_jps_descriptor(flags: int, layout_code: int) -> ImageLayout:
    if layout_code not in _JPS_GRIDS:
        raise ValueError("interleaved and anaglyph JPS files are not supported")
    return ImageLayout(
        "pair" if flags & _LEFT_FIRST else "crossed",
        _JPS_GRIDS[layout_code],
        "from the JPS descriptor",
        pixel_aspect_ratio=(2 if flags & _HALF_WIDTH else 1) / (2 if flags & _HALF_HEIGHT else 1),
    )


def _read_sidecar_grid(sidecar: Path, size: Shape) -> tuple[int, int] | None:
    """Return the grid in LFToolbox's JSON file, unless it describes an image of another size."""
    content = sidecar.read_bytes() if sidecar.is_file() else b""
    if b"LFSize" not in content.replace(b"\0", b""):
        return None
    try:
        shape = json.loads(content)["DecodeOptions"]["LFSize"]
        grid = check_grid(shape[:2], "LFSize")
        view_size = check_grid(shape[2:4], "LFSize")
    except (ValueError, KeyError, TypeError) as error:
        raise ParameterError(
            f"'{sidecar.name}' has no valid DecodeOptions.LFSize ({error}); correct it, or pass ",
            Parameter("layout", "lenslet"),
            " with ",
            GRID_PARAMETER,
        ) from error
    is_current = all(abs(size[axis] / grid[axis] - view_size[axis]) <= 1 for axis in (0, 1))
    return grid if is_current else None
