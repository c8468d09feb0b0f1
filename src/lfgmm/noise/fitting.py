"""The fit of the noise model to residual blocks.

Unless stated otherwise, the constants were tuned on the eight benchmark scenes.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, special

from lfgmm.core.types import Array
from lfgmm.noise.counts import has_true_zeros, match_poisson_model
from lfgmm.noise.curve import KNOT_COUNT, fit_variance_curve
from lfgmm.noise.leakage import remove_leakage
from lfgmm.noise.model import PSD_TERM_COUNT, Noise, compute_psd_basis
from lfgmm.noise.residuals import BLOCK_SIZE, ResidualBlocks, compute_cell_means

MIN_VIEW_FACTOR = 0.5  # a dead view has no residual, but receives the errors of the other views
MAX_CLIPPED_FRACTION = 0.45  # of a cell's pixels; beyond that, the variance is not measurable
MIN_NONZERO_FRACTION = 0.03  # of a cell's pixels; the regression explains isolated photons
MIN_LOG_PSD_RANGE = 0.3  # a flatter spectrum is treated as white
MIN_CORRELATION = 0.05  # between channels
# Removing this fraction improves on the input if at least a fifth of the estimate's power is noise.
LEAKAGE_CONFIDENCE = 0.4


def fit_noise(
    samples: list[ResidualBlocks], valid_view_mask: Array, clipping_levels: Array, min_sigma: float
) -> Noise:
    """Fit the model to residual blocks; no standard deviation in it is below `min_sigma`.

    `valid_view_mask` is (row, column), and `clipping_levels` is (2, channel).
    """
    samples, leakage = remove_leakage(samples)
    clipping_levels = clipping_levels.copy()
    blacks = clipping_levels[0].copy()
    for channel, black in enumerate(blacks):
        if np.isfinite(black) and has_true_zeros(samples, channel, black):
            clipping_levels[0, channel] = -np.inf
    noise = Noise.white(min_sigma, valid_view_mask.shape, clipping_levels)
    cells = [_Cells(sample, valid_view_mask, clipping_levels) for sample in samples]
    for _ in range(2):
        noise = _fit_curves(noise, cells, min_sigma)
        noise = _fit_view_factors(noise, cells, valid_view_mask)
    noise = _fit_curves(noise, cells, min_sigma)
    if np.isinf(clipping_levels[0]).all() and (
        exact := match_poisson_model(noise, samples, blacks)
    ):
        return exact
    max_confidence = _compute_max_confidence(noise, cells, leakage.high_band)
    noise = _shrink_view_factors(noise, valid_view_mask, leakage.low_band, min_sigma)
    uncertainty = max(leakage.high_band, _compute_saturation_uncertainty(cells))
    confidence = min(1 - (1 - LEAKAGE_CONFIDENCE) * uncertainty, max_confidence)
    noise = replace(noise, stripes=leakage.stripes, confidence=confidence)
    spectral = [s for s in samples if s.has_spectrum and valid_view_mask[s.window].any()]
    return _fit_correlations(noise, spectral) if spectral else noise


class _Cells:
    """Quarters of blocks: their brightness and variance before clipping, (cell, view, channel)."""

    def __init__(self, blocks: ResidualBlocks, valid_view_mask: Array, clipping_levels: Array):
        indices = np.arange(valid_view_mask.size).reshape(valid_view_mask.shape)
        self.view_indices = indices[blocks.window].ravel()
        self.valid_view_mask = valid_view_mask[blocks.window].ravel()
        self.max_values = blocks.observed.max((0, 1, 3, 4))
        self.variance = compute_cell_means(blocks.residuals**2)
        self.brightness = compute_cell_means(blocks.observed)
        self.pixel_count = blocks.residuals.size // self.variance.size
        self.is_measurable = np.ones_like(self.variance[:, 0], bool)
        self.is_saturated = ~self.is_measurable
        is_nonzero = blocks.observed > blocks.observed.min((0, 1, 3, 4))[:, None, None]
        is_sparse = compute_cell_means(is_nonzero).mean(1) < MIN_NONZERO_FRACTION
        if np.isfinite(clipping_levels).any():
            self._correct_for_clipping(blocks, clipping_levels.astype(np.float32))
        self.is_measurable &= ~is_sparse

    def _correct_for_clipping(self, blocks: ResidualBlocks, clipping_levels: Array) -> None:
        masks = [blocks.observed == level[:, None, None] for level in clipping_levels]
        low, high = map(compute_cell_means, masks)
        clipped = np.maximum(low, high)
        self.is_measurable = clipped.mean(1) < MAX_CLIPPED_FRACTION
        if blocks.valid_view_mask.sum() >= 9:
            # Where nearly all views are clipped, the scene is saturated and has no noise at all.
            is_saturated = (masks[0] | masks[1])[:, blocks.valid_view_mask].mean(1) > 0.85
            saturated = compute_cell_means(is_saturated[:, None]).clip(0, 0.9)
            self.is_saturated = saturated[:, 0] > 0
            clipped = (clipped - saturated) / (1 - saturated)
            self.variance /= 1 - saturated
        # The clipped fraction gives the distance z of the mean from the limit, in deviations.
        z = -special.ndtri(clipped.clip(1e-9, 0.7))
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        tail = special.ndtr(-z)
        bias = density - z * tail
        self.variance /= 1 - tail - z * density + z**2 * tail - bias**2
        self.brightness -= np.sign(low - high) * bias * self.variance**0.5


def _fit_curves(noise: Noise, all_cells: list[_Cells], min_sigma: float) -> Noise:
    """Fit `levels`, `deviations` and `sigma`, given the view factors."""
    pooled = []
    for cells in all_cells:
        valid = cells.valid_view_mask
        if valid.any():
            factors = noise.view_factors.ravel()[cells.view_indices, None]
            variance = (cells.variance / factors**2)[:, valid].mean(1)
            # Spatial correlation lowers the number of independent pixels; allow for a factor of 2.
            error = np.full_like(variance, (4 / cells.pixel_count / max(valid.sum() - 1, 1)) ** 0.5)
            pooled.append(
                [cells.brightness[:, valid].mean(1), variance, error, cells.is_measurable]
            )
    max_values = np.max([cells.max_values for cells in all_cells], 0)
    levels, deviations, mean_variances = [], [], []
    for samples, max_value in zip(
        np.concatenate(pooled, 1).transpose(2, 0, 1), max_values, strict=True
    ):
        brightness, variance, error, is_measurable = samples
        # Constant areas, such as a black border, carry no information.
        used = is_measurable.astype(bool) & (variance > min_sigma**2)
        if used.sum() > min(3, 0.02 * len(used)):
            knots, curve = fit_variance_curve(
                brightness[used], variance[used], error[used], max_value
            )
        else:
            knots = np.linspace(-1, 1, KNOT_COUNT) * (abs(brightness).max() + min_sigma)
            curve = np.zeros(KNOT_COUNT)
        levels.append(knots)
        deviations.append(np.sqrt(curve.clip(min_sigma**2)))
        mean_variances.append(np.interp(brightness, knots, curve).mean())
    sigma = float(np.sqrt(np.mean(mean_variances)))
    return replace(noise, sigma=sigma, levels=np.array(levels), deviations=np.array(deviations))


def _evaluate_variance(noise: Noise, brightness: Array) -> Array:
    """Evaluate the curves on (..., channel)."""
    return np.stack([noise.deviation(c, values) for c, values in enumerate(brightness.T)]).T ** 2


def _fit_view_factors(noise: Noise, all_cells: list[_Cells], valid_view_mask: Array) -> Noise:
    """Fit `view_factors` to the cells that exceed the curves least."""
    sums = np.zeros(valid_view_mask.size)
    scatters = np.zeros(valid_view_mask.size)
    counts = np.zeros(valid_view_mask.size)
    for cells in all_cells:
        ratios = (cells.variance / _evaluate_variance(noise, cells.brightness)).swapaxes(1, 2)
        ratios = ratios[cells.is_measurable & ratios.all(2)]
        if len(ratios):
            mean_ratios = ratios.mean(1)
            quiet = ratios[mean_ratios <= np.quantile(mean_ratios, 0.6)]
            sums[cells.view_indices] += np.median(quiet, 0) * len(quiet)
            scatters[cells.view_indices] += quiet.var(0) * len(quiet)
            counts[cells.view_indices] += len(quiet)
    variances = ((sums + 1) / (counts + 1)).reshape(valid_view_mask.shape)
    # Differences between views count only as far as they exceed their standard error.
    squared_errors = np.pi / 2 * scatters / counts.clip(1) ** 2
    error_ratio = squared_errors[valid_view_mask.ravel()].mean() / (
        variances[valid_view_mask].var() + 1e-12
    )
    exponents = np.where(valid_view_mask, max(1 - 2 * error_ratio, 0), 1)
    factors = (variances / np.median(variances[valid_view_mask])) ** (exponents / 2)
    return replace(noise, view_factors=factors.clip(MIN_VIEW_FACTOR))


def _shrink_view_factors(
    noise: Noise, valid_view_mask: Array, strength: float, min_sigma: float
) -> Noise:
    """Move the views' noise towards that of the quietest, as leakage grows with the view offset."""
    scale = float(np.quantile(noise.view_factors[valid_view_mask], 0.2)) ** strength
    return replace(
        noise,
        sigma=scale * noise.sigma,
        deviations=(scale * noise.deviations).clip(min_sigma),
        view_factors=noise.view_factors ** (1 - strength),
    )


