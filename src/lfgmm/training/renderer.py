"""A batched renderer of curved, glossy, occluding layers, on PyTorch's default device.

`lfgmm.scenes` renders one scene exactly and without PyTorch. This renderer must instead keep a GPU
busy. Its probabilities and ranges are chosen by eye to span gantries, arrays and lenslet cameras.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lfgmm.training.sampling import (
    build_gaussian_taps,
    filter_separable,
    sample_bernoulli,
    sample_log_uniform,
    sample_noise,
    sample_sparse,
    sample_uniform,
)

LAYER_COUNT = 4
MAX_CROSSTALK_DISPARITY_RANGE = 2.5  # lenslet cameras have small baselines


class RenderedScenes(NamedTuple):
    """RGB `views` (scene, row, column, 3, y, x) in [0, 1], and `disparity` without that axis."""

    views: Tensor
    disparity: Tensor


class _Rays(NamedTuple):
    """Pixel coordinates and view offsets, which broadcast to (scene, view, y, x)."""

    y: Tensor
    x: Tensor
    dy: Tensor
    dx: Tensor


def render_scenes(
    bank: Tensor,
    count: int,
    grid: tuple[int, int],
    size: int,
    disparity_scale: float = 1.0,
    half_turn_probability: float = 0.0,
) -> RenderedScenes:
    """Render `count` scenes from a texture `bank`, as an imperfect camera sees them.

    The width of a scene's disparity range is log-uniform in [0.15, 5] times `disparity_scale`.
    """
    scalar = (count, 1, 1, 1)
    rays = _sample_rays(count, grid, size, half_turn_probability)
    disparity_range = disparity_scale * sample_log_uniform(0.15, 5, *scalar)
    centre = (0.25 * disparity_scale + 0.3 * disparity_range) * torch.randn(scalar)
    gloss = sample_sparse(0.5, 0.15, *scalar)
    for index in range(LAYER_COUNT):
        base = centre + disparity_range * ((index + torch.rand(scalar)) / LAYER_COUNT - 0.5)
        rgba, layer_disparity, wave = _render_layer(bank, rays, base, disparity_range)
        direction = torch.randn(scalar) * rays.dy + torch.randn(scalar) * rays.dx
        rgb = rgba[:, :3] * (1 + gloss / 5 * direction * (1 + wave))[:, None]
        if index == 0:
            canvas = rgb
            disparity = layer_disparity
        else:
            opacity = sample_bernoulli(0.7, *scalar) * (1 - sample_sparse(0.05, 0.7, *scalar))
            alpha = rgba[:, 3].clamp(0, 1) * opacity
            canvas.lerp_(rgb, alpha[:, None])
            disparity = torch.where(alpha > 0.5, layer_disparity, disparity)
    base = centre + disparity_range * sample_uniform(-1.5, -0.5, *scalar)
    reflection = _render_layer(bank, rays, base, disparity_range)[0][:, :3]
    canvas.addcmul_(reflection, (gloss * sample_bernoulli(0.5, *scalar))[:, None])
    has_lenslets = disparity_range.flatten() < MAX_CROSSTALK_DISPARITY_RANGE * disparity_scale**0.5
    views = _apply_camera(canvas.transpose(1, 2).unflatten(1, grid), has_lenslets)
    return RenderedScenes(views, disparity.unflatten(1, grid))


def compute_eccentricity(grid: tuple[int, int]) -> Tensor:
    """Return each view's squared distance (row, column) from the centre, 1 in the corners."""
    rows, columns = (torch.arange(length) - (length - 1) / 2 for length in grid)
    squared = rows[:, None] ** 2 + columns**2
    return squared / squared.max().clamp(min=1)


def _sample_rays(
    count: int, grid: tuple[int, int], size: int, half_turn_probability: float
) -> _Rays:
    """Place the cameras, which may be off their grid and have shifted principal points."""
    offsets = torch.cartesian_prod(*(torch.arange(length) - (length - 1) / 2 for length in grid))
    offsets = offsets + sample_sparse(0.35, 0.08, count, 1, 1) * torch.randn(count, *offsets.shape)
    offsets = offsets * (1 - 2 * sample_bernoulli(half_turn_probability, count, 1, 1))
    shifts = sample_sparse(0.3, 0.15, count, 1, 1) * torch.randn(offsets.shape)
    coordinates = torch.arange(size) - size / 2
    return _Rays(
        coordinates[:, None] + shifts[..., 0, None, None],
        coordinates + shifts[..., 1, None, None],
        offsets[..., 0, None, None],
        offsets[..., 1, None, None],
    )


