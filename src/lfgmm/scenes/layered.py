"""A renderer of slanted, textured planes that occlude one another."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count, check_grid
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import average_blocks
from lfgmm.scenes.textures import generate_fractal_noise, generate_silhouette, generate_texture

SUPERSAMPLING = 2  # rays per pixel along each axis


class Scene(NamedTuple):
    """A rendered light field (row, column, y, x, 3) and its disparity (row, column, y, x)."""

    views: Array
    disparity: Array


class _Layer(NamedTuple):
    image: Array  # (y, x, colour and opacity), centred on the reference view
    disparity: float  # at the centre
    disparity_gradient: Array  # per ray, along y and x
    brightness_gradient: Array  # per view step, along rows and columns


def render(
    grid: tuple[int, int] = (5, 5),
    size: tuple[int, int] = (128, 128),
    *,
    disparity: tuple[float, float] = (-1.0, 1.0),
    layers: int = 3,
    gloss: float = 0.0,
    jitter: float = 0.0,
    rng: int | np.random.Generator | None = None,
) -> Scene:
    """Render a random scene in the reference view order.

    Parameters
    ----------
    grid, size : (int, int)
        Rows and columns of views; height and width of each.
    disparity : (float, float)
        The range that is divided among the layers, from far to near, in pixels per view step.
    layers : int
        The number of planes, including the background.
    gloss : float
        Strength of reflections and of brightness that changes with the view; 0.1 is strong.
    jitter : float
        Standard deviation of the cameras' distance from a regular grid, in view steps.
    rng : int or Generator, optional
        The same seed gives the same scene.

    Returns
    -------
    Scene
        `views` in [0, 1], and the exact `disparity` of every view, both float32.
    """
    grid = check_grid(grid)
    size = check_grid(size, "size")
    rng = np.random.default_rng(rng)
    view_offsets = compute_view_offsets(grid) + jitter * rng.standard_normal((*grid, 2))
    view_offsets -= view_offsets[grid[0] // 2, grid[1] // 2]
    margin = math.ceil((max(map(abs, disparity)) + 1) * abs(view_offsets).max()) + 2
    canvas_size = SUPERSAMPLING * (size[0] + 2 * margin), SUPERSAMPLING * (size[1] + 2 * margin)
    layer_count = check_count(layers, "layers")
    bounds = np.linspace(min(disparity), max(disparity), layer_count + 1)
    scene_layers = [
        _create_layer(canvas_size, bounds[i : i + 2], i == 0, gloss, rng)
        for i in range(layer_count)
    ]
    # Reflections lie behind the surface that shows them, so they have their own disparity.
    reflection = gloss * (generate_fractal_noise(canvas_size, 1.8, rng)[..., None] - 1).clip(0)
    reflection_layer = _Layer(
        reflection.astype(np.float32), bounds[0] - rng.random(), np.zeros(2), np.zeros(2)
    )
    blur_sigma = rng.uniform(0.2, 0.9)

    rays = np.indices((SUPERSAMPLING * size[0], SUPERSAMPLING * size[1]), np.float32)
    rays -= rays[:, -1:, -1:] / 2
    scene = Scene(np.empty((*grid, *size, 3), np.float32), np.empty((*grid, *size), np.float32))
    for view_index in np.ndindex(grid):
        colour = np.zeros((3, *rays.shape[1:]), np.float32)
        for layer in scene_layers:
            rgba, ray_disparity = _intersect_layer(layer, rays, view_offsets[view_index])
            colour += rgba[3] * (
                rgba[:3] * np.float32(1 + layer.brightness_gradient @ view_offsets[view_index])
                - colour
            )
            is_covered = average_blocks(rgba[3], SUPERSAMPLING) > 0.5
            np.copyto(
                scene.disparity[view_index],
                average_blocks(ray_disparity, SUPERSAMPLING),
                where=is_covered,
            )
        if gloss:
            colour += _intersect_layer(reflection_layer, rays, view_offsets[view_index])[0]
        colour = ndimage.gaussian_filter(colour, blur_sigma, axes=(1, 2), radius=2)
        scene.views[view_index] = np.moveaxis(average_blocks(colour, SUPERSAMPLING), 0, -1).clip(
            0, 1
        )
    return scene


def _create_layer(
    canvas_size: tuple[int, int],
    bounds: Array,
    is_opaque: bool,
    gloss: float,
    rng: np.random.Generator,
) -> _Layer:
    opacity = (
        np.ones(canvas_size, np.float32) if is_opaque else generate_silhouette(canvas_size, rng)
    )
    centre = rng.uniform(*bounds)
    max_deviation = min(centre - bounds[0], bounds[1] - centre)  # so that layers never cross
    disparity_gradient = rng.uniform(-1, 1, 2) * max_deviation / np.array(canvas_size)
    image = np.dstack([generate_texture(canvas_size, rng), opacity])
    return _Layer(image, centre, disparity_gradient, rng.normal(0, gloss / 5, 2))


def _intersect_layer(layer: _Layer, rays: Array, view_offset: Array) -> tuple[Array, Array]:
    """Return the RGBA (channel, y, x) and the disparity at which a view's rays hit a layer."""
    slope_y, slope_x = layer.disparity_gradient.tolist()
    shift = SUPERSAMPLING * view_offset
    ray_disparity = slope_y * rays[0] + slope_x * rays[1] + float(layer.disparity)
    ray_disparity /= float(1 - layer.disparity_gradient @ shift)
    y, x = (
        rays[axis] + ray_disparity * float(shift[axis]) + (layer.image.shape[axis] - 1) / 2
        for axis in (0, 1)
    )
    return np.ascontiguousarray(np.moveaxis(sample_image(layer.image, y, x), -1, 0)), ray_disparity
