"""Files of format version 1 open completely, and give the results that they gave when written.

The files in `format_version_1/` were written by release 0.1.0, and must never be regenerated.
"""

from pathlib import Path

import h5py
import numpy as np
import pytest
import skimage.data
from support import add_noise, compute_psnr, render_views

import lfgmm
from lfgmm import dnb, priors
from lfgmm.networks.depth_models import resolve_model

DIRECTORY = Path(__file__).parent / "format_version_1"
TOLERANCE = 0.3  # dB; the pins of test_quality.py catch smaller losses of the methods themselves


def create_ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def read_datasets(path):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


@pytest.fixture
def views():
    return render_views()[1:4, 1:4]


def test_10_bit_light_field_has_all_its_metadata():
    path = DIRECTORY / "light_field.h5"
    np.testing.assert_allclose(lfgmm.load(path), create_ramp(2, 3, 6, 8, 3) / 1023, rtol=1e-6)
    info = lfgmm.info(path)
    assert (info.grid, info.size, info.channels, info.bit_depth) == ((2, 3), (6, 8), 3, 10)
    assert info.names.tolist() == [[f"é{i}{j}.png" for j in range(3)] for i in range(2)]
    np.testing.assert_array_equal(info.positions, create_ramp(2, 3, 2) / 4)
    np.testing.assert_array_equal(info.weights, create_ramp(2, 3, 6, 8) / 512)
    np.testing.assert_array_equal(info.disparity, create_ramp(6, 8) / 16)


def test_float_light_field_keeps_its_values_and_per_view_disparity():
    path = DIRECTORY / "light_field_grey.h5"
    np.testing.assert_array_equal(lfgmm.load(path), create_ramp(2, 3, 6, 8) - 100)
    np.testing.assert_array_equal(lfgmm.info(path).disparity, create_ramp(2, 3, 6, 8) / 16)


@pytest.mark.parametrize(
    ("name", "load_model"),
    [
        ("disparity_prior.h5", priors.load),
        ("refiner.h5", priors.load),
        ("upscaler.h5", priors.load),
        ("upscaler_with_fusion.h5", priors.load),
        ("depth_decoder.h5", lambda path: resolve_model(path, None).decoder),
        ("dictionary.h5", dnb.Dictionary.load),
        ("depth_network.h5", dnb.DepthNetwork.load),
    ],
)
def test_loading_and_saving_a_model_keeps_every_dataset(name, load_model, tmp_path):
    load_model(DIRECTORY / name).save(tmp_path / name)
    saved = read_datasets(tmp_path / name)
    for key, expected in read_datasets(DIRECTORY / name).items():
        np.testing.assert_array_equal(saved[key], expected, err_msg=key)


def test_disparity_prior_denoises(views):
    prior = priors.load(DIRECTORY / "disparity_prior.h5")
    result = lfgmm.denoise(add_noise(views, 0.08), 0.08, method="subspace", prior=prior)
    assert compute_psnr(result, views) > 27.75 - TOLERANCE


def test_refiner_denoises(views):
    prior = priors.load(DIRECTORY / "refiner.h5")
    result = lfgmm.denoise(add_noise(views, 0.08), 0.08, prior=prior)
    assert compute_psnr(result, views) > 32.34 - TOLERANCE


@pytest.mark.parametrize(
    ("name", "expected_psnr"), [("upscaler.h5", 29.47), ("upscaler_with_fusion.h5", 30.69)]
)
def test_upscaler_super_resolves(views, name, expected_psnr):
    observed = lfgmm.operators.Downsample(views.shape, 2).forward(views)
    result = lfgmm.super_resolve(observed, prior=priors.load(DIRECTORY / name))
    assert compute_psnr(result, views) > expected_psnr - TOLERANCE


def test_dictionary_denoises(views):
    dictionary = dnb.Dictionary.load(DIRECTORY / "dictionary.h5")
    result = dictionary.denoise(add_noise(views[1, 1], 0.08), 0.08)
    assert compute_psnr(result, views[1, 1]) > 27.84 - TOLERANCE


def test_depth_network_estimates_the_same_depth():
    depth = dnb.estimate_depth(skimage.data.coffee()[::4, ::4], DIRECTORY / "depth_network.h5")
    expected = [
        [1.300, 1.044, 1.000, 0.994, 1.206, 1.227],
        [1.049, 0.829, 0.946, 0.905, 1.175, 1.261],
        [1.052, 0.877, 0.940, 0.983, 1.008, 1.127],
        [1.013, 0.951, 0.905, 0.905, 1.035, 0.906],
    ]
    np.testing.assert_allclose(depth[12::25, 12::25], expected, atol=0.02)


def test_depth_decoder_decodes_the_same_features():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((1, 4, 6, 1920), np.float32)
    decoder = resolve_model(DIRECTORY / "depth_decoder.h5", None).decoder
    log_depth = decoder.run_graph(features, rng.random((1, 16, 24, 3), np.float32))[0]
    expected = [[0.1060, 0.1100, 0.1060], [0.0549, 0.0292, 0.0823]]
    np.testing.assert_allclose(log_depth[4::8, 4::8], expected, atol=1e-3)


def test_lattice_has_all_its_fields():
    expected = lfgmm.Lattice(10.005, (4.25, 6.5), -0.115, kind="hexagonal", aspect=1.002)
    assert lfgmm.Lattice.load(DIRECTORY / "lattice.json") == expected


@pytest.mark.parametrize("name", ["volume.ome.tif", "volume_series.ome.tif"])
def test_volume_keeps_its_values_and_scale(name):
    volume, voxel_size = lfgmm.microscopy.load_volume(DIRECTORY / name)
    np.testing.assert_array_equal(volume, create_ramp(2, 3, 6, 8), strict=True)
    assert voxel_size == (2, 0.5, 0.25)


@pytest.mark.parametrize(
    "name", ["mosaic.png", "lenslets.png", "pages.tif", "views.mat", "views.npy", "views.npz"]
)
def test_light_field_in_a_common_format_needs_no_options(name):
    expected = create_ramp(2, 3, 6, 8, 3) / 65535
    np.testing.assert_allclose(lfgmm.load(DIRECTORY / name), expected, rtol=1e-6)
