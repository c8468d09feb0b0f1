"""Training of the depth CNN and of the depth decoder."""

import numpy as np
import pytest
from support import render_scene, render_views

from lfgmm import dnb
from lfgmm.training.depth_scenes import render_depth_scene

pytest.importorskip("torch")


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_cnn_learns_and_is_saved(tmp_path):
    photo = render_views((1, 1), (60, 80))[0, 0]
    ramp = np.linspace(np.full(80, 3), 1, 60)
    dnb.train_depth_network([(photo, ramp)], steps=4).save(tmp_path / "depth.h5")
    assert compute_correlation(dnb.estimate_depth(photo, tmp_path / "depth.h5"), ramp) > 0.6


def test_fine_tuning_fits_the_depth_and_the_temperature():
    lf, disparity = render_scene((3, 3), (96, 128), layers=2, rng=1)
    network = dnb.fine_tune([lf], steps=10)
    before, after = (
        compute_correlation(1 / dnb.estimate_depth(lf[1, 1], model), disparity[1, 1])
        for model in ("cnn", network)
    )
    assert after > before + 0.05
    assert abs(network.arrays["softness"] - 1) > 0.02


def test_decoder_learns_depth_from_features():
    from lfgmm.training.depth_decoder_training import DecoderRecipe, create_example, fit_decoder

    rng = np.random.default_rng(0)
    image, depth = render_depth_scene(rng)
    token_depth = np.log(depth[28::56, 28::56, None])
    features = token_depth * rng.standard_normal(1920) + rng.normal(0, 0.1, (5, 5, 1920))
    example = create_example(features, image, depth)
    decoder = fit_decoder([[example]], DecoderRecipe(step_count=10, learning_rate=0.02))
    estimate = decoder.run_graph(example.features[None].astype(np.float32), example.image[None])
    assert compute_correlation(estimate, example.log_depth) > 0.8
