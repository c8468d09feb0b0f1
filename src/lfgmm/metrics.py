"""Quality metrics as the light-field literature computes them: per view, then averaged."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float, as_sliceable, check_shape
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count

BT601_LUMA_WEIGHTS = np.array([65.481, 128.553, 24.966]) / 255


def psnr(result: ArrayLike, truth: ArrayLike, *, luma: bool = False, peak: float = 1.0) -> float:
    """Compute the peak signal-to-noise ratio of each view, and average.

    Parameters
    ----------
    result, truth : array
        Two light fields, or two images (y, x[, channel]). Neither is clipped.
    luma : bool
        Compare only the Y of BT.601, in studio range, as papers on super-resolution do.
    peak : float
        The white level, on the scale of floats; uint8 and uint16 are scaled to [0, 1].

    Returns
    -------
    float
        Decibels; infinite if some view is exact.
    """
    errors = np.array(
        [np.mean((a - b) ** 2) for a, b in _iterate_view_pairs(result, truth, luma, peak)]
    )
    with np.errstate(divide="ignore"):
        return float(np.mean(-10 * np.log10(errors)))


def ssim(
    result: ArrayLike,
    truth: ArrayLike,
    *,
    luma: bool = False,
    peak: float = 1.0,
    window: int | None = None,
) -> float:
    """Compute the structural similarity of each view and channel, and average.

    Parameters
    ----------
    result, truth, luma, peak
        As for `psnr`.
    window : int, optional
        Use square windows of this size, not the usual 11x11 Gaussian one.

    Returns
    -------
    float
        1 for equal images.
    """
    size = 11 if window is None else check_count(window, "window")
    average_locally = (
        partial(ndimage.gaussian_filter, sigma=1.5, radius=5)
        if window is None
        else partial(ndimage.uniform_filter, size=size)
    )
    scores = []
    for a, b in _iterate_view_pairs(result, truth, luma, peak):
        if min(a.shape[:2]) < size:
            raise ParameterError(
                f"views of size {a.shape[:2]} are smaller than the SSIM window of {size}; pass ",
                Parameter("window"),
            )
        valid_box = tuple(slice(size // 2, n - (size - 1) // 2) for n in a.shape[:2])
        mean_a, mean_b, squares, product = (
            average_locally(p, axes=(0, 1))[valid_box] for p in (a, b, a * a + b * b, a * b)
        )
        luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
        structure = (2 * (product - mean_a * mean_b) + 0.03**2) / (
            squares - mean_a**2 - mean_b**2 + 0.03**2
        )
        scores.append(np.mean(luminance * structure))
    return float(np.mean(scores))


def mse(result: ArrayLike, truth: ArrayLike, *, luma: bool = False, border: int = 0) -> float:
    """Compute the mean squared error of light fields, images or disparity maps.

    Parameters
    ----------
    result, truth, luma
        As for `psnr`.
    border : int
        Pixels to exclude on each side. The HCI benchmark uses 15, and reports 100 times this.

    Returns
    -------
    float
    """
    return float(np.mean([np.mean(e**2) for e in _iterate_errors(result, truth, luma, border)]))


def badpix(
    result: ArrayLike, truth: ArrayLike, threshold: float = 0.07, *, border: int = 0
) -> float:
    """Compute the percentage of disparities that differ from `truth` by more than `threshold`.

    Parameters
    ----------
    result, truth : array, (y, x) or (row, column, y, x)
        Pixels whose truth is NaN or infinite are excluded.
    threshold : float
        In pixels per view step.
    border : int
        As for `mse`.

    Returns
    -------
    float
    """
    errors = _iterate_errors(result, truth, False, border)
    return float(100 * np.mean([np.mean(~(abs(e) <= threshold)) for e in errors]))


def _iterate_errors(
    result: ArrayLike, truth: ArrayLike, luma: bool, border: int
) -> Iterator[Array]:
    if border < 0:
        raise ParameterError(Parameter("border"), f" must be at least 0, got {border!r}")
    for a, b in _iterate_view_pairs(result, truth, luma, 1):
        interior = tuple(slice(border, length - border) for length in a.shape[:2])
        is_finite = np.isfinite(b[interior])
        if not is_finite.any():
            raise ParameterError(
                Parameter("border", border),
                f" leaves no pixel with a finite ground truth in views of size {a.shape[:2]}",
            )
        yield a[interior][is_finite] - b[interior][is_finite]


def _iterate_view_pairs(
    result: ArrayLike, truth: ArrayLike, luma: bool, peak: float
) -> Iterator[list[Array]]:
    if not 0 < peak < np.inf:
        raise ParameterError(Parameter("peak"), f" must be a positive number, got {peak!r}")
    pair = as_sliceable(result), as_sliceable(truth)
    shape = tuple(pair[0].shape)
    if shape != tuple(pair[1].shape):
        raise ValueError(f"the shapes differ: result has {shape}, truth has {pair[1].shape}")
    for view_index in np.ndindex(() if len(shape) in (2, 3) else check_shape(shape)[:2]):
        images = [as_float(source[view_index]).astype(np.float64) / peak for source in pair]
        is_rgb = images[0].shape[2:] == (3,)
        yield (
            [image @ BT601_LUMA_WEIGHTS + 16 / 255 for image in images]
            if luma and is_rgb
            else images
        )
