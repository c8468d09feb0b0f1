import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import (
    SHARED_DATA,
    VIEW_ORDERS,
    add_noise,
    compute_psnr,
    convert_to_uint8,
    render_plane,
    render_scene,
    render_views,
    requires_shared_data,
)

import lfgmm
from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.operators import Downsample
from lfgmm.rendering import averaging, defocus
from lfgmm.stereo.calibration import Calibration
from lfgmm.synthesis.renderer import ViewRenderer

SCENE = render_scene(size=(96, 96), disparity=(-1.5, 1.5))


@given(st.floats(-9, 9), st.sampled_from([(3, 3), (2, 4), (1, 3)]))
def test_refocusing_is_the_mean_of_the_shifted_views_that_reach_a_pixel(disparity, grid):
    lf = render_views(grid, (10, 14), (0, 0))
    y, x = np.indices((10, 14))
    total = count = 0
    for view, (dy, dx) in zip(
        lf.reshape(-1, 10, 14, 3), compute_view_offsets(grid).reshape(-1, 2), strict=True
    ):
        ys, xs = y - disparity * dy, x - disparity * dx
        inside = ((abs(ys - 4.5) <= 5) & (abs(xs - 6.5) <= 7))[..., None]
        total = total + inside * sample_image(
            np.pad(view, ((2, 2), (2, 2), (0, 0)), "edge"), ys + 2, xs + 2
        )
        count = count + inside
    np.testing.assert_allclose(lfgmm.refocus(lf, disparity, smooth=False), total / count, atol=1e-4)


def test_a_plane_in_focus_is_sharp_up_to_the_border():
    lf = render_plane(2)
    np.testing.assert_allclose(lfgmm.refocus(lf, 2), lf[2, 2], atol=1e-5)


def test_a_stack_is_its_planes_for_any_type_and_order():
    lf = convert_to_uint8(SCENE.views)
    expected = [lfgmm.refocus(lf / 255, d) for d in (-0.5, 0.8)]
    for order in VIEW_ORDERS.values():
        np.testing.assert_allclose(lfgmm.refocus(order(lf), [-0.5, 0.8]), expected, atol=1e-5)


def test_a_smaller_aperture_blurs_less():
    lf = SCENE.views
    reference = lf[2, 2]
    np.testing.assert_allclose(lfgmm.refocus(lf, 1, aperture=0), reference, atol=1e-6)
    apertures = [{"aperture": 0.3}, {"shape": "gaussian"}, {"shape": "disc"}, {}]
    sharpness = [compute_psnr(lfgmm.refocus(lf, 1, **options), reference) for options in apertures]
    assert sharpness == sorted(sharpness, reverse=True)
    np.testing.assert_allclose(
        lfgmm.refocus(lf, 0, shape=np.eye(5)), lf[range(5), range(5)].mean(0), atol=1e-4
    )


def test_focus_on_a_pixel():
    lf = render_plane(1)
    assert compute_psnr(lfgmm.refocus(lf, at=(20, 30)), lf[2, 2]) > 45


def test_black_views_do_not_darken():
    lf = render_plane(0)
    lf[::4, ::4] *= 0.02
    np.testing.assert_allclose(lfgmm.refocus(lf, 0), lf[2, 2], atol=1e-5)


def test_a_pair_has_smooth_blur_and_not_copies():
    pair = render_plane(12, (1, 2), 96)

    def measure_roughness(image):
        return np.diff(image[12:-12, 12:-12]).std()

    assert measure_roughness(lfgmm.refocus(pair, 0)) < 0.4 * measure_roughness(
        lfgmm.refocus(pair, 0, smooth=False)
    )
    assert (
        compute_psnr(lfgmm.refocus(pair, [0, 12])[1, 12:-12, 12:-12], pair[0, 1, 12:-12, 12:-12])
        > 32
    )


def test_scale_adds_detail_where_in_focus():
    truth = render_plane(1, size=64)
    small = Downsample(truth.shape, 2).forward(truth)
    bicubic = upsample_bicubic(lfgmm.refocus(small, 0.5), 2, (0, 1))
    assert (
        compute_psnr(lfgmm.refocus(small, 0.5, scale=2), truth[2, 2])
        > compute_psnr(bicubic, truth[2, 2]) + 3
    )


