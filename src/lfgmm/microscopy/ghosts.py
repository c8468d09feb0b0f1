"""Ghosts: with regularly spaced apertures, sources one pitch apart give nearly the same frame.

Only the outermost apertures tell them apart, and there a real point-spread function varies most
across the field. In a frame of low contrast, the likelihood alone keeps both copies, so a prior
makes them compete. It vanishes with the haze, so sparse specimens keep their photometry.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import average_blocks
from lfgmm.microscopy.aperture_operator import Apertures

MATCH_TOLERANCE = 0.1  # of the distance between adjacent apertures
MIN_CORRELATION = 0.35  # the diagonal neighbours in a 3x3 array have 4/9
# The next constants were chosen on one real frame. A larger weight, or a wider filter, also erases
# real fibres.
GHOST_WEIGHT = 0.1
FULL_WEIGHT_HAZE_FRACTION = 0.3
BLOCKS_PER_PITCH = 150
SMOOTHING_SIGMA = 1.5  # blocks


class Ghost(NamedTuple):
    """The `shifts` (z, 2) of a source under which its image keeps a `correlation` with itself."""

    shifts: Array
    correlation: float


def find_ghosts(apertures: Apertures) -> list[Ghost]:
    """List the shifts that map many apertures onto others."""
    kernels = apertures.kernels
    if kernels.shape[3] < 2:
        return []
    light = kernels.sum((0, 1)) + 1e-12
    moments = [np.tensordot(np.arange(len(k)), k, 1) for k in (kernels.sum(1), kernels.sum(0))]
    centroids = apertures.corners + np.stack(moments, 2) / light[..., None]
    centres = (centroids * light[..., None]).sum(0) / light.sum(0)[:, None]
    weights = light.sum(0) / np.linalg.norm(light.sum(0))
    tree = spatial.KDTree(centres)
    tolerance = MATCH_TOLERANCE * np.median(tree.query(centres, [2])[0])
    central_index = tree.query(np.average(centres, 0, weights))[1]
    ghosts = []
    for shift in np.delete(centres - centres[central_index], central_index, 0):
        distances, indices = tree.query(centres + shift)
        is_matched = distances < tolerance
        correlation = float(np.sum(weights * weights[indices] * is_matched))
        if correlation > MIN_CORRELATION:
            pair_weights = (light * light[:, indices] * is_matched)[..., None]
            offsets = centroids[:, indices] - centroids
            ghosts.append(Ghost((offsets * pair_weights).sum(1) / pair_weights.sum(1), correlation))
    return ghosts


def compute_ghost_penalty(volume: Array, ghosts: list[Ghost], haze_fraction: float) -> Array:
    """Return a penalty's gradient (y, x), positive where a ghost's position is the brighter one.

    It compares maximum projections, since a ghost would otherwise move to another depth.
    """
    pitch = min(float(np.hypot(*ghost.shifts.mean(0))) for ghost in ghosts)
    block_size = max(1, min(round(pitch / BLOCKS_PER_PITCH), *volume.shape[1:]))
    blocks = np.ascontiguousarray(average_blocks(volume, block_size))

    def compute_energy(projection: Array) -> Array:
        return ndimage.gaussian_filter(np.square(projection, dtype=float), SMOOTHING_SIGMA)

    rival = np.zeros_like(blocks[0])
    for ghost in ghosts:
        for image, shift in zip(
            blocks, np.rint(ghost.shifts / block_size).astype(int), strict=True
        ):
            target, source = (
                tuple(slice(max(s, 0), min(s, 0) or None) for s in sign * shift) for sign in (1, -1)
            )
            np.maximum(rival[target], image[source], out=rival[target])
    energy, rival_energy = compute_energy(blocks.max(0)), compute_energy(rival)
    weight = GHOST_WEIGHT * min(1, haze_fraction / FULL_WEIGHT_HAZE_FRACTION)
    penalty = weight * np.maximum(rival_energy - energy, 0) / (rival_energy + energy)
    penalty = penalty.astype(np.float32).repeat(block_size, 0).repeat(block_size, 1)
    penalty = ndimage.uniform_filter(penalty, block_size)  # linear interpolation
    return np.pad(penalty, [(0, length % block_size) for length in volume.shape[1:]], "edge")
