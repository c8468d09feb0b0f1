"""Selecting the views among a directory's files, and their grid, from the names alone."""

import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io import registry
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.layouts.grid import infer_grid, is_square
from lfgmm.io.layouts.quilt import parse_quilt_name

_NUMBER = re.compile(r"[0-9]+")
# Stanford's "out_RR_CC_y_x_", optionally followed by the focal length and the sensor width.
_POSITION = re.compile(
    r"(.*[0-9]_-?[0-9]+)_(-?[0-9]+\.[0-9]+)_(-?[0-9]+\.[0-9]+)(?:_[0-9.]+_[0-9.]+)?_?"
)
_STEREO_SIDE = re.compile(r"(?<![a-z])(?:left|cent(?:er|re)|middle|right|[lr]$)(?![a-z])")
_NOT_A_VIEW = re.compile(r"depth|disp|thumb|mask|preview|normal|conf|small|copy")
_COLUMN_LABEL = re.compile(r"(?:^|[^a-z])(?:x|c|col|column)[_ =]?$")
_ROW_LABEL = re.compile(r"(?:^|[^a-z])(?:y|r|row)[_ =]?$")
_JPEG_PLENO = re.compile(r"[0-9]{3}_[0-9]{3}\.p[gp]m")


class Arrangement(NamedTuple):
    """File names (row, column), and the camera positions (row, column, 2) that they state."""

    names: Array
    positions: Array | None
    detection_source: str


class _ParsedName(NamedTuple):
    file_name: str
    pattern: tuple[str, ...]  # the text around the numbers, less the signs or hyphens before them
    digits: tuple[str, ...]
    hyphen_counts: tuple[int, ...]  # directly before each number
    format_name: str
    position: tuple[float, float] | None


def arrange_views(
    file_names: Iterable[str],
    grid: tuple[int, int] | None = None,
    stated_grid: tuple[int, int] | None = None,
) -> Arrangement:
    """Arrange the views among `file_names`.

    `grid` overrides the shape that their numbers imply. `stated_grid`, from a sidecar file, applies
    to a single index, unless the views are a square subset of that grid.
    """
    parsed_names = list(filter(None, map(_parse_name, sorted(file_names))))
    views = _select_views(parsed_names)
    numbers = _parse_numbers(views)
    varying = [index for index, column in enumerate(numbers.T) if len(set(column)) > 1]
    if index_pair := _find_index_pair(numbers, varying):
        indices = _arrange_by_two_indices(views, numbers, index_pair)
        detection_source = "grid from two numbers in the names"
    else:
        if stated_grid and math.prod(stated_grid) != len(views) and is_square(len(views)):
            stated_grid = None
        if stated_grid and not grid and math.prod(stated_grid) != len(views):
            raise ParameterError(
                f"parameters.cfg states {stated_grid[0]}x{stated_grid[1]} views, but there are "
                f"{len(views)}; add any that are missing, or pass ",
                GRID_PARAMETER,
            )
        indices = _arrange_by_one_index(views, numbers, varying, grid or stated_grid)
        detection_source = (
            f"grid from {'parameters.cfg' if stated_grid else 'the names and their count'}"
        )
    if grid:
        indices = indices.reshape(infer_grid(len(views), grid))
        detection_source = "grid as given"

    positions = None
    if all(view.position for view in views):
        cameras = np.array([view.position for view in views])
        # In the reference order y rises with the row and x with the column.
        # Each row is sorted separately, since a scan may be serpentine.
        indices = np.take_along_axis(indices, cameras[indices, 1].argsort(1, kind="stable"), 1)
        indices = indices[cameras[indices, 0].mean(1).argsort(kind="stable")]
        positions = cameras[indices]
        detection_source += "; order from the cameras' positions"
    if skipped_count := len(parsed_names) - len(views):
        detection_source += f"; {skipped_count} images with other names skipped"
    names = np.array([view.file_name for view in views], object)[indices]
    return Arrangement(names, positions, detection_source)


def is_view_name(file_name: str) -> bool:
    """Return whether a file is a visible image with a number or a stereo side in its name."""
    return _parse_name(file_name) is not None


