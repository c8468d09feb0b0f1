"""The DNB paper's training step 1: the depth CNN, on images with measured depth."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lfgmm.core.types import Array
from lfgmm.networks.depth_network import LOG_DEPTH_SCALE, DepthNetwork
from lfgmm.networks.superpixels import IMAGE_SIZE, SuperpixelGraph
from lfgmm.training.depth_cnn_trainer import (
    DepthCnnTrainer,
    GraphBatch,
    collate_graphs,
    stack_padded,
)
from lfgmm.training.loop import TrainingOptions, train_module
from lfgmm.training.sampling import sample_uniform, use_seed

# These are the values that the pretrained network was trained with.
BATCH_SIZE = 12
LEARNING_RATE = 0.02
ABSOLUTE_ERROR_WEIGHT = 4.0  # relative to the CRF's energy
MIN_CROP_FRACTION = 0.6


def pretrain_network(
    examples: Sequence[tuple[SuperpixelGraph, Array]],
    step_count: int,
    seed: int,
    progress: bool | None,
) -> DepthNetwork:
    """Train a new network on graphs with the log depth of each superpixel, or NaN."""

    def draw_batch(_: int) -> tuple[Tensor, ...]:
        indices = torch.randint(len(examples), (BATCH_SIZE,)).tolist()
        graphs, log_depths = zip(*(examples[index] for index in indices), strict=True)
        targets = LOG_DEPTH_SCALE * stack_padded(log_depths)
        batch = _augment_batch(collate_graphs(graphs))
        batch = batch._replace(valid_mask=batch.valid_mask * targets.isfinite())
        return targets.nan_to_num(), *batch

    def compute_loss(targets: Tensor, *tensors: Tensor) -> Tensor:
        """Return the CRF's negative log likelihood and the absolute error, at the best scale."""
        batch = GraphBatch(*tensors)
        estimate, factor = trainer(batch)
        counts = batch.valid_mask.sum(1, keepdim=True).clamp(1)
        error = (targets - estimate) * batch.valid_mask
        error = (error - error.sum(1, keepdim=True) / counts) * batch.valid_mask
        energy = (error[:, None] @ factor).square().sum() - factor.diagonal(0, 1, 2).log().sum()
        return (energy + ABSOLUTE_ERROR_WEIGHT * error.abs().sum()) / counts.sum()

    with use_seed(torch.device("cpu"), seed):
        trainer = DepthCnnTrainer()
        options = TrainingOptions(step_count, LEARNING_RATE, progress=progress)
        train_module(trainer, draw_batch, compute_loss, [], options)
    return trainer.export_network()


def _augment_batch(batch: GraphBatch) -> GraphBatch:
    """Crop, rotate, mirror and recolour at random, and halve the size."""
    count = len(batch.images)
    height, width = IMAGE_SIZE
    scale = sample_uniform(MIN_CROP_FRACTION, 1.1, count, 1).clamp(max=1)
    scale = scale * sample_uniform(0.9, 1.1, count, 2)
    angle = sample_uniform(-0.1, 0.1, count)
    ones = torch.ones(count)
    rotation = torch.stack([ones, -angle * height / width, angle * width / height, ones], 1)
    linear = rotation.view(-1, 2, 2) * scale[:, None]
    linear[:, :, 0] *= sample_uniform(-1, 1, count, 1).sign()
    shift = sample_uniform(-1, 1, count, 2) * (1.05 - scale).clamp(0)
    affine = torch.cat([linear, shift[..., None]], 2)
    grid = functional.affine_grid(affine, [count, 3, height // 2, width // 2], False)
    images = functional.avg_pool2d(batch.images, 2, 1)
    images = functional.grid_sample(images, grid, "bilinear", "reflection", False)
    images = torch.lerp(
        images.mean(1, keepdim=True), images, sample_uniform(-0.6, 1.6, count, 1, 1, 1)
    )
    images = images.clamp(1e-3) * sample_uniform(0.75, 1.25, count, 3, 1, 1)
    images = images ** sample_uniform(0.6, 1.5, count, 1, 1, 1)
    centres = ((batch.centres.flip(2) - shift[:, None]) @ linear.inverse().mT).flip(2)
    valid_mask = batch.valid_mask * (centres.abs().amax(2) < 1)
    return batch._replace(images=images, centres=centres, valid_mask=valid_mask)
