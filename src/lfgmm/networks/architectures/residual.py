"""Plain residual networks of 3x3 convolutions on 2-D feature maps."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResidualNetwork(nn.Module):
    """A convolution, blocks that each add ``second(relu(first(x)))``, and a last convolution.

    The parameters are named ``weights0``, ``biases0`` and so on, as in format version 1.
    """

    INPUT_COUNT: ClassVar[int]
    WIDTH: ClassVar[int] = 64
    BLOCK_COUNT: ClassVar[int]
    OUTPUT_COUNT: ClassVar[int]

    def __init__(self) -> None:
        super().__init__()
        widths = [self.INPUT_COUNT, *[self.WIDTH] * (2 * self.BLOCK_COUNT + 1), self.OUTPUT_COUNT]
        # Blocks start near the identity, and the output near zero, which is "no correction".
        gains = [1.0, *[1.0, 0.3] * self.BLOCK_COUNT, 0.1]
        for index, gain in enumerate(gains):
            weight = torch.randn(widths[index + 1], widths[index], 3, 3)
            weight *= gain / (27 * widths[index]) ** 0.5
            self.register_parameter(f"weights{index}", nn.Parameter(weight))
            self.register_parameter(f"biases{index}", nn.Parameter(torch.zeros(len(weight))))

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, input, y, x) to (batch, output, y, x), with zero padding."""
        state = self._convolve(0, features)
        for index in range(1, 2 * self.BLOCK_COUNT, 2):
            state = state + self._convolve(index + 1, self._convolve(index, state).relu())
        return self._convolve(2 * self.BLOCK_COUNT + 1, state)

    def create_example_inputs(self, graph: str) -> list[tuple[Tensor, tuple[int, ...]]]:
        """Return each input of the method `graph` for export, with its axes of variable size."""
        return [(torch.randn(2, self.INPUT_COUNT, 12, 16), (0, 2, 3))]

    def _convolve(self, index: int, values: Tensor) -> Tensor:
        weight = getattr(self, f"weights{index}")
        return functional.conv2d(values, weight, getattr(self, f"biases{index}"), padding=1)


class UpscalerModule(ResidualNetwork):
    """From a view's aliasing features to its missing detail at the factors 2, 3 and 4."""

    INPUT_COUNT = 25
    BLOCK_COUNT = 4
    OUTPUT_COUNT = 29


class FusionModule(ResidualNetwork):
    """From an estimate's residual against all views to the correction of its detail."""

    INPUT_COUNT = 63
    WIDTH = 48
    BLOCK_COUNT = 4
    OUTPUT_COUNT = 29
