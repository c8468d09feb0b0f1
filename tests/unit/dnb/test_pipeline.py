"""`from_image(method="dnb")`, and an ablation of each of its stages."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import compute_psnr, render_scene

import lfgmm
from lfgmm.core.levels import Levels
from lfgmm.dnb import colourization, pipeline, rendering
from lfgmm.dnb.joint_training import estimate_unpooling_sigma, update_dictionary
from lfgmm.dnb.patch_coding import extract_patches
from lfgmm.rendering.single_image import dilate_outlines

LF, MAPS = render_scene((3, 3), (64, 80), (-6, 6), rng=2)
PHOTO = LF[1, 1]
DISPARITY = MAPS[1, 1]
VIEW_INDICES = [(0, 0), (2, 1), (1, 2)]
EXPECTED = np.array([LF[index] for index in VIEW_INDICES])


@pytest.fixture(scope="module")
def model():
    return pipeline.learn_model(PHOTO, DISPARITY, Levels(0, 1), 1, 1.0, np.random.default_rng(0))


@pytest.fixture(scope="module")
def renderer(model):
    return model.create_renderer(PHOTO, DISPARITY)


def render_views(renderer):
    return np.array([renderer.render_layers(np.subtract(i, 1))[0].image for i in VIEW_INDICES])


def measure_psnr(renderer):
    return compute_psnr(render_views(renderer), EXPECTED)


def test_views_and_their_disparity_are_rendered(renderer):
    copy_psnr = compute_psnr(np.broadcast_to(PHOTO, EXPECTED.shape), EXPECTED)
    assert measure_psnr(renderer) > copy_psnr + 4.5
    disparity = renderer.render_layers(np.array([-1, -1]))[0].disparity
    expected, copied = (dilate_outlines(item, 1) for item in (MAPS[0, 0], DISPARITY))
    error, copy_error = (np.mean(abs(item - expected) > 0.5) for item in (disparity, copied))
    assert error < 0.8 * copy_error


def test_each_layer_improves_the_views(renderer):
    one, two, three = (
        measure_psnr(replace(renderer, layers=renderer.layers[:count])) for count in (1, 2, 3)
    )
    assert one + 0.03 < two < three - 0.03
    coarser = [renderer.render_layers(np.subtract(i, 1))[1].image for i in VIEW_INDICES]
    assert compute_psnr(np.repeat(coarser, 2, 1).repeat(2, 2), EXPECTED) < three - 1


def test_from_image_renders_from_three_layers(model, monkeypatch):
    monkeypatch.setattr(pipeline, "learn_model", lambda *arguments: model)
    lf = lfgmm.from_image(PHOTO, (3, 3), disparity=DISPARITY, method="dnb")
    renderer = model.create_renderer(PHOTO, DISPARITY)
    assert [layer.image.shape[:2] for layer in renderer.layers] == [(64, 80), (32, 40), (16, 20)]
    expected = render_views(renderer).clip(PHOTO.min(), PHOTO.max())
    np.testing.assert_allclose([lf[index] for index in VIEW_INDICES], expected, atol=1e-5)
    np.testing.assert_array_equal(lf[1, 1], PHOTO)


def measure_psnr_with_blurred_map(model, scene):
    """Render a corner view of another scene, from its disparity after a Gaussian blur."""
    centre = len(scene.views) // 2
    blurred = ndimage.gaussian_filter(scene.disparity[centre, centre], 3)
    model = replace(model, max_view_offset=centre)
    renderer = model.create_renderer(scene.views[centre, centre], blurred)
    return compute_psnr(renderer.render_layers(np.full(2, -centre))[0].image, scene.views[0, 0])


def test_depth_probability_tolerates_a_blurred_map(model):
    one_level = measure_psnr_with_blurred_map(replace(model, temperature=0.01), render_scene())
    assert measure_psnr_with_blurred_map(model, render_scene()) > one_level + 0.1


def test_reference_colourization_sharpens_a_blurred_map(model, monkeypatch):
    scene = render_scene((3, 3), (64, 80), (-2, 2), 2, 18)
    expected = measure_psnr_with_blurred_map(model, scene)
    monkeypatch.setattr(pipeline, "refine_reference_disparity", lambda disparity, *_: disparity)
    assert measure_psnr_with_blurred_map(model, scene) < expected - 0.1


def test_view_colourization_fills_holes_by_colour(model):
    expected = np.repeat([[0.0] * 6 + [2.0] * 6], 8, 0).astype(np.float32)
    image = np.dstack([expected / 2] * 3)
    visibility_mask = np.ones((8, 12), bool)
    visibility_mask[:, 3:8] = False
    initial = np.where(visibility_mask, expected, np.float32(1))
    result = colourization.refine_view_disparity(
        initial, visibility_mask, image, model.dictionaries[0]
    )
    assert abs(result - expected).mean() < 0.8 * abs(initial - expected).mean()


def test_disparity_of_the_coarser_view_feeds_the_next_layer(renderer, monkeypatch):
    def lower_coarser_disparity(disparity, *_):
        return disparity if disparity.shape == DISPARITY.shape else np.full_like(disparity, -10)

    monkeypatch.setattr(rendering, "refine_view_disparity", lower_coarser_disparity)
    disparity = renderer.render_layers(np.array([-1, -1]))[0].disparity
    assert 0.02 < np.mean(disparity == -20) < 0.3


def test_joint_training_adapts_the_atoms_to_the_views(model):
    dictionary = model.dictionaries[1]
    view = render_scene((1, 1), (64, 64), rng=5).views[0, 0]
    patches = extract_patches(view, 4, np.indices((30, 30)).reshape(2, -1) * 2)
    updated = update_dictionary(dictionary, view[None], np.random.default_rng(0))
    before, after = (
        compute_psnr(item.decode_patches(*item.encode_patches(patches)), patches)
        for item in (dictionary, updated)
    )
    assert after > before + 0.5


def test_joint_training_measures_the_error_of_unpooling(model, renderer):
    fine, coarser, _ = (layer.image for layer in renderer.layers)
    dictionary = model.dictionaries[0]
    rng = np.random.default_rng(0)
    sigma = estimate_unpooling_sigma(dictionary, fine, coarser, rng)
    assert sigma < estimate_unpooling_sigma(dictionary, fine, coarser[::-1], rng) / 1.5
    assert model.unpooling_sigmas[0] == pytest.approx(sigma, rel=0.4)
    assert sigma > 2 * dictionary.sigma


def test_gain_offset_and_an_outlier_have_no_global_effect():
    photo = PHOTO[:12, :32]
    disparity = np.ones(photo.shape[:2])
    scaled = 4000 * photo - 25_000
    scaled[3, 3] = 1e7
    result = lfgmm.from_image(scaled, (1, 2), disparity=disparity, method="dnb")[0, 0]
    assert result[3, 4].min() > 9e6
    assert compute_psnr((result[:, 16:] + 25_000) / 4000, photo[:, 15:-1]) > 35
