"""The DNB paper's Figures 2 to 11 and its tables, without its Deep3D baseline."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import ndimage, stats
from support import render_scene

from lfgmm import dnb, metrics
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.dnb.layers import ATOM_COUNT, SWEEP_COUNT, pool_dictionary
from lfgmm.dnb.pipeline import learn_model
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import downsample_mean, resize_image
from lfgmm.io.layouts.mosaic import join_mosaic
from lfgmm.pictures import disparity_map, view_grid
from lfgmm.stereo.projection import project_disparity

pytestmark = pytest.mark.figures
# Every second row and column of the 5x5 views, without the reference view.
NEW_VIEW_MASK = compute_view_offsets((3, 3)).any(-1)
VIEW_OFFSETS = 2 * compute_view_offsets((3, 3))[NEW_VIEW_MASK]


def render_test_scene():
    views, disparity = render_scene(size=(64, 64), disparity=(-0.5, 2.0), layers=2, rng=18)
    return views, disparity[2, 2]


@pytest.fixture(scope="module")
def model(study):
    rng = np.random.default_rng(0)
    return learn_model(study.lf[2, 2], study.disparity, Levels(0, 1), 2, 1.0, rng)


@pytest.fixture(scope="module")
def renderer(study, model):
    return model.create_renderer(study.lf[2, 2], study.disparity)


def propagate_depth(image, disparity, view_offset, dictionary=None):
    """Warp the image, and fill the holes smoothly from all sides or with the dictionary."""
    coordinates, _, visibility_mask = project_disparity(disparity, view_offset)
    view = fill_smoothly(sample_image(image, *coordinates), visibility_mask)
    return dictionary.fill_image(view, visibility_mask) if dictionary else view


def test_figure_2_dark_channel_pooling(study, model):
    def draw_atoms(atoms):
        tiles = np.pad(atoms[:16], [(0, max(16 - len(atoms), 0)), (0, 1), (0, 1), (0, 0)])
        mosaic = join_mosaic(tiles.reshape(4, 4, *tiles.shape[1:]))
        return (0.5 + mosaic / abs(mosaic).max() / 2).repeat(6, 0).repeat(6, 1)

    atoms = model.dictionaries[0].atoms
    pooled = pool_dictionary(model.dictionaries[0]).atoms
    study.save_figure("dnb_2_pooling", {"atoms": draw_atoms(atoms), "pooled": draw_atoms(pooled)})
    pairs = zip(downsample_mean(atoms), pooled, strict=True)
    correlation = np.median([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs])
    study.check_claim(
        0.5 < correlation < 0.99,
        f"Figure 2: dark-channel and mean pooling of the atoms have correlation {correlation:.2f}",
    )


def test_figure_3_sparsity_with_equal_atoms(study, renderer):
    """All three dictionaries have the second layer's atom size, and the same prior and seed."""
    images = {
        "full size": study.lf[2, 2],
        "downsampled": downsample_mean(study.lf[2, 2]),
        "pooled": renderer.layers[1].image,
    }
    thresholds = np.geomspace(1e-3, 0.5, 30)
    axes = Figure().subplots()
    counts = {}
    for name, image in images.items():
        usage = dnb.learn_dictionary(image, size=4, atoms=ATOM_COUNT, sweeps=SWEEP_COUNT).usage
        axes.semilogx(thresholds, (usage > thresholds[:, None]).sum(1), label=name)
        counts[name] = int((usage > 0.02).sum())
    axes.set(xlabel="minimum fraction of patches that use an atom", ylabel="atoms")
    axes.legend()
    axes.figure.savefig(study.output_directory / "dnb_3_sparsity.png")
    study.check_claim(
        counts["pooled"] > 0.8 * counts["downsampled"],
        f"Figure 3: unlike in the paper, pooling saves under 20% of the atoms: {counts}",
    )


def test_figure_4_depth_probability_map(study):
    """The probabilities keep the depth between levels, which the most likely level discards."""
    levels = np.linspace(study.disparity.max(), study.disparity.min(), 5)
    spacing = levels[0] - levels[1]
    probabilities = dnb.depth_probability(study.disparity, levels, spacing / 4)
    mode = levels[probabilities.argmax(0)]
    panels = {f"{levels[n]:.2f}": disparity_map(probabilities[n], (0, 1)) for n in range(5)}
    study.save_figure("dnb_4_probability", {"most likely": disparity_map(mode)} | panels, 3)
    mean = np.tensordot(levels, probabilities, 1)
    ratio = abs(mean - study.disparity).mean() / abs(mode - study.disparity).mean()
    study.check_claim(ratio < 1, f"Figure 4: the mean level has {ratio:.2f} of the mode's error")


