"""Recognizing Fourier and focused plenoptic frames, whose pixels are no samples of views."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array, Shape

UNSUPPORTED_DESIGNS = "Fourier and focused plenoptic frames are not supported"
# A Fourier microscope has a few lenslets of hundreds of pixels; a conventional one, the reverse.
MIN_FOURIER_PITCH = 50
MIN_FOURIER_RATIO = 4
MIN_SHIFT = 4  # pixels; at smaller shifts, demosaicing and diffraction hide the difference
MAX_LENSLET_COUNT = 48  # along each axis, around the centre
MIN_MATCH = 0.4  # the correlation of gradients in adjacent lenslets at the shift
MAX_SIDELOBE = 0.3  # of that correlation, half a shift earlier
MIN_ECHO = -0.25  # of that correlation, within one lenslet: halfway to the -0.5 of the box


def check_conventional_pitch(pitch: float, size: Shape) -> None:
    """Refuse the few, large lenslets of a Fourier light-field microscope."""
    lenslet_count = max(size[:2]) / pitch
    if pitch > max(MIN_FOURIER_PITCH, MIN_FOURIER_RATIO * lenslet_count) and lenslet_count > 1.5:
        raise ValueError(
            f"the frame has {lenslet_count:.0f} lenslets of {pitch:.0f} pixels across, so each "
            f"holds a whole view, as in a Fourier light-field microscope. {UNSUPPORTED_DESIGNS}"
        )


def check_fourier_discs(image: Array) -> None:
    """Refuse a 2-D image that consists of a few equal bright discs, too few for a spectral peak."""
    step = max(image.shape) // 256 + 1
    thumbnail = image[::step, ::step]
    low, high = np.quantile(thumbnail, [0.05, 0.95])
    mask = ndimage.binary_fill_holes(np.pad(thumbnail > low + 0.25 * (high - low), 1))
    distances = ndimage.distance_transform_edt(mask)
    radius = distances.max()
    disc_count = ndimage.label(distances > 0.8 * radius)[1]
    if disc_count >= 3 and abs(mask.sum() / (disc_count * np.pi * radius**2) - 1) < 0.15:
        check_conventional_pitch(2 * radius * step, image.shape)


def check_unfocused_views(views: Array) -> None:
    """Raise if (row, column, y, x, channel) come from a focused plenoptic camera.

    Let a feature move by `shift` pixels from one lenslet's image to the next. A conventional
    lenslet integrates the scene, which blurs its image by a box of that width: each gradient is
    either wide or followed by its negative after `shift` pixels. A focused camera has no such blur.
    """
    margins = [length // 6 for length in views.shape[:2]]
    margins += [max(length - MAX_LENSLET_COUNT, 0) // 2 for length in views.shape[2:4]]
    inner = views[tuple(slice(margin, -margin or None) for margin in margins)].mean(4, np.float32)
    if min(inner.shape[2:]) < 4:
        return
    shifts = [_find_sharp_shift(inner), _find_sharp_shift(inner.transpose(1, 0, 3, 2))]
    if all(shifts):
        raise ValueError(
            f"adjacent lenslets hold sharp images of the scene, shifted by {shifts[0]} pixels, as "
            f"in a focused plenoptic camera. {UNSUPPORTED_DESIGNS}"
        )


def _find_sharp_shift(views: Array) -> int | None:
    """Return the horizontal shift between sharp images in adjacent lenslets, if there is one."""
    shading = views.mean((2, 3), keepdims=True)
    gradients = np.diff(views / np.where(shading > 0, shading, np.inf), axis=1)
    lags = range(1, 3 * gradients.shape[1] // 4)
    if len(lags) < MIN_SHIFT:
        return None

    def correlate(lag: int, lenslet_step: int) -> float:
        first = gradients[:, :-lag, :, 1:-1]
        second = np.roll(gradients[:, lag:], lenslet_step, 3)[..., 1:-1]
        return float(np.sum(first * second) / np.sqrt(np.sum(first**2) * np.sum(second**2) + 1e-30))

    match, shift, step = max((correlate(lag, step), lag, step) for lag in lags for step in (-1, 1))
    if shift < MIN_SHIFT or match < MIN_MATCH:
        return None
    is_narrow = correlate(shift // 2, step) < MAX_SIDELOBE * match
    return shift if is_narrow and correlate(shift, 0) > MIN_ECHO * match else None