def test_all_in_focus_is_sharp_and_clean():
    assert compute_psnr(lfgmm.all_in_focus(add_noise(SCENE.views, 0.05)), SCENE.views[2, 2]) > 36


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disparity": np.nan}, "list of numbers"),
        ({"disparity": np.zeros((96, 96))}, "all_in_focus"),
        ({"disparity": 1, "at": (1, 1)}, "not both"),
        ({"at": (96, 0)}, "outside the image"),
        ({"aperture": 33}, "pinhole"),
        ({"aperture": 2, "smooth": False}, "new views"),
        ({"gamma": 2.2}, "srgb"),
        ({"scale": 17}, "at most"),
        ({"shape": "star"}, "disc"),
        ({"scale": 0.5}, "positive integer"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.refocus(SCENE.views, **options)


@requires_shared_data
def test_black_corners_of_a_real_capture_are_excluded():
    lf = lfgmm.load(SHARED_DATA / "formats" / "bikes_crop_eslf.png")
    inner = lf[3:12, 3:12]
    assert lfgmm.refocus(lf, 0).mean() == pytest.approx(inner.mean(), rel=0.06)


def test_dead_views_above_the_black_level_are_excluded():
    lf = 0.6 + 0.4 * render_plane(0)
    lf[::4, ::4] = 0.6
    np.testing.assert_allclose(lfgmm.refocus(lf, 0), lf[2, 2], atol=1e-5)


def render_occluder(grid, near, far):
    """Render a bright square, from pixel 20 to 44 of the reference view, on a dark background."""
    foreground = 0.7 + 0.3 * render_plane(near, grid, 64)[::-1, ::-1, ::-1, ::-1]
    lf = 0.4 * render_plane(far, grid, 64)
    for index in np.ndindex(grid):
        top, left = 20 - near * compute_view_offsets(grid)[index]
        box = (*index, slice(top, top + 24), slice(left, left + 24))
        lf[box] = foreground[box]
    return lf


@pytest.mark.parametrize(("grid", "near", "far"), [((3, 3), 3, 1), ((1, 3), 7, 4)])
def test_default_focus_is_on_the_central_foreground(grid, near, far):
    lf = render_occluder(grid, near, far)
    expected = lfgmm.refocus(lf, near, smooth=False)
    assert compute_psnr(lfgmm.refocus(lf, smooth=False), expected) > 45


ONE_VALID_VIEW = np.pad(SCENE.views[2:3, 2:3], [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])


@pytest.mark.parametrize("lf", [np.full((3, 3, 9, 9), 0.3), ONE_VALID_VIEW])
@pytest.mark.parametrize("aperture", [1, 2])
def test_default_focus_without_parallax_returns_the_view(lf, aperture):
    np.testing.assert_allclose(lfgmm.refocus(lf, aperture=aperture), lf[0, 1], atol=1e-5)


@pytest.mark.parametrize("aperture", [1, 1.5])
def test_each_plane_of_a_stack_equals_that_plane_alone(aperture):
    lf = add_noise(render_views((3, 3), (32, 32)), 0.02)
    planes = [0, 3, -4]
    expected = [lfgmm.refocus(lf, plane, aperture=aperture) for plane in planes]
    np.testing.assert_allclose(lfgmm.refocus(lf, planes, aperture=aperture), expected, atol=1e-6)


def test_statistics_of_the_light_field_are_computed_once(monkeypatch):
    lf = render_views((3, 3), (32, 32))
    sources = []
    initialize = SceneAnalysis.__init__

    def record_source(self, source, *arguments):
        sources.append(source)
        initialize(self, source, *arguments)

    monkeypatch.setattr(SceneAnalysis, "__init__", record_source)
    lfgmm.refocus(lf, at=(9, 9), smooth=True, scale=2)
    assert len(sources) == 1


@pytest.mark.parametrize("options", [{"smooth": False}, {"smooth": True}, {"aperture": 2}])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_srgb_conserves_the_light_of_a_highlight(options, dtype):
    lf = 0.2 * render_plane(0, (3, 3), 32)
    lf[:, :, 15:17, 15:17] = 1
    lf = convert_to_uint8(lf)
    views = lf if dtype == np.uint8 else lf / np.float32(255)
    image = lfgmm.refocus(views, 2, gamma="srgb", **options)

    def measure_light(values):
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4).sum()

    assert image.max() < 0.8
    assert measure_light(image) == pytest.approx(measure_light(lf[1, 1] / 255), rel=0.03)


@pytest.mark.parametrize(("plane", "far"), [(1, -1), (0, 0)])
def test_wide_aperture_matches_a_wider_grid(plane, far):
    wide = render_occluder((9, 9), 1, far)
    # The estimated disparity rounds the square's corners, so the pixels there are not compared.
    mask = np.pad(np.ones((52, 52), bool), 6)
    corner_indices = np.r_[19:22, 42:45]
    mask[np.ix_(corner_indices, corner_indices)] = False
    expected = lfgmm.refocus(wide, plane)[mask]
    narrow_psnr = compute_psnr(lfgmm.refocus(wide[3:6, 3:6], plane)[mask], expected)
    result = lfgmm.refocus(wide[3:6, 3:6], plane, aperture=4.5)[mask]
    assert compute_psnr(result, expected) > max(32, narrow_psnr + 4)


