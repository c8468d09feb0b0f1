"""Detecting the integer pitch of a rectified lenslet image, which may have no shading at all."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.lenslets.lattice import Lattice

PITCHES = range(3, 65)
SAMPLE_COUNT = 512  # pixels of each line that its profile value averages
# The next three were tuned on the eight benchmark scenes.
MIN_EXPLAINED_VARIANCE = 0.35  # the fraction of a profile's variance that a pitch must explain
MIN_MODULATION = 0.15  # the relative standard deviation of the folded profile
MIN_SHADING = 0.2  # the relative range of brightness from which it, not the edges, gives the phase


def create_integer_lattice(pitch: int, corner: tuple[float, ...] = (0, 0)) -> Lattice:
    """Create the unrotated lattice in which a lenslet starts at the pixel `corner`."""
    return Lattice(pitch, (corner[0] + (pitch - 1) / 2, corner[1] + (pitch - 1) / 2))


def detect_integer_lattice(image: Array) -> Lattice | None:
    """Detect a lattice in (y, x, channel) from periodic brightness or periodic edges."""
    profiles = [_compute_profiles(np.moveaxis(image, axis, 0)) for axis in (0, 1)]
    # Lenslets outnumber the pixels across one; otherwise a mosaic's views would pass for lenslets.
    scores = {
        pitch: min(max(_score_pitch(profile, pitch) for profile in pair) for pair in profiles)
        for pitch in PITCHES
        if pitch * max(pitch, 4) <= min(image.shape[:2])
    }
    best_score = max(scores.values(), default=0)
    if best_score < MIN_EXPLAINED_VARIANCE:
        return None
    # Multiples of the pitch score about as high as the pitch itself.
    pitch = min(pitch for pitch, score in scores.items() if score > 0.9 * best_score)
    if not any(length % pitch for length in image.shape[:2]):
        return create_integer_lattice(pitch)
    return create_integer_lattice(pitch, tuple(_find_corner(*pair, pitch) for pair in profiles))


def _compute_profiles(lines: Array) -> tuple[Array, Array]:
    """Return each line's mean, and its mean absolute difference from the previous line."""
    indices = np.random.default_rng(0).integers(lines.shape[1], size=SAMPLE_COUNT)
    samples = lines[:, indices].astype(np.float32)
    differences = np.diff(samples, axis=0, prepend=samples[1:2] if len(samples) > 1 else 0)
    return samples.mean((1, 2)), abs(differences).mean((1, 2))


def _fold_profile(profile: Array, pitch: int) -> Array:
    """Return (lenslet, pixel), relative to each lenslet's mean."""
    periods = profile[: len(profile) // pitch * pitch].reshape(-1, pitch)
    return periods / (abs(periods).mean(1, keepdims=True) + 1e-12)


def _score_pitch(profile: Array, pitch: int) -> float:
    """Return the fraction of the profile's variance that repeats at `pitch`."""
    periods = _fold_profile(profile, pitch)
    periods = periods[periods.any(1)]
    if len(periods) < 4 or periods.mean(0).std() < MIN_MODULATION:
        return 0.0
    # The two halves are out of phase if the pitch is only nearly an integer.
    first, second = (half.mean(0) - 1 for half in np.array_split(periods, 2))
    min_correlation = 0.9 if len(profile) % pitch else 0.7
    if first @ second <= min_correlation * np.linalg.norm(first) * np.linalg.norm(second):
        return 0.0
    return float(first @ second / pitch / periods.var())


def _find_corner(brightness: Array, edges: Array, pitch: int) -> int:
    """Return the index of the first line of the first complete lenslet."""
    shading = _fold_profile(brightness, pitch).mean(0)
    if np.ptp(shading) < MIN_SHADING:
        return int(_fold_profile(edges, pitch).mean(0).argmax())
    phase = np.angle(shading @ np.exp(2j * np.pi * np.arange(pitch) / pitch))
    return round(float(phase) / (2 * np.pi) * pitch - (pitch - 1) / 2) % pitch
