"""The tile driver of `method="subspace"`, for every task that offers it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import write_region
from lfgmm.execution.tiling import Selection, Tile, create_tile_reader, plan_tiles
from lfgmm.noise.estimation import resolve_noise
from lfgmm.operators import Identity, Operator
from lfgmm.priors.denoiser import Denoiser
from lfgmm.priors.disparity import DisparityPrior, get_default_disparity_prior
from lfgmm.restoration import subspace
from lfgmm.restoration.operator_tiling import create_observation_reader
from lfgmm.restoration.problem import InverseProblem, Prior


@dataclass(frozen=True)
class SubspaceSolver:
    """The subspace method, for an observation with white noise `sigma` and the given `levels`."""

    sigma: float
    levels: Levels
    order: ViewOrder
    prior: Prior | None = None

    def restore(
        self,
        observed: Sliceable,
        operator: Operator,
        out: Sliceable,
        tile_executor: TileExecutor,
        selection: Selection | None = None,
    ) -> Sliceable:
        """Write the light field, or the selected views, into `out`."""
        selection = selection or Selection(operator.input_shape[:2])
        tiles = [tile for tile in self.plan_tiles(operator) if selection.overlaps(tile)]
        reader = create_observation_reader(observed, operator)
        for tile, lf in tile_executor.map_tiles(self._restore_tile, reader, tiles, "restoring"):
            views = lf.reshape(-1, *lf.shape[2:])
            write_region(
                out, selection.get_output_box(tile), views[selection.get_window_indices(tile)]
            )
        return out

    def estimate_disparity(self, lf: Sliceable, tile_executor: TileExecutor) -> Array:
        """Return the disparity (y, x) of the reference view, from the central 5x5 views."""
        central = LazySlice(lf, select_central_views(lf.shape[:2], 5))
        reference = Selection(central.shape[:2], select_central_views(central.shape, 1))
        tiles = [t for t in self.plan_tiles(Identity(central.shape)) if reference.overlaps(t)]
        disparity = np.empty(lf.shape[2:4], np.float32)
        for tile, region in tile_executor.map_tiles(
            self._estimate_tile_disparity, create_tile_reader(central), tiles, "matching"
        ):
            disparity[tile.inner[2:]] = region
        return disparity

    def check_operator(self, operator: Operator) -> None:
        """Raise ValueError unless `operator` acts within patches."""
        subspace.get_patch_geometry(self.get_prior(), operator)

    def get_prior(self) -> DisparityPrior:
        """Return the caller's prior, or the default one."""
        if self.prior is None:
            return get_default_disparity_prior()
        if not isinstance(self.prior, DisparityPrior):
            raise TypeError(
                "method='subspace' takes a prior from lfgmm.priors.train_disparity_prior or "
                f"lfgmm.priors.load, got {type(self.prior).__name__}"
            )
        return self.prior

    def plan_tiles(self, operator: Operator) -> list[Tile]:
        """Divide the operator's input into tiles."""
        prior = self.get_prior()
        shape = operator.input_shape
        size, stride = subspace.get_patch_geometry(prior, operator)
        window = shape[:2] if operator.mixes_views else prior.grid
        # With this halo and alignment, a tile has the same patches as the whole light field.
        return plan_tiles(shape, size, window=window, tile_size=272, align=stride, copies=3)

    def _restore_tile(self, observation: tuple[Array, Operator], tile: Tile) -> Array:
        observed, operator = observation
        view_offsets = self.order.get_view_offsets(operator.input_shape[:2])
        lf = subspace.restore_patches(
            observed, operator, self.sigma, self.get_prior(), self.levels, view_offsets
        )
        return tile.crop(lf)

    def _estimate_tile_disparity(self, lf: Array, tile: Tile) -> Array:
        view_offsets = self.order.get_view_offsets(lf.shape[:2])
        disparity = subspace.estimate_patch_disparity(
            lf, self.get_prior(), self.levels, view_offsets
        )
        return disparity[tile.crop_box[2:]]


def solve_subspace_denoising(problem: InverseProblem[Identity]) -> None:
    """Denoise with the per-disparity mixture, which treats all noise as white."""
    statistics = SceneAnalysis(problem.observed)
    noise = resolve_noise(problem.observed, problem.sigma, statistics, problem.executor)
    solver = SubspaceSolver(noise.sigma, statistics.levels, statistics.order, problem.prior)
    denoiser = subspace.SubspaceDenoiser(solver.get_prior(), statistics.levels)
    geometry = ParallaxGeometry(statistics.order, statistics.valid_view_mask, (0, 0))
    job = partial(_denoise_tile, denoiser, noise.sigma, geometry)
    reader = create_tile_reader(problem.observed)
    tiles = solver.plan_tiles(problem.operator)
    problem.executor.write_tiles(problem.out, job, reader, tiles, "denoising")


def _denoise_tile(
    denoiser: Denoiser, sigma: float, geometry: ParallaxGeometry, pixels: Array, tile: Tile
) -> Array:
    stack = geometry.create_view_stack(pixels, tile.views)
    return tile.crop(stack.unflatten(denoiser.denoise(stack, sigma)))


def solve_local_problem(problem: InverseProblem) -> None:
    """Apply the subspace method to an observation that is itself a light field."""
    statistics = SceneAnalysis(problem.observed)
    noise = resolve_noise(problem.observed, problem.sigma, statistics, problem.executor)
    solver = SubspaceSolver(noise.sigma, statistics.levels, statistics.order, problem.prior)
    solver.restore(
        problem.observed, problem.operator, problem.out, problem.executor, problem.selection
    )
