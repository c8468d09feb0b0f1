"""Figures 1, 3, 5, 6 and 7 of Mitra and Veeraraghavan, each beside the default method."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import ndimage
from support import add_noise

import lfgmm
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.metrics import badpix, psnr
from lfgmm.pictures import disparity_map
from lfgmm.priors.disparity import get_default_disparity_prior

pytestmark = pytest.mark.figures
METHODS = {"subspace": "subspace", "default": "adaptive"}


def render_test_scene(crop_size=128, margin=8):
    """Two diffuse planes that face the cameras, at whole-pixel disparities of -1 and 1."""
    size = crop_size + 2 * margin
    far, near = (image[60:, 150:][:size, :size] for image in lfgmm.scenes.photographs()[1:3])
    far, near = (ndimage.gaussian_filter(p, 1, axes=(0, 1)) for p in (far, near))
    foreground_mask = np.zeros((size, size), bool)
    foreground_mask[:, size // 2 :] = True

    def crop_shifted(plane, shift):
        return plane[margin + shift[0] :, margin + shift[1] :][:crop_size, :crop_size]

    views = [
        [
            np.where(
                crop_shifted(foreground_mask, s)[..., None],
                crop_shifted(near, s),
                crop_shifted(far, -s),
            )
            for s in row
        ]
        for row in compute_view_offsets((5, 5))
    ]
    return np.array(views), np.where(crop_shifted(foreground_mask, (0, 0)), 1, -1).astype(
        np.float32
    )


def test_figure_1_slices_show_lines_whose_slope_is_the_disparity(study):
    lf = study.lf
    y, x = np.indices(study.disparity.shape)
    disparity = lfgmm.estimate_disparity(lf, method="subspace")
    along_lines = lf[2, 3, y, np.rint(x - disparity).astype(int).clip(0, x.max())]
    along, across = (np.mean(abs(view - lf[2, 2])) for view in (along_lines, lf[2, 3]))
    study.save_figure("gmm_1_slices", {"X-Y, with X-U below and Y-V beside": lf})
    study.check_claim(
        along < across / 2,
        f"Figure 1: views differ by {along:.4f} along lines, {across:.4f} across",
    )


def test_figure_3_the_intrinsic_dimension(study):
    prior = get_default_disparity_prior()
    disparities = np.arange(-5, 6)
    ranks = []
    for disparity in disparities:
        gaussian = prior.gaussian(disparity)
        roots = np.sqrt(gaussian.lift.sum(0))  # these give the 6400x6400 covariance's eigenvalues
        values = np.linalg.eigvalsh(gaussian.covariance * np.outer(roots, roots))
        ranks.append(np.count_nonzero(values > 1e-10 * values[-1]))
    predicted = (16 + 4 * abs(disparities)) ** 2
    axes = Figure().subplots()
    axes.plot(disparities, predicted / 6400, label="Equation 2")
    axes.plot(disparities, np.divide(ranks, 6400), "o", label="rank of the covariance")
    axes.set(xlabel="disparity", ylabel="intrinsic / ambient dimension")
    axes.legend()
    axes.figure.savefig(study.output_directory / "gmm_3_dimension.png")
    study.check_claim(
        (ranks == predicted).all(), f"Figure 3: ranks from {min(ranks)} to {max(ranks)}"
    )


def test_figure_5_denoising(study):
    sigma = 10 ** (-17.8 / 20)
    noisy = add_noise(study.lf, sigma)
    panels = {f"noisy, {psnr(noisy, study.lf):.1f} dB": noisy}
    maps = {}
    for name, method in METHODS.items():
        result = lfgmm.denoise(noisy, sigma, method=method)
        estimate = lfgmm.estimate_disparity(noisy, method=method)
        quality = psnr(result, study.lf)
        bad_pixel_percentage = badpix(estimate, study.disparity, 0.5)
        panels[f"{name}, {quality:.1f} dB"] = result
        maps[name] = disparity_map(estimate, (study.disparity.min(), study.disparity.max()))
        study.check_claim(quality >= 31.9, f"Figure 5, {name}: from 17.8 to {quality:.1f} dB")
        study.check_claim(
            bad_pixel_percentage < 20,
            f"Figure 5, {name}: {bad_pixel_percentage:.1f}% of disparities off by over 0.5",
        )
    study.save_figure("gmm_5_denoising", panels | {"truth": study.lf} | maps, 4)


def test_figure_6_refocusing_from_a_stereo_pair(study):
    pair = study.lf[2, ::4]
    planes = np.quantile(study.disparity, [0.1, 0.9])
    truth = lfgmm.refocus(study.lf, planes, smooth=False)
    panels = {}
    baseline_psnr = np.mean([psnr(study.lf[2, 2], image) for image in truth])
    for name, method in METHODS.items():
        refocused = lfgmm.refocus(lfgmm.from_stereo(*pair, method=method), planes, smooth=False)
        quality = psnr(refocused[None], truth[None])
        panels |= {f"{name}, far": refocused[0], f"{name}, near": refocused[1]}
        text = f"refocused at {quality:.1f} dB; the central view gives {baseline_psnr:.1f}"
        study.check_claim(quality > baseline_psnr + 3, f"Figure 6, {name}: {text}")
    study.save_figure("gmm_6_stereo", panels | {"truth, far": truth[0], "truth, near": truth[1]}, 2)


def test_figure_7_super_resolution(study):
    small = lfgmm.operators.Downsample(study.lf.shape, 4).forward(study.lf)
    panels = {"bicubic": upsample_bicubic(small, 4, (2, 3))}
    bicubic = psnr(panels["bicubic"], study.lf)
    for name, method in METHODS.items():
        panels[name] = lfgmm.super_resolve(small, 4, method=method)
        quality = psnr(panels[name], study.lf)
        study.check_claim(
            quality > bicubic, f"Figure 7, {name}: {quality:.1f} dB, bicubic {bicubic:.1f}"
        )
    study.save_figure("gmm_7_super_resolution", panels | {"truth": study.lf})
