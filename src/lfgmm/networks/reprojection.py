"""The residual of a super-resolved view against the raw pixels of its neighbours.

Each pixel of a neighbour samples the blurred scene at a sub-pixel position of the view. It is
compared with the estimate there and never interpolated, so its aliasing is preserved. The constants
were chosen by leave-one-out linear regression of the estimate's error on the benchmark scenes.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.filters import compute_gradient, sum_3x3
from lfgmm.imaging.interpolation import sample_image
from lfgmm.networks.camera import Camera
from lfgmm.stereo.alignment import MIN_MISMATCH, AlignedViews

OVERSAMPLING = 4  # of the blurred estimate, relative to the input
BIN_COUNT = 3  # sub-pixel positions along each axis
BIN_RIDGE = 0.5  # in samples
BRIGHTNESS_WINDOW = 7  # pixels over which a neighbour's difference in brightness is removed
GRADIENT_TOLERANCE = 0.02  # squared pixels of misalignment that quarter a sample's weight
MAX_DISPARITY_STEP = 0.2


class Reprojection(NamedTuple):
    """Observed minus predicted values around each input pixel (y, x).

    Attributes
    ----------
    reference_residual : array, (y, x)
        Of the view's own pixels.
    residuals, weights : array, (BIN_COUNT ** 2, y, x)
        The mean over the neighbours' pixels at each sub-pixel position, and their total weight.
    deviation : array, (y, x)
        The root mean square over those pixels.
    """

    reference_residual: Array
    residuals: Array
    weights: Array
    deviation: Array


def reproject_estimate(
    estimate: Array,
    views: Array,
    index: int,
    aligned: AlignedViews,
    camera: Camera,
    region: tuple[slice, ...],
) -> Reprojection:
    """Compare the upsampled `estimate` of ``views[index][region]`` with `views` (view, y, x)."""
    height, width = views.shape[1:]
    blurred = _blur_estimate(estimate, camera)
    coordinates = np.indices(aligned.views.shape[1:], np.float32)

    def predict_samples(positions: Array) -> Array:
        return sample_image(blurred[..., None], *(OVERSAMPLING * (positions + 0.5) - 0.5))[..., 0]

    positions = np.indices((height, width), np.float32)[:, None, *region] + aligned.shifts
    nearest = np.rint(positions)
    rows = nearest[0].astype(np.intp).clip(0, height - 1)
    columns = nearest[1].astype(np.intp).clip(0, width - 1)
    is_inside = (rows == nearest[0]) & (columns == nearest[1])
    offsets = nearest - positions
    samples = views.take((aligned.indices[:, None, None] * height + rows) * width + columns)
    errors = (samples - predict_samples(coordinates[:, None] + offsets)) * is_inside

    weights = aligned.confidence**2 + np.float32(1e-4)
    sums = ndimage.uniform_filter([weights * errors, weights], BRIGHTNESS_WINDOW, axes=(2, 3))
    errors -= sums[0] / sums[1].clip(1e-4)

    # The gradient at each sample, from the nearest pixel of the oversampled estimate.
    fine_rows, fine_columns = (OVERSAMPLING * (coordinates[:, None] + offsets + 0.499)).astype(
        np.intp
    )
    fine_gradient = OVERSAMPLING * compute_gradient(blurred).reshape(2, -1)
    gradient = fine_gradient.take(fine_rows * blurred.shape[1] + fine_columns, 1)
    reference = predict_samples(coordinates)
    tolerance = GRADIENT_TOLERANCE * sum_3x3((compute_gradient(reference) ** 2).sum(0)) / 9
    tolerance += MIN_MISMATCH**2 + camera.sigma**2

    def compute_weights() -> Array:
        return is_inside * (tolerance / (tolerance + sum_3x3(errors**2) / 9)) ** 2

    # The estimate explains the aliasing, so a Gauss-Newton step here is more exact than before.
    jacobian = np.einsum("an,anyx->nyx", aligned.directions, gradient)
    weighted = compute_weights() * jacobian
    normal = [np.einsum("nyx,nyx->yx", weighted, term) for term in (errors, jacobian)]
    rhs, hessian = ndimage.gaussian_filter(normal, 1.0, axes=(1, 2))
    step = (rhs / (hessian + 1e-5 + 4 * camera.sigma**2)).clip(
        -MAX_DISPARITY_STEP, MAX_DISPARITY_STEP
    )
    errors -= jacobian * step
    offsets += aligned.directions[:, :, None, None] * step
    return Reprojection(
        views[index][region] - reference, *_bin_errors(errors, compute_weights(), offsets)
    )


def _blur_estimate(estimate: Array, camera: Camera) -> Array:
    """Apply the camera's blur in the cosine domain, and resample to `OVERSAMPLING`."""
    spectrum = fft.dctn(estimate, norm="forward")
    vertical, horizontal = (
        camera.compute_blur_gains(np.arange(length) * camera.factor / (2 * length))[axis]
        for axis, length in enumerate(estimate.shape)
    )
    spectrum *= np.outer(vertical, horizontal)
    size = [length // camera.factor * OVERSAMPLING for length in estimate.shape]
    return fft.idctn(spectrum, s=size, norm="forward")


def _bin_errors(errors: Array, weights: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Return the mean error and the weight of each bin, and the deviation of all errors."""
    centres = (np.arange(BIN_COUNT, dtype=np.float32) + 0.5) / BIN_COUNT - 0.5
    vertical, horizontal = (
        (1 - BIN_COUNT * abs(offset - centres[:, None, None, None])).clip(0) for offset in offsets
    )
    vertical *= weights
    totals, sums = (
        np.einsum("inyx,jnyx->ijyx", term, horizontal).reshape(-1, *errors.shape[1:])
        for term in (vertical, vertical * errors)
    )
    variance = np.einsum("nyx,nyx,nyx->yx", weights, errors, errors) / (weights.sum(0) + BIN_RIDGE)
    return sums / (totals + BIN_RIDGE), totals, np.sqrt(variance)
