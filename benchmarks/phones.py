"""Handheld bursts and portraits: time, memory, sharpness at the focus, and jitter.

python benchmarks/phones.py burst VIDEO --at Y,X --at Y,X [--figure FILE]
python benchmarks/phones.py portrait PHOTO
"""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import cv2
import numpy as np

import lfgmm
from lfgmm.cli.options import parse_point
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.io.photos import as_photo
from lfgmm.stereo.burst_tracking import PointTracker, convert_to_grey

WINDOW_RADIUS = 8  # pixels around the focus
MAX_DEFOCUS = 0.25  # pixels per view step: half a pixel in the outermost view
PORTRAIT_PIXEL_COUNT = 12e6


@click.group(help=__doc__)
def main() -> None:
    """Run one benchmark."""


@contextmanager
def report_resources(label: str) -> Iterator[None]:
    """Print the time of the block, and the peak memory so far."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    wall_time, cpu_time = time.perf_counter() - wall_start, time.process_time() - cpu_start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{label}: {wall_time:.1f} s, {cpu_time:.1f} CPU s, {gigabytes:.2f} GB", flush=True)


def measure_sharpness(image, reference_view, disparity, pixel) -> tuple[float, float]:
    """Return the mean gradient magnitude around `pixel`, relative to that of `reference_view`.

    The first ratio is of the whole window, and the second of its pixels at the depth of `pixel`.
    """
    window = tuple(slice(int(n) - WINDOW_RADIUS, int(n) + WINDOW_RADIUS + 1) for n in pixel)
    actual, expected = (np.hypot(*np.gradient(x[window].mean(2))) for x in (image, reference_view))
    mask = abs(disparity[window] - disparity[*map(int, pixel)]) < MAX_DEFOCUS
    return actual.mean() / expected.mean(), actual[mask].mean() / expected[mask].mean()


def measure_jitter(lf) -> float:
    """Return how far points in the worst view are from linear motion, as a median in pixels."""
    greys = [convert_to_grey(view, np.inf) for view in lf[::2, ::2].reshape(-1, *lf.shape[2:])]
    tracker = PointTracker(greys[len(greys) // 2], 300, 0.2)
    motions = np.array([tracker.track_points(grey) for grey in greys]) - tracker.points
    motions = motions[:, np.isfinite(motions).all((0, 2))]
    offsets = compute_view_offsets((3, 3)).reshape(-1, 1, 2)[..., ::-1]
    disparities = (motions * offsets).sum((0, 2)) / (offsets**2).sum()
    return np.median(np.linalg.norm(motions - disparities[:, None] * offsets, axis=2), 1).max()


@main.command("burst")
@click.argument("path", type=Path)
@click.option("--at", "pixels", type=parse_point, multiple=True)
@click.option("--figure", type=Path, help="Receives a corner view and the refocused images.")
def measure_burst(path, pixels, figure) -> None:
    """Make a 5x5 light field, and refocus it at each pixel."""
    with report_resources("from_burst"):
        lf = lfgmm.from_burst(path)
    images = [lf[0, 0]]
    for pixel in pixels:
        with report_resources(f"refocus at {pixel}"):
            images.append(lfgmm.refocus(lf, at=pixel))
    disparity = lfgmm.estimate_disparity(lf)
    for pixel, image in zip(pixels, images[1:], strict=True):
        ratio, masked_ratio = measure_sharpness(image, lf[2, 2], disparity, pixel)
        print(f"relative sharpness at {pixel}: {ratio:.2f}; at its depth only: {masked_ratio:.2f}")
    print(f"jitter: {measure_jitter(lf):.2f} pixels")
    if figure:
        lfgmm.save(figure, np.vstack(images).clip(0, 1)[None, None], overwrite=True)


@main.command("portrait")
@click.argument("path", type=Path)
def measure_portrait(path) -> None:
    """Blur a photo that is enlarged to 12 megapixels; the first call also loads the model."""
    photo = as_photo(path)
    scale = np.sqrt(PORTRAIT_PIXEL_COUNT / np.prod(photo.shape[:2]))
    photo = cv2.resize(photo, None, fx=scale, fy=scale)
    for label in ("first call", "second call"):
        with report_resources(label):
            lfgmm.blur_background(photo)


if __name__ == "__main__":
    main()
