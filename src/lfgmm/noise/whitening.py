"""The transform that makes noise white with variance 1, and its unbiased inverse."""

import numpy as np
from scipy import fft, special

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.noise.counts import MAX_POISSON_RATE, PHOTON_COUNTS, compute_poisson_probabilities
from lfgmm.noise.model import Noise, compute_psd_basis

QUANTILE_COUNT = 48  # of the noise, over which expectations are taken
# As 3/8 in Anscombe's transform, in photons. Less keeps the variance nearer to 1 below one photon.
ANSCOMBE_OFFSET = 0.06
INDEX_SIZE = 1024  # cells of the uniform index into a table's knots


def whiten(views: Array, noise: Noise, window: tuple[slice, ...]) -> Array:
    """Transform views (view, y, x, channel) from a window of the grid, so that noise is white."""
    return decorrelate(stabilize(views, noise, window), noise)


def stabilize(views: Array, noise: Noise, window: tuple[slice, ...]) -> Array:
    """Give the noise variance 1 in every view and at every brightness, pixel by pixel."""
    factors = noise.view_factors[window].reshape(-1, 1)
    stabilized = np.empty(views.shape, np.float32)
    for channel in range(views.shape[-1]):
        knots, integral = _integrate_curve(noise, channel)
        all_knots = np.tile(knots, (len(factors), 1))
        interpolate_tables(views, channel, all_knots, integral / factors, stabilized)
    return stabilized


def decorrelate(stabilized: Array, noise: Noise) -> Array:
    """Remove the noise's correlation between channels and between pixels."""
    return _apply_correlation_power(stabilized, noise, -0.5)


def correlate(whitened: Array, noise: Noise) -> Array:
    """Invert `decorrelate`."""
    return _apply_correlation_power(whitened, noise, 0.5)


def destabilize(stabilized: Array, noise: Noise, window: tuple[slice, ...]) -> Array:
    """Convert an estimate of the expectation of `stabilize`'s result to one of the true brightness.

    Clipping and the stabilising curve both bias that expectation. So this inverts the expectation
    as a function of brightness, not the transform.
    """
    factors = noise.view_factors[window].ravel()
    result = np.empty(stabilized.shape, np.float32)
    for channel in range(stabilized.shape[-1]):
        brightness, expectation = _compute_expectation(noise, channel, factors)
        tables = np.tile(brightness, (len(factors), 1))
        interpolate_tables(stabilized, channel, expectation / factors[:, None], tables, result)
    return result


def _integrate_curve(noise: Noise, channel: int) -> tuple[Array, Array]:
    """Return knots, and the integral of 1 / deviation up to them: the stabilising transform."""
    levels = noise.levels[channel]
    variances = noise.deviations[channel] ** 2 + ANSCOMBE_OFFSET * noise.gains[channel] ** 2
    deviations = np.sqrt(np.r_[variances[0], variances, variances[-1]])
    margin = max(np.ptp(levels), deviations[0])
    knots = np.r_[levels[0] - margin, levels, levels[-1] + margin]
    widths = 2 * np.diff(knots) / (deviations[1:] + deviations[:-1])
    return knots, np.r_[0, np.cumsum(widths)] - widths[0]


