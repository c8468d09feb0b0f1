"""The renderer of a list of sources, with their true disparity."""

import numpy as np
import pytest
from support import compute_psnr, render_scene

from lfgmm.execution.tiling import create_tile_grid
from lfgmm.networks.blender import Blender
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.projection import dilate_foreground
from lfgmm.synthesis import renderer as renderer_module
from lfgmm.synthesis import warping
from lfgmm.synthesis.renderer import ViewRenderer

SCENE = render_scene(size=(63, 70), disparity=(-1.5, 1.5))
CORNERS = [(0, 0), (0, 4), (4, 0), (4, 4)]


def create_renderer(indices, views=SCENE.views, edit_map=np.copy):
    positions = np.array(indices, float)
    images = np.array([views[index] for index in indices])
    maps = {n: edit_map(SCENE.disparity[index]) for n, index in enumerate(indices)}
    calibration = Calibration.create_nominal(positions, views.shape[4], (-2, 2))
    return ViewRenderer.create(images, positions, calibration, maps)


def measure_psnr(renderer, index=(2, 3)):
    return compute_psnr(renderer.render(np.array(index)), SCENE.views[index])


def test_irregular_sources_each_improve_the_view():
    indices = [(1, 2), (3, 4), (4, 2), (0, 4), (4, 0), (0, 0)]
    psnrs = [measure_psnr(create_renderer(indices[:count])) for count in (1, 2, 6)]
    assert 27 < psnrs[0] < psnrs[1] < psnrs[2]


def test_view_converges_to_a_source():
    renderer = create_renderer(CORNERS)
    np.testing.assert_allclose(renderer.render(np.array([4, 0])), SCENE.views[4, 0], atol=1e-3)
    assert compute_psnr(renderer.render(np.array([3.99, 0.01])), SCENE.views[4, 0]) > 50


def test_any_scale_and_channels_give_the_same_view():
    grey = SCENE.views.mean(4, keepdims=True)
    position = np.array([0.7, 2.2])
    expected = create_renderer(CORNERS, grey).render(position)
    bands = 1e-6 * (grey.repeat(5, 4) - 3)
    actual = create_renderer(CORNERS, bands).render(position)
    np.testing.assert_allclose(actual * 1e6 + 3, expected.repeat(5, 2), atol=1e-3)


def test_empty_channel_stays_empty():
    view = create_renderer(CORNERS, SCENE.views * np.float32([1, 0, 1])).render(np.array([2, 2]))
    assert not view[..., 1].any()


def test_tiles_have_no_seams(monkeypatch):
    renderer = create_renderer(CORNERS)
    expected = renderer.render(np.array([1, 2]))

    def plan_small_tiles(shape, halo, window, align, **_):
        return create_tile_grid(shape, window, (24, 24), halo, align)

    monkeypatch.setattr(renderer_module, "plan_tiles", plan_small_tiles)
    assert compute_psnr(renderer.render(np.array([1, 2])), expected) > 65


@pytest.mark.parametrize("stage", ["network", "second candidates"])
def test_stage_repairs_a_widened_foreground(monkeypatch, stage):
    renderer = create_renderer(
        CORNERS, edit_map=lambda d: dilate_foreground(dilate_foreground(d, 0.3), 0.3)
    )
    complete_psnr = measure_psnr(renderer)
    if stage == "network":
        arrays = Blender.shipped().arrays
        untrained = Blender(arrays | {"head.weight": 0 * arrays["head.weight"]})
        monkeypatch.setattr(Blender, "shipped", lambda: untrained)
    else:
        sample = warping._sample_candidates

        def sample_first_twice(*arguments):
            sample(*arguments)
            arguments[-1][:] = arguments[-2]

        monkeypatch.setattr(warping, "_sample_candidates", sample_first_twice)
    assert complete_psnr > measure_psnr(renderer) + 0.2


def test_defect_of_one_source_is_outvoted():
    views = SCENE.views.copy()
    views[0, 0, 20:30, 20:30] += 0.5
    position = np.array([2, 2])
    error = create_renderer(CORNERS, views).render(position) - SCENE.views[2, 2]
    clean_error = create_renderer(CORNERS).render(position) - SCENE.views[2, 2]
    assert (error - clean_error).sum() < 0.4 * (views - SCENE.views).sum() / 4
