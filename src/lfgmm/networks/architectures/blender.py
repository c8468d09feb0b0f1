"""A small two-level network that weights the candidates of each pixel of a new view."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfgmm.networks.blender import FEATURE_COUNT, GEOMETRY_COUNT, OUTPUT_COUNT

WIDTH = 32  # about 3,400 multiply-adds per pixel, which take less time than warping four sources


class BlenderModule(nn.Module):
    """Depthwise blocks at half the resolution, around a full 3x3 block at a quarter of it."""

    def __init__(self) -> None:
        super().__init__()
        self.geometry = nn.Sequential(
            nn.Linear(GEOMETRY_COUNT, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
        )
        self.stem = nn.Conv2d(FEATURE_COUNT, WIDTH, 2, stride=2)
        self.encoder = _create_block(groups=WIDTH, second_size=1)
        self.down = nn.Conv2d(WIDTH, WIDTH, 2, stride=2)
        self.context = _create_block(groups=1, second_size=3)
        self.up = nn.Conv2d(WIDTH, WIDTH, 1)
        self.decoder = _create_block(groups=WIDTH, second_size=1)
        self.head = nn.Conv2d(WIDTH, 4 * OUTPUT_COUNT, 1, bias=False)
        self.head.weight.data *= 0.1  # an output of 0 is already a usable blend

    def forward(self, features: Tensor, geometry: Tensor) -> Tensor:
        """Map (batch, feature, y, x) and (batch, geometry) to (batch, 4 * output, y / 2, x / 2).

        The height and width are multiples of 4. The result is in the order of ``pixel_shuffle``.
        """
        fine = self.stem(features).relu()
        fine = fine + self.encoder(fine)
        coarse = self.down(fine) + self.geometry(geometry)[..., None, None]
        coarse = coarse + self.context(coarse)
        fine = fine + functional.interpolate(self.up(coarse), scale_factor=2.0)
        return self.head((fine + self.decoder(fine)).relu())

    def create_example_inputs(self, graph: str) -> list[tuple[Tensor, tuple[int, ...]]]:
        """Return each input of the method `graph` for export, with its axes of variable size."""
        return [(torch.rand(1, FEATURE_COUNT, 16, 24), (2, 3)), (torch.rand(1, GEOMETRY_COUNT), ())]


def _create_block(groups: int, second_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=groups),
        nn.ReLU(),
        nn.Conv2d(WIDTH, WIDTH, second_size, padding=second_size // 2),
    )