def create_default_names(grid: tuple[int, ...], suffix: str) -> Array:
    """Name views by row and column."""
    names = [f"view_{row:02}_{column:02}{suffix}" for row, column in np.ndindex(grid)]
    return np.array(names, object).reshape(grid)


def _parse_name(file_name: str) -> _ParsedName | None:
    file_format = registry.find_format_by_suffix(file_name)
    if file_name.startswith(".") or not (file_format and file_format.max_image_size):
        return None
    stem = PurePath(unicodedata.normalize("NFC", file_name).lower()).stem
    if side := _STEREO_SIDE.search(stem):
        index = {"l": 0, "r": 2}.get(side[0][0], 1)
        stem = f"{stem[: side.start()]}/{index}/{stem[side.end() :]}"  # no file name has a slash
    position = None
    if match := _POSITION.fullmatch(stem):
        stem = match[1]
        position = (float(match[2]), float(match[3]))
    if not (digits := tuple(_NUMBER.findall(stem))):
        return None
    *prefixes, ending = _NUMBER.split(stem)
    pattern = (*(prefix.rstrip("+-") for prefix in prefixes), ending)
    hyphen_counts = tuple(len(prefix) - len(prefix.rstrip("-")) for prefix in prefixes)
    return _ParsedName(file_name, pattern, digits, hyphen_counts, file_format.name, position)


def _parse_numbers(views: list[_ParsedName]) -> Array:
    """Return (view, number). A hyphen that only some of the names have is a minus sign."""
    magnitudes = np.array([[int(digits) for digits in view.digits] for view in views], object)
    hyphen_counts = np.array([view.hyphen_counts for view in views])
    return np.where(hyphen_counts > hyphen_counts.min(0), -magnitudes, magnitudes)


def _select_views(parsed_names: list[_ParsedName]) -> list[_ParsedName]:
    """Return the one large group of names with the same pattern."""
    if not parsed_names:
        raise ValueError(
            "it holds no numbered images; name the views like view_00_00.png or view_00.png"
        )
    groups = defaultdict(list)
    for name in parsed_names:
        groups[name.pattern].append(name)
    groups_by_pattern = {pattern: _remove_copies(group) for pattern, group in groups.items()}
    # Depth maps and thumbnails can be as many as the views, but their names identify them.
    max_count = max(map(len, groups_by_pattern.values()))
    penalties = {
        pattern: len(_NOT_A_VIEW.findall(" ".join(pattern)))
        for pattern, group in groups_by_pattern.items()
        if len(group) > max_count / 2
    }
    best, *rivals = (p for p, penalty in penalties.items() if penalty == min(penalties.values()))
    views = groups_by_pattern[best]
    is_duplicated = len({(view.digits, view.hyphen_counts) for view in views}) < len(views)
    if rivals or (is_duplicated and len({view.format_name for view in views}) > 1):
        other = (
            groups_by_pattern[rivals[0]][0]
            if rivals
            else next(view for view in views if view.format_name != views[0].format_name)
        )
        raise ValueError(
            f"it holds two sets of images, named like '{views[0].file_name}' and "
            f"'{other.file_name}'; keep one light field in a directory"
        )
    return views


def _remove_copies(group: list[_ParsedName]) -> list[_ParsedName]:
    """Remove copies of some views in another format. Views that differ only in format all stay."""
    by_format = defaultdict(set)
    for name in group:
        by_format[name.format_name].add((name.digits, name.hyphen_counts))
    largest = max(by_format.values(), key=len)
    return [name for name in group if not by_format[name.format_name] < largest]


def _find_index_pair(numbers: Array, varying: list[int]) -> tuple[int, int] | None:
    """Find two numbers that identify a view together, but not alone."""
    counts = {index: len(set(numbers[:, index])) for index in varying}
    pairs = [
        (counts[first] * counts[second], (first, second))
        for first, second in itertools.combinations(varying, 2)
        if len(set(zip(numbers[:, first], numbers[:, second], strict=True))) == len(numbers)
        and max(counts[first], counts[second]) < len(numbers)
    ]
    return min(pairs)[1] if pairs else None


