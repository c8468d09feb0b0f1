"""Rendered images with exact depth, of subjects that indoor depth data sets lack.

These are shaded objects, or subjects cut out of photographs, in front of a wall, a sky or a
captured image. Each is a height field under weak perspective. Random ranges were set by inspection.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import resize_image
from lfgmm.scenes.textures import (
    generate_dead_leaves,
    generate_fractal_noise,
    generate_periodic_pattern,
)

SIZE = 280
SKY_DEPTH = 30.0  # relative to the nearest ground point
_Y, _X = np.indices((SIZE, SIZE), np.float32) / SIZE


def render_depth_scene(
    rng: np.random.Generator,
    background: tuple[Array, Array] | None = None,
    subjects: Sequence[Array] = (),
) -> tuple[Array, Array, Array]:
    """Return an image (SIZE, SIZE, 3), its depth (SIZE, SIZE), and the mask of its subjects.

    `background` is a square (image, depth) to put the objects in front of. They are some of the
    RGBA images `subjects`, or without those, shaded shapes.
    """
    if background is None:
        image, depth = _render_background(rng)
    else:
        image = resize_image(background[0], (SIZE, SIZE))
        depth = resize_image(background[1], (SIZE, SIZE)).clip(background[1].min())
    is_defocused = rng.random() < 0.3
    if is_defocused:
        image = ndimage.gaussian_filter(image, rng.uniform(0.5, 4), axes=(0, 1))
    subject_mask = np.zeros(depth.shape, bool)
    if subjects:
        background_depth = depth
        image, depth = _add_subjects(image, depth, subjects, is_defocused, rng)
        subject_mask = depth != background_depth
    else:
        image, depth = _add_shapes(image, depth, rng)
    image = image + rng.normal(0, rng.uniform(0, 0.015), image.shape)
    return image.clip(0, 1).astype(np.float32), depth.astype(np.float32), subject_mask


def _add_subjects(
    image: Array,
    depth: Array,
    subjects: Sequence[Array],
    is_isolated: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Composite up to three subjects, each at one distance that is inverse to its size.

    Unless `is_isolated`, the background may occlude their lower parts.
    """
    count = int(rng.choice([1, 1, 2, 2, 3]))
    sizes = np.sort(np.exp(rng.uniform(-1.4, 0.5 - 0.35 * count) + rng.normal(0, 0.15, count)))
    centres = (rng.permutation(count) + rng.uniform(0.2, 0.8, count)) / count
    layers = [
        _place_subject(subjects[int(rng.integers(len(subjects)))], size, centre, rng)
        for size, centre in zip(sizes, centres, strict=True)
    ]
    visible_fraction = 1 if is_isolated else rng.uniform(0.5, 1)
    max_distances = []
    for layer in layers:
        depths = depth[layer[..., 3] > 0.5]  # from top to bottom
        depths = np.append(depths[: int(visible_fraction * len(depths))], depth.max())
        max_distances.append(np.quantile(depths, 0.01))
    distances = (sizes * max_distances).min() * rng.uniform(0.45, 0.95) / sizes
    for layer, distance in zip(layers, distances, strict=True):
        mask = layer[..., 3] > 0.5
        radii = ndimage.distance_transform_edt(mask) / SIZE
        subject_depth = distance * np.exp(-0.5 * np.sqrt(radii * (2 * radii.max() - radii)))
        is_visible = subject_depth < depth
        image = image + is_visible[..., None] * (layer[..., :3] - layer[..., 3:] * image)
        depth = np.where(mask & is_visible, subject_depth, depth)
    return image, depth


