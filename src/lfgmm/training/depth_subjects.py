"""The subjects of photographs, cut out as textured objects for rendered depth scenes.

Indoor depth data shows almost no faces, so without these a decoder places a head by its height in
the frame. A mask needs no precision, because the rendered depth is exact for any mask.
"""

import cv2
import numpy as np
from scipy import linalg, ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import resize_image

# These values were set by inspecting the masks.
SIZE = 320  # pixels along the longer side
MIN_SIMILARITY = 0.15  # of two tokens that are connected
FEATURE_WIDTH = 384  # channels of the backbone's last layer
GRABCUT_ITERATION_COUNT = 2


def cut_out_subject(image: Array, features: Array) -> Array:
    """Return RGBA (y, x, 4) of the main subject, given the image's backbone `features`."""
    scale = SIZE / max(image.shape[:2])
    image = resize_image(image, tuple(round(n * scale) for n in image.shape[:2])).clip(0, 1)
    probability = resize_image(_partition_tokens(features).astype(np.float32), image.shape)
    is_subject = probability > 0.5
    margin = 1.5 * SIZE / max(features.shape[:2])
    labels = np.where(is_subject, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[ndimage.distance_transform_edt(is_subject) > margin] = cv2.GC_FGD
    labels[ndimage.distance_transform_edt(~is_subject) > margin] = cv2.GC_BGD
    cv2.setRNGSeed(0)
    pixels = np.ascontiguousarray(np.rint(255 * image), np.uint8)
    colour_models = np.zeros((2, 1, 65))  # OpenCV's workspace
    cv2.grabCut(
        pixels,
        labels,
        (0, 0, 0, 0),
        colour_models[0],
        colour_models[1],
        GRABCUT_ITERATION_COUNT,
        cv2.GC_INIT_WITH_MASK,
    )
    components, _ = ndimage.label(np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)))
    largest = components == 1 + np.bincount(components.ravel())[1:].argmax()
    mask = ndimage.binary_fill_holes(largest)
    return np.dstack([image, mask])[ndimage.find_objects(mask.astype(int))[0]].astype(np.float32)


def _partition_tokens(features: Array) -> Array:
    """Return the side of the tokens' normalized cut that the top corners are not on."""
    tokens = features[..., -FEATURE_WIDTH:].reshape(-1, FEATURE_WIDTH).astype(float)
    tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
    tokens -= tokens.mean(0)
    tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
    affinity = (tokens @ tokens.T > MIN_SIMILARITY) + 1e-3
    degrees = np.diag(affinity.sum(1))
    vector = linalg.eigh(degrees - affinity, degrees, subset_by_index=(1, 1))[1]
    is_positive = (vector > vector.mean()).reshape(features.shape[:2])
    return is_positive ^ (is_positive[:2, [0, 1, -2, -1]].mean() > 0.5)
