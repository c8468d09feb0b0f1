"""Cross light fields with imaging conditions, and compare each task with trivial methods.

\b
python benchmarks/robustness.py study/*                       each is a directory of views or a file
python benchmarks/robustness.py study/* --task deblur --condition hdr --scene bikes --verbose

A cell is the PSNR of the default method minus that of the better of the input and the trivial
baseline, in dB. The exit status is 1 if a cell is negative. The baselines are a per-view Gaussian
filter of the best width (denoise, deblur), cubic interpolation (super-resolve) and smooth filling
(inpaint: half of the pixels are missing, and only those are scored).
"""  # noqa: D301

import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from PIL import Image
from scipy import ndimage

import lfgmm
from lfgmm import operators
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.resampling import upsample_bicubic

NOISE_SIGMA = 0.01  # of the conditions that have no noise model of their own
# A capture has camera noise of its own, up to 0.016 in the benchmark scenes, and its removal would
# count as error. Reducing the views by this factor lowers that noise about fivefold.
DENOISING_REDUCTION = 3
HDR_RATIO = 1000  # between the brightest and the darkest radiance
HDR_MIN_PHOTONS = 20
PSF_TAPS = np.exp(-0.5 * (np.arange(-4, 5) / 1.2) ** 2)


class Condition(NamedTuple):
    """The radiance of a scene, the sensor that records it, and the scale on which it is scored."""

    radiance: np.ndarray
    record: Callable[[np.ndarray], np.ndarray]
    tone_map: Callable[[np.ndarray], np.ndarray] = np.asarray


def create_hdr_condition(lf, rng):
    """Expand values exponentially, add shot noise, and score the logarithm."""
    return Condition(
        HDR_MIN_PHOTONS * HDR_RATIO**lf,
        lambda radiance: rng.poisson(radiance.clip(0)),
        lambda values: np.log((values / HDR_MIN_PHOTONS).clip(1)) / np.log(HDR_RATIO),
    )


def create_offset_condition(lf, rng):
    """Put the scene on a background of 25 times its range."""
    return Condition(lf + 25, partial(rng.normal, scale=NOISE_SIGMA))


def create_photon_condition(mean_count, lf, rng):
    """Count photons, `mean_count` per pixel and channel on average."""
    gain = mean_count / lf.mean()
    return Condition(
        gain * lf, lambda radiance: rng.poisson(radiance.clip(0)), lambda values: values / gain
    )


def create_saturation_condition(lf, rng):
    """Overexpose, so that half of the values are clipped."""
    return Condition(
        lf / np.median(lf[lf > 0]),
        lambda radiance: rng.normal(radiance, NOISE_SIGMA).clip(0, 1),
        lambda values: values.clip(0, 1),
    )


def create_reflection_condition(lf, rng):
    """Add a second layer: the scene rotated by 180 degrees, which negates its disparities."""
    radiance = 0.8 * lf + 0.2 * lf[:, :, ::-1, ::-1]
    return Condition(radiance, partial(rng.normal, scale=NOISE_SIGMA / 2))


def create_hot_pixel_condition(lf, rng):
    """Set 0.2% of the values to white."""

    def record(radiance):
        return np.where(rng.random(radiance.shape) < 0.002, 1, rng.normal(radiance, NOISE_SIGMA))

    return Condition(lf, record)


def create_jpeg_condition(lf, rng):
    """Compress each noisy view with JPEG at quality 80."""

    def record(radiance):
        views = np.rint(255 * rng.normal(radiance, NOISE_SIGMA).clip(0, 1)).astype(np.uint8)
        for index in np.ndindex(views.shape[:2]):
            buffer = io.BytesIO()
            Image.fromarray(views[index]).save(buffer, "JPEG", quality=80)
            views[index] = Image.open(buffer)
        return views / 255

    return Condition(lf, record)


CONDITIONS = {
    "hdr": create_hdr_condition,
    "offset": create_offset_condition,
    "photons-0.3": partial(create_photon_condition, 0.3),
    "photons-3": partial(create_photon_condition, 3),
    "photons-100": partial(create_photon_condition, 100),
    "saturation": create_saturation_condition,
    "reflection": create_reflection_condition,
    "hot-pixels": create_hot_pixel_condition,
    "jpeg": create_jpeg_condition,
}


def compute_psnr(condition, estimate, region=...):
    """Return the PSNR over `region` after tone mapping, with a peak of 1."""
    error = condition.tone_map(estimate) - condition.tone_map(condition.radiance)
    return float(-10 * np.log10(np.mean(np.square(error[region], dtype=float)) + 1e-20))


def record_observation(condition, operator):
    """Return the sensor's float32 record of the operator's output."""
    return condition.record(operator.forward(condition.radiance)).astype(np.float32)


