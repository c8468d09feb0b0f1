"""The fit of the sensor model to aligned blocks."""

from dataclasses import replace

import numpy as np

from lfgmm.core.types import Array
from lfgmm.noise.blocks import AlignedBlocks, find_dense_blocks
from lfgmm.noise.correlation import fit_correlations
from lfgmm.noise.counts import estimate_min_read_noise, is_count_data, match_poisson_model
from lfgmm.noise.curve import Cells, compute_noise_weights, fit_variance_curve
from lfgmm.noise.model import Noise
from lfgmm.noise.residuals import PATCH_SIZE, Residuals, compute_residuals
from lfgmm.noise.stripes import detect_stripes, subtract_line_means
from lfgmm.noise.view_factors import fit_view_factors

CELL_SIZE = 4  # pixels across one sample of the variance; some must fit between highlights


def fit_noise(
    samples: list[AlignedBlocks], valid_view_mask: Array, clipping_levels: Array, min_sigma: float
) -> Noise:
    """Fit the model; no standard deviation in it is below `min_sigma`.

    `valid_view_mask` is (row, column), and `clipping_levels` is (2, channel).
    """
    valid_samples = [sample for sample in samples if valid_view_mask[sample.window].any()]
    blocks = [sample.pixels[:, sample.valid_view_mask] for sample in valid_samples]
    stripes = detect_stripes(blocks)
    limits, min_read_noise = _analyze_black_levels(blocks, clipping_levels)
    noise = replace(Noise.white(min_sigma, valid_view_mask.shape, limits), stripes=stripes)
    residuals = [compute_residuals(subtract_line_means(part, stripes)) for part in blocks]
    cells = [_measure_cells(part, limits) for part in residuals]
    max_values = np.max([part.max((0, 1, 3, 4)) for part in blocks], 0)
    noise = _fit_curves(noise, cells, min_read_noise, max_values, min_sigma)
    if np.isfinite(clipping_levels[0]).all() and np.isinf(limits[0]).all():
        values = np.hstack([np.moveaxis(part, 2, 0).reshape(part.shape[2], -1) for part in blocks])
        if (exact := match_poisson_model(noise, values, clipping_levels[0])) is not noise:
            return exact

    noise = fit_view_factors(noise, samples, valid_view_mask)
    if np.ptp(noise.view_factors[valid_view_mask]):
        for table, part, sample in zip(cells, residuals, valid_samples, strict=True):
            factors = noise.view_factors[sample.window].ravel()[sample.valid_view_mask]
            table[:2] /= (part.loadings @ factors**2)[..., None, None]
        noise = _fit_curves(noise, cells, min_read_noise, max_values, min_sigma)

    patches = [
        _weigh_patches(noise, part.values[0, is_dense], table[:, is_dense])
        for part, table in zip(residuals, cells, strict=True)
        if part.has_spectrum and (is_dense := find_dense_blocks(part.observed)).any()
    ]
    return fit_correlations(noise, np.concatenate(patches)) if patches else noise


def _analyze_black_levels(blocks: list[Array], clipping_levels: Array) -> tuple[Array, Array]:
    """Return `clipping_levels` without zero photon counts, and each channel's least read noise."""
    limits = clipping_levels.copy()
    min_read_noise = np.zeros(limits.shape[1])
    for channel in np.flatnonzero(np.isfinite(limits[0])):
        black = np.float32(limits[0, channel])
        # Each pixel's values across the views, or in a single view each row's.
        pixels = [
            p[:, 0, channel] if p.shape[1] == 1 else np.moveaxis(p[:, :, channel], 1, -1)
            for p in blocks
        ]
        dark = [part[(part == black).any(-1) & (part > black).any(-1)] for part in pixels]
        values = np.concatenate(dark, None)
        if not values.size:
            continue
        sigma = float(np.median(np.concatenate([part.std(1) for part in dark])))
        if is_count_data(values, float(black), sigma):
            limits[0, channel] = -np.inf
        else:
            min_read_noise[channel] = estimate_min_read_noise(values, float(black))
    return limits, min_read_noise


def _measure_cells(residuals: Residuals, limits: Array) -> Array:
    """Return the attributes of `Cells`, as (attribute, patch, channel, cell)."""
    observed, values, loadings = residuals
    masks = [observed == level[:, None, None] for level in limits.astype(np.float32)]
    weights = loadings[0].astype(np.float32)
    means = [np.einsum("pv,pvcyx->pcyx", weights, array) for array in (observed, *masks)]
    pixels = np.stack([*np.mean(np.square(values, dtype=np.float64), 2), *means])
    return _average_cells(pixels)


def _average_cells(values: Array) -> Array:
    """Reduce (..., y, x) to (..., cell); a patch that is not of full size is one cell."""
    if values.shape[-2:] != (PATCH_SIZE, PATCH_SIZE):
        return values.mean((-2, -1))[..., None]
    matrix = np.repeat(np.eye(PATCH_SIZE // CELL_SIZE), CELL_SIZE, 0) / CELL_SIZE
    means = values.reshape(-1, PATCH_SIZE**2) @ np.kron(matrix, matrix)
    return means.reshape(*values.shape[:-2], -1)


def _fit_curves(
    noise: Noise, cells: list[Array], min_read_noise: Array, max_values: Array, min_sigma: float
) -> Noise:
    """Fit `levels`, `deviations` and `sigma`."""
    levels, deviations, mean_variances = [], [], []
    for channel, black in enumerate(noise.limits[0]):
        table = np.concatenate([part[:, :, channel].reshape(len(part), -1) for part in cells], 1)
        fitted = own = Cells(*table)
        is_noisy = own.find_noisy(min_sigma)
        if is_noisy.any() and own.find_clipped()[is_noisy].all():
            # Clipping hides this channel's variance, but the other channels have the same sensor.
            fitted = Cells(*np.concatenate([part.reshape(len(part), -1) for part in cells], 1))
        curve = fit_variance_curve(fitted, black, min_read_noise[channel], min_sigma)
        levels.append(curve.list_knots(max_values[channel]))
        deviations.append(curve.evaluate(levels[-1]) ** 0.5)
        mean_variances.append(curve.evaluate(own.brightness).mean())
    sigma = float(np.sqrt(np.mean(mean_variances)))
    return replace(noise, sigma=sigma, levels=np.array(levels), deviations=np.array(deviations))


def _weigh_patches(noise: Noise, values: Array, table: Array) -> Array:
    """Return (patch, channel, y, x) in units of the noise, times the root of their weight."""
    cells = Cells(*table)
    curves = [
        noise.deviation(c, plane) ** 2 for c, plane in enumerate(cells.brightness.swapaxes(0, 1))
    ]
    variances = np.mean(curves, 2).T
    weights = compute_noise_weights(np.mean(cells.control.mean(2) / variances, 1))
    scales = np.sqrt(weights[:, None] / variances).astype(np.float32)
    return (values * scales[:, None, :, None, None]).reshape(-1, *values.shape[2:])
