"""The depth CNN of the DNB paper: a unary network, and a continuous CRF over superpixels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfgmm.networks.superpixels import COLOUR_SCALES, IMAGE_SIZE


class Convolution(NamedTuple):
    """One convolutional layer. The output of a layer that `is_sampled` describes superpixels."""

    width: int
    kernel_size: int = 3
    stride: int = 1
    dilation: int = 1
    is_pooled: bool = False
    is_sampled: bool = False


CONVOLUTIONS = (
    Convolution(32, kernel_size=5, stride=2, is_pooled=True),
    Convolution(64, is_pooled=True, is_sampled=True),
    Convolution(128, is_sampled=True),
    Convolution(128, dilation=2),
    Convolution(128, dilation=4, is_sampled=True),
)
DENSE_WIDTHS = (128, 64, 1)


class DepthCnnModule(nn.Module):
    """Five convolutions and three dense layers, named as the datasets of stored files."""

    coupling: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Conv2d | nn.Linear] = []
        width = 4  # RGB and the y coordinate
        for layer in CONVOLUTIONS:
            layers.append(nn.Conv2d(width, layer.width, layer.kernel_size))
            width = layer.width
        # A superpixel has two coordinates, the sampled features, and the last layer's global mean.
        width += 2 + sum(layer.width for layer in CONVOLUTIONS if layer.is_sampled)
        layers += map(nn.Linear, (width, *DENSE_WIDTHS), DENSE_WIDTHS)
        for index, module in enumerate(layers):
            setattr(self, f"weights{index}", module.weight)
            setattr(self, f"biases{index}", module.bias)
        self.register_buffer("coupling", torch.full((len(COLOUR_SCALES),), 0.2))

    def forward(self, images: Tensor, centres: Tensor, similarity: Tensor) -> Tensor:
        """Return the CRF's linear system: its precision matrix, with the unary depth appended."""
        precision = compute_precision(similarity, self.coupling)
        return torch.cat([precision, self.compute_unary(images, centres)[..., None]], 2)

    def compute_unary(
        self,
        images: Tensor,
        centres: Tensor,
        activate: Callable[[int, Tensor], Tensor] = lambda _, values: values.relu(),
    ) -> Tensor:
        """Estimate each superpixel (n, superpixel) from images (n, 3, y, x) and its centre.

        `activate(index, values)` follows each convolution.
        """
        std = (images - images.mean((1, 2, 3), keepdim=True)).square().mean((1, 2, 3)).sqrt()
        state = (images - images.mean((2, 3), keepdim=True)) / (std[:, None, None, None] + 0.02)
        height = images.shape[2]
        y = (2 * torch.arange(height, device=images.device)[:, None] + 1) / height - 1
        state = torch.cat([state, y.expand_as(state[:, :1])], 1)
        features = [centres[..., :1], centres[..., 1:] ** 2]
        for index, layer in enumerate(CONVOLUTIONS):
            padding = layer.kernel_size // 2 * layer.dilation
            weights, biases = self.get_layer(index)
            state = functional.conv2d(state, weights, biases, layer.stride, padding, layer.dilation)
            state = activate(index, state)
            if layer.is_sampled:
                features.append(_sample_features(state, centres))
            if layer.is_pooled:
                state = functional.max_pool2d(state, 2)
        features.append(state.mean((2, 3))[:, None].expand(-1, centres.shape[1], -1))
        state = torch.cat(features, 2)
        for index in range(len(DENSE_WIDTHS)):
            state = state.relu() if index else state
            state = functional.linear(state, *self.get_layer(len(CONVOLUTIONS) + index))
        return state[..., 0]

    def get_layer(self, index: int) -> tuple[Tensor, Tensor]:
        """Return the weights and the biases of a layer."""
        return getattr(self, f"weights{index}"), getattr(self, f"biases{index}")

    def create_example_inputs(self, graph: str) -> list[tuple[Tensor, tuple[int, ...]]]:
        """Return each input of the method `graph` for export, with its axes of variable size."""
        return [
            (torch.rand(2, 3, IMAGE_SIZE[0] // 2, IMAGE_SIZE[1] // 2), ()),
            (2 * torch.rand(2, 7, 2) - 1, (1,)),
            (torch.rand(2, 7, 7, len(COLOUR_SCALES)), (1, 2)),
        ]


def compute_precision(similarity: Tensor, coupling: Tensor) -> Tensor:
    """Return I + the graph Laplacian, from similarities (n, superpixel, superpixel, scale)."""
    weights = similarity @ coupling
    identity = torch.eye(weights.shape[1], device=weights.device)
    return identity * (1 + weights.sum(2, keepdim=True)) - weights


def _sample_features(state: Tensor, centres: Tensor) -> Tensor:
    """Interpolate (n, channel, y, x) at `centres` with Keys' kernel (a = -0.5).

    Stored weights depend on this kernel; `grid_sample` has a = -0.75.
    """
    kernels = []
    for length, coordinates in zip(state.shape[2:], centres.unbind(2), strict=True):
        positions = ((coordinates + 1) * length / 2 - 0.5).clamp(0, length - 1)
        t = (positions[..., None] - torch.arange(-1, length + 1, device=state.device)).abs()
        outer = -0.5 * (t - 1) * (2 - t).clamp(0) ** 2
        kernels.append(torch.where(t <= 1, (1.5 * t - 2.5) * t**2 + 1, outer))
    weights = (kernels[0][..., None] * kernels[1][..., None, :]).flatten(2)
    return weights @ functional.pad(state, (1, 1, 1, 1), "replicate").flatten(2).mT