def _arrange_by_two_indices(
    views: list[_ParsedName], numbers: Array, index_pair: tuple[int, int]
) -> Array:
    example = views[0].file_name
    rows, columns = (_check_even_spacing(numbers[:, index], example) for index in index_pair)
    view_indices = {(row, column): n for n, (row, column) in enumerate(numbers[:, index_pair])}
    for row, column in itertools.product(rows, columns):
        if (row, column) not in view_indices:
            raise ValueError(
                f"the view numbered {row}, {column} is missing from the {len(rows)}x"
                f"{len(columns)} named like '{example}'; add it, as a black image if it is lost"
            )
    indices = np.array([[view_indices[row, column] for column in columns] for row in rows])
    return indices.T if _is_column_first(views[0], index_pair) else indices


def _is_column_first(view: _ParsedName, index_pair: tuple[int, int]) -> bool:
    first, second = (view.pattern[index] for index in index_pair)
    is_labelled = _COLUMN_LABEL.search(first) and _ROW_LABEL.search(second)
    return bool(is_labelled or _JPEG_PLENO.fullmatch(view.file_name.lower()))


def _arrange_by_one_index(
    views: list[_ParsedName], numbers: Array, varying: list[int], grid: tuple[int, int] | None
) -> Array:
    view_count = len(views)
    example = views[0].file_name
    if view_count == 1:
        return np.zeros((1, 1), int)
    unique = [index for index in varying if len(set(numbers[:, index])) == view_count]
    if not unique:
        raise ValueError(
            f"the numbers in names like '{example}' do not form one grid; "
            "keep one light field in a directory, with each view once"
        )
    index = min(unique, key=lambda i: np.ptp(numbers[:, i]))  # a counter, not a time stamp
    order = np.argsort(numbers[:, index])
    # A block from the middle of a larger grid is numbered in runs, one for each row.
    counter = numbers[order, index]
    run_length = int(np.argmax(np.diff(counter) != 1)) + 1
    if 1 < run_length < view_count / 2 and not view_count % run_length:
        block = counter.reshape(-1, run_length)
        if (np.diff(block) == 1).all() and len(set(np.diff(block[:, 0]))) == 1:
            return order.reshape(block.shape)
    _check_even_spacing(counter, example)
    view = views[order[0]]
    if not grid and (parse_quilt_name(example) or view.pattern[index].endswith("/")):
        grid = (1, view_count)  # the views of a quilt; left, centre and right
    grid = grid or _find_line_grid(view, index, varying, view_count)
    return order.reshape(infer_grid(view_count, grid, f"views named like '{example}'"))


def _find_line_grid(
    view: _ParsedName, index: int, varying: list[int], view_count: int
) -> tuple[int, int] | None:
    """Return the grid of one row or column, if a constant number is the other index."""
    for other in (index - 1, index + 1):
        if other in varying or not 0 <= other < len(view.digits):
            continue
        index_pair = (min(index, other), max(index, other))
        prefix, separator = (view.pattern[i] for i in index_pair)
        is_labelled = any(label.search(separator) for label in (_ROW_LABEL, _COLUMN_LABEL))
        ends_with_word = prefix[-1:].isalpha() and not view.hyphen_counts[index_pair[0]]
        is_alike = (
            len(view.digits[other]) == len(view.digits[index])
            and len(separator) <= 1
            and not ends_with_word
        )
        if not (is_labelled or is_alike):
            continue
        if is_labelled or not is_square(view_count) or not int(view.digits[other]):
            is_row = (other < index) != _is_column_first(view, index_pair)
            return (1, view_count) if is_row else (view_count, 1)
        if view_count < 16:
            raise ParameterError(
                f"the {view_count} views named like '{view.file_name}' may be one line or a "
                "square; pass ",
                Parameter("grid", (1, view_count)),
                " or ",
                Parameter("grid", (math.isqrt(view_count),) * 2),
            )
    return None


def _check_even_spacing(numbers: Array, example: str) -> list[int]:
    """Return the distinct numbers in ascending order, unless the sequence has a gap."""
    values = sorted(set(numbers))
    spacing = min(np.diff(values))
    for previous, current in itertools.pairwise(values):
        if current - previous != spacing:
            raise ValueError(
                f"number {previous + spacing} is missing among the views named like '{example}'; "
                "add the missing views, as black images if they are lost"
            )
    return values
