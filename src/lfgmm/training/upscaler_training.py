"""The training of the upscaler's two stages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from lfgmm.core.types import Array
from lfgmm.networks.upscaler import FUSION_PREFIX, FusionNetwork, Upscaler
from lfgmm.networks.upscaler_features import OUTPUT_SCALE
from lfgmm.training.job import TrainingJob
from lfgmm.training.loop import Batch, train_module
from lfgmm.training.preparation import SceneSettings, prepare_examples
from lfgmm.training.upscaler_examples import (
    FUSION_SYMMETRIES,
    INITIAL_SYMMETRIES,
    Example,
    augment_example,
    create_examples,
)

BATCH_SIZE = 12
STEPS_PER_SCENE = 12.5  # each example is then drawn about 10 times, differently mirrored
MAX_SCENE_COUNT = 1200  # their examples take 4 GB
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
    scene_count = min(math.ceil(job.options.step_count / STEPS_PER_SCENE), MAX_SCENE_COUNT)
    settings = SceneSettings(scene_count, GRIDS, DISPARITY_SCALE)
    groups = prepare_examples(partial(create_examples, first_stage), settings, job)
    training, validation = (list(chain.from_iterable(part)) for part in groups)
    if first_stage is None:
        module = job.create_module(Upscaler, None)
        symmetries = INITIAL_SYMMETRIES
    else:
        module = job.create_module(FusionNetwork, first_stage.fusion)
        symmetries = FUSION_SYMMETRIES

    def draw_batch(examples: Sequence[Example], step: int) -> Batch:
        rng = np.random.default_rng((job.seed, step))
        indices = rng.integers(len(examples), size=BATCH_SIZE)
        parts = zip(*(augment_example(symmetries, examples[n], rng) for n in indices), strict=True)
        return tuple(torch.from_numpy(np.stack(part)).to(job.device) for part in parts)

    def compute_loss(features: Tensor, targets: Tensor) -> Tensor:
        is_used = targets.isfinite()
        outputs = module(features.contiguous(memory_format=torch.channels_last))
        squared_errors = ((outputs - targets.nan_to_num()) * is_used).square().sum((1, 2, 3))
        return (squared_errors / is_used.sum((1, 2, 3)) + MSE_FLOOR).log().mean()

    batches = [draw_batch(validation, n) for n in range(VALIDATION_BATCH_COUNT) if validation]
    return train_module(module, partial(draw_batch, training), compute_loss, batches, job.options)