def _place_subject(subject: Array, size: float, centre_x: float, rng: np.random.Generator) -> Array:
    """Return a premultiplied RGBA layer with `subject`; `size` and `centre_x` are in widths.

    A subject that its photograph cut off is continued downwards, in another colour, as clothing.
    """
    subject = subject[:, :: rng.choice([1, -1])]
    scale = SIZE * size / max(subject.shape[:2])
    height, width = (max(round(n * scale), 8) for n in subject.shape[:2])
    colours = subject[..., :3] ** rng.uniform(0.6, 1.3) * rng.uniform(0.8, 1.15, 3)
    alpha = subject[..., 3:]
    layer = resize_image(np.dstack([colours * alpha, alpha]), (height, width)).clip(0, 1)
    if alpha[-1].mean() > 0.3:
        indices = np.pad(np.arange(height // 4) + height - height // 4, (0, SIZE), "reflect")
        rows = layer[indices[height // 4 - 1 :].repeat(3)[:SIZE]]
        start = rng.integers(SIZE // 2)
        albedo = _create_albedo(rng)[start:, : min(width, SIZE)]
        rows[start:, : albedo.shape[1], :3] = albedo * rows[start:, : albedo.shape[1], 3:]
        layer = np.vstack([layer, rows])
    top = round(SIZE * 0.6 * rng.random() ** 2)
    left = round(SIZE * centre_x - width / 2)
    padded = np.pad(layer, [(top, SIZE), (SIZE, SIZE), (0, 0)])
    return padded[:SIZE, SIZE - left : 2 * SIZE - left]


def _add_shapes(image: Array, depth: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    light = np.append(rng.normal((-0.6, 0), (0.4, 0.7)), 1)
    object_count = int(rng.choice([1, 1, 2, 3, 5, 9]))
    for base_y in np.sort(rng.uniform(0.8 - 0.05 * object_count, 1.2, object_count)):
        radius = rng.uniform(0.25, 0.55) / object_count**0.45
        base_x = 0.5 + rng.uniform(-1, 1) * min(0.15 * object_count, 0.5)
        height = _create_height_field(np.array([base_y - radius, base_x]), radius, rng)
        if not (mask := height > 0).any():
            continue
        distance = np.quantile(depth[mask], 0.02) * rng.uniform(0.9 - 0.45 / object_count, 1)
        object_depth = distance * np.exp(-height * rng.uniform(0.5, 0.9))
        mask &= object_depth < depth
        opacity = ndimage.gaussian_filter(mask.astype(np.float32), 0.5)[..., None]
        shadow = ndimage.shift(mask.astype(np.float32), -30 * radius * light[:2], order=0)
        shadow = ndimage.gaussian_filter(shadow, rng.uniform(2, 10))
        image = image * (1 - rng.uniform(0, 0.5) * shadow[..., None])
        image += opacity * (_create_albedo(rng) * _shade_surface(height, light, rng) - image)
        depth = np.where(mask, object_depth, depth)
    return image, depth


def _render_background(rng: np.random.Generator) -> tuple[Array, Array]:
    """Render a ground plane that ends at a slanted wall, or at hills below a sky."""
    is_outdoor = rng.random() < 0.3
    horizon = rng.uniform(0.3, 0.7) if is_outdoor else rng.uniform(-1, 0.6)
    ground = (1 - horizon) / (_Y - horizon + rng.normal(0, 0.05) * (_X - 0.5)).clip(1e-3)
    # Texture coordinates on the ground plane, mirrored into the texture.
    plane = np.stack([ground * 1.5, ground * (_X - 0.5)]).clip(-50, 50) * SIZE
    coordinates = abs(plane % (2 * SIZE - 2) - (SIZE - 1))
    albedo = _create_albedo(rng)
    contrast = (2 / ground).clip(0, 1)[..., None] ** 2  # fades the texture before it aliases
    mean = albedo.mean((0, 1))
    ground_image = mean + contrast * (sample_image(albedo, *coordinates) - mean)
    if is_outdoor:
        sky = np.array([0.25, 0.45, 0.85]) * rng.uniform(0.7, 1.15, 3)
        clouds = rng.uniform(0, 0.4) * generate_fractal_noise((2 * SIZE, SIZE), 1.8, rng)[::2] + _Y
        sky = sky + (0.92 - sky) * (clouds + rng.uniform(-0.3, 0.6)).clip(0, 1)[..., None]
        skyline = (
            horizon - rng.uniform(0, 0.25) + 0.05 * generate_fractal_noise((SIZE, SIZE), 1.7, rng)
        )
        is_sky = skyline > _Y
        hills = 0.6 * _create_albedo(rng) + 0.2 * sky
        far_image = np.where(is_sky[..., None], sky, hills)
        far = np.where(is_sky, SKY_DEPTH, rng.uniform(4, 12))
    else:
        slant = rng.normal(0, (0.1, 0.25)).clip(-0.6, 0.6)
        far = rng.uniform(0.9, 3) / (1 + slant[0] * (_Y - 0.5) + slant[1] * (_X - 0.5))
        far_image = _create_albedo(rng) * rng.uniform(0.3, 1)
    illumination = 1 + 0.12 * generate_fractal_noise((SIZE, SIZE), 2.5, rng)[..., None]
    image = np.where((ground < far)[..., None], ground_image, far_image) * illumination
    return image, np.minimum(ground, far)


def _create_height_field(centre: Array, radius: float, rng: np.random.Generator) -> Array:
    """Return the height of an object towards the camera, in image widths; 0 outside the object."""
    is_polyhedral = rng.random() < 0.25
    height = np.zeros((SIZE, SIZE))
    for index in range(rng.integers(1, 4 if is_polyhedral else 12)):
        radii = radius * rng.uniform((0.5, 0.3), (1.1, 0.8)) * 0.88**index
        if index and rng.random() < 0.3:  # a limb or a rod
            radii = radius * rng.uniform((0.6, 0.04), (1.3, 0.2))
        y, x = centre + (index > 0) * radius * rng.normal(0, 0.45, 2)
        local = ((_Y - y) + 1j * (_X - x)) * np.exp(1j * rng.normal(0, 0.8 if index else 0.2))
        u, v = local.real / radii[0], local.imag / radii[1]
        if is_polyhedral:
            inside = np.maximum(abs(u), abs(v)) < 1
            faces = [rng.uniform(0.3, 1) + rng.normal(0, 0.6) * u + sign * v for sign in (-1, 0, 1)]
            profile = np.min(faces, 0) / 2
        else:
            inside = u**2 + v**2 < 1
            profile = np.sqrt((1 - u**2 - v**2).clip(0))
        offset = radius * rng.uniform(0.2, 0.7)
        height = np.maximum(height, inside * (offset + radii.min() * profile).clip(1e-3))
    if is_polyhedral:
        return height
    folds = rng.uniform(0, 0.15) * abs(
        generate_fractal_noise((SIZE, SIZE), rng.uniform(2.2, 3.4), rng)
    )
    mask = height > 0
    sigma = rng.uniform(0.5, 4)
    weights = ndimage.gaussian_filter(mask.astype(float), sigma).clip(1e-6)
    return mask * (ndimage.gaussian_filter(height, sigma) / weights + radius * folds)


def _shade_surface(height: Array, light: Array, rng: np.random.Generator) -> Array:
    """Return diffuse and specular shading (y, x, 1) with ambient occlusion."""
    normals = np.dstack([*np.gradient(-height * SIZE), np.ones_like(height)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    diffuse = (normals @ light / np.linalg.norm(light)).clip(0)
    occlusion = (ndimage.gaussian_filter(height, 6) - height).clip(0)
    ambient = rng.uniform(0.15, 0.6)
    shading = (ambient + (1.1 - ambient) * diffuse) * np.exp(-rng.uniform(10, 40) * occlusion)
    return (shading + rng.uniform(0, 0.4) * diffuse**40)[..., None]


def _create_albedo(rng: np.random.Generator) -> Array:
    """Return a procedural texture. A photograph would label the objects in it as flat."""
    colour = rng.uniform(0.25, 0.9) * rng.uniform(1 - 0.7 * rng.random(), 1, 3)
    if rng.random() < 0.5:
        variation = generate_fractal_noise((SIZE, SIZE), rng.uniform(0.8, 1.6), rng)[..., None]
        return colour * (1 + 0.3 * rng.random() ** 2 * variation)
    create_texture = generate_dead_leaves if rng.random() < 0.6 else generate_periodic_pattern
    return colour + rng.uniform(0.2, 1) * (create_texture((SIZE, SIZE), rng) - colour)
