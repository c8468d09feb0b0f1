"""Random textures and silhouettes: procedural, or cropped from public-domain photographs.

The order of the draws from `rng` is fixed: regression tests and training recipes depend on it.
"""

import string
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array
from lfgmm.imaging.interpolation import sample_image

# All are public domain or CC0, and part of scikit-image's wheel.
SAMPLE_IMAGE_NAMES = (
    "astronaut",
    "coffee",
    "chelsea",
    "rocket",
    "camera",
    "coins",
    "brick",
    "grass",
    "gravel",
    "immunohistochemistry",
)
SAMPLE_IMAGE_PROBABILITIES = np.array([5, 4, 2, 2, 4, 1, 1, 1, 1, 1]) / 22


@cache
def photographs() -> tuple[Array, ...]:
    """Return scikit-image's public-domain photographs, as float32 (y, x, 3)."""
    from skimage import data

    images = (np.atleast_3d(as_float(getattr(data, name)())) for name in SAMPLE_IMAGE_NAMES)
    return tuple(image * np.ones(3, np.float32) for image in images)


def generate_texture(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Generate a texture (y, x, 3) of a random kind, under non-uniform illumination."""
    kinds = [crop_sample_image, generate_dead_leaves, generate_relief, generate_periodic_pattern]
    image = kinds[rng.choice(4, p=[0.42, 0.28, 0.15, 0.15])](shape, rng)
    if rng.random() < 0.3:  # a low-contrast surface
        contrast = rng.uniform(0.1, 0.7)
        image = image * contrast + (1 - contrast) * _sample_colour(rng)
    illumination = 1 + rng.uniform(0, 0.2) * generate_fractal_noise(shape, 2.2, rng)
    return (image * illumination[..., None]).clip(0, 1).astype(np.float32)


def crop_sample_image(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Crop a rotated, scaled and sometimes tinted region from a sample image."""
    source = photographs()[rng.choice(len(SAMPLE_IMAGE_NAMES), p=SAMPLE_IMAGE_PROBABILITIES)]
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    y, x = np.indices(shape)
    rotated = (x + 1j * y) * np.exp(1j * angle) * rng.uniform(0.6, 1.4)
    coordinates = []
    for coordinate, length in zip((rotated.imag, rotated.real), source.shape, strict=False):
        wrapped = (coordinate + rng.uniform(0, 2 * length)) % (2 * length - 2)
        coordinates.append(length - 1 - abs(wrapped - length + 1))
    crop = sample_image(source, *coordinates)
    if rng.random() < 0.5:
        black = 0.4 * _sample_colour(rng)
        white = 0.4 + 0.7 * _sample_colour(rng)
        crop = black + crop[..., rng.permutation(3)] * (white - black)
    return crop


def generate_dead_leaves(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Generate a dead-leaves texture of ellipses, rectangles, strokes and words with shading."""
    height, width = shape
    min_radius = np.exp(rng.uniform(np.log(3), np.log(25)))
    count = int(min(1.5 * height * width / min_radius**2 / 8 + 10, 4000))
    labels = Image.new("I", (2 * width, 2 * height))
    draw = ImageDraw.Draw(labels)
    centres = rng.random((count + 1, 2)) * (width, height)
    radii = min_radius / rng.uniform(0.003, 1, count + 1) ** 0.5
    kinds = rng.choice(5, count + 1, p=rng.dirichlet([1, 1, 1, 0.7, 0.3]))
    for label in range(1, count + 1):
        _draw_shape(draw, kinds[label], 2 * centres[label], 2 * radii[label], label, rng)
    index = np.asarray(labels)
    palette = np.array([_sample_colour(rng) for _ in range(rng.integers(3, 16))])
    colours = palette[rng.integers(len(palette), size=count + 1)]
    colours *= rng.uniform(0.6, 1.1, (count + 1, 1))
    gradient = rng.normal(0, rng.uniform(0, 0.3), (count + 1, 2)) / radii[:, None]
    y, x = np.indices(index.shape) / 2
    shading = (x - centres[index, 0]) * gradient[index, 0] + (y - centres[index, 1]) * gradient[
        index, 1
    ]
    image = colours[index] * (1 + np.tanh(shading))[..., None]
    image = (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2]) / 4
    image *= (
        1
        + rng.uniform(0, 0.3) ** 2
        * generate_fractal_noise(shape, rng.uniform(0.3, 1.3), rng)[..., None]
    )
    return ndimage.gaussian_filter(image, rng.uniform(0, 1.3) ** 2, axes=(0, 1))


def generate_relief(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Shade a random height field of one colour, with creases and specular highlights."""
    height_field = generate_fractal_noise(shape, rng.uniform(2.2, 3.2), rng)
    for _ in range(rng.integers(3)):
        height_field = np.maximum(
            height_field, generate_fractal_noise(shape, rng.uniform(2.3, 3.2), rng)
        )
    gradient = np.array(np.gradient(height_field))
    gradient *= rng.uniform(0.3, 1.2) / (gradient.std() + 1e-9)
    light_direction = rng.normal(0, 0.7, (2, 1, 1))
    irradiance = ((gradient * light_direction).sum(0) + 1) / np.sqrt(
        ((gradient**2).sum(0) + 1) * ((light_direction**2).sum() + 1)
    )
    irradiance = irradiance.clip(0)[..., None]
    diffuse = (0.15 + 0.85 * irradiance) * _sample_colour(rng)
    specular = rng.uniform(0, 0.7) ** 2 * irradiance ** rng.uniform(10, 200)
    return diffuse + specular


def generate_periodic_pattern(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Generate periodic stripes, checkerboards or dots with a mild perspective distortion."""
    y, x = np.indices(shape)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.05)
    plane = (x + 1j * y) * np.exp(1j * angle) / (1 + rng.uniform(0, 0.5) * y / shape[0])
    periods = np.exp(rng.uniform(np.log(7), np.log(70), 2))
    first, second = np.sin(2 * np.pi * np.array([plane.real, plane.imag]).T / periods).T
    wave = (first, first * second, (first + second) / 2, np.maximum(first, second))[rng.integers(4)]
    edge = np.tanh((wave - rng.uniform(-0.5, 0.9)) * periods.min() * rng.uniform(0.1, 0.5))
    blend = (edge[..., None] + 1) / 2
    bevel = np.gradient(edge, axis=0)[..., None] * rng.normal(0, 0.2)
    return blend * _sample_colour(rng) + (1 - blend) * _sample_colour(rng) + bevel


def generate_silhouette(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Generate the mask of a few objects: 1 inside and 0 outside."""
    if rng.random() < 0.35:
        return np.asarray(
            generate_fractal_noise(shape, rng.uniform(2, 3), rng) > rng.uniform(0.3, 1), np.float32
        )
    mask = Image.new("L", shape[::-1])
    draw = ImageDraw.Draw(mask)
    for _ in range(rng.integers(1, 5)):
        centre = rng.uniform(0.1, 0.9, 2) * shape[::-1]
        radius = rng.uniform(0.08, 0.3) * min(shape)
        _draw_shape(draw, int(rng.integers(4)), centre, radius, 1, rng)
    return np.asarray(mask, np.float32)


def generate_fractal_noise(
    shape: tuple[int, int], exponent: float, rng: np.random.Generator
) -> Array:
    """Generate noise of variance 1 whose amplitude spectrum is ``frequency ** -exponent``."""
    size = [fft.next_fast_len(length, True) for length in shape]
    frequency = np.hypot(fft.fftfreq(size[0])[:, None], fft.rfftfreq(size[1])) + 1 / max(size)
    spectrum = fft.rfft2(rng.standard_normal(size, np.float32)) / frequency**exponent
    noise = fft.irfft2(spectrum, size)[: shape[0], : shape[1]]
    return (noise - noise.mean()) / (noise.std() + 1e-30)


def _sample_colour(rng: np.random.Generator) -> Array:
    saturation = rng.random() ** 1.5
    return (1 - saturation) * rng.uniform(0.03, 1) + saturation * rng.beta(0.7, 0.7, 3)


def _draw_shape(
    draw: ImageDraw.ImageDraw,
    kind: int,
    centre: Array,
    radius: float,
    fill: int,
    rng: np.random.Generator,
) -> None:
    """Draw an ellipse, a rectangle, a triangle, a stroke or a word."""
    if kind == 4:
        word = "".join(rng.choice(list(string.ascii_letters + string.digits), 6))
        draw.fontmode = "1"  # antialiasing would mix labels
        draw.text(
            tuple(centre), word, fill, _load_font(int(np.clip(radius, 16, 96)) // 8 * 8), "mm"
        )
        return
    vertex_count = (48, 4, 3, 4)[kind]
    outline = np.exp(2j * np.pi * (np.arange(vertex_count) + 0.5) / vertex_count)
    major_radius, minor_radius = (
        (3, rng.uniform(0.02, 0.2)) if kind == 3 else (1.2, rng.uniform(0.4, 1.2))
    )
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
    points = (
        (major_radius * outline.real + 1j * minor_radius * outline.imag)
        * radius
        * np.exp(1j * angle)
    )
    draw.polygon((np.column_stack([points.real, points.imag]) + centre).ravel().tolist(), fill)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
