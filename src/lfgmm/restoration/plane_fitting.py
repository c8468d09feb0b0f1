"""An initial estimate for operators that mix views: fronto-parallel planes that explain the data.

The adaptive mixture can only learn the parallax that its input already shows, and least squares
alone gives all views nearly the same image.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.analysis.order import ORDERS, ViewOrder
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.types import Array, Shape
from lfgmm.imaging.resampling import apply_matrix_along_axis, build_resampling_matrix
from lfgmm.operators import FocalStack, Operator
from lfgmm.restoration.robust_scale import compute_robust_rms

MAX_PARALLAX_FRACTION = 1 / 3  # of the view size, in the outermost view, as in the plane sweep
# The remaining constants were tuned on the eight benchmark scenes.
MIN_PARALLAX_STEP = 0.6  # pixels in the outermost view, between neighbouring candidates
RELATIVE_PARALLAX_STEP = 0.22
SEARCH_ITERATION_COUNT = 4  # of conjugate gradients
FIT_ITERATION_COUNT = 10
SMOOTHNESS_WEIGHT = 0.003
MISFIT_WINDOW_SIZE = 7
MIN_PLANE_FRACTION = 0.02  # of the pixels at which a plane must fit best, to be retained
LOCAL_MISFIT_EXPONENT = 3  # in the blending weight
GLOBAL_MISFIT_EXPONENT = 2
REFERENCE_ORDER_BIAS = 0.95  # factor on the misfit of the stored order

type LinearMap = Callable[[Array], Array]


class PlaneFit(NamedTuple):
    """A plane's texture, its residual r = y - Hx, and the diagonal of the fit's matrix."""

    texture: Array
    residual: Array
    diagonal: Array


class Plane:
    """The linear map from a texture (y, x, channel) at one disparity to a light field.

    The texture extends beyond the reference view to hold what only other views see.
    """

    def __init__(self, shape: Shape, disparity: float, order: ViewOrder) -> None:
        offsets = order.get_view_offsets(shape[:2])
        offsets = offsets.swapaxes(0, 1) if order.transposed else offsets
        self._grid = offsets.shape[:2]
        self._size = shape[2:4]
        self._is_transposed = order.transposed
        self._axes = (2, 0, 1, 3, 4) if order.transposed else (0, 2, 1, 3, 4)
        shifts = disparity * offsets[:, 0, 0], disparity * offsets[0, :, 1]
        margins = [math.ceil(abs(shift).max()) for shift in shifts]
        self._vertical, self._horizontal = (
            build_resampling_matrix(
                np.add.outer(shift, margin + np.arange(length)).ravel(), length + 2 * margin
            ).astype(np.float32)
            for shift, margin, length in zip(shifts, margins, self._size, strict=True)
        )

    def render(self, texture: Array) -> Array:
        """Return the light field (row, column, y, x, channel) of `texture`."""
        shifted = apply_matrix_along_axis(self._horizontal, texture, 1)
        merged = apply_matrix_along_axis(self._vertical, shifted, 0)
        rows, columns = self._grid
        height, width = self._size
        return merged.reshape(rows, height, columns, width, -1).transpose(self._axes)

    def backproject(self, lf: Array) -> Array:
        """Apply the adjoint of `render`."""
        merged = lf.transpose(np.argsort(self._axes)).reshape(
            self._vertical.shape[0], self._horizontal.shape[0], -1
        )
        summed = apply_matrix_along_axis(self._vertical.T, merged, 0)
        return apply_matrix_along_axis(self._horizontal.T, summed, 1)

    def fit(self, observed: Array, operator: Operator, iteration_count: int) -> PlaneFit:
        """Fit the texture to `observed` by least squares with a penalty on gradients."""
        apply_forward, apply_adjoint = self._compose_maps(operator)

        def apply_normal_matrix(texture: Array) -> Array:
            return apply_adjoint(apply_forward(texture))

        rhs = apply_adjoint(observed)
        diagonal = abs(apply_normal_matrix(np.ones_like(rhs)))
        mean_diagonal = float(diagonal.mean())
        diagonal += 1e-2 * mean_diagonal + 1e-30
        smoothness = SMOOTHNESS_WEIGHT * mean_diagonal
        texture = solve_conjugate_gradients(
            lambda x: apply_normal_matrix(x) - smoothness * ndimage.laplace(x, axes=(0, 1)),
            rhs,
            np.zeros_like(rhs),
            iteration_count,
            diagonal,
        )
        return PlaneFit(texture, observed - apply_forward(texture), diagonal)

    def _compose_maps(self, operator: Operator) -> tuple[LinearMap, LinearMap]:
        """Return the map from a texture to its observation, and the adjoint."""
        if type(operator) is not FocalStack or self._is_transposed:
            return (
                lambda texture: operator.forward(self.render(texture)),
                lambda observed: self.backproject(operator.adjoint(observed)),
            )
        # Both maps are separable, so their product needs no light field in between.
        vertical, horizontal = (
            np.array([[(matrix @ shifts).toarray()] for matrix in matrices], np.float32)
            for matrices, shifts in zip(
                operator.get_axis_matrices(), (self._vertical, self._horizontal), strict=True
            )
        )

        def apply_forward(texture: Array) -> Array:
            images = vertical @ np.ascontiguousarray(np.moveaxis(texture, 2, 0)) @ horizontal.mT
            return np.moveaxis(images, 1, 3)[None]

        def apply_adjoint(observed: Array) -> Array:
            images = np.ascontiguousarray(np.moveaxis(observed[0], 3, 1))
            return np.moveaxis((vertical.mT @ images @ horizontal).sum(0), 0, 2)

        return apply_forward, apply_adjoint


def list_candidate_disparities(shape: Shape) -> Array:
    """Return ascending disparities, symmetric about 0, up to a limit set by the view size."""
    max_offset = max(shape[:2]) // 2
    lengths = [length for count, length in zip(shape[:2], shape[2:4], strict=True) if count > 1]
    max_parallax = MAX_PARALLAX_FRACTION * max(lengths, default=0)
    magnitudes = []
    parallax = MIN_PARALLAX_STEP
    while parallax <= max_parallax:
        magnitudes.append(parallax / max_offset)
        parallax += max(MIN_PARALLAX_STEP, RELATIVE_PARALLAX_STEP * parallax)
    return np.r_[np.negative(magnitudes[::-1]), 0.0, magnitudes]


def find_scene_disparities(observed: Array, operator: Operator, order: ViewOrder) -> Array:
    """Return the candidates that fit best in a significant part of the view, the commonest first.

    The neighbours of the commonest follow, so that the blend interpolates between candidates.
    """
    candidates = list_candidate_disparities(operator.input_shape)
    misfits = _compute_misfits(observed, operator, order, candidates)
    misfits[candidates != 0] += 1e-30  # in a constant region, disparity 0 wins
    counts = np.bincount(misfits.argmin(0).ravel(), minlength=len(candidates))
    is_retained = counts >= MIN_PLANE_FRACTION * counts.sum()
    is_retained[max(counts.argmax() - 1, 0) : counts.argmax() + 2] = True
    ranking = np.argsort(-counts, kind="stable")
    return candidates[ranking[is_retained[ranking]]]


def find_view_order(observed: Array, operator: Operator) -> ViewOrder:
    """Return the view order in which planes explain `observed` best; by default the stored one."""
    candidates = list_candidate_disparities(operator.input_shape)
    magnitudes = candidates[candidates > 0][1::2]  # disparity 0 is the same in all orders
    candidates = np.r_[-magnitudes, magnitudes]
    if not candidates.size:
        return ViewOrder()
    scores = [
        np.sqrt(_compute_misfits(observed, operator, order, candidates).min(0)).mean()
        * (REFERENCE_ORDER_BIAS if order == ViewOrder() else 1)
        for order in ORDERS
    ]
    return ORDERS[int(np.argmin(scores))]


def blend_planes(
    observed: Array, operator: Operator, order: ViewOrder, disparities: Array
) -> Array:
    """Return the mean of the planes' light fields, weighted by inverse powers of their misfit."""
    weighted_sum = np.zeros(operator.input_shape, np.float32)
    weight_sum = np.zeros_like(weighted_sum[..., :1])
    unit = 0.0
    rms_unit = 0.0
    for disparity in disparities:
        plane = Plane(operator.input_shape, disparity, order)
        texture, residual, diagonal = plane.fit(observed, operator, FIT_ITERATION_COUNT)
        misfit = (plane.backproject(operator.adjoint(residual) ** 2) / diagonal).sum(-1)
        misfit = ndimage.uniform_filter(misfit, MISFIT_WINDOW_SIZE).clip(0)[..., None]
        residual_rms = compute_robust_rms(residual)
        unit = unit or compute_robust_rms(np.sqrt(misfit)) ** 2 or 1.0
        rms_unit = rms_unit or residual_rms or 1.0
        # The clipping keeps the weights within the range of float32.
        weight = (plane.render(misfit) / unit).clip(1e-4, 1e3) ** -LOCAL_MISFIT_EXPONENT
        weight *= min(max((residual_rms / rms_unit) ** 2, 1e-4), 1e3) ** -GLOBAL_MISFIT_EXPONENT
        weighted_sum += weight * plane.render(texture)
        weight_sum += weight
    return weighted_sum / weight_sum


def _compute_misfits(
    observed: Array, operator: Operator, order: ViewOrder, disparities: Array
) -> Array:
    """Return the misfit (disparity, y, x) of a quick fit, in grey if `operator` is local."""
    if operator.reach is not None and not operator.is_per_channel:
        observed = observed.mean(-1, keepdims=True)
        operator = operator.on_patch(tuple(slice(0, n) for n in operator.input_shape[:4]), 1)
    misfits = []
    for disparity in disparities:
        plane = Plane(operator.input_shape, disparity, order)
        residual = plane.fit(observed, operator, SEARCH_ITERATION_COUNT).residual
        if operator.reach is None:  # the observation has no image axes
            residual = operator.adjoint(residual)
        energy = np.square(residual).sum((0, 1, 4), dtype=np.float64)
        misfits.append(ndimage.uniform_filter(energy, MISFIT_WINDOW_SIZE).clip(0))
    return np.array(misfits)
