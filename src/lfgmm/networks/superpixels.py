"""The input of the depth CNN: a small image, and a graph of its superpixels."""

from typing import NamedTuple

import numpy as np
from skimage.segmentation import slic

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import resize_image

# Stored networks were trained with these values.
IMAGE_SIZE = (192, 256)
SUPERPIXEL_COUNT = 220  # approximately
MAX_SUPERPIXEL_COUNT = 256
COLOUR_SCALES = (0.03, 0.1, 0.3)  # RGB distances at which the similarity falls to 1 / e


class SuperpixelGraph(NamedTuple):
    """An RGB `image` of `IMAGE_SIZE`, and its superpixels.

    `labels` (y, x) are their indices, `centres` (superpixel, 2) are in [-1, 1], `edges` (2, edge)
    are the adjacent pairs, and `edge_similarity` (edge, scale) is in [0, 1].
    """

    image: Array
    labels: Array
    centres: Array
    edges: Array
    edge_similarity: Array

    def compute_means(self, values: Array) -> Array:
        """Average a map (y, x) over each superpixel."""
        return _compute_means(self.labels, values)

    def create_similarity_matrix(self, size: int) -> Array:
        """Return the symmetric matrix (size, size, scale), which is 0 for non-adjacent pairs."""
        matrix = np.zeros((size, size, len(COLOUR_SCALES)), np.float32)
        matrix[*self.edges] = matrix[*self.edges[::-1]] = self.edge_similarity
        return matrix


def segment_image(image: Array) -> SuperpixelGraph:
    """Resize an RGB image in [0, 1] to `IMAGE_SIZE`, and segment it with SLIC."""
    image = resize_image(image, IMAGE_SIZE)
    image = (image / (float(image.max()) or 1)).clip(0, 1)
    labels = slic(image, SUPERPIXEL_COUNT, compactness=15, max_num_iter=5, start_label=0)
    labels = np.minimum(labels, MAX_SUPERPIXEL_COUNT - 1)
    coordinates = (2 * np.indices(IMAGE_SIZE) + 1) / np.reshape(IMAGE_SIZE, (2, 1, 1)) - 1
    centres = np.stack([_compute_means(labels, axis) for axis in coordinates], 1)
    pairs = np.hstack([[axis[1:].ravel(), axis[:-1].ravel()] for axis in (labels, labels.T)])
    edges = np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], 0), axis=1)
    colours = np.stack([_compute_means(labels, plane) for plane in np.moveaxis(image, 2, 0)], 1)
    distances = np.linalg.norm(colours[edges[0]] - colours[edges[1]], axis=1)
    similarity = np.exp(-distances[:, None] / COLOUR_SCALES).astype(np.float32)
    return SuperpixelGraph(image, labels, centres, edges, similarity)


def _compute_means(labels: Array, values: Array) -> Array:
    sums = np.bincount(labels.ravel(), values.ravel())
    return (sums / np.bincount(labels.ravel())).astype(np.float32)
