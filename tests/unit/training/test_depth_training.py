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
    image, depth, _ = render_depth_scene(rng)
    token_depth = np.log(depth[28::56, 28::56, None])
    features = token_depth * rng.standard_normal(1920) + rng.normal(0, 0.1, (5, 5, 1920))
    example = create_example(features, image, depth)
    decoder = fit_decoder([[example]], DecoderRecipe(step_count=10, learning_rate=0.02))
    estimate = decoder.run_graph(example.features[None].astype(np.float32), example.image[None])
    assert compute_correlation(estimate, example.log_depth) > 0.8


def test_subject_has_one_depth_and_the_probe_detects_it():
    from lfgmm.training.depth_decoder_training import PROBE_WIDTH, fit_subject_probe
    from lfgmm.training.depth_subjects import cut_out_subject

    rng = np.random.default_rng(0)
    background, foreground = rng.standard_normal((2, PROBE_WIDTH))

    def create_features(mask):
        noise = rng.normal(0, 0.3, (*mask.shape, PROBE_WIDTH))
        return np.where(mask[..., None], foreground, background) + noise

    token_mask = np.pad(np.ones((6, 4), bool), [(4, 0), (3, 3)])
    photo = np.where(token_mask.repeat(8, 0).repeat(8, 1)[..., None], [0.9, 0.1, 0.1], 0.4)
    subject = cut_out_subject(photo, create_features(token_mask))
    np.testing.assert_allclose(subject.shape[:2], (192, 128), atol=4)
    _, depth, mask = render_depth_scene(np.random.default_rng(1), subjects=[subject])
    assert np.ptp(np.log(depth[mask])) < 0.5 * np.ptp(np.log(depth))
    features = create_features(mask[7::14, 7::14])
    probe = fit_subject_probe([features], [mask])
    assert compute_correlation(features @ probe[:-1] + probe[-1], mask[7::14, 7::14]) > 0.95
