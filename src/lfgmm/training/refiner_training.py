"""The training of the refiner."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from lfgmm.networks.refiner import Refiner
from lfgmm.networks.refiner_inputs import build_mean_filter
from lfgmm.training.job import TrainingJob
from lfgmm.training.loop import Batch, train_module
from lfgmm.training.preparation import SceneSettings, prepare_examples
from lfgmm.training.refiner_examples import SYMMETRIES, RefinerExamples, create_examples
from lfgmm.training.sampling import (
    sample_bernoulli,
    use_seed,
)

BATCH_SIZE = 8
CROP_SIZE = 32
MSE_FLOOR = 0.003  # in units of the noise variance: an example with less hardly matters
STEPS_PER_SCENE = 20
MAX_SCENE_COUNT = 400  # their examples take 5 GB
OTHER_GRIDS = [(7, 7), (3, 3), (7, 7), (4, 6), (5, 5), (2, 2), (7, 7), (1, 7), (5, 5), (3, 3)]
GRIDS = [grid for other in OTHER_GRIDS for grid in ((5, 5), other)]
VALIDATION_BATCH_COUNT = 8


def fit_refiner(start: Refiner | None, job: TrainingJob) -> Refiner:
    """Train from `start`, or from random weights."""
    scene_count = min(math.ceil(job.options.step_count / STEPS_PER_SCENE), MAX_SCENE_COUNT)
    settings = SceneSettings(job.scene_count or scene_count, GRIDS)
    training, validation = prepare_examples(create_examples, settings, job)
    module = job.create_module(Refiner, start)
    draw_validation_batch = RefinerBatches(validation, replace(job, seed=job.seed + 1))
    batches = [draw_validation_batch(step) for step in range(VALIDATION_BATCH_COUNT) if validation]
    draw_batch = RefinerBatches(training, job)
    compute_loss = partial(compute_refiner_loss, module)
    return Refiner(train_module(module, draw_batch, compute_loss, batches, job.describe_run()))


class RefinerBatches:
    """Maps a step to a batch of blocks with one number of views."""

    def __init__(self, examples: Sequence[RefinerExamples], job: TrainingJob) -> None:
        self._device = job.device
        self._seed = job.seed
        self._batch_size = BATCH_SIZE * job.batch_multiplier
        self._mean_filter = torch.tensor(build_mean_filter(CROP_SIZE), device=job.device)
        self._groups: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for blocks, bases in examples:
            tensors = (torch.from_numpy(part).to(job.device) for part in (blocks, bases))
            self._groups[blocks.shape[3]] += zip(*tensors, strict=True)

    def __call__(self, step: int) -> Batch:
        """Return (blocks, bases, mean filter), randomly cropped, mirrored and negated."""
        rng = np.random.default_rng((self._seed, step))
        groups = list(self._groups.values())
        sizes = np.array([len(group) for group in groups])
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        examples = [group[index] for index in rng.integers(len(group), size=self._batch_size)]
        blocks, bases = (torch.stack(part) for part in zip(*examples, strict=True))
        top, left = rng.integers(np.array(blocks.shape[4:]) - CROP_SIZE + 1)
        blocks = blocks[..., top : top + CROP_SIZE, left : left + CROP_SIZE]
        symmetry = int(rng.integers(len(SYMMETRIES)))
        *is_mirrored, is_transposed = SYMMETRIES[symmetry]
        bases = bases[:, symmetry]
        blocks = blocks.flip([4 + axis for axis in (0, 1) if is_mirrored[axis]]).float()
        with use_seed(self._device, self._seed, step):
            signs = 1 - 2 * sample_bernoulli(0.5, len(blocks), 1, 3, 1, 1, 1)
        blocks = signs * (blocks.mT if is_transposed else blocks)
        return blocks.contiguous(), bases, self._mean_filter


def compute_refiner_loss(
    module: nn.Module, blocks: Tensor, bases: Tensor, mean_filter: Tensor
) -> Tensor:
    """Return the mean over the blocks of the logarithm of their squared error."""
    estimate, residual, error = blocks.unbind(1)
    correction = module(estimate, residual, bases, mean_filter, mean_filter)
    squared_errors = (correction - error).square().mean((2, 3, 4))
    is_used = residual[:, :, 0].abs().amax((2, 3)) > 0  # a grey block has one colour axis
    return ((squared_errors * is_used).sum(1) / is_used.sum(1) + MSE_FLOOR).log().mean()
