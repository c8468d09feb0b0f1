"""The validated arguments of `train_refiner` and `train_upscaler`."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from lfgmm.core.types import Array
from lfgmm.networks.network import Network
from lfgmm.networks.torch_runtime import create_module
from lfgmm.training.loop import TrainingOptions
from lfgmm.training.sampling import use_seed


@dataclass(frozen=True)
class TrainingJob:
    """One training run.

    Attributes
    ----------
    training_pieces, validation_pieces : list of arrays, (row, column, y, x, channel)
        Crops of the user's light fields. Without them, scenes are rendered.
    photographs : list of Path
        Textures for rendered scenes.
    scene_count : int, optional
        By default it follows from the number of steps, up to what a laptop's memory holds.
    batch_multiplier : int
        The factor on the batch size, which otherwise suits one CPU core.
    """

    training_pieces: list[Array]
    validation_pieces: list[Array]
    photographs: list[Path]
    seed: int
    device: torch.device
    options: TrainingOptions
    scene_count: int | None = None
    batch_multiplier: int = 1

    def create_module(self, network_type: type[Network], start: Network | None) -> nn.Module:
        """Return a module on the device, with the weights of `start` or with random ones."""
        arrays = None if start is None else start.arrays
        with use_seed(torch.device("cpu"), self.seed):
            return create_module(network_type.ARCHITECTURE, arrays).to(self.device)

    def describe_run(self, *inputs: object) -> TrainingOptions:
        """Return `options` with this job's data and any further `inputs`, for `train_module`."""
        data = (self.training_pieces, self.validation_pieces, self.photographs)
        settings = (self.seed, self.scene_count, self.batch_multiplier)
        return replace(self.options, inputs=(data, settings, inputs))