def score_gaussian_filter(condition, observed):
    """Return the PSNR of the best per-view Gaussian filter."""
    return max(
        compute_psnr(condition, ndimage.gaussian_filter(observed, width, axes=(2, 3)))
        for width in (0.5, 1, 2, 4)
    )


# Each of these returns the PSNR of the default method, of the input and of the baseline.


def score_denoising(condition):
    """Score `denoise`."""
    observed = record_observation(condition, operators.Identity(condition.radiance.shape))
    return (
        compute_psnr(condition, lfgmm.denoise(observed, workers=1)),
        compute_psnr(condition, observed),
        score_gaussian_filter(condition, observed),
    )


def score_super_resolution(condition):
    """Score `super_resolve` on averages of 2x2 pixels."""
    observed = record_observation(condition, operators.Downsample(condition.radiance.shape, 2))
    return (
        compute_psnr(condition, lfgmm.super_resolve(observed, 2, workers=1)),
        compute_psnr(condition, observed.repeat(2, 2).repeat(2, 3)),
        compute_psnr(condition, upsample_bicubic(observed, 2, (2, 3))),
    )


def score_inpainting(condition):
    """Score `inpaint` on the missing pixels."""
    observed = record_observation(condition, operators.Identity(condition.radiance.shape))
    missing = np.random.default_rng(1).random(observed.shape[:4]) < 0.5
    observed[missing] = 0
    return (
        compute_psnr(condition, lfgmm.inpaint(observed, missing, workers=1), missing),
        compute_psnr(condition, observed, missing),
        compute_psnr(condition, fill_smoothly(observed, ~missing), missing),
    )


def score_deblurring(condition):
    """Score `restore` on a Gaussian blur of 1.2 pixels."""
    blur = operators.Blur(condition.radiance.shape, np.outer(PSF_TAPS, PSF_TAPS))
    observed = record_observation(condition, blur)
    return (
        compute_psnr(condition, lfgmm.restore(observed, blur, workers=1)),
        compute_psnr(condition, observed),
        score_gaussian_filter(condition, observed),
    )


TASKS = {
    "denoise": score_denoising,
    "super-resolve": score_super_resolution,
    "inpaint": score_inpainting,
    "deblur": score_deblurring,
}


def load_central_crop(path, size, reduction=1):
    """Return the central 5x5 RGB views, reduced, and cropped to an even `size` at their centre."""
    lf = lfgmm.load(path, views=5)
    lf = lf if lf.ndim == 5 else np.stack([lf] * 3, -1)
    if reduction > 1:
        lf = ndimage.gaussian_filter(lf, reduction / 2, axes=(2, 3))[:, :, ::reduction, ::reduction]
    size = min(size, *lf.shape[2:4]) // 2 * 2
    top, left = ((length - size) // 2 for length in lf.shape[2:4])
    return lf[:, :, top : top + size, left : left + size, :3].copy()


@click.command(help=__doc__)
@click.argument("paths", type=Path, nargs=-1, required=True)
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, default=list(TASKS))
@click.option(
    "--condition", "conditions", type=click.Choice(CONDITIONS), multiple=True, default=[*CONDITIONS]
)
@click.option("--scene", "scene_names", multiple=True, help="Use only the paths of this name.")
@click.option("--size", default=48, show_default=True, help="The crop size in pixels.")
@click.option("--verbose", is_flag=True, help="Also print the three PSNR values of each cell.")
def main(paths, tasks, conditions, scene_names, size, verbose):
    """Print one row per task and condition."""
    paths = [path for path in paths if path.suffix != ".json"]
    if unknown_names := set(scene_names) - {path.stem for path in paths}:
        raise click.BadParameter(f"no path is named {unknown_names}", param_hint="--scene")
    paths = [path for path in paths if not scene_names or path.stem in scene_names]
    click.echo(" " * 26 + "".join(f"{path.stem[:9]:>10}" for path in paths))
    failure_count = 0
    for task in tasks:
        reduction = DENOISING_REDUCTION if task == "denoise" else 1
        scenes = [load_central_crop(path, size, reduction) for path in paths]
        for name in conditions:
            start = time.process_time()
            create_condition = CONDITIONS[name]
            scores = np.array(
                [TASKS[task](create_condition(lf, np.random.default_rng(0))) for lf in scenes]
            )
            margins = (scores[:, 0] - scores[:, 1:].max(1)).round(2)
            failure_count += np.count_nonzero(~(margins >= 0))
            cells = "".join(f"{margin:+10.2f}" for margin in margins)
            click.echo(f"{task:<14}{name:<12}{cells}{time.process_time() - start:7.1f} CPU s")
            if verbose:
                for label, row in zip(("default", "input", "baseline"), scores.T, strict=True):
                    click.echo(f"{'':<16}{label:<10}" + "".join(f"{psnr:10.2f}" for psnr in row))
    if failure_count:
        raise click.ClickException(f"{failure_count} cells are below the input or the baseline")


if __name__ == "__main__":
    main()
