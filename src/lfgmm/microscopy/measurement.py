"""The photometric model of a decoded frame: ``lf = gain[view] * H x + background``.

The gains absorb whatever scales a whole view: the objective's apodization, a pupil that is smaller
than its specification, and the division by a flat field.
"""

from itertools import product

import numpy as np

from lfgmm.core.types import Array

INNER_VIEW_LEVEL = 0.6  # of the pupil image's maximum; brighter views set the scale of the gains
BACKGROUND_QUANTILE = 0.05  # of the mean inner view: the upper bound of the background
OUTLIER_QUANTILE = 0.999  # only pixels above this quantile are tested for being outliers
OUTLIER_RATIO = 4  # diffraction keeps a real pixel well below this multiple of its neighbours
GAIN_PRIOR_SIGMAS = 5  # a view's sum must exceed its noise by this factor to move its gain halfway
MIN_GAIN = 0.02
PEDESTAL_SIGMAS = 2  # added before clipping at zero, so that the clipping barely biases the noise
MIN_PEDESTAL = 1e-5  # of the maximum: a hundred times the rounding error of a float32 FFT


class Measurement:
    """A light field without its background and hot pixels, scaled to a maximum of 1.

    Parameters
    ----------
    lf : array, (row, column, y, x)
        The decoded frame, as float32.
    pupil_image : array, (row, column)
        The fraction of a source's light that the model puts in each view.
    weights : array, optional
        Pixels with a weight of zero are ignored, as are constant views.
    background : float, optional
        The value of a pixel that no light from the specimen reaches; estimated by default.
    """

    def __init__(
        self, lf: Array, pupil_image: Array, weights: Array | None, background: float | None
    ) -> None:
        is_varying = np.ptp(lf, axis=(2, 3), keepdims=True) > 0
        if not is_varying.any():  # a uniform specimen: only the darkest views can be masked ones
            is_varying = lf[:, :, :1, :1] > lf.min()
        self.valid_mask = np.broadcast_to(is_varying, lf.shape)
        if weights is not None:
            self.valid_mask = self.valid_mask & (weights > 0)
        self._pupil_image = pupil_image
        self._inner_views = pupil_image >= INNER_VIEW_LEVEL * pupil_image.max()
        self._inner_views &= self.valid_mask.any((2, 3))
        self.is_empty = not self._inner_views.any()
        if self.is_empty:
            return
        if background is None:
            background = estimate_background(lf, self._inner_views)
        self.signal = (lf - np.float32(background)) * self.valid_mask
        suppress_outliers(self.signal)
        self.scale = float(self.signal.max())
        self.is_empty = self.scale <= 0
        if self.is_empty:
            return
        self.signal /= self.scale
        # Only noise falls below the background, and half of it does.
        negative_part = np.minimum(self.signal[self._inner_views], 0)
        sigma = np.sqrt(2 * np.mean(np.square(negative_part), dtype=float))
        self.pedestal = float(max(PEDESTAL_SIGMAS * sigma, MIN_PEDESTAL))
        self._view_sums = np.maximum(self.signal.sum((2, 3), dtype=float), 0)
        self._gain_prior = GAIN_PRIOR_SIGMAS * sigma * np.sqrt(lf[0, 0].size) + MIN_PEDESTAL

    def lacks_pupil_edge(self) -> bool:
        """Return whether the corner views are bright although the model predicts them dark."""
        corners = np.ix_((0, -1), (0, -1))
        predicted = self._pupil_image[corners].mean() / self._pupil_image[self._inner_views].mean()
        inner_sum = self._view_sums[self._inner_views].mean()
        return (
            predicted < 0.3 and self._view_sums[corners].min() > 0.7 * inner_sum + self._gain_prior
        )

    def estimate_gains(self, prediction: Array) -> Array:
        """Return the gains (row, column, 1, 1) that fit `prediction`, relative to inner views."""
        predicted_sums = np.sum(prediction * self.valid_mask, (2, 3), dtype=float)
        inner = self._inner_views
        predicted_sums *= self._view_sums[inner].sum() / max(predicted_sums[inner].sum(), 1e-30)
        gains = (self._view_sums + self._gain_prior) / (predicted_sums + self._gain_prior)
        return np.maximum(gains, MIN_GAIN).astype(np.float32)[:, :, None, None]


def estimate_background(lf: Array, inner_views: Array) -> float:
    """Estimate the constant offset from the darkest view, which lies outside the pupil."""
    views = lf.reshape(-1, lf[0, 0].size)
    darkest_view = views[views.mean(1).argmin()]
    # Clipping at a quantile removes sparse signal and, unlike a median, resolves low counts.
    level = np.minimum(darkest_view, np.quantile(darkest_view, 0.9)).mean(dtype=float)
    upper_bound = np.quantile(lf[inner_views].mean(0, dtype=float), BACKGROUND_QUANTILE)
    return float(min(level, upper_bound))


def suppress_outliers(signal: Array) -> None:
    """Replace, in place, each bright pixel that no adjacent view confirms within one lenslet."""
    threshold = max(float(np.quantile(signal, OUTLIER_QUANTILE)), 0)
    indices = np.array(np.nonzero(signal > OUTLIER_RATIO * threshold))
    offsets = np.array([offset for offset in product((-1, 0, 1), repeat=4) if any(offset[:2])])
    neighbours = indices[:, None] + offsets.T[:, :, None]
    limits = np.reshape(signal.shape, (4, 1, 1))
    is_inside = ((neighbours >= 0) & (neighbours < limits)).all(0)
    values = signal[tuple(neighbours % limits)] * is_inside
    # Resampling spreads a hot pixel over 2x2 views, so the three brightest neighbours are skipped.
    reference = np.sort(values.reshape(8, 9, -1).max(1), axis=0)[-4]
    is_outlier = signal[tuple(indices)] > OUTLIER_RATIO * np.maximum(reference, threshold)
    signal[tuple(indices[:, is_outlier])] = reference[is_outlier]
