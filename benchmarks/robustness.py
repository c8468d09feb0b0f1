"""Draw scene, exposure and sensor at random, and compare each task with trivial methods.

\b
python benchmarks/robustness.py                             rendered scenes, seeds 0 to 49
python benchmarks/robustness.py study/* --seeds 50 300      crops of these light fields
python benchmarks/robustness.py --task deblur --seeds 7 8   one case

A case's margin is the PSNR of the default method minus that of the best trivial one, whose width
or weight is chosen on the truth. The exit status is 1 if a margin is below -0.1 dB.
"""  # noqa: D301

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from PIL import Image
from scipy import ndimage

import lfgmm
from lfgmm import operators
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.resampling import upsample_bicubic

TOLERANCE = 0.1  # dB
GRIDS = [(5, 5), (3, 3), (2, 4), (1, 5)]
EXPOSURES = ["normal", "dark", "highlights", "overexposed", "reflection"]
SENSORS = ["white", "photons", "correlated", "jpeg"]
MIN_SIGMA = 0.01
FILTER_WIDTHS = (0, 0.5, 0.8, 1.3, 2, 4)  # pixels
TIKHONOV_WEIGHTS = (0.3, 0.06, 0.01, 0.002)
# A capture has camera noise of its own, whose removal would count as error. This lowers it.
REDUCTION = 3


@dataclass(frozen=True)
class Condition:
    """A light field's radiance, on a scale where ordinary white is 1, and its sensor."""

    radiance: np.ndarray
    exposure: str
    sensor: str
    sigma: float
    white_level: float
    hot_pixel_fraction: float
    gain: float
    offset: float

    def __str__(self):
        return (
            f"{self.radiance.shape} {self.exposure}, {self.sensor} noise of {self.sigma:.3f}"
            f"{', hot pixels' if self.hot_pixel_fraction else ''}"
        )

    def record(self, signal, rng):
        """Return the sensor's float32 output for `signal`."""
        if self.sensor == "photons":
            photon_energy = self.sigma**2 / min(signal.mean(), 1)
            values = photon_energy * rng.poisson(signal.clip(0) / photon_energy)
        else:
            width = 0.7 * (self.sensor == "correlated")
            noise = ndimage.gaussian_filter(rng.standard_normal(signal.shape), width, axes=(2, 3))
            values = signal + self.sigma * noise / noise.std()
        values = values.clip(max=self.white_level)
        values[rng.random(values.shape) < self.hot_pixel_fraction] = 1
        if self.sensor == "jpeg":
            values = compress_views(values)
        return np.float32(self.gain * values + self.offset)

    def compute_psnr(self, result, region=...):
        """Return the PSNR up to the white level, on a scale that is logarithmic above 1."""
        actual, expected = (
            np.where(values > 1, 1 + np.log(values.clip(1)), values)
            for values in np.minimum(
                [(np.float64(result) - self.offset) / self.gain, self.radiance], self.white_level
            )
        )
        return float(-10 * np.log10(np.mean((actual - expected)[region] ** 2)))

    def compute_best_psnr(self, results, region=...):
        """Return the highest PSNR of `results`, each after the best Gaussian filter."""
        return max(
            self.compute_psnr(ndimage.gaussian_filter(result, width, axes=(2, 3)), region)
            for result in results
            for width in FILTER_WIDTHS
        )


def compress_views(lf):
    """Pass each view through JPEG at quality 90."""
    views = np.rint(255 * lf.clip(0, 1)).astype(np.uint8)
    for index in np.ndindex(views.shape[:2]):
        buffer = io.BytesIO()
        Image.fromarray(views[index].squeeze()).save(buffer, "JPEG", quality=90)
        views[index] = np.atleast_3d(Image.open(buffer))
    return views / 255


