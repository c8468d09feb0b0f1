"""Training of the depth decoder on cached features of the frozen backbone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lfgmm.core.types import Array, Shape
from lfgmm.execution.progress import create_progress_bar
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.architectures.depth_decoder import DepthDecoderModule
from lfgmm.networks.foundation_depth import (
    BACKBONE_NAME,
    DECODER_SCALE,
    TOKEN_COUNT,
    DepthDecoder,
    compute_token_grid,
    extract_features,
    load_backbone,
)
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.training.depth_scenes import render_depth_scene
from lfgmm.training.loop import TrainingOptions, train_module

type Frame = tuple[Array, Array]  # an RGB image in [0, 1], and its positive depth

# The counts are what a quarter of a CPU hour allows. None of these values was tuned.
CROP_COUNT = 400
SCENE_COUNT = 300
SQUARE_TOKEN_GRID = (20, 20)  # of crops and rendered scenes
BATCH_SIZE = 4
CHANNEL_DROPOUT = 0.2
GRADIENT_DISTANCES = (1, 3, 9)  # output pixels
GRADIENT_WEIGHT = 0.5
DEFAULT_OPTIONS = TrainingOptions(step_count=1500, learning_rate=0.01)


class Example(NamedTuple):
    """The decoder's inputs (y, x, channel), and its target (y, x)."""

    features: Array
    image: Array
    log_depth: Array


def train_depth_decoder(
    frames: Sequence[Frame], options: TrainingOptions = DEFAULT_OPTIONS
) -> DepthDecoder:
    """Train on `frames` of one size, on crops of them, and on rendered scenes."""
    backbone = load_backbone(BACKBONE_NAME)
    groups = []
    for label, group, token_grid in (
        ("frames", frames, compute_token_grid(frames[0][0].shape, TOKEN_COUNT)),
        ("crops", _generate_crops(frames), SQUARE_TOKEN_GRID),
        ("scenes", _generate_scenes(frames), SQUARE_TOKEN_GRID),
    ):
        groups.append(
            [
                create_example(extract_features(backbone, image, token_grid), image, depth)
                for image, depth in create_progress_bar(None, label, options.progress, group)
            ]
        )
    return fit_decoder(groups, options)


def create_example(features: Array, image: Array, depth: Array) -> Example:
    """Resize a frame to the decoder's resolution."""
    size: Shape = tuple(DECODER_SCALE * n for n in features.shape[:2])
    return Example(
        features.astype(np.float16), resize_image(image, size), np.log(resize_nearest(depth, size))
    )


def fit_decoder(groups: Sequence[Sequence[Example]], options: TrainingOptions) -> DepthDecoder:
    """Fit a new decoder. Each batch comes from one of `groups`, whose examples have one size."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = DepthDecoderModule()
    tokens = _stack_examples(groups[0][::20])[0].flatten(0, 2)
    module.feature_mean.copy_(tokens.mean(0))
    module.feature_std.copy_(tokens.std(0))
    sizes = np.array([len(group) for group in groups])

    def draw_batch(step: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng([0, step])
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        indices = rng.integers(len(group), size=BATCH_SIZE)
        features, images, log_depths = _stack_examples([group[index] for index in indices])
        keep_mask = rng.random((BATCH_SIZE, 1, 1, features.shape[3])) >= CHANNEL_DROPOUT
        gains = torch.tensor(keep_mask / (1 - CHANNEL_DROPOUT), dtype=torch.float32)
        return features.mul_(gains).add_((1 - gains) * module.feature_mean), images, log_depths

    def compute_loss(features: Tensor, images: Tensor, log_depths: Tensor) -> Tensor:
        """Return the scale-invariant absolute error, plus that of the depth gradients."""
        error = module(features, images) - log_depths
        loss = (error - error.mean((1, 2), keepdim=True)).abs().mean()
        for distance in GRADIENT_DISTANCES:
            for values in (error, error.mT):
                differences = values[:, distance:] - values[:, :-distance]
                loss = loss + GRADIENT_WEIGHT * differences.abs().mean()
        return loss

    arrays = train_module(module, draw_batch, compute_loss, [], options)
    return DepthDecoder({name: array.astype(np.float16) for name, array in arrays.items()})


def _stack_examples(examples: Sequence[Example]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(arrays)).float() for arrays in zip(*examples, strict=True)]


def _generate_crops(frames: Sequence[Frame]) -> Iterator[Frame]:
    """Yield mirrored square crops at a random zoom, with random tone curves."""
    for index, (image, depth) in enumerate(frames[:CROP_COUNT]):
        rng = np.random.default_rng([0, index])
        size = int(min(depth.shape) * rng.uniform(0.45, 1))
        top, left = (rng.integers(length - size + 1) for length in depth.shape)
        box = np.s_[top : top + size, left : left + size]
        crop = image[box][:, ::-1]
        if rng.random() < 0.15:
            crop = crop.mean(-1, keepdims=True).repeat(3, -1)
        crop = crop ** rng.uniform(0.7, 1.4) * rng.uniform(0.7, 1.2)
        yield crop.clip(0, 1), depth[box][:, ::-1]


def _generate_scenes(frames: Sequence[Frame]) -> Iterator[Frame]:
    """Yield rendered scenes. Every third has the centre of a frame as its background."""
    for index in range(SCENE_COUNT):
        image, depth = frames[index % len(frames)]
        size = round(0.84 * min(depth.shape))  # without the white border of NYU's frames
        box = tuple(slice((length - size) // 2, (length + size) // 2) for length in depth.shape)
        background = None if index % 3 else (image[box], depth[box])
        yield render_depth_scene(np.random.default_rng([1, index]), background)
