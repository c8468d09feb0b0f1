"""The training of the blender, on rendered scenes and their estimated disparity."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.progress import create_progress_bar
from lfgmm.networks.blender import SLOT_COUNT, Blender, compute_inputs
from lfgmm.stereo.calibration import calibrate_views
from lfgmm.synthesis.renderer import ViewRenderer, match_sources
from lfgmm.training.job import TrainingJob
from lfgmm.training.loop import Batch, train_module
from lfgmm.training.renderer import render_scenes
from lfgmm.training.sampling import sample_log_uniform, sample_uniform, use_seed
from lfgmm.training.textures import create_texture_bank

SCENE_SIZE = 96
CROP_SIZE = 48
BATCH_SIZE = 12
GRID_SIZES = (4, 3, 4, 5, 4, 3, 4, 7)
DISPARITY_SCALE = 7  # across the grid: scenes span from 1 to 35 pixels of parallax
TARGET_COUNT = 2  # for each layout of sources
DEFECT_PROBABILITY = 0.15  # of spots that only one source shows, such as dust or glints
MSE_FLOOR = 0.003**2  # an example with less error hardly matters
VALIDATION_BATCH_COUNT = 16


class Example(NamedTuple):
    """The blender's inputs, and its grey candidates (8, y, x) and target (1, y, x)."""

    features: Array  # uint8
    candidates: Array
    target: Array
    geometry: Array


def fit_blender(start: Blender | None, job: TrainingJob) -> Blender:
    """Train on `job.scene_count` rendered scenes, of which the first 4% validate."""
    examples = list(_create_examples(job))
    validation_count = math.ceil(len(examples) / 25)
    module = job.create_module(Blender, start).to(memory_format=torch.channels_last)

    def draw_batch(examples: Sequence[Example], step: int) -> Batch:
        rng = np.random.default_rng((job.seed, step))
        indices = rng.integers(len(examples), size=BATCH_SIZE * job.batch_multiplier)
        parts = zip(*(_crop_example(examples[index], rng) for index in indices), strict=True)
        return tuple(torch.from_numpy(np.stack(part)).to(job.device) for part in parts)

    def compute_loss(codes: Tensor, candidates: Tensor, target: Tensor, geometry: Tensor) -> Tensor:
        features = codes.contiguous(memory_format=torch.channels_last) / 255
        outputs = module(features, geometry)
        view = apply_outputs(candidates.float(), codes[:, :12] / 255, geometry, outputs)
        return ((view - target).square().mean((1, 2, 3)) + MSE_FLOOR).log().mean()

    batches = [draw_batch(examples[:validation_count], n) for n in range(VALIDATION_BATCH_COUNT)]
    draw = partial(draw_batch, examples[validation_count:])
    return Blender(train_module(module, draw, compute_loss, batches, job.describe_run(start)))


def apply_outputs(
    candidates: Tensor, features: Tensor, geometry: Tensor, outputs: Tensor
) -> Tensor:
    """Return the view (batch, 1, y, x) from one channel of `candidates` (batch, 8, y, x).

    Each logit is reduced by a predicted multiple of its candidate's deviation and occlusion, which
    gives the weights full resolution. ``(1 + x / 8) ** 16`` replaces ``exp(2 x)``, as it
    vectorises. The weighted mean is then filtered with four predicted neighbour weights.
    """
    logits, taps, penalties = functional.pixel_shuffle(outputs.contiguous(), 2).split([8, 4, 2], 1)
    deviations, occlusions = features[:, :12].split([8, 4], 1)
    logits = logits - ((1 + penalties[:, :1]) * occlusions).repeat(1, 2, 1, 1)
    logits = logits - 2 * (1 + penalties[:, 1:]) * deviations
    weights = (1 + logits / 8).clamp(min=0.125).square().square().square().square()
    weights = weights * geometry[:, :SLOT_COUNT].repeat(1, 2)[..., None, None]
    mean = (weights * candidates).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    padded = functional.pad(mean, (1, 1, 1, 1), "replicate")
    boxes = (np.s_[:-2, 1:-1], np.s_[2:, 1:-1], np.s_[1:-1, :-2], np.s_[1:-1, 2:])
    differences = torch.cat([padded[..., *box] for box in boxes], 1) - mean
    return mean + geometry[:, -1, None, None, None] / 4 * (taps * differences).sum(1, keepdim=True)


def _crop_example(example: Example, rng: np.random.Generator) -> tuple[Array, ...]:
    """Crop and mirror; no feature has a sign that depends on a direction."""
    rows, columns = (
        slice(start, start + CROP_SIZE)
        for start in rng.integers(SCENE_SIZE - CROP_SIZE + 1, size=2)
    )
    row_step, column_step = rng.choice([-1, 1], 2)
    crops = [part[:, rows, columns][:, ::row_step, ::column_step] for part in example[:3]]
    return *crops, example.geometry