def draw_scene(scenes: Sequence[np.ndarray], max_size: int, rng):
    """Return a crop of one of `scenes`, or a rendered one, with values up to about 1."""
    rows, columns = GRIDS[rng.integers(len(GRIDS))]
    size = 2 * int(rng.integers(max_size // 3, max_size // 2 + 1))
    if scenes:
        lf = scenes[rng.integers(len(scenes))]
        size = min(size, *lf.shape[2:4]) // 2 * 2
        top, left = (rng.integers(length - size + 1) for length in lf.shape[2:4])
        lf = lf[:rows, :columns, top : top + size, left : left + size]
    else:
        disparity = tuple(rng.uniform(-1.5, 1.5, 2))
        gloss = rng.uniform(0, 0.05)
        grid = rows, columns
        lf = lfgmm.scenes.render(
            grid, (size, size), disparity=disparity, gloss=gloss, rng=rng
        ).views
    if rng.random() < 0.4:
        lf = lf.mean(-1, keepdims=True)
    if rng.random() < 0.25:
        lf = lf[:, ::-1]
    return lf / np.quantile(lf, 0.999)


def draw_condition(scenes: Sequence[np.ndarray], max_size: int, max_sigma: float, rng):
    """Draw a scene, an exposure and a sensor."""
    radiance = draw_scene(scenes, max_size, rng)
    exposure = EXPOSURES[rng.integers(len(EXPOSURES))]
    sensor = SENSORS[rng.integers(len(SENSORS) - (exposure == "highlights"))]  # JPEG has no HDR
    if exposure == "dark":
        radiance = radiance**2.5
    elif exposure == "highlights":
        threshold = np.quantile(radiance, rng.uniform(0.94, 0.99))
        excess = (radiance - threshold) / (radiance.max() - threshold + 1e-6)
        radiance = radiance * (10 ** rng.uniform(0.5, 3)) ** excess.clip(0)
    elif exposure == "overexposed":
        radiance = radiance / max(np.quantile(radiance, rng.uniform(0.4, 0.95)), 0.15)
    elif exposure == "reflection":  # the rotated scene has the opposite disparities
        radiance = 0.8 * radiance + 0.2 * radiance[:, :, ::-1, ::-1]
    gain = 10 ** rng.uniform(-3, 4)
    return Condition(
        radiance,
        exposure,
        sensor,
        MIN_SIGMA * (max_sigma / MIN_SIGMA) ** rng.random(),
        1.0 if exposure == "overexposed" or sensor == "jpeg" else np.inf,
        0.002 if rng.random() < 0.2 else 0.0,
        gain,
        gain * rng.choice([0, 0.05, 25]),
    )


def draw_psf(rng):
    """Return a disc, a Gaussian or a straight motion blur at any angle."""
    y, x = np.indices((9, 9)) - 4
    angle = rng.uniform(0, np.pi)
    along, normal = y * np.sin(angle) + x * np.cos(angle), y * np.cos(angle) - x * np.sin(angle)
    size = rng.uniform(1.5, 3.5)
    kernels = [
        (size - np.hypot(y, x)).clip(0, 1),
        np.exp(-2.5 * (y**2 + x**2) / size**2),
        (size + 1 - abs(along)).clip(0, 1) * (1 - abs(normal)).clip(0),
    ]
    return kernels[rng.integers(len(kernels))]


# Each of these returns the margin of one task.


def score_denoising(condition, rng):
    """Compare `denoise` with Gaussian filters."""
    observed = condition.record(condition.radiance, rng)
    psnr = condition.compute_psnr(lfgmm.denoise(observed, workers=1))
    return psnr - condition.compute_best_psnr([observed])


def score_super_resolution(condition, rng):
    """Compare `super_resolve` with cubic interpolation, on averages of 2x2 pixels."""
    operator = operators.Downsample(condition.radiance.shape, 2)
    observed = condition.record(operator.forward(condition.radiance), rng)
    psnr = condition.compute_psnr(lfgmm.super_resolve(observed, 2, workers=1))
    return psnr - condition.compute_best_psnr([upsample_bicubic(observed, 2, (2, 3))])


def score_inpainting(condition, rng):
    """Compare `inpaint` with smooth filling, on the missing pixels."""
    observed = condition.record(condition.radiance, rng)
    missing = rng.random(observed.shape[:4]) < rng.uniform(0.2, 0.9)
    observed[missing] = np.nan
    psnr = condition.compute_psnr(lfgmm.inpaint(observed, missing, workers=1), missing)
    return psnr - condition.compute_best_psnr([fill_smoothly(observed, ~missing)], missing)


def score_deblurring(condition, rng):
    """Compare `restore` with Gaussian filters, and with least squares that penalises gradients."""
    blur = operators.Blur(condition.radiance.shape, draw_psf(rng))
    observed = condition.record(blur.forward(condition.radiance), rng)
    baseline_psnr = condition.compute_best_psnr([observed])
    estimate = observed.astype(np.float64)
    rhs = blur.adjoint(estimate)
    for weight in TIKHONOV_WEIGHTS:

        def apply_matrix(lf, weight=weight):
            return blur.adjoint(blur.forward(lf)) - weight * ndimage.laplace(lf, axes=(2, 3))

        estimate = solve_conjugate_gradients(apply_matrix, rhs, estimate, 12)
        baseline_psnr = max(baseline_psnr, condition.compute_psnr(estimate))
    return condition.compute_psnr(lfgmm.restore(observed, blur, workers=1)) - baseline_psnr


# Each task's function, and its highest noise level.
TASKS = {
    "denoise": (score_denoising, 0.3),
    "super-resolve": (score_super_resolution, 0.05),
    "inpaint": (score_inpainting, 0.03),
    "deblur": (score_deblurring, 0.05),
}


def run_case(task: str, seed: int, scenes: Sequence[np.ndarray] = (), max_size: int = 64):
    """Return the margin in dB and the condition of one case."""
    score_task, max_sigma = TASKS[task]
    rng = np.random.default_rng([list(TASKS).index(task), seed])
    condition = draw_condition(scenes, max_size, max_sigma, rng)
    return score_task(condition, rng), condition


def load_reduced_views(path):
    """Return the central 5x5 views, with a channel axis, reduced by `REDUCTION`."""
    lf = lfgmm.load(path, views=5)
    lf = lf[..., :3] if lf.ndim == 5 else lf[..., None]
    return ndimage.gaussian_filter(lf, REDUCTION / 2, axes=(2, 3))[:, :, ::REDUCTION, ::REDUCTION]


@click.command(help=__doc__)
@click.argument("paths", type=Path, nargs=-1)
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, default=list(TASKS))
@click.option("--seeds", type=int, nargs=2, default=(0, 50), metavar="START STOP")
@click.option("--size", default=64, show_default=True, help="The largest view size in pixels.")
def main(paths, tasks, seeds, size):
    """Print each failure, and a summary of each task."""
    scenes = [load_reduced_views(path) for path in paths if path.suffix != ".json"]
    failure_count = 0
    for task in tasks:
        margins = []
        for seed in range(*seeds):
            margin, condition = run_case(task, seed, scenes, size)
            margins.append(margin)
            if not margin >= -TOLERANCE:
                failure_count += 1
                click.echo(f"{task} {seed}: {margin:+.1f} dB on {condition}")
        click.echo(f"{task}: median {np.median(margins):+.1f} dB, worst {min(margins):+.1f} dB")
    if failure_count:
        raise click.ClickException(f"{failure_count} cases are below a trivial method")


if __name__ == "__main__":
    main()
