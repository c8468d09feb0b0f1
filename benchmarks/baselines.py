"""Compare lfgmm with the usual tools, side by side. This needs the extra lfgmm[benchmarks]."""

import tempfile
from pathlib import Path

import click
import cv2
import imageio.v3 as imageio
import numpy as np
from cases import Scene, draw_white_noise
from scipy import ndimage
from timing import measure_best_time

import lfgmm
from lfgmm import metrics, operators
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.stereo.pairs import fill_from_background

OPERATORS = ["blur", "coded-aperture", "focal-stack"]

main = click.Group(help=__doc__)


def score_best_tikhonov(observed, operator, truth):
    """Return the best PSNR of least squares with a penalty on values, or 2-D or 4-D gradients."""
    penalties = [
        lambda lf: lf,
        lambda lf: -ndimage.laplace(lf, axes=(2, 3)),
        lambda lf: -ndimage.laplace(lf, axes=(0, 1, 2, 3)),
    ]
    rhs = operator.adjoint(observed)
    gain = float(np.square(operator.forward(np.ones_like(truth))).sum()) / truth.size
    scores = []
    for penalty in penalties:
        lf = np.zeros_like(truth)
        for weight in (gain * np.geomspace(0.1, 1e-4, 7)).tolist():

            def apply_matrix(x, weight=weight, penalty=penalty):
                return operator.adjoint(operator.forward(x)) + weight * penalty(x)

            lf = solve_conjugate_gradients(apply_matrix, rhs, lf, 30)
            scores.append(metrics.psnr(lf.clip(0, 1), truth))
    return max(scores)


def create_operator(name, truth):
    """Return a Gaussian blur of 1.5 pixels, 5 random codes, or 5 planes that span the scene."""
    if name == "blur":
        taps = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)
        return operators.Blur(truth.shape, np.outer(taps, taps))
    if name == "coded-aperture":
        codes = np.random.default_rng(0).random((5, 5, 5)) < 0.5
        return operators.CodedAperture(truth.shape, codes / 12.5)
    limit = float(abs(np.quantile(lfgmm.estimate_disparity(truth), [0.02, 0.98])).max())
    return operators.FocalStack(truth.shape, np.linspace(-limit, limit, 5))


@main.command("tikhonov")
@click.argument("paths", type=Path, nargs=-1, required=True)
@click.option("--operator", "names", type=click.Choice(OPERATORS), multiple=True, default=OPERATORS)
def compare_tikhonov(paths: list[Path], names: list[str]) -> None:
    """Restore 5x5x96x96 crops, observed with noise of 1/255, beside regularised least squares."""
    scenes = {path.stem: Scene(path).crop_views(96) for path in paths if path.suffix != ".json"}
    click.echo(" " * 26 + "".join(f"{name[:9]:>10}" for name in [*scenes, "mean"]))
    for name in names:
        scores = []
        for truth in scenes.values():
            operator = create_operator(name, truth)
            observed = operator.forward(truth) + draw_white_noise(operator.output_shape) / 255
            psnr = metrics.psnr(lfgmm.restore(observed, operator, 1 / 255).clip(0, 1), truth)
            scores.append((psnr, score_best_tikhonov(observed, operator, truth)))
        for method, row in zip(("lfgmm", "Tikhonov"), np.transpose(scores), strict=True):
            cells = "".join(f"{value:10.2f}" for value in [*row, row.mean()])
            click.echo(f"{name:<16}{method:<10}{cells}")


@main.command("stereo")
@click.argument("left", type=Path)
@click.argument("right", type=Path)
@click.argument("truth", type=Path)
@click.argument("unit", type=float)
def compare_stereo(left: Path, right: Path, truth: Path, unit: float) -> None:
    """Match a Middlebury pair beside OpenCV's StereoSGBM; TRUTH holds disparity times UNIT."""
    pair = [imageio.imread(path) for path in (left, right)]
    expected = imageio.imread(truth) / unit
    expected = np.atleast_3d(np.where(expected > 0, expected, np.nan))[..., 0]
    disparity_count = 16 * (int(np.nanmax(expected)) // 16 + 1)
    matcher = cv2.StereoSGBM.create(0, disparity_count, 3, 8 * 27, 32 * 27, 1, 0, 10, 100, 32)
    sgbm_disparity = matcher.compute(*pair) / 16
    estimates = {"lfgmm": lfgmm.stereo_disparity(*pair)}
    estimates["StereoSGBM"] = fill_from_background(sgbm_disparity, sgbm_disparity > 0)
    for name, disparity in estimates.items():
        click.echo(f"{name:<12}{metrics.badpix(disparity, expected, 1):.1f}% off by over a pixel")


@main.command("refocus")
def compare_refocusing() -> None:
    """Refocus 9x9x512x512 colour views beside scipy.ndimage.shift."""
    lf = lfgmm.scenes.render((9, 9), (512, 512), rng=0).views
    views = list(
        zip(lf.reshape(81, 512, 512, 3), compute_view_offsets((9, 9)).reshape(81, 2), strict=True)
    )
    baseline_time = measure_best_time(
        lambda: sum(ndimage.shift(v, (*(0.7 * s), 0), order=1) for v, s in views), 1
    )
    single_time = measure_best_time(lambda: lfgmm.refocus(lf, 0.7))
    stack_time = measure_best_time(lambda: lfgmm.refocus(lf, np.linspace(-1, 1, 30)), 2)
    click.echo(
        f"ndimage.shift {baseline_time:.2f} s; lfgmm {single_time:.3f} s, "
        f"{baseline_time / single_time:.0f} times faster"
    )
    click.echo(
        f"30 planes {stack_time:.2f} s, the time of {stack_time / single_time:.1f} single ones"
    )


@main.command("load")
def compare_loading() -> None:
    """Load 81 PNGs of 512x512 beside a plain imageio loop."""
    lf = lfgmm.scenes.render((9, 9), (512, 512), rng=0).views
    with tempfile.TemporaryDirectory() as directory:
        lfgmm.save(directory, lf + draw_white_noise(lf.shape) / 255, bit_depth=8)
        files = sorted(Path(directory).glob("*.png"))
        baseline_time = measure_best_time(
            lambda: np.stack([imageio.imread(f) for f in files]) / np.float32(255)
        )
        lfgmm_time = measure_best_time(lambda: lfgmm.load(directory))
    click.echo(
        f"imageio {baseline_time:.2f} s; lfgmm {lfgmm_time:.2f} s, "
        f"{baseline_time / lfgmm_time:.1f} times faster"
    )


if __name__ == "__main__":
    main()
