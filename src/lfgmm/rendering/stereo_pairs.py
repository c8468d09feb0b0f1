"""Alignment and matching of stereo pairs (2, y, x, channel), with the left view first."""

import numpy as np
from scipy import ndimage

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.stereo.calibration import Calibration, calibrate_views
from lfgmm.stereo.estimation import match_view
from lfgmm.stereo.rectification import (
    Rectification,
    estimate_rectification,
    rectify_pair,
    transform_pixels,
)
from lfgmm.stereo.views import warp_backward

PAIR_OFFSETS = np.array([[0, 0], [0, 1]])
# Smaller misalignments are modelled by the calibration, so that the input views stay unchanged.
MAX_VERTICAL_OFFSET = 0.5  # pixels
MAX_EXPOSURE_DIFFERENCE = 0.03


def rectify_in_place(pair: Array) -> Rectification:
    """Rectify `pair`, and return the homographies that were applied."""
    rectification = estimate_rectification(pair)
    rectify_pair(pair, rectification)
    return rectification


def calibrate_pair(pair: Array, analysis: SceneAnalysis) -> Calibration:
    """Fit the relative position, translation and exposure of the normalised views."""
    normalized = analysis.normalization.apply(pair)
    return calibrate_views(normalized, PAIR_OFFSETS, analysis.estimate_disparity_range(ViewOrder()))


def align_pair(pair: Array, analysis: SceneAnalysis) -> Calibration:
    """Calibrate `pair`, and remove a small vertical offset and an exposure difference in place."""
    calibration = calibrate_pair(pair, analysis)
    if abs(calibration.translations[1, 0]) > MAX_VERTICAL_OFFSET:
        zero_disparity = np.zeros(pair.shape[1:3], np.float32)
        translations = calibration.translations - calibration.translations.mean(0)
        for view, translation in zip(pair, translations, strict=True):
            view[:] = warp_backward(view, zero_disparity, np.zeros(2), translation)
        calibration = calibration._replace(translations=np.zeros_like(translations))
    if abs(calibration.gains[1] - 1).max() > MAX_EXPOSURE_DIFFERENCE:
        normalization = analysis.normalization
        pair[1] = normalization.invert_in_place(calibration.equalize(normalization.apply(pair))[1])
        calibration = calibration._replace(
            gains=np.ones_like(calibration.gains), biases=np.zeros_like(calibration.biases)
        )
    return calibration


def estimate_pair_disparity(pair: Array, tile_executor: TileExecutor) -> Array:
    """Return the disparity (y, x) at the pixels of the left view. `pair` is rectified in place."""
    rectification = rectify_in_place(pair)
    analysis = SceneAnalysis(pair[None])
    calibration = calibrate_pair(pair, analysis)
    pair = analysis.normalization.apply(pair)
    disparity = match_view(pair, calibration, 0, tile_executor).disparity
    if rectification.left is None:
        return disparity
    coordinates = transform_pixels(rectification.left, disparity.shape)
    return ndimage.map_coordinates(disparity, coordinates, order=0, mode="nearest")