def _compute_max_confidence(noise: Noise, all_cells: list[_Cells], leakage: float) -> float:
    """Return less than 1 if most cells exceed the model, and the rest show `leakage` too.

    Without leakage in the quiet cells, the model is right however much texture the others hold.
    """
    all_ratios = []
    for cells in all_cells:
        valid = cells.valid_view_mask
        if valid.sum() >= 9:
            factors = noise.view_factors.ravel()[cells.view_indices, None]
            ratios = cells.variance / factors**2 / _evaluate_variance(noise, cells.brightness)
            ratios = ratios[:, valid].mean(1)[cells.is_measurable & ~cells.is_saturated]
            all_ratios.append(ratios[ratios > 0])
    if not sum(map(len, all_ratios)):
        return 1.0
    excess = np.median(np.concatenate(all_ratios)) - 1
    return float(np.interp(leakage * excess, [0.35, 0.6], [1, 0.1]))


def _compute_saturation_uncertainty(all_cells: list[_Cells]) -> float:
    """Return 0 to 1 as the measured cells come to lie on the outline of saturated areas.

    Clipping there depends on each view's gain and sub-pixel shift, which inflates the residual.
    """
    is_saturated = np.concatenate([cells.is_saturated[cells.is_measurable] for cells in all_cells])
    return float(np.interp(is_saturated.sum() / max(len(is_saturated), 1), [0.4, 0.6], [0, 1]))