def _compute_expectation(noise: Noise, channel: int, factors: Array) -> tuple[Array, Array]:
    """Return brightnesses (knot,) and the expected stabilised value (view, knot) at them."""
    knots, integral = _integrate_curve(noise, channel)
    black, white = noise.limits[:, channel]
    margins = np.linspace(0, 4 * factors.max(), 25)
    near_black = black + margins * noise.deviation(channel, black)
    near_white = white - margins * noise.deviation(channel, white)
    outer = knots[[0, -1]] + np.ptp(knots) * np.array([-1, 1])
    brightness = np.concatenate([outer, knots, near_black, near_white]).clip(black, white)
    brightness = np.unique(brightness[np.isfinite(brightness)])

    slopes = np.diff(integral) / np.diff(knots)
    quantiles = special.ndtri((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT)
    quantiles /= quantiles.std()

    def average_over_gaussian(means: Array, deviations: Array) -> Array:
        noisy = (means[..., None] + deviations[..., None] * quantiles).clip(black, white)
        stabilized = np.interp(noisy, knots, integral)
        stabilized += (noisy - knots[0]).clip(None, 0) * slopes[0]
        stabilized += (noisy - knots[-1]).clip(0) * slopes[-1]
        return stabilized.mean(-1)

    factors = factors[:, None]
    expectation = average_over_gaussian(brightness, factors * noise.deviation(channel, brightness))
    if gain := noise.gains[channel]:
        # Zero photons are at the clipping level, or else where the variance would vanish.
        offset = max(black, noise.offsets[channel])
        read_noise = factors * (gain * (offset - noise.offsets[channel])) ** 0.5
        gains = gain * factors**2
        rates = (brightness - offset) / gains
        by_count = average_over_gaussian(offset + gains * PHOTON_COUNTS, read_noise)
        probabilities = compute_poisson_probabilities(rates.clip(0, MAX_POISSON_RATE))
        is_poisson = (rates >= 0) & (rates < MAX_POISSON_RATE)
        expectation[is_poisson] = np.matvec(probabilities, by_count)[is_poisson]
    expectation = np.maximum.accumulate(expectation, 1)
    # Constant end segments keep the result within the clipping levels.
    brightness = np.r_[
        black if np.isfinite(black) else brightness[0] - 1 / slopes[0],
        brightness,
        white if np.isfinite(white) else brightness[-1] + 1 / slopes[-1],
    ]
    return brightness, np.c_[expectation[:, 0] - 1, expectation, expectation[:, -1] + 1]


@compile_kernel(fastmath=True)
def interpolate_tables(views: Array, channel: int, knots: Array, tables: Array, out: Array) -> None:
    """Map one channel of each view through a table (view, knot), with linear extrapolation.

    It is several times faster than `numpy.interp`, as a uniform index replaces the binary search.
    """
    last = np.uint64(knots.shape[1] - 2)
    for view in range(len(views)):
        xs = knots[view]
        slopes = np.diff(tables[view]) / np.maximum(np.diff(xs), 1e-300)
        intercepts = tables[view, :-1] - slopes * xs[:-1]
        scale = INDEX_SIZE / (xs[-1] - xs[0])
        starts = np.searchsorted(xs[1:-1], xs[0] + np.arange(INDEX_SIZE) / scale).astype(np.uint64)
        upper_knots = xs[1:]
        source = views[view].ravel()
        target = out[view].ravel()
        origin = xs[0]
        for i in range(np.uint64(channel), np.uint64(len(source)), np.uint64(views.shape[3])):
            value = source[i]
            cell = np.uint32(min(max((value - origin) * scale, 0), INDEX_SIZE - 1))
            segment = starts[cell]
            while segment < last and value > upper_knots[segment]:
                segment += np.uint64(1)
            target[i] = intercepts[segment] + slopes[segment] * value


def _apply_correlation_power(views: Array, noise: Noise, power: float) -> Array:
    """Multiply by a power of the noise's correlation between channels and between pixels."""
    variances, axes = np.linalg.eigh(noise.correlation)
    if not noise.grain.any() and np.ptp(variances) == 0:
        return views
    channel_count = len(axes)
    planes = (axes * variances**power).T.astype(np.float32) @ views.reshape(-1, channel_count).T
    planes = planes.reshape(channel_count, *views.shape[:3])
    vertical, horizontal = (compute_psd_basis(length) for length in views.shape[1:3])
    for plane, coefficients in zip(planes, noise.grain, strict=True):
        if coefficients.any():
            spectrum = fft.dctn(plane, axes=(1, 2))
            spectrum *= np.exp(power * vertical @ coefficients @ horizontal.T).astype(np.float32)
            plane[:] = fft.idctn(spectrum, axes=(1, 2), overwrite_x=True)
    return (planes.reshape(channel_count, -1).T @ axes.T.astype(np.float32)).reshape(views.shape)
