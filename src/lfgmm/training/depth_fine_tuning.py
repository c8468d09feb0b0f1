"""The DNB paper's training step 3: the depth CNN, through the renderer, on light fields.

For visible patches the renderer is linear in the codes, so a mixture of shifted codes decodes to
the same mixture of shifted images. The loss uses the latter, and the dictionaries drop out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lfgmm.core.types import Array
from lfgmm.dnb.probability import LEVEL_SPACING
from lfgmm.networks.depth_network import LOG_DEPTH_SCALE, DepthNetwork
from lfgmm.networks.superpixels import SuperpixelGraph
from lfgmm.training.depth_cnn_trainer import DepthCnnTrainer, collate_graphs
from lfgmm.training.loop import TrainingOptions, train_module
from lfgmm.training.sampling import use_seed

LEARNING_RATE = 2e-3  # a tenth of pretraining's
LEVEL_RADIUS = 8  # levels on each side of the estimate


class LightFieldExample(NamedTuple):
    """A reference view's graph and disparity, and other views (view, y, x, 3) with their offsets.

    All have the size of the graph, and `view_offsets` (view, 2) are scaled to it.
    """

    graph: SuperpixelGraph
    disparity: Array
    views: Array
    view_offsets: Array


def fine_tune_network(
    start: DepthNetwork,
    examples: Sequence[LightFieldExample],
    step_count: int,
    seed: int,
    progress: bool | None,
) -> DepthNetwork:
    """Minimize the error of the views that are rendered from the estimated depth."""

    def draw_batch(_: int) -> tuple[Tensor, ...]:
        example_index = torch.randint(len(examples), ())
        return example_index, torch.randint(len(examples[int(example_index)].views), ())

    def compute_loss(example_index: Tensor, view_index: Tensor) -> Tensor:
        return _compute_view_error(trainer, examples[int(example_index)], int(view_index))

    with use_seed(torch.device("cpu"), seed):
        trainer = DepthCnnTrainer(start)
        options = TrainingOptions(step_count, LEARNING_RATE, progress=progress)
        train_module(trainer, draw_batch, compute_loss, [], options)
    return trainer.export_network()


def _compute_view_error(
    trainer: DepthCnnTrainer, example: LightFieldExample, view_index: int
) -> Tensor:
    batch = collate_graphs([example.graph])
    log_depths = trainer(batch._replace(images=functional.avg_pool2d(batch.images, 2)))[0][0]
    inverse_depth = (-log_depths[torch.tensor(example.graph.labels)] / LOG_DEPTH_SCALE).exp()
    # One image determines neither the baseline nor the plane of focus: use the light field's.
    measured = torch.tensor(example.disparity)
    standardized = (inverse_depth - inverse_depth.mean()) / (inverse_depth.std() + 1e-6)
    spacing = LEVEL_SPACING / float(abs(example.view_offsets).max())
    estimate = (standardized * measured.std() + measured.mean()) / spacing
    levels = (
        estimate.detach().round() + torch.arange(-LEVEL_RADIUS, LEVEL_RADIUS + 1)[:, None, None]
    )
    distances = (levels - estimate) / trainer.temperature
    log_slopes = functional.logsigmoid(distances) + functional.logsigmoid(-distances)
    shape = list(batch.images.shape)
    grid = functional.affine_grid(torch.eye(2, 3)[None], shape, False)
    shift = torch.tensor(example.view_offsets[view_index, ::-1] * spacing * 2 / shape[:1:-1])
    shifted = functional.grid_sample(
        batch.images.expand(len(levels), -1, -1, -1),
        grid + levels[..., None] * shift.float(),
        "bilinear",
        "border",
        False,
    )
    view = (log_slopes.softmax(0)[:, None] * shifted).sum(0).permute(1, 2, 0)
    return (view - torch.tensor(example.views[view_index])).abs().mean()