def test_wide_aperture_keeps_the_edge_of_an_object_in_focus():
    lf = render_occluder((3, 3), 1, -1)
    image = lfgmm.refocus(lf, 1, aperture=4)
    assert compute_psnr(image[21:43, 21:43], lf[1, 1, 21:43, 21:43]) > 35
    assert image[22:42, [17, 18, 45, 46]].max() < 0.4  # no halo of the foreground


def test_blurred_outer_views_do_not_blur_the_focus_of_a_sparse_grid():
    lf = render_occluder((3, 3), 2, -2)
    expected = lf[1, 1].copy()
    lf[:, :, 18:46, 18:46] = ndimage.gaussian_filter(lf, 0.7, axes=(2, 3))[:, :, 18:46, 18:46]
    lf[1, 1] = expected
    box = np.s_[24:40, 24:40]
    psnr, averaged_psnr = (
        compute_psnr(lfgmm.refocus(lf, 2, smooth=smooth)[box], expected[box])
        for smooth in (None, False)
    )
    assert psnr > averaged_psnr + 6


@pytest.mark.parametrize("plane", [-1, 1, 2])
def test_aperture_sample_takes_disocclusions_from_an_outer_view(plane):
    lf = render_occluder((5, 5), 2, -1)
    views = lf[[2, 0, 4], [2, 0, 0]]
    positions = np.array([[0.0, 0], [-2, -2], [2, -2]])
    maps = dict(enumerate(np.where(views > 0.5, 2, -1).astype(np.float32)))
    calibration = Calibration.create_nominal(positions, 1, (0, 0))
    renderer = ViewRenderer.create(views[..., None], positions, calibration, maps)
    sample = averaging.render_sample(renderer, plane, np.array([1.0, -1]))[..., 0]
    expected = np.roll(lf[3, 1], (plane, -plane), (0, 1))
    np.testing.assert_allclose(sample[4:-4, 4:-4], expected[4:-4, 4:-4], atol=1e-4)


@pytest.mark.parametrize("gamma", ["linear", "srgb"])
@pytest.mark.parametrize("has_reference_view", [True, False])
def test_new_views_average_the_noise_in_focus(gamma, has_reference_view):
    truth = render_plane(2, (3, 3))
    noisy = add_noise(truth, 0.02)
    noisy_psnr = compute_psnr(noisy, truth)
    noisy[1, 1] *= has_reference_view
    image = lfgmm.refocus(noisy, 2, smooth=True, gamma=gamma)
    assert compute_psnr(image[4:-4, 4:-4], truth[1, 1, 4:-4, 4:-4]) > noisy_psnr + 5


def test_wide_aperture_averages_the_noise_in_focus():
    truth = render_plane(1)
    noisy = add_noise(truth, 0.02)
    image = lfgmm.refocus(noisy, 1, aperture=2)
    assert compute_psnr(image, truth[2, 2]) > compute_psnr(noisy, truth) + 5


def test_highlight_becomes_an_even_disc(monkeypatch):
    lf = 0.02 * render_plane(0, (3, 3), 64)
    lf[:, :, 31:33, 31:33] = 50

    def measure_variation():
        disc = lfgmm.refocus(lf, 8, aperture=3, shape="disc")[20:44, 20:44]
        return ndimage.standard_deviation(disc) / disc.mean()

    assert measure_variation() < 0.2
    monkeypatch.setattr(averaging, "smooth_sample_pattern", lambda image, _: image)
    assert measure_variation() > 0.4


def test_coarse_samples_of_large_views_match_full_ones(monkeypatch):
    image = render_occluder((3, 3), 0, 0)[1, 1, :63, :, None]
    blur_radius = np.where(image[..., 0] > 0.5, 0, -12).astype(np.float32)

    def blur_image():
        return defocus.blur_by_depth(image, blur_radius, TileExecutor(1))

    expected = blur_image()
    monkeypatch.setattr(averaging, "COARSE_SIZE", 32)
    result = blur_image()
    np.testing.assert_allclose(result[26:38, 26:38], image[26:38, 26:38], atol=0.002)
    monkeypatch.setattr(averaging, "SAMPLE_COUNT_RANGE", (32, 32))
    assert compute_psnr(result, expected) > compute_psnr(blur_image(), expected) + 2


def test_command_uses_srgb_only_for_eight_bit_colour(run_cli):
    lf = convert_to_uint8(render_views((3, 3), (24, 24)))
    for name, views, gamma in (("a", lf, "srgb"), ("b", 257 * lf.astype(np.uint16), "linear")):
        lfgmm.save(f"{name}.npy", views)
        run_cli("refocus", f"{name}.npy", f"{name}.png", "--disparity", 3, "--no-smooth")
        expected = lfgmm.refocus(views, 3, gamma=gamma, smooth=False).clip(0, 1)
        np.testing.assert_allclose(lfgmm.load(f"{name}.png"), expected, atol=0.003)
