"""Measure the reconstruction of a multi-aperture frame from its measured stack.

python benchmarks/measured_psf.py FIBRES.npz speed   beside plain Richardson-Lucy: some minutes
python benchmarks/measured_psf.py FIBRES.npz beads   beads simulated through the stack

FIBRES.npz holds `y`, a frame, and `psfs`, its stack: the fibres of Xue et al. (Science Advances,
2020). Times are CPU seconds of one thread. The misfit is the mean Poisson deviance of the frame.
"""

import time
from pathlib import Path

import click
import numpy as np
import scipy.fft
from scipy import ndimage, special

from lfgmm.microscopy import VolumeReconstructor, reconstruct_volume
from lfgmm.microscopy.deconvolution import deconvolve
from lfgmm.microscopy.multi_aperture import MeasuredMicroscope
from lfgmm.microscopy.reconstruction import DEFAULT_ITERATION_COUNT

PEDESTAL = 1e-3  # keeps the deviance finite at black pixels
BEAD_COUNT = 30


def compute_misfit(frame: np.ndarray, prediction: np.ndarray) -> float:
    """Return the mean deviance."""
    return 2 * float(
        special.kl_div(frame + PEDESTAL, prediction.clip(0) + PEDESTAL).mean(dtype=float)
    )


def measure_speed(frame: np.ndarray, stack: np.ndarray, max_ratio: float, with_haze: bool) -> None:
    """Print the time at which plain Richardson-Lucy reaches the misfit of the default result."""
    start = time.process_time()
    microscope = MeasuredMicroscope(frame.shape, stack, None, None, workers=1)
    measurement = microscope.measure(frame[None, None], None, None)
    haze = microscope.estimate_haze(measurement)
    volume = deconvolve(microscope, measurement, haze, DEFAULT_ITERATION_COUNT, progress=False)
    microscope.finish(volume)
    duration = time.process_time() - start
    offset = np.median(frame - measurement.scale * measurement.signal[0, 0])
    background = offset + measurement.scale * haze.extrapolate(0)[0, 0]
    target = compute_misfit(
        frame, measurement.scale * microscope.forward(volume)[0, 0] + background
    )
    print(f"lfgmm: {duration:.1f} s, misfit {target:.5f}", flush=True)

    # The transforms are circular, single-precision and of the frame's size: the cheapest variant.
    start = time.process_time()
    background = background if with_haze else np.zeros_like(frame)
    transfer = scipy.fft.rfft2(scipy.fft.ifftshift(stack, (1, 2)))
    transfer /= transfer[:, :1, :1].real
    volume = np.full_like(stack, (frame - background).mean() / len(stack))
    for iteration in range(10_000):
        spectrum = sum(scipy.fft.rfft2(x) * h for x, h in zip(volume, transfer, strict=True))
        prediction = scipy.fft.irfft2(spectrum, frame.shape).clip(0) + background
        ratio = (time.process_time() - start) / duration
        start -= time.process_time()
        misfit = compute_misfit(frame, prediction)
        start += time.process_time()
        print(
            f"plain, {iteration} iterations: {ratio:.1f} times as long, misfit {misfit:.5f}",
            flush=True,
        )
        if misfit <= target or ratio >= max_ratio:
            return
        spectrum = scipy.fft.rfft2((frame + PEDESTAL) / (prediction + PEDESTAL))
        for x, h in zip(volume, transfer, strict=True):
            x *= scipy.fft.irfft2(spectrum * h.conj(), frame.shape).clip(1e-6)


def measure_beads(stack: np.ndarray) -> None:
    """Print the errors of beads of 10,000 to 50,000 photons, on a background of 2 per pixel."""
    rng = np.random.default_rng(0)
    field = VolumeReconstructor(stack.shape[1:], psf=stack).volume_shape[1:]
    offsets = np.int32(rng.uniform(-0.47, 0.47, (BEAD_COUNT, 2)) * field)
    positions = np.c_[rng.integers(1, len(stack) - 1, BEAD_COUNT), offsets]
    photon_counts = rng.uniform(1e4, 5e4, BEAD_COUNT)
    light = np.full(stack.shape[1:], 2.0)
    for (z, y, x), photon_count in zip(positions, photon_counts, strict=True):
        light += photon_count / stack[z].sum() * ndimage.shift(stack[z], (y, x), order=0)
    volume = reconstruct_volume(np.float32(rng.poisson(light)), psf=stack, workers=1)
    peaks, errors, fractions = [], [], []
    for position, photon_count in zip(positions, photon_counts, strict=True):
        expected = position + np.array([0, *field]) // 2
        start = (expected - (5, 8, 8)).clip(0)
        window = volume[tuple(map(slice, start, expected + np.array([6, 9, 9]), strict=True))]
        errors.append(abs(start + ndimage.maximum_position(window) - expected))
        fractions.append(window.sum() / photon_count)
        peaks.append(window.max())
        window[:] = 0
    print(f"largest error of a peak (z, y, x), in voxels: {np.max(errors, 0)}")
    relative = np.divide(fractions, np.mean(fractions))
    print(f"relative brightness: {relative.min():.2f} to {relative.max():.2f}")
    print(f"brightest ghost: {volume.max() / min(peaks):.1%} of the faintest bead")


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.argument("part", type=click.Choice(["speed", "beads"]))
@click.option("--max-ratio", default=20.0, help="Stop the plain method at this multiple of time.")
@click.option("--with-haze", is_flag=True, help="Give the plain method lfgmm's background.")
def main(path: Path, part: str, max_ratio: float, with_haze: bool) -> None:
    """Run one part."""
    arrays = np.load(path)
    if part == "speed":
        measure_speed(arrays["y"], arrays["psfs"], max_ratio, with_haze)
    else:
        measure_beads(arrays["psfs"])


if __name__ == "__main__":
    main()
