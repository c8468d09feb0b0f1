"""Operators that select or mix views."""

import math
from functools import lru_cache
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.lightfield import select_views
from lfgmm.core.types import Array, Shape, ViewSelection
from lfgmm.core.validation import check_finite
from lfgmm.imaging.resampling import apply_matrix_along_axis, build_resampling_matrix
from lfgmm.operators.base import Operator


class SelectViews(Operator):
    """Select views. ``SelectViews(shape, [(2, 0), (2, 4)])`` is a stereo pair in a 5x5 grid.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    views
        A list of (row, column), or a bool array (row, column): the output is one row of those
        views. Or sizes or slices, as for `lfgmm.load`: the output is that grid.
    """

    reach = 0

    def __init__(self, shape: Shape, views: ArrayLike | ViewSelection) -> None:
        super().__init__(shape)
        grid = self.input_shape[:2]
        view_indices = np.arange(math.prod(grid)).reshape(grid)
        selection = np.asarray(views)
        if selection.ndim != 2:
            self.indices = view_indices[select_views(grid, cast("ViewSelection", views))]
        elif selection.dtype == bool and selection.shape == grid and selection.any():
            self.indices = view_indices[selection][None]
        elif (
            selection.dtype.kind in "iu"
            and selection.shape[1] == 2
            and selection.size
            and ((selection >= np.negative(grid)) & (selection < grid)).all()
        ):
            self.indices = view_indices[*selection.T][None]
        else:
            raise ValueError(
                f"views must name at least one (row, column) of a {grid} grid, got {views!r}"
            )

    @property
    def output_shape(self) -> Shape:
        """The shape of the selected views."""
        return (*self.indices.shape, *self.input_shape[2:])

    def _forward(self, lf: Array) -> Array:
        return lf[np.unravel_index(self.indices, lf.shape[:2])]

    def _adjoint(self, observed: Array) -> Array:
        lf = np.zeros(self.input_shape, observed.dtype)
        for view, index in np.ndenumerate(self.indices):
            lf[np.unravel_index(index, lf.shape[:2])] += observed[view]
        return lf


class CodedAperture(Operator):
    """Form images that are weighted sums of the views. The output is one row of images.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    weights : array, (shot, row, column)
        The weight of each view in each image.
    """

    reach = 0
    has_exact_inverse = True

    def __init__(self, shape: Shape, weights: ArrayLike) -> None:
        super().__init__(shape)
        self.weights = check_finite(np.array(as_ndarray(weights), np.float64, ndmin=3), "weights")
        if self.weights.shape[1:] != self.input_shape[:2] or not self.weights.any():
            raise ValueError(
                f"weights must have shape (shots, {shape[0]}, {shape[1]}) and not all be zero, "
                f"got shape {self.weights.shape}"
            )

    @property
    def output_shape(self) -> Shape:
        """(1, shot, y, x[, channel])."""
        return (1, len(self.weights), *self.input_shape[2:])

    def solve_normal_equations(self, rhs: Array, damping: float) -> Array:
        """Multiply the views by the inverse of H'H + `damping` I, which all pixels share."""
        codes = self.weights.reshape(len(self.weights), -1)
        inverse = np.linalg.inv(codes.T @ codes + damping * np.eye(codes.shape[1]))
        return np.tensordot(inverse.reshape(2 * rhs.shape[:2]).astype(rhs.dtype), rhs, 2)

    def _forward(self, lf: Array) -> Array:
        return np.tensordot(self.weights.astype(lf.dtype), lf, 2)[None]

    def _adjoint(self, observed: Array) -> Array:
        return np.tensordot(self.weights.astype(observed.dtype), observed[0], (0, 0))


class FocalStack(Operator):
    """Form images focused at several disparities. The output is one row of images.

    Each is the mean of all views, shifted by cubic interpolation, with mirrored edges.

    Parameters
    ----------
    shape : tuple
        The shape of the light field, in the reference view order.
    disparities : sequence of float
        The planes of focus.
    """

    def __init__(self, shape: Shape, disparities: ArrayLike) -> None:
        super().__init__(shape)
        self.disparities = check_finite(
            np.array(as_ndarray(disparities), np.float64, ndmin=1), "disparities"
        )
        if self.disparities.ndim != 1 or not self.disparities.size:
            raise ValueError(f"disparities must be a list of numbers, got {disparities!r}")
        self.reach = math.ceil(abs(self.disparities).max() * (max(shape[:2]) // 2)) + 1

    @property
    def output_shape(self) -> Shape:
        """(1, plane, y, x[, channel])."""
        return (1, len(self.disparities), *self.input_shape[2:])

    def get_axis_matrices(self) -> list[list[sparse.csr_array]]:
        """Return the vertical and the horizontal factor of each plane's shift-and-add."""
        return [
            [_build_shift_and_add_matrix(d, view_count, length) for d in self.disparities]
            for view_count, length in zip(self.input_shape[:2], self.input_shape[2:4], strict=True)
        ]

    def _forward(self, lf: Array) -> Array:
        rows, columns, height, width = lf.shape[:4]
        # Merging each view axis with its image axis makes shift-and-add one sparse product.
        merged = np.moveaxis(lf, (1, 3), (0, 1)).reshape(columns * width, rows * height, -1)
        images = [
            apply_matrix_along_axis(vertical, apply_matrix_along_axis(horizontal, merged, 0), 1)
            for vertical, horizontal in zip(*self.get_axis_matrices(), strict=True)
        ]
        return np.swapaxes(images, 1, 2).reshape(self.output_shape)

    def _adjoint(self, observed: Array) -> Array:
        rows, columns, height, width, *channels = self.input_shape
        vertical_matrices, horizontal_matrices = self.get_axis_matrices()
        backprojected = [
            apply_matrix_along_axis(matrix.T, image.swapaxes(0, 1), 1)
            for matrix, image in zip(vertical_matrices, observed[0], strict=True)
        ]
        merged = apply_matrix_along_axis(
            sparse.vstack(horizontal_matrices).T, np.concatenate(backprojected), 0
        )
        return np.moveaxis(merged.reshape(columns, width, rows, height, *channels), (0, 1), (1, 3))


@lru_cache(maxsize=128)
def _build_shift_and_add_matrix(disparity: float, view_count: int, length: int) -> sparse.csr_array:
    """Return the matrix (length, view_count * length) that averages shifted views on one axis.

    Unlike `refocus`, which ignores samples outside a view, this mirrors the borders: a fixed
    weight per view keeps the operator equal to its restriction to a tile.
    """
    view_offsets = np.arange(view_count) - view_count // 2
    shifts = [
        build_resampling_matrix(np.arange(length) - disparity * offset, length)
        for offset in view_offsets
    ]
    return sparse.hstack(shifts, "csr") / view_count
