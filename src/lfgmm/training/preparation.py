"""The preparation of training examples from rendered scenes or from a user's light fields."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import joblib

from lfgmm.core.types import Array
from lfgmm.execution.progress import create_progress_bar
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.training.job import TrainingJob
from lfgmm.training.renderer import render_scenes
from lfgmm.training.sampling import use_seed
from lfgmm.training.textures import create_texture_bank

MAX_REPEAT_COUNT = 8  # of one piece of a user's light field, each with other noise
MIN_PARALLEL_COUNT = 32  # scenes that repay the start of worker processes
MAX_VALIDATION_SCENE_COUNT = 12
SCENE_SIZE = 144
TEXTURE_COUNT_RANGE = (8, 4000)  # the largest bank takes 2 GB


class SceneSettings(NamedTuple):
    """The number of training scenes, and the grids and the disparity scale of rendered ones."""

    scene_count: int
    grids: Sequence[tuple[int, int]]
    disparity_scale: float = 1.0


def prepare_examples[Examples](
    create_examples: Callable[[Array, Sequence[int]], Examples],
    settings: SceneSettings,
    job: TrainingJob,
) -> tuple[list[Examples], list[Examples]]:
    """Return ``create_examples(lf, seed)`` of the light fields for training and for validation."""
    light_fields: Iterable[Array]
    if job.training_pieces:
        repeat_count = math.ceil(settings.scene_count / len(job.training_pieces))
        repeated_pieces = min(repeat_count, MAX_REPEAT_COUNT) * job.training_pieces
        light_fields = job.validation_pieces + repeated_pieces
        validation_count = len(job.validation_pieces)
        count = len(light_fields)
    else:
        validation_count = min(math.ceil(settings.scene_count / 8), MAX_VALIDATION_SCENE_COUNT)
        count = settings.scene_count + validation_count
        light_fields = _render_light_fields(count, settings, job)
    worker_count = -1 if count >= MIN_PARALLEL_COUNT else 1
    parallel = joblib.Parallel(worker_count, return_as="generator", max_nbytes=None)
    create_task = joblib.delayed(create_examples)
    with single_threaded_blas():
        results = parallel(create_task(lf, (job.seed, n)) for n, lf in enumerate(light_fields))
        groups = list(
            create_progress_bar(count, "preparing examples", job.options.progress, results)
        )
    return groups[validation_count:], groups[:validation_count]


def _render_light_fields(count: int, settings: SceneSettings, job: TrainingJob) -> Iterator[Array]:
    texture_count = min(max(2 * count, TEXTURE_COUNT_RANGE[0]), TEXTURE_COUNT_RANGE[1])
    bank = create_texture_bank(
        texture_count, job.photographs, job.seed, job.device, job.options.progress
    )
    for index in range(count):
        grid = settings.grids[index % len(settings.grids)]
        # Parallax cannot tell near from far, so some light fields arrive turned by half.
        with use_seed(job.device, job.seed, index):
            scenes = render_scenes(
                bank, 1, grid, SCENE_SIZE, settings.disparity_scale, half_turn_probability=0.2
            )
        yield scenes.views[0].movedim(2, 4).contiguous().cpu().numpy()
