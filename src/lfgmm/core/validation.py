"""Validation of arguments that are not specific to light fields."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.memory import get_memory
from lfgmm.core.types import Array, Shape

MAX_ELEMENT_COUNT = 2**34  # over twice 17x17 colour views of 4K
MAX_UNCHECKED_COUNT = 2**24  # querying the memory would take longer than decoding a small view


def check_finite(pixels: Array, name: str = "the light field") -> Array:
    """Return `pixels` unless they contain NaN or infinity."""
    if not np.isfinite(pixels).all():
        raise ValueError(
            f"{name} holds NaN or infinity; replace those values first, "
            "for example with numpy.nan_to_num"
        )
    return pixels


def check_allocation_size(shape: Shape, description: str) -> None:
    """Refuse a float32 array that exceeds `MAX_ELEMENT_COUNT` or the memory, before allocating it.

    `description` names the argument or the data that determines `shape`.
    """
    if (count := math.prod(map(int, shape))) <= MAX_UNCHECKED_COUNT:
        return
    max_count = min(MAX_ELEMENT_COUNT, get_memory().total // 4)
    if count > max_count:
        raise ValueError(
            f"{description} requires an array of shape {shape} with {count:,} elements, and the "
            f"limit on this machine is {max_count:,}; select fewer views or a smaller region"
        )


def check_count(value: object, name: str) -> int:
    """Return the argument `name` as an int if it is a positive integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 or value < 1:
        raise ParameterError(Parameter(name), f" must be a positive integer, got {value!r}")
    return int(float(value))


def check_grid(grid: ArrayLike, name: str = "grid") -> tuple[int, int]:
    """Return (rows, columns) from such a pair, or from one count for both."""
    counts = np.asarray(grid, object).tolist() if np.ndim(grid) else (grid, grid)
    if len(counts) != 2:
        raise ParameterError(Parameter(name), f" must be (rows, columns), got {grid!r}")
    return check_count(counts[0], name), check_count(counts[1], name)


def check_in_range(value: object, bounds: tuple[float, float], name: str) -> float:
    """Return `value` as a float if it is a number within `bounds`."""
    if not isinstance(value, numbers.Real) or not bounds[0] <= float(value) <= bounds[1]:
        raise ParameterError(
            Parameter(name), f" must be a number from {bounds[0]} to {bounds[1]}, got {value!r}"
        )
    return float(value)


def check_pixel(pixel: object, size: Shape, name: str) -> tuple[int, int]:
    """Return `pixel` as integers (y, x) if it is inside an image of `size`."""
    values = np.asarray(pixel)
    is_point = values.shape == (2,) and values.dtype.kind in "iuf"
    if not is_point or not ((values >= 0) & (values <= np.subtract(size, 1))).all():
        problem = "is outside the image" if is_point else "is not a pair of numbers"
        raise ParameterError(
            Parameter(name),
            f" must be a pixel (y, x) of views of size {size[0]}x{size[1]}; {pixel!r} {problem}",
        )
    y, x = np.rint(values).astype(int).tolist()
    return y, x