def _create_examples(job: TrainingJob) -> Iterator[Example]:
    """Yield examples from the corners of each scene, and from a pair or from random views."""
    scene_count = job.scene_count or math.ceil(job.options.step_count / 20)
    progress = job.options.progress
    bank = create_texture_bank(
        math.ceil(scene_count / 4), job.photographs, job.seed, job.device, progress
    )
    with use_seed(job.device, job.seed):
        bank = _add_occluders(bank)
    for index in create_progress_bar(scene_count, "examples", progress, range(scene_count)):
        rng = np.random.default_rng((job.seed, index))
        last = GRID_SIZES[index % len(GRID_SIZES)] - 1
        with use_seed(job.device, job.seed, index):
            scene = render_scenes(bank, 1, (last + 1, last + 1), SCENE_SIZE, DISPARITY_SCALE / last)
        views = (scene.views[0].movedim(2, 4) * 255).round().contiguous().cpu().numpy() / 255
        low, high = (float(value) for value in scene.disparity.aminmax())
        disparity_range = low - 1 / last, high + 1 / last
        positions = np.argwhere(np.ones(views.shape[:2]))
        row = rng.integers(last + 1)
        layouts = [
            last * np.argwhere(np.ones((2, 2))),
            rng.permutation(positions)[: rng.integers(2, 6)]
            if index % 3 == 0
            else np.array([[row, 0], [row, last]]),
        ]
        for sources in layouts:
            targets = positions[(positions[:, None] != sources).any(2).all(1)]
            targets = rng.permutation(targets)[:TARGET_COUNT]
            images = views[*sources.T]
            if len(sources) > 2 and rng.random() < DEFECT_PROBABILITY:
                for top, left, size in rng.integers(1, [SCENE_SIZE, SCENE_SIZE, 14], (4, 3)):
                    box = np.s_[top : top + size, left : left + size]
                    images[rng.integers(len(images)), *box] += rng.normal(0, 0.3)
            yield from _warp_scene(images, sources, views, targets, disparity_range)


def _warp_scene(
    images: Array,
    sources: Array,
    views: Array,
    targets: Array,
    disparity_range: tuple[float, float],
) -> Iterator[Example]:
    """Calibrate, match and warp the `images` at `sources` (view, 2) to ``views[*targets.T]``."""
    calibration = calibrate_views(images, sources, disparity_range)
    maps = match_sources(images, sources, calibration, TileExecutor(1, None, False), targets)
    renderer = ViewRenderer.create(images, sources, calibration, maps)
    for position in targets:
        ((_, candidates),) = renderer.warp_tiles(position)
        features, geometry = compute_inputs(candidates, renderer.span)
        grey = candidates.colours.mean(2)[:, np.arange(SLOT_COUNT) % len(candidates.weights)]
        # The target's own exposure cannot be predicted, so it is given that of the candidates.
        target = views[*position].mean(2)
        level = grey[0].mean()
        target *= (level + 1e-3) / (target.mean() + 1e-3)
        yield Example(
            np.rint(255 * features).astype(np.uint8),
            ((grey.reshape(-1, *target.shape) - level) / renderer.span).astype(np.float16),
            (target[None] - level) / renderer.span,
            geometry,
        )


def _add_occluders(bank: Tensor) -> Tensor:
    """Append mosaics of half-size textures, and add straight bars to a third of the silhouettes.

    The blender matters at occlusions, which the bank's silhouettes have few of in a small scene.
    """
    quarters = functional.avg_pool2d(bank.float(), 2)[torch.randint(len(bank), (2, 2, len(bank)))]
    bank = torch.cat([bank, quarters.permute(2, 3, 0, 4, 1, 5).reshape(bank.shape).to(bank)])
    size = bank.shape[-1]
    x = torch.arange(size) - size / 2
    shape = (10, 1, 1)
    for alpha in bank[::3, 3]:
        upright = torch.randint(2, shape) / 2 + 0.02 * torch.randn(shape)
        angle = math.pi * torch.where(torch.rand(shape) < 0.5, upright, torch.rand(shape))
        distance = (
            x[:, None] * angle.cos() + x * angle.sin() - size * sample_uniform(-0.5, 0.5, *shape)
        )
        bars = (sample_log_uniform(0.8, 8, *shape) - distance.abs()).clamp(0, 1).amax(0)
        alpha.copy_(torch.maximum(alpha, bars))
    return bank
