"""The grid of a directory's views, from their names alone."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.file_sets import ParsedName, parse_numbers, select_file_set
from lfgmm.io.layouts.detection import parse_quilt_name
from lfgmm.io.layouts.grid import infer_grid, is_square

_COLUMN_LABEL = re.compile(r"(?:^|[^a-z])(?:x|c|col|column)[_ =]?$")
_ROW_LABEL = re.compile(r"(?:^|[^a-z])(?:y|r|row)[_ =]?$")
_JPEG_PLENO = re.compile(r"[0-9]{3}_[0-9]{3}\.p[gp]m")


class Arrangement(NamedTuple):
    """File names (row, column), and the camera positions (row, column, 2) that they state."""

    names: Array
    positions: Array | None
    detection_source: str
    is_guessed: bool  # from the number of files alone


def arrange_views(
    file_names: Iterable[str],
    grid: tuple[int, int] | None = None,
    stated_grid: tuple[int, int] | None = None,
) -> Arrangement:
    """Arrange the views among `file_names`.

    `grid` overrides the shape that their numbers imply. `stated_grid`, from a sidecar file, applies
    to a single index, unless the views are a square subset of that grid.
    """
    views, others = select_file_set(file_names)
    numbered_count = len(views) - 1
    if views[0].is_number_implied and (
        numbered_count == math.prod(expected_grid)
        if (expected_grid := grid or stated_grid)
        else numbered_count > 1 and not is_square(len(views))
    ):
        others.append(views.pop(0))  # a preview that is named like the set
    numbers = parse_numbers(views)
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
    if others:
        detection_source += f"; {len(others)} images with other names skipped"
    names = np.array([view.file_name for view in views], object)[indices]
    is_stated = index_pair or grid or stated_grid or positions is not None
    return Arrangement(names, positions, detection_source, not is_stated and min(names.shape) > 1)


def create_default_names(grid: tuple[int, ...], suffix: str) -> Array:
    """Name views by row and column."""
    names = [f"view_{row:02}_{column:02}{suffix}" for row, column in np.ndindex(grid)]
    return np.array(names, object).reshape(grid)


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
    views: list[ParsedName], numbers: Array, index_pair: tuple[int, int]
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


def _is_column_first(view: ParsedName, index_pair: tuple[int, int]) -> bool:
    first, second = (view.pattern[index] for index in index_pair)
    is_labelled = _COLUMN_LABEL.search(first) and _ROW_LABEL.search(second)
    return bool(is_labelled or _JPEG_PLENO.fullmatch(view.file_name.lower()))


def _arrange_by_one_index(
    views: list[ParsedName], numbers: Array, varying: list[int], grid: tuple[int, int] | None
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
    view: ParsedName, index: int, varying: list[int], view_count: int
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
