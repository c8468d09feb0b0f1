"""Clustering of similar patches, which gives the components of the adaptive mixture."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.patches.sheared import PatchLayout
from lfgmm.priors.shrinkage import compute_principal_axes

# These constants were tuned on the eight benchmark scenes.
FEATURE_COUNT = 20
ANGULAR_AXIS_COUNTS = (5, 1, 1)  # that describe a patch in each of the first colour axes
BRIGHTNESS_WEIGHT = 0.2  # of a patch's mean, so that texture dominates
DISPARITY_WEIGHT = 5.0  # noise deviations per pixel of disparity
BATCH_SIZE = 1024  # patches that the axes are fitted to, and that are projected at a time


def cluster_patches(planes: Array, layout: PatchLayout, capacity: int) -> list[Array]:
    """Divide the patches of planes (channel, view, y, x) into clusters of at most `capacity`."""
    features = [_compute_features(planes, layout), DISPARITY_WEIGHT * layout.disparities]
    points = np.column_stack(features).astype(np.float32)
    clusters = []
    pending = [np.arange(len(layout))]
    while pending:
        indices = pending.pop()
        if len(indices) <= capacity:
            clusters.append(np.sort(indices))  # in memory order
        else:
            pending += _bisect_cluster(points[indices], indices)
    return clusters


def _compute_features(planes: Array, layout: PatchLayout) -> Array:
    """Reduce each patch to its leading principal components."""
    sample = layout[:: len(layout) // BATCH_SIZE + 1]
    angular_axes = []
    for channel, count in zip(planes, ANGULAR_AXIS_COUNTS, strict=False):
        views = sample.gather(channel).reshape(len(channel), -1)
        angular_axes.append(compute_principal_axes(views.T)[1][:, -count:].T)

    def project_patches(batch: PatchLayout) -> Array:
        columns = []
        for channel, axes in zip(planes, angular_axes, strict=False):
            components = axes @ batch.gather(channel).reshape(len(channel), -1)
            components = components.reshape(len(axes), len(batch), -1)
            components[-1] -= (1 - BRIGHTNESS_WEIGHT) * components[-1].mean(1, keepdims=True)
            columns += list(components)
        return np.hstack(columns)

    points = project_patches(sample)
    axes = compute_principal_axes(points - points.mean(0))[1][:, -FEATURE_COUNT:]
    # A quarter of a batch stays in the cache between gathering and projection.
    size = BATCH_SIZE // 4
    batches = (layout[start : start + size] for start in range(0, len(layout), size))
    return np.vstack([project_patches(batch) @ axes for batch in batches])


def _bisect_cluster(points: Array, indices: Array) -> list[Array]:
    """Split along the principal axis at the mean, or into halves if all `points` are equal.

    The parts can be very unequal, so that rare patches, such as those of a few beads on black, get
    their own clusters. Among blank patches, their variance would fall below that of the noise.
    """
    sample = points[:: len(points) // 512 + 1]
    centre = sample.mean(0)
    scatter = ((sample - centre).T @ (sample - centre)).astype(np.float64)
    powered = np.linalg.matrix_power(scatter / (scatter.trace() + 1e-30), 4)
    axis = powered[scatter.diagonal().argmax()]
    coordinates = (points - centre) @ axis.astype(np.float32)
    count = np.count_nonzero(coordinates < 0) % len(points) or len(points) // 2
    order = np.argpartition(coordinates, count)
    return [indices[order[:count]], indices[order[count:]]]
