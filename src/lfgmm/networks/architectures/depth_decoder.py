"""The decoder from frozen DINOv2 features to log depth."""

import torch
from torch import Tensor, nn
from torch.nn import functional

FEATURE_CHANNEL_COUNT = 5 * 384  # five layers of DINOv2-small
WIDTHS = (112, 40, 16)  # channels at 1, 2 and 4 times the resolution of the tokens
SKIP_WIDTHS = (16, 8)  # channels of the image features at 2 and 4 times that resolution


def _create_convolution(
    input_count: int, output_count: int, stride: int = 1, dilation: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(input_count, output_count, 3, stride, dilation, dilation)


class _ResidualBlock(nn.Module):
    """A dilated 3x3 convolution that also sees the global mean, then a 1x1 convolution."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.spatial = _create_convolution(width, width, dilation=dilation)
        self.context = nn.Conv2d(width, width, 1, bias=False)
        self.output = nn.Conv2d(width, width, 1)

    def forward(self, state: Tensor) -> Tensor:
        context = self.context(state.mean((2, 3), keepdim=True))
        return state + self.output(functional.gelu(self.spatial(state) + context))


class _UpsamplingBlock(nn.Module):
    """Doubles the resolution, and merges a skip connection from the image."""

    def __init__(self, input_width: int, width: int, skip_width: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(input_width, width, 1)
        self.subpixel = nn.Conv2d(input_width, 4 * width, 1)
        self.merge = _create_convolution(width + skip_width, width)
        self.output = _create_convolution(width, width)

    def forward(self, state: Tensor, skip: Tensor) -> Tensor:
        # Only the residual sees the sub-pixel branch, whose blocks would otherwise show.
        detail = functional.pixel_shuffle(self.subpixel(state), 2)
        state = functional.interpolate(self.reduce(state), scale_factor=2, mode="bilinear")
        merged = self.merge(torch.cat([state + detail, skip], 1))
        return state + self.output(functional.gelu(merged))


class DepthDecoderModule(nn.Module):
    """Residual blocks on the tokens, and two upsampling blocks with skip connections."""

    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(FEATURE_CHANNEL_COUNT))
        self.register_buffer("feature_std", torch.ones(FEATURE_CHANNEL_COUNT))
        self.project = nn.Linear(FEATURE_CHANNEL_COUNT, WIDTHS[0])
        self.blocks = nn.Sequential(*(_ResidualBlock(WIDTHS[0], step) for step in (1, 3, 1)))
        self.fine_skip = _create_convolution(3, SKIP_WIDTHS[1])
        self.coarse_skip = _create_convolution(SKIP_WIDTHS[1], SKIP_WIDTHS[0])
        self.coarse_block = _UpsamplingBlock(WIDTHS[0], WIDTHS[1], SKIP_WIDTHS[0])
        self.fine_block = _UpsamplingBlock(WIDTHS[1], WIDTHS[2], SKIP_WIDTHS[1])
        self.output = nn.Conv2d(WIDTHS[2], 1, 1, bias=False)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        """Map features (n, y, x, channel) and RGB images (n, 4y, 4x, 3) to (n, 4y, 4x)."""
        state = self.project((features - self.feature_mean) / self.feature_std)
        state = self.blocks(state.permute(0, 3, 1, 2))
        fine_skip = functional.gelu(self.fine_skip(4 * images.permute(0, 3, 1, 2) - 2))
        coarse_skip = self.coarse_skip(functional.avg_pool2d(fine_skip, 2))
        state = self.fine_block(self.coarse_block(state, coarse_skip), fine_skip)
        return self.output(state)[:, 0]

    def create_example_inputs(self, graph: str) -> list[tuple[Tensor, tuple[int, ...]]]:
        """Return an example of each input, with its dynamic axes."""
        return [
            (torch.rand(2, 5, 7, FEATURE_CHANNEL_COUNT), (0, 1, 2)),
            (torch.rand(2, 20, 28, 3), (0, 1, 2)),
        ]