def test_figures_5_7_and_8_whole_light_fields(study, renderer):
    expected = study.lf[::2, ::2]
    copies = np.broadcast_to(study.lf[2, 2], expected.shape)
    lf = copies.copy()
    maps = np.tile(study.disparity, (3, 3, 1, 1))
    views = [renderer.render_layers(view_offset)[0] for view_offset in VIEW_OFFSETS]
    lf[NEW_VIEW_MASK] = [view.image for view in views]
    maps[NEW_VIEW_MASK] = [view.disparity for view in views]
    limits = maps.min(), maps.max()
    panels = {str(index): disparity_map(maps[index], limits) for index in np.ndindex(3, 3)}
    study.save_figure("dnb_5_depth_maps", panels, 3)
    study.save_figure("dnb_7_light_field", {"slices": lf, "views": view_grid(lf)})
    blurred = ndimage.gaussian_filter(lf, 1, axes=(2, 3))
    study.save_figure("dnb_8_with_psf", {"slices": blurred, "views": view_grid(blurred)})

    # A view's own map, unlike the reference view's, must fetch that view from the reference view.
    def compute_warping_error(view_maps):
        pixels = np.indices(study.disparity.shape)
        warped = [
            sample_image(study.lf[2, 2], *(pixels + view_map * view_offset[:, None, None]))
            for view_map, view_offset in zip(view_maps, VIEW_OFFSETS, strict=True)
        ]
        return np.mean(abs(warped - expected[NEW_VIEW_MASK]))

    ratio = compute_warping_error(maps[NEW_VIEW_MASK]) / compute_warping_error([maps[1, 1]] * 8)
    study.check_claim(
        ratio < 1, f"Figure 5: per-view maps leave {ratio:.2f} of one shared map's error"
    )
    ratio = metrics.mse(lf, expected) / metrics.mse(copies, expected)
    study.check_claim(ratio < 0.5, f"Figure 7: the views have {ratio:.2f} of the MSE of copies")


@pytest.mark.parametrize("depth", ["exact", "coarse"])
def test_figures_6_and_9_to_11_and_the_tables(study, model, depth):
    image = study.lf[2, 2]
    expected = study.lf[::2, ::2][NEW_VIEW_MASK]
    disparity = study.disparity
    if depth == "coarse":
        small = resize_image(disparity, np.floor_divide(disparity.shape, 16))
        disparity = resize_image(small, disparity.shape)
    renderer = model.create_renderer(image, disparity)
    results = {
        name: [propagate_depth(image, disparity, offset, dictionary) for offset in VIEW_OFFSETS]
        for name, dictionary in (("propagation", None), ("inpainted", model.dictionaries[0]))
    }
    results["DNB"] = [renderer.render_layers(offset)[0].image for offset in VIEW_OFFSETS]
    scores = {}
    figure = Figure()
    mse_axes, ssim_axes = figure.subplots(2, sharex=True)
    for name, views in results.items():
        pairs = list(zip(np.clip(views, 0, 1), expected, strict=True))
        errors = np.array([metrics.mse(*pair) for pair in pairs])
        similarities = np.array([metrics.ssim(*pair, window=8) for pair in pairs])
        scores[name] = errors, similarities
        mse_axes.plot(np.log(errors), label=name)
        ssim_axes.plot(np.log(similarities))
        psnr = np.mean(-10 * np.log10(errors))
        study.add_report_line(
            f"{depth} depth, {name}: {psnr:.2f} dB, SSIM {similarities.mean():.4f}"
        )
    mse_axes.set(ylabel="log MSE")
    mse_axes.legend()
    ssim_axes.set(xlabel="view", ylabel="log SSIM")
    figure.savefig(study.output_directory / f"dnb_9_to_11_{depth}.png")
    for first, second in itertools.combinations(scores, 2):
        tests = map(stats.ttest_rel, scores[second], scores[first], strict=True)
        mse, ssim = (f"t = {test.statistic:+.1f}, p = {test.pvalue:.1g}" for test in tests)
        study.add_report_line(f"{depth} depth, {second} minus {first}: MSE {mse}; SSIM {ssim}")
    panels = {name: views[0] for name, views in results.items()}
    study.save_figure(f"dnb_6_{depth}", panels | {"ground truth": expected[0]})
    # The paper claims its lead for inaccurate depth. With exact depth it is about level.
    ratio = scores["DNB"][0].mean() / scores["inpainted"][0].mean()
    max_ratio = 1 if depth == "coarse" else 1.2
    study.check_claim(
        ratio < max_ratio, f"{depth} depth: DNB has {ratio:.2f} of the baseline's MSE"
    )
