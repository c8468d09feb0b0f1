"""The trained prior for super-resolution: explicit alignment, then two 2-D networks.

The first network predicts, from a view's aliasing, the detail that bicubic upsampling lacks. The
second corrects that estimate from its residual against all neighbouring views.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.networks.camera import Camera
from lfgmm.networks.onnx_runtime import read_weight_shapes
from lfgmm.networks.planar import PlanarNetwork
from lfgmm.networks.upscaler_features import ViewFeatures, shuffle_pixels
from lfgmm.stereo.alignment import Aligner
from lfgmm.stereo.sweep import CostVolume

LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)
FUSION_PREFIX = "fusion_"  # of the second network's arrays
# Some stored files have a second network of 32 channels and 44 inputs, with one block fewer.
NARROW_FUSION_SHAPE = (32, 44)
NARROW_FUSION_NAMES = {
    f"{kind}{index}": f"{kind}{new_index}"
    for kind in ("weights", "biases")
    for index, new_index in enumerate([*range(7), 9])
}
GPU_BATCH_SIZE = 16  # views; the CPU is fastest with one, which stays in its cache


class FusionNetwork(PlanarNetwork):
    """The second stage of an `Upscaler`, which stores its weights."""

    KIND: ClassVar[str] = "fusion"
    ARCHITECTURE: ClassVar[str] = "residual:FusionModule"

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Rebuild the network. A narrow one is padded with zeros, which add nothing."""
        if arrays["weights0"].shape[:2] == NARROW_FUSION_SHAPE:
            shapes = read_weight_shapes(cls.get_graph_path("forward"))
            padded = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
            for name, new_name in NARROW_FUSION_NAMES.items():
                padded[new_name][*map(slice, arrays[name].shape)] = arrays[name]
            arrays = padded
        return super().from_arrays(arrays)


class Upscaler(PlanarNetwork):
    """The networks of `lfgmm.super_resolve`. A stored file may hold the first stage alone."""

    KIND: ClassVar[str] = "upscaler"
    ARCHITECTURE: ClassVar[str] = "residual:UpscalerModule"

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Rebuild an upscaler from what `save` wrote, after checking both stages."""
        upscaler = super().from_arrays(arrays)
        _ = upscaler.fusion
        return upscaler

    @cached_property
    def fusion(self) -> FusionNetwork | None:
        """The second stage, if there is one."""
        arrays = {
            name.removeprefix(FUSION_PREFIX): value
            for name, value in self.arrays.items()
            if name.startswith(FUSION_PREFIX)
        }
        return FusionNetwork.from_arrays(arrays).to_device(self.device) if arrays else None

    def upsample_views(
        self,
        stack: ViewStack,
        noisy: Array,
        cost_volume: CostVolume,
        camera: Camera,
        indices: Sequence[int],
        region: tuple[slice, ...],
    ) -> Iterator[Array]:
        """Upsample `region` of the views `indices` of a denoised `stack` with levels 0 and 1.

        `noisy` (view, y, x, channel) holds the views before denoising.
        """
        # RGB takes its detail from luma. Other channels, such as a microscope's, are independent.
        channel_count = stack.pixels.shape[3]
        mixtures = LUMA if channel_count == 3 else np.eye(channel_count, dtype=np.float32)
        details = [
            self._predict_details(
                Aligner(stack, stack.pixels @ mixture, cost_volume, region),
                noisy @ mixture,
                camera,
                indices,
            )
            for mixture in mixtures
        ]
        for index, *planes in zip(indices, *details, strict=True):
            view = stack.pixels[index][region]
            detail = np.stack(planes, -1)
            if channel_count == 3:
                detail = detail * upsample_bicubic(
                    _compute_colour_gains(view), camera.factor, (0, 1)
                )
            yield upsample_bicubic(view, camera.factor, (0, 1)) + detail

    def _predict_details(
        self, aligner: Aligner, noisy: Array, camera: Camera, indices: Sequence[int]
    ) -> Iterator[Array]:
        batch_size = 1 if self.device == "cpu" else GPU_BATCH_SIZE
        for batch in itertools.batched(indices, batch_size):
            views = [ViewFeatures(aligner, noisy, index, camera) for index in batch]
            outputs = self(np.stack([view.compute_initial_features() for view in views]))
            if self.fusion is not None:
                pairs = zip(views, outputs, strict=True)
                features = [view.compute_fusion_features(output) for view, output in pairs]
                outputs = outputs + self.fusion(np.stack(features))
            yield from (shuffle_pixels(output, camera.factor) for output in outputs)


def _compute_colour_gains(view: Array) -> Array:
    """Return the local regression of each colour on luma; it is 1 in flat regions."""
    edges = view - ndimage.uniform_filter(view, 3, axes=(0, 1))
    products = ndimage.gaussian_filter(edges * (edges @ LUMA.T), 0.8, axes=(0, 1), radius=2) + 2e-5
    return products / (products @ LUMA.T)