def _render_layer(
    bank: Tensor, rays: _Rays, base: Tensor, disparity_range: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return a slanted, wavy layer's RGBA (scene, 4, view, y, x), its disparity and its wave."""
    y, x, dy, dx = rays
    scalar = base.shape
    size = x.shape[-1]
    slant = disparity_range * sample_sparse(0.8, 0.25, *scalar) / size
    slant_y, slant_x = slant * torch.randn(2, *scalar)
    frequency_y, frequency_x = 0.04 * torch.randn(2, *scalar)
    phase = sample_uniform(0, 2 * math.pi, *scalar)
    wave = torch.sin((frequency_y * (y + base * dy) + phase) + frequency_x * (x + base * dx))
    amplitude = (disparity_range * sample_sparse(0.6, 0.1, *scalar)).clamp(max=0.5)
    disparity = ((base + slant_y * y) + slant_x * x).addcmul_(amplitude, wave)
    disparity /= (1 - slant_y * dy - slant_x * dx).clamp(min=0.5)

    angle = math.pi / 2 * (torch.randint(4, scalar) + sample_sparse(0.6, 1, *scalar))
    zoom = sample_log_uniform(0.6, 1.35, *scalar) * 2 / bank.shape[-1]
    cosine = zoom * angle.cos()
    sine = zoom * angle.sin()
    origin_u, origin_v = sample_uniform(-0.5, 0.5, 2, *scalar)
    u = ((cosine * x + origin_u) - sine * y).addcmul_(disparity, cosine * dx - sine * dy)
    v = ((sine * x + origin_v) + cosine * y).addcmul_(disparity, sine * dx + cosine * dy)

    rgba = bank[torch.randint(len(bank), scalar[:1])].float()
    contrast = 1 - sample_sparse(0.4, 0.85, *scalar)
    tint = torch.rand(scalar) + sample_sparse(0.7, 0.25, *scalar) * torch.randn(len(base), 3, 1, 1)
    rgba[:, :3] = contrast * rgba[:, :3] + (1 - contrast) * tint.clamp(0, 1)
    coordinates = torch.stack([u, v], -1).flatten(1, 2)
    sampled = functional.grid_sample(rgba, coordinates, "bicubic", "reflection", False)
    return sampled.unflatten(2, (-1, size)), disparity, wave


def _apply_camera(views: Tensor, has_lenslets: Tensor) -> Tensor:
    """Add crosstalk between views, lens blur, vignetting, flicker and faint sensor noise."""
    count, rows, columns = views.shape[:3]
    scalar = (count, 1, 1)
    crosstalk = (sample_sparse(0.4, 0.45, count) * has_lenslets).view(*scalar, 1, 1, 1)
    for axis in (1, 2):
        indices = torch.arange(views.shape[axis])
        neighbours = views.index_select(axis, (indices - 1).clamp(min=0))
        neighbours += views.index_select(axis, (indices + 1).clamp(max=len(indices) - 1))
        views = views.lerp(neighbours.mul_(0.5), crosstalk)
    eccentricity = compute_eccentricity((rows, columns))
    blur = torch.hypot(
        sample_sparse(0.5, 1.0, *scalar), sample_sparse(0.3, 0.7, *scalar) * eccentricity.sqrt()
    )
    views = filter_separable(views.flatten(0, 2), build_gaussian_taps(blur, 3)).view(views.shape)
    gain = (1 - sample_sparse(0.3, 0.25, *scalar) * eccentricity)[..., None]
    gain = gain + sample_sparse(0.4, 0.012, *scalar, 1) * torch.randn(count, rows, columns, 3)
    views *= (gain * (1.1 - sample_sparse(0.6, 0.7, *scalar, 1)))[..., None, None]
    sigma = sample_sparse(0.6, 0.11, *scalar, 1, 1, 1) ** 2
    return views.addcmul_(sigma, sample_noise(views, torch.ones(count))).clamp_(0, 1)
