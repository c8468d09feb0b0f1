"""The validated arguments of `train_refiner` and `train_upscaler`."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from lfgmm.core.types import Array
from lfgmm.networks.network import Network
from lfgmm.networks.torch_runtime import create_module
from lfgmm.training.loop import TrainingOptions
from lfgmm.training.sampling import use_seed

PADDING_GAIN = 0.1  # of the random weights that replace zeros, so that the output hardly changes


@dataclass(frozen=True)
class TrainingJob:
    """One training run.

    Attributes
    ----------
    training_pieces, validation_pieces : list of arrays, (row, column, y, x, channel)
        Crops of the user's light fields. Without them, scenes are rendered.
    photographs : list of Path
        Textures for rendered scenes.
    """

    training_pieces: list[Array]
    validation_pieces: list[Array]
    photographs: list[Path]
    seed: int
    device: torch.device
    options: TrainingOptions

    def create_module(self, network_type: type[Network], start: Network | None) -> nn.Module:
        """Return a module on the device, with the weights of `start` or with random ones.

        Weights that are zero in `start`, as after the migration of a smaller network, would never
        get a gradient. They become small random values.
        """
        with use_seed(torch.device("cpu"), self.seed):
            module = create_module(network_type.ARCHITECTURE)
        if start is not None:
            for name, weights in module.state_dict().items():
                stored = torch.tensor(start.arrays[name], dtype=weights.dtype)
                weights.copy_(torch.where(stored == 0, PADDING_GAIN * weights, stored))
        return module.to(self.device)
