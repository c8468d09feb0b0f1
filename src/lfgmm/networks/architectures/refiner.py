"""The refiner's network: convolutions on the angular components of sheared blocks.

Blocks have the axes (batch, colour axis, view, y, x), three colour axes, and noise of variance 1.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lfgmm.networks.architectures.residual import ResidualNetwork
from lfgmm.networks.refiner_inputs import COMPONENT_COUNTS, POWERS


class RefinerModule(ResidualNetwork):
    """From the components of an estimate and of its residual, to those of its error."""

    INPUT_COUNT = 2 * sum(COMPONENT_COUNTS)
    BLOCK_COUNT = 5
    OUTPUT_COUNT = sum(COMPONENT_COUNTS)

    def forward(  # type: ignore[override]
        self,
        estimate: Tensor,
        residual: Tensor,
        bases: Tensor,
        row_filter: Tensor,
        column_filter: Tensor,
    ) -> Tensor:
        """Return the correction of `estimate`.

        `bases` (batch, colour axis, component, view) and the filters come from `refiner_inputs`.
        """
        signal = _project(estimate, bases)
        means = signal[:, :, :1]
        detail = means - row_filter @ (means @ column_filter.mT)
        signal = _select_components(torch.cat([detail, signal[:, :, 1:]], 2))
        parts = [(signal / 2).asinh(), _select_components(_project(residual, bases))]
        outputs = super().forward(torch.cat(parts, 1).contiguous(memory_format=torch.channels_last))
        return _project(_pad_components(outputs), bases.mT)

    def create_example_inputs(self, graph: str) -> list[tuple[Tensor, tuple[int, ...]]]:
        """Return each input of the method `graph` for export, with its axes of variable size."""
        return [
            (torch.randn(2, 3, 7, 12, 20), (0, 2, 3, 4)),
            (torch.randn(2, 3, 7, 12, 20), (0, 2, 3, 4)),
            (torch.randn(2, 3, len(POWERS), 7), (0, 3)),
            (torch.rand(12, 12), (0, 1)),
            (torch.rand(20, 20), (0, 1)),
        ]


def _project(blocks: Tensor, bases: Tensor) -> Tensor:
    return (bases @ blocks.flatten(3)).unflatten(3, blocks.shape[3:])


def _select_components(components: Tensor) -> Tensor:
    """Turn (batch, colour axis, component, y, x) into (batch, used component, y, x)."""
    return torch.cat([components[:, axis, :n] for axis, n in enumerate(COMPONENT_COUNTS)], 1)


def _pad_components(outputs: Tensor) -> Tensor:
    """Invert `_select_components`, with zeros for the unused components."""
    parts = outputs.split(list(COMPONENT_COUNTS), 1)
    return torch.stack(
        [functional.pad(part, (0, 0, 0, 0, 0, len(POWERS) - part.shape[1])) for part in parts], 1
    )
