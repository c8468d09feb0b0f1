"""The bank of RGBA textures that training scenes are rendered from."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from lfgmm.core.types import Array
from lfgmm.execution.progress import create_progress_bar
from lfgmm.scenes import textures

TEXTURE_SIZE = 256
# Photographs, dead leaves, reliefs and patterns: chosen by eye, as are the ranges below.
KIND_PROBABILITIES = (0.6, 0.24, 0.08, 0.08)
MAX_PHOTOGRAPH_REDUCTION = 2.4
MIN_PARALLEL_COUNT = 256  # textures that repay the start of worker processes


def create_texture_bank(
    count: int, photographs: Sequence[Path], seed: int, device: torch.device, progress: bool | None
) -> Tensor:
    """Return float16 textures (count, 4, y, x). Without `photographs`, scikit-image's are used."""
    parallel = joblib.Parallel(-1 if count >= MIN_PARALLEL_COUNT else 1, return_as="generator")
    results = parallel(
        joblib.delayed(_create_texture)(photographs, (seed, index)) for index in range(count)
    )
    bank = torch.empty((count, 4, TEXTURE_SIZE, TEXTURE_SIZE), dtype=torch.float16, device=device)
    for index, texture in enumerate(create_progress_bar(count, "textures", progress, results)):
        bank[index] = torch.from_numpy(texture)
    return bank


def _create_texture(photographs: Sequence[Path], seed: tuple[int, int]) -> Array:
    rng = np.random.default_rng(seed)
    shape = (TEXTURE_SIZE, TEXTURE_SIZE)
    kind = rng.choice(4, p=KIND_PROBABILITIES)
    if kind == 0 and photographs:
        rgb = _crop_photograph(photographs[int(rng.integers(len(photographs)))], rng)
    else:
        generators = (
            textures.crop_sample_image,
            textures.generate_dead_leaves,
            textures.generate_relief,
            textures.generate_periodic_pattern,
        )
        rgb = generators[kind](shape, rng)
    alpha = textures.generate_silhouette((2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE), rng)
    if rng.random() < 0.2:  # thin structures
        ridges = abs(textures.generate_fractal_noise(alpha.shape, rng.uniform(1.9, 2.6), rng))
        alpha = np.maximum(alpha * (rng.random() < 0.5), ridges < rng.uniform(0.02, 0.2))
    alpha = alpha.reshape(TEXTURE_SIZE, 2, TEXTURE_SIZE, 2).mean((1, 3))
    rgba = np.dstack([rgb.clip(0, 1), alpha]).astype(np.float32)
    if rng.random() < 0.25:  # defocus
        rgba = ndimage.gaussian_filter(rgba, rng.uniform(0.5, 1.5) ** 2, axes=(0, 1))
    return rgba.transpose(2, 0, 1).astype(np.float16)


def _crop_photograph(path: Path, rng: np.random.Generator) -> Array:
    photograph = _read_photograph(path)
    largest = min(*photograph.size, MAX_PHOTOGRAPH_REDUCTION * TEXTURE_SIZE)
    size = rng.uniform(min(TEXTURE_SIZE, largest), largest)
    left, top = (rng.uniform(0, length - size) for length in photograph.size)
    box = (left, top, left + size, top + size)
    crop = photograph.resize((TEXTURE_SIZE, TEXTURE_SIZE), Image.Resampling.LANCZOS, box)
    return np.asarray(crop, np.float32) / 255


@cache
def _read_photograph(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")
