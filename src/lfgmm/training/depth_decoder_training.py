"""Training of the depth decoder on cached features of the frozen backbone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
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
    SUBJECT_PROBE,
    DepthDecoder,
    compute_token_grid,
    extract_features,
    load_backbone,
)
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.training.depth_scenes import render_depth_scene
from lfgmm.training.depth_subjects import cut_out_subject
from lfgmm.training.loop import TrainingOptions, train_module

type Frame = tuple[Array, Array]  # an RGB image in [0, 1], and its positive depth

# None of these values was tuned.
SUBJECT_TOKEN_COUNT = 300  # for the subjects' masks
SUBJECT_SCENE_FRACTION = 0.6
PROBE_SCENE_COUNT = 200
PROBE_WIDTH = 2 * 384  # channels: the backbone's last two layers
PROBE_RIDGE = 0.1  # of the mean variance of a channel
CHANNEL_DROPOUT = 0.2
GRADIENT_DISTANCES = (1, 3, 9)  # output pixels
GRADIENT_WEIGHT = 0.5


class DecoderRecipe(NamedTuple):
    """The amount of data and of training. The defaults take ten minutes on one core."""

    token_count: int = 300
    crop_count: int = 150
    scene_count: int = 500
    batch_size: int = 4
    step_count: int = 1500
    learning_rate: float = 0.01


class Example(NamedTuple):
    """The decoder's inputs (y, x, channel), and its target (y, x)."""

    features: Array
    image: Array
    log_depth: Array


def train_depth_decoder(
    frames: Sequence[Frame],
    photographs: Sequence[Array],
    recipe: DecoderRecipe,
    device: str = "cpu",
) -> DepthDecoder:
    """Train on `frames` of one size, on crops of them, and on rendered scenes.

    Each of the RGB `photographs` has one subject, which is cut out for those scenes.
    """
    backbone = load_backbone(BACKBONE_NAME, device)

    def compute_features(image: Array, token_count: int) -> Array:
        return extract_features(backbone, image, compute_token_grid(image.shape, token_count))

    subjects = [
        cut_out_subject(image, compute_features(image, SUBJECT_TOKEN_COUNT))
        for image in photographs
    ]
    scenes = list(_generate_scenes(frames, subjects, recipe.scene_count))
    sources = {
        "frames": frames,
        "crops": _generate_crops(frames, recipe.crop_count),
        "scenes": [(image, depth) for image, depth, _ in scenes],
    }
    groups = [
        [
            create_example(compute_features(image, recipe.token_count), image, depth)
            for image, depth in create_progress_bar(None, label, None, source)
        ]
        for label, source in sources.items()
    ]
    probe = fit_subject_probe(
        [example.features for example in groups[-1][:PROBE_SCENE_COUNT]],
        [subject_mask for _, _, subject_mask in scenes[:PROBE_SCENE_COUNT]],
    )
    return DepthDecoder(fit_decoder(groups, recipe, device).arrays | {SUBJECT_PROBE: probe})


def fit_subject_probe(features: Sequence[Array], masks: Sequence[Array]) -> Array:
    """Return the weights and the bias of a ridge regression from tokens to their mask's mean."""
    token_grid = features[0].shape[1::-1]
    targets = np.ravel(
        [
            cv2.resize(mask.astype(np.float32), token_grid, interpolation=cv2.INTER_AREA)
            for mask in masks
        ]
    )
    tokens = np.stack(features)[..., -PROBE_WIDTH:].reshape(-1, PROBE_WIDTH).astype(np.float32)
    mean = tokens.mean(0)
    tokens -= mean
    covariance = tokens.T @ tokens
    ridge = PROBE_RIDGE * np.trace(covariance) / PROBE_WIDTH * np.eye(PROBE_WIDTH)
    weights = np.linalg.solve(covariance + ridge, tokens.T @ targets)
    return np.append(weights, targets.mean() - mean @ weights).astype(np.float32)


def create_example(features: Array, image: Array, depth: Array) -> Example:
    """Resize a frame to the decoder's resolution."""
    size: Shape = tuple(DECODER_SCALE * n for n in features.shape[:2])
    return Example(
        features.astype(np.float16), resize_image(image, size), np.log(resize_nearest(depth, size))
    )


def fit_decoder(
    groups: Sequence[Sequence[Example]], recipe: DecoderRecipe, device: str = "cpu"
) -> DepthDecoder:
    """Fit a new decoder. Each batch comes from one of `groups`, whose examples have one size."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = DepthDecoderModule()
    tokens = torch.cat([_stack_examples(group[::20], "cpu")[0].flatten(0, 2) for group in groups])
    module.feature_mean.copy_(tokens.mean(0))
    module.feature_std.copy_(tokens.std(0))
    module.to(device)
    sizes = np.array([len(group) for group in groups])

    def draw_batch(step: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng([0, step])
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        indices = rng.integers(len(group), size=recipe.batch_size)
        features, images, log_depths = _stack_examples([group[index] for index in indices], device)
        keep_mask = rng.random((recipe.batch_size, 1, 1, features.shape[3])) >= CHANNEL_DROPOUT
        gains = torch.tensor(keep_mask / (1 - CHANNEL_DROPOUT), dtype=torch.float32, device=device)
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

    options = TrainingOptions(recipe.step_count, recipe.learning_rate)
    arrays = train_module(module, draw_batch, compute_loss, [], options)
    return DepthDecoder({name: array.astype(np.float16) for name, array in arrays.items()})


def _stack_examples(examples: Sequence[Example], device: str) -> list[Tensor]:
    batches = map(np.stack, zip(*examples, strict=True))
    return [torch.from_numpy(batch).to(device).float() for batch in batches]


def _generate_crops(frames: Sequence[Frame], count: int) -> Iterator[Frame]:
    """Yield mirrored square crops at a random zoom, with random tone curves."""
    for index in range(count):
        rng = np.random.default_rng([0, index])
        image, depth = frames[int(rng.integers(len(frames)))]
        size = int(min(depth.shape) * rng.uniform(0.45, 1))
        top, left = (rng.integers(length - size + 1) for length in depth.shape)
        box = np.s_[top : top + size, left : left + size]
        crop = image[box][:, ::-1]
        if rng.random() < 0.15:
            crop = crop.mean(-1, keepdims=True).repeat(3, -1)
        crop = crop ** rng.uniform(0.7, 1.4) * rng.uniform(0.7, 1.2)
        yield crop.clip(0, 1), depth[box][:, ::-1]


def _generate_scenes(
    frames: Sequence[Frame], subjects: Sequence[Array], count: int
) -> Iterator[list[Array]]:
    """Yield rendered scenes, many with the mirrored centre of a frame as their background.

    Some are rotated, so that a position in the image does not predict the depth there.
    """
    for index in range(count):
        rng = np.random.default_rng([1, index])
        image, depth = (values[:, ::-1] for values in frames[int(rng.integers(len(frames)))])
        size = round(0.84 * min(depth.shape))  # without the white border of NYU's frames
        box = tuple(slice((length - size) // 2, (length + size) // 2) for length in depth.shape)
        has_subjects = rng.random() < SUBJECT_SCENE_FRACTION
        is_captured = rng.random() < (0.7 if has_subjects else 0.3)
        background = (image[box], depth[box]) if is_captured else None
        scene = render_depth_scene(rng, background, subjects if has_subjects else ())
        turn_count = rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])
        yield [np.rot90(values, turn_count) for values in scene]