def _fit_correlations(noise: Noise, samples: list[ResidualBlocks]) -> Noise:
    """Fit `correlation` and `grain` to the blocks that exceed the curves least."""
    channel_count = len(noise.correlation)
    quiet_blocks = []
    for sample in samples:
        valid = sample.valid_view_mask
        variance = _evaluate_variance(noise, sample.observed.mean((3, 4))[:, valid])
        deviation = variance**0.5 * noise.view_factors[sample.window].reshape(-1, 1)[valid]
        normalized = sample.residuals[:, valid] / deviation[..., None, None].astype(np.float32)
        power = np.mean(normalized**2, (1, 2, 3, 4))
        is_quiet = power <= max(np.quantile(power, 0.2), 1.1)
        quiet_blocks.append(normalized[is_quiet].reshape(-1, *normalized.shape[2:]))
    planes = np.moveaxis(np.concatenate(quiet_blocks), 1, 0).reshape(channel_count, -1)

    identity = np.eye(channel_count)
    covariance = (planes @ planes.T).astype(np.float64) + 1e-6 * identity
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    if abs(correlation - identity).max() < MIN_CORRELATION:
        correlation = identity
    correlation = correlation + 0.02 * (identity - correlation)  # grey stored as RGB is singular

    planes = np.linalg.eigh(correlation)[1].T.astype(np.float32) @ planes
    blocks = planes.reshape(channel_count, -1, BLOCK_SIZE, BLOCK_SIZE)
    spectra = fft.dctn(blocks, axes=(2, 3), norm="ortho")
    psd = np.mean(spectra**2, 1, np.float64).reshape(channel_count, -1) + 1e-12
    log_psd = np.log(psd / psd.mean(1, keepdims=True) + 0.01)
    basis = np.kron(compute_psd_basis(BLOCK_SIZE), compute_psd_basis(BLOCK_SIZE))
    # The regression on the other views has attenuated the lowest frequencies.
    is_measured = np.indices((BLOCK_SIZE, BLOCK_SIZE)).sum(0).ravel() > 1
    coefficients = np.linalg.lstsq(basis[is_measured], log_psd.T[is_measured])[0].T
    coefficients[np.ptp(coefficients @ basis.T, axis=1) < MIN_LOG_PSD_RANGE] = 0
    grain = coefficients.reshape(-1, PSD_TERM_COUNT, PSD_TERM_COUNT)
    return replace(noise, correlation=correlation, grain=grain)
