"""The depth CNN with the parameters and batches that only its training needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lfgmm.core.types import Array
from lfgmm.networks.architectures.depth_cnn import CONVOLUTIONS, DepthCnnModule, compute_precision
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.networks.superpixels import MAX_SUPERPIXEL_COUNT, SuperpixelGraph
from lfgmm.networks.torch_runtime import get_arrays

DROPOUT = 0.2  # of the channels of the last three convolutions
# Muon moves every parameter by the learning rate, which is too slow for the temperature.
TEMPERATURE_RATE_FACTOR = 10


class GraphBatch(NamedTuple):
    """Graphs, padded to one size; `valid_mask` (graph, superpixel) is 0 in the padding."""

    images: Tensor
    centres: Tensor
    similarity: Tensor
    valid_mask: Tensor


def stack_padded(arrays: Sequence[Array]) -> Tensor:
    """Stack arrays (superpixel, ...), padded with zeros to `MAX_SUPERPIXEL_COUNT`."""
    result = torch.zeros(len(arrays), MAX_SUPERPIXEL_COUNT, *arrays[0].shape[1:])
    for row, array in zip(result, arrays, strict=True):
        row[: len(array)] = torch.tensor(array)
    return result


def collate_graphs(graphs: Sequence[SuperpixelGraph]) -> GraphBatch:
    """Return a batch whose images (graph, 3, y, x) have the graphs' full size."""
    matrices = [graph.create_similarity_matrix(MAX_SUPERPIXEL_COUNT) for graph in graphs]
    return GraphBatch(
        torch.tensor(np.stack([graph.image for graph in graphs])).permute(0, 3, 1, 2).float(),
        stack_padded([graph.centres for graph in graphs]),
        torch.from_numpy(np.stack(matrices)),
        stack_padded([np.ones(len(graph.centres)) for graph in graphs]),
    )


class DepthCnnTrainer(nn.Module):
    """A copy of `start`, or else a new network with batch normalization and dropout."""

    def __init__(self, start: DepthNetwork | None = None) -> None:
        super().__init__()
        self.network = DepthCnnModule()
        self.norms = nn.ModuleList()
        temperature = 1.0
        if start is None:
            self.norms.extend(nn.BatchNorm2d(layer.width) for layer in CONVOLUTIONS)
        else:
            names = self.network.state_dict()
            self.network.load_state_dict({name: torch.tensor(start.arrays[name]) for name in names})
            temperature = float(start.arrays["softness"])
        self.log_coupling = nn.Parameter(self.network.coupling.log())
        log_temperature = torch.tensor([temperature]).log()
        self.scaled_log_temperature = nn.Parameter(log_temperature / TEMPERATURE_RATE_FACTOR)

    @property
    def temperature(self) -> Tensor:
        """The scale of the depth probabilities, in levels."""
        return (TEMPERATURE_RATE_FACTOR * self.scaled_log_temperature[0]).exp()

    def forward(self, batch: GraphBatch) -> tuple[Tensor, Tensor]:
        """Return the CRF's mode (graph, superpixel), and the Cholesky factor of its precision."""
        unary = self.network.compute_unary(batch.images, batch.centres, self._activate)
        pair_mask = batch.valid_mask[:, :, None] * batch.valid_mask[:, None]
        similarity = batch.similarity * pair_mask[..., None]
        factor = torch.linalg.cholesky(compute_precision(similarity, self.log_coupling.exp()))
        return torch.cholesky_solve(unary[..., None], factor)[..., 0], factor

    def _activate(self, index: int, values: Tensor) -> Tensor:
        if not self.norms:
            return values.relu()
        probability = DROPOUT * (index > 1)
        return functional.dropout2d(self.norms[index](values).relu(), probability, self.training)

    @torch.no_grad()
    def export_network(self) -> DepthNetwork:
        """Return the network, with the normalization folded into its convolutions."""
        arrays = get_arrays(self.network)
        for index, norm in enumerate(self.norms):
            assert isinstance(norm, nn.BatchNorm2d)
            assert norm.running_mean is not None and norm.running_var is not None
            weights, biases = nn.utils.fuse_conv_bn_weights(
                *self.network.get_layer(index),
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
            arrays[f"weights{index}"] = weights.detach().numpy()
            arrays[f"biases{index}"] = biases.detach().numpy()
        arrays["coupling"] = self.log_coupling.exp().numpy()
        arrays["softness"] = self.temperature.numpy()
        return DepthNetwork(arrays)
