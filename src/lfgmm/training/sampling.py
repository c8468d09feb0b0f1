"""Random tensors and per-example filters, on PyTorch's default device and generator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@contextmanager
def use_seed(device: torch.device, *seed: int) -> Iterator[None]:
    """Make `device` the default, and seed its generator; the caller's state is restored."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []), device:
        value = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        torch.default_generator.manual_seed(value)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(value)
        yield


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    """Return values that are uniform in [low, high]."""
    return low + (high - low) * torch.rand(shape)


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    """Return values in [low, high] whose logarithm is uniform."""
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_bernoulli(probability: float, *shape: int) -> Tensor:
    """Return booleans that are true with `probability`."""
    return torch.rand(shape) < probability


def sample_sparse(probability: float, high: float, *shape: int) -> Tensor:
    """Return values that are uniform in [0, high] with `probability`, and 0 otherwise."""
    return sample_uniform(0, high, *shape) * sample_bernoulli(probability, *shape)


def build_gaussian_taps(sigma: Tensor, radius: int) -> Tensor:
    """Return normalised taps (example, 2 * radius + 1), one row for each value of `sigma`."""
    offsets = torch.arange(-radius, radius + 1)
    return (-0.5 * (offsets / sigma.reshape(-1, 1).clamp(min=1e-3)) ** 2).softmax(1)


def filter_separable(images: Tensor, taps: Tensor) -> Tensor:
    """Filter images (example, channel, y, x) along both axes, each with its own row of `taps`."""
    radius = taps.shape[1] // 2
    kernels = taps.repeat_interleave(images.shape[1], 0)[:, None]
    planes = functional.pad(images, (radius,) * 4, "reflect").flatten(0, 1)[None]
    planes = functional.conv2d(planes, kernels[..., None], groups=len(kernels))
    return functional.conv2d(planes, kernels[:, :, None], groups=len(kernels)).view_as(images)


def sample_noise(views: Tensor, is_correlated: Tensor) -> Tensor:
    """Return noise of unit variance for views (scene, row, column, channel, y, x).

    Where `is_correlated` (scene,) is true, it is correlated between channels and between pixels.
    """
    scene_count = len(views)
    shared = (is_correlated * torch.rand(scene_count)).view(-1, 1, 1, 1, 1, 1)
    noise = (1 - shared).sqrt() * torch.randn(views.shape)
    noise += shared.sqrt() * torch.randn(views[:, :, :, :1].shape)
    taps = build_gaussian_taps(is_correlated * sample_uniform(0.2, 0.9, scene_count), 2)
    return filter_separable(noise.flatten(1, 3), functional.normalize(taps)).view(views.shape)
