"""The depth CNN of the DNB paper, with its pre- and post-processing."""

import os
from typing import Self

import numpy as np
from scipy import linalg

from lfgmm.core.types import Array
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.imaging.resampling import average_blocks
from lfgmm.imaging.smoothing import compute_neighbour_differences, solve_weighted_least_squares
from lfgmm.io.arrays import load_arrays
from lfgmm.io.errors import wrap_read_errors
from lfgmm.networks.network import Network
from lfgmm.networks.superpixels import segment_image

LOG_DEPTH_SCALE = 4.0  # CRF units per unit of log depth; stored networks were trained with it
_DATASET_NAMES = [
    *(f"{name}{index}" for name in ("weights", "biases") for index in range(8)),
    "coupling",
    "softness",
]


class DepthNetwork(Network):
    """The DNB paper's depth estimator, from `train_depth_network` or `fine_tune`.

    `save` writes an HDF5 file whose path can be passed as ``model=``.

    Attributes
    ----------
    arrays : dict
        ``weights0`` to ``weights7`` and their ``biases``; ``coupling``, the CRF's weight for each
        scale of colour similarity; and ``softness``, the scale of the depth probabilities.
    """

    KIND = "depth network"
    ARCHITECTURE = "depth_cnn:DepthCnnModule"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        arrays = load_arrays(path, [cls.KIND], _DATASET_NAMES)[1]
        with wrap_read_errors(path):
            return cls.from_arrays(arrays)

    def estimate_log_depth(self, image: Array, device: str) -> Array:
        """Return the log depth of an RGB image in [0, 1], up to a constant and at 192x256."""
        graph = segment_image(image)
        planes = average_blocks(np.moveaxis(graph.image, 2, 0), 2)
        similarity = graph.create_similarity_matrix(len(graph.centres))
        # The estimate is the mean over the image and its mirror image.
        system = (
            self.to_device(device)
            .run_graph(
                np.stack([planes, planes[..., ::-1]]),
                np.stack([graph.centres, graph.centres * np.array([1, -1], np.float32)]),
                np.stack([similarity, similarity]),
            )
            .mean(0)
        )
        with single_threaded_blas():
            values = linalg.solve(system[:, :-1], system[:, -1], assume_a="pos")
            log_depth = (values / LOG_DEPTH_SCALE).astype(np.float32)[graph.labels]
            # Remove the discontinuities between superpixels, except at edges of the image.
            smoothness_weights = [
                30 / (1 + (difference / 0.01) ** 2) + 0.1
                for difference in compute_neighbour_differences(graph.image)
            ]
            return solve_weighted_least_squares(
                log_depth, log_depth, np.ones_like(log_depth), smoothness_weights, 40
            )
