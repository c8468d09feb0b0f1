"""The training of the upscaler's two stages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lfgmm.core.types import Array
from lfgmm.networks.upscaler import FUSION_PREFIX, FusionNetwork, Upscaler
from lfgmm.networks.upscaler_features import OUTPUT_CHANNELS, OUTPUT_SCALE
from lfgmm.training.job import TrainingJob
from lfgmm.training.loop import Batch, train_module
from lfgmm.training.preparation import SceneSettings, prepare_examples
from lfgmm.training.upscaler_examples import (
    FUSION_SYMMETRIES,
    INITIAL_SYMMETRIES,
    create_examples,
    transform_examples,
)

BATCH_SHARES = {2: 6, 3: 1, 4: 5}  # crops of each factor
CROPS_PER_SCENE = 200  # each example is then drawn about 8 times, differently mirrored
MAX_SCENE_COUNT = 1000  # their examples take 4.5 GB
MSE_FLOOR = (0.004 / OUTPUT_SCALE) ** 2  # an example with less error hardly matters
DISPARITY_SCALE = 1.5  # the scenes are downsampled afterwards
GRIDS = [(5, 5), (5, 5), (7, 7), (5, 5), (3, 3), (5, 5)]
GRIDS += [(5, 5), (4, 6), (5, 5), (2, 2), (5, 5), (1, 7)]
VALIDATION_BATCH_COUNT = 8


def fit_upscaler(start: Upscaler | None, job: TrainingJob) -> Upscaler:
    """Train the second stage after the first stage of `start`; without `start`, train both."""
    if start is None:
        path = job.options.checkpoint
        options = replace(
            job.options, checkpoint=path and path.with_stem(f"{path.stem}_first_stage")
        )
        start = Upscaler(_fit_stage(None, replace(job, seed=job.seed + 1, options=options)))
    arrays = _fit_stage(start, job)
    return Upscaler(start.arrays | {FUSION_PREFIX + name: value for name, value in arrays.items()})


def _fit_stage(first_stage: Upscaler | None, job: TrainingJob) -> dict[str, Array]:
    """Return the weights of the stage after `first_stage`, or without it those of the first."""
    crop_count = job.options.step_count * sum(BATCH_SHARES.values())
    scene_count = min(math.ceil(crop_count / CROPS_PER_SCENE), MAX_SCENE_COUNT)
    settings = SceneSettings(job.scene_count or scene_count, GRIDS, DISPARITY_SCALE)
    groups = prepare_examples(partial(create_examples, first_stage), settings, job)
    training, validation = (_concatenate_examples(group, job.device) for group in groups)
    if first_stage is None:
        module = job.create_module(Upscaler, None)
        symmetries = INITIAL_SYMMETRIES
    else:
        module = job.create_module(FusionNetwork, first_stage.fusion)
        symmetries = FUSION_SYMMETRIES

    def draw_batch(examples: dict[int, Tensor], step: int) -> Batch:
        """Return the features of all factors, and then the targets of each."""
        rng = np.random.default_rng((job.seed, step))
        features = []
        targets = []
        for factor, share in BATCH_SHARES.items():
            indices = rng.integers(len(examples[factor]), size=share * job.batch_multiplier)
            axes = np.flatnonzero(rng.integers(2, size=2)).tolist()
            crops = examples[factor][torch.from_numpy(indices)]
            crops = transform_examples(crops, factor, symmetries, axes, int(rng.choice([-1, 1])))
            features.append(crops[:, : -(factor**2)])
            targets.append(crops[:, -(factor**2) :])
        return torch.cat(features).contiguous(memory_format=torch.channels_last), *targets

    def compute_loss(features: Tensor, *targets: Tensor) -> Tensor:
        with torch.autocast(job.device.type, torch.bfloat16, enabled=features.is_cuda):
            outputs = module(features).split([len(target) for target in targets])
        errors = [
            (output[:, OUTPUT_CHANNELS[factor]] - target).square().mean((1, 2, 3))
            for factor, output, target in zip(BATCH_SHARES, outputs, targets, strict=True)
        ]
        return (torch.cat(errors) + MSE_FLOOR).log().mean()

    batches = [draw_batch(validation, n) for n in range(VALIDATION_BATCH_COUNT) if validation]
    options = job.describe_run(first_stage and first_stage.arrays)
    return train_module(module, partial(draw_batch, training), compute_loss, batches, options)


def _concatenate_examples(
    scenes: Sequence[dict[int, Array]], device: torch.device
) -> dict[int, Tensor]:
    """Move the examples of all `scenes` to one tensor for each factor, on `device`."""
    return {
        factor: torch.cat([torch.from_numpy(scene.pop(factor)).to(device) for scene in scenes])
        for factor in BATCH_SHARES
        if scenes
    }
