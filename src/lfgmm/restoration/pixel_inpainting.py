"""Inpainting of one tile: the initial fill, and the iteration."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.tiling import Box
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.noise import Noise
from lfgmm.noise.observation import WeightedObservation, weigh_observation
from lfgmm.restoration import hole_filling
from lfgmm.restoration.mask_term import LINEAR_CURVE, MaskDataTerm
from lfgmm.restoration.plug_and_play import PlugAndPlaySolver
from lfgmm.stereo.sweep import CostVolume


class TileData(NamedTuple):
    """Arrays (row, column, y, x, channel). `known` has one channel if all channels share it."""

    pixels: Array
    known: Array
    upsampled: Array | None = None  # the next coarser level
    initial: Array | None = None  # the caller's estimate


@dataclass(frozen=True)
class PixelInpainter:
    """Fills the missing pixels of a tile. Known pixels are kept if `noise` is None."""

    solver: PlugAndPlaySolver
    geometry: ParallaxGeometry
    noise: Noise | None
    value_range: tuple[float, float]  # of the known pixels in all tiles

    def fill_tile(self, data: TileData, window: Box, is_observed: Array) -> Array:
        """Return the tile with its views `is_observed` (row, column) filled."""
        views = data.pixels[is_observed]
        known = data.known[is_observed]
        if known.all() and self.noise is None:
            return data.pixels
        # Masking commutes with a pointwise curve, which keeps outliers and highlights local.
        compress = self.solver.tone_curve.compress
        compressed = compress(views)
        compressed = compressed.clip(*self._estimate_value_range(compressed))
        if data.upsampled is not None:
            coarse = compress(data.upsampled[is_observed])
            filled = hole_filling.fill_from_coarse_level(compressed, known, coarse)
        else:
            filled = fill_smoothly(compressed, known)
        if known.shape[-1] > 1:
            filled = hole_filling.fill_from_other_channels(filled, known)
        del compressed
        result = data.pixels.copy()

        def update_result(estimate: Array) -> None:
            linear = self.solver.tone_curve.expand(estimate)
            result[is_observed] = np.where(known, views, linear) if self.noise is None else linear

        if self.solver.span and known.any():
            valid = self.geometry.valid_view_mask[window][is_observed]
            offsets = self.geometry.get_view_offsets(window)[is_observed.ravel()]
            valid = valid if valid.any() else ~valid
            stack = ViewStack(filled, offsets, valid, window, (1, len(views)))
            noise = self._weigh_known_pixels(data, filled, window, is_observed)
            initial = None if data.initial is None else compress(data.initial[is_observed])
            for filled in self._iterate(stack, known, noise, initial):
                if self.solver.options.callback is not None:
                    update_result(filled)
                    self.solver.options.report_estimate(result)
        update_result(filled)
        return result

    def _estimate_value_range(self, views: Array) -> tuple[float, float]:
        """Return bounds that exclude only outliers which few of the views have."""
        low = np.quantile(views.min((1, 2, 3)), 0.25, method="higher")
        high = np.quantile(views.max((1, 2, 3)), 0.75, method="lower")
        return float(low) - self.solver.span / 2, float(high) + self.solver.span / 2

    def _weigh_known_pixels(
        self, data: TileData, compressed: Array, window: Box, is_observed: Array
    ) -> WeightedObservation | float:
        """Apply the sensor model to the views `is_observed`, whose values are `compressed`."""
        if self.noise is None:
            return 0.0
        pixels = data.pixels.copy()
        pixels[is_observed] = self.solver.tone_curve.expand(compressed)
        stack = self.geometry.create_view_stack(pixels, window)
        weighted = weigh_observation(stack, self.noise, None)
        arrays = (getattr(weighted, field.name)[is_observed.ravel()] for field in fields(weighted))
        return replace(WeightedObservation(*arrays), values=compressed)

    def _iterate(
        self,
        stack: ViewStack,
        known: Array,
        noise: WeightedObservation | float,
        initial: Array | None,
    ) -> Iterator[Array]:
        """Yield each estimate (view, y, x, channel) of the compressed views `stack`."""
        observed = stack.pixels
        low, high = self.solver.tone_curve.compress(np.array(self.value_range, np.float32)).tolist()
        value_range = max(low, float(observed.min())), min(high, float(observed.max()))

        def compute_costs(grey: Array) -> CostVolume:
            return hole_filling.compute_hole_aware_costs(
                grey, known, stack, self.geometry.disparity_range
            )

        cost_volume = compute_costs(to_grey(observed))
        influence = None
        if initial is not None:
            stack = replace(stack, pixels=initial)
        elif hole_filling.has_significant_holes(known):
            views, influence = hole_filling.fill_from_other_views(stack, known, cost_volume)
            stack = replace(stack, pixels=views)
        solver = replace(self.solver, tone_curve=LINEAR_CURVE)  # the views are compressed already
        data_term = MaskDataTerm(observed[None], known[None], noise)
        for (estimate,) in solver.iterate(
            data_term, stack, cost_volume, compute_costs, value_range
        ):
            views = estimate
            if influence is not None:  # without data, the iteration drifts differently in each tile
                views = stack.pixels + influence * (views - stack.pixels)
            yield views.clip(*value_range)
