"""The tiles of an inverse problem, and each tile's observation and operator."""

from collections.abc import Callable

from lfgmm.core.lightfield import as_float, read_region
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.operators import Operator
from lfgmm.operators.custom import add_channel_axis

MIN_MARGIN = 12  # pixels around a tile, beyond twice the operator's support radius
TILE_COPY_COUNT = 12  # arrays of a tile's size that a job holds at once


def create_whole_tile(shape: Shape) -> Tile:
    """Return the tile that covers a light field of `shape`."""
    box = tuple(slice(0, length) for length in shape[:4])
    return Tile(box, box)


def plan_operator_tiles(operator: Operator, margin: int) -> list[Tile]:
    """Divide the operator's input into tiles, unless the operator is not local."""
    if operator.reach is None:
        return [create_whole_tile(operator.input_shape)]
    return plan_tiles(
        operator.input_shape,
        margin + 2 * operator.reach,
        window=operator.input_shape[:2] if operator.mixes_views else None,
        align=operator.scale,
        copies=TILE_COPY_COUNT,
    )


def create_observation_reader(
    observed: Sliceable, operator: Operator
) -> Callable[[Tile], tuple[Array, Operator]]:
    """Return a function that reads a tile's observation, with the operator on that tile."""

    def read_observation(tile: Tile) -> tuple[Array, Operator]:
        if operator.reach is None:
            whole = add_channel_axis(operator)
            return as_float(observed).reshape(whole.output_shape), whole
        region = read_region(observed, operator.observed_box(tile.outer))
        return region, operator.on_patch(tile.outer, region.shape[4])

    return read_observation
