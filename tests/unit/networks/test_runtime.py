"""The exported graphs against their PyTorch definitions, and the choice of device."""

import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import lfgmm
from lfgmm.networks.blender import Blender
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.networks.foundation_depth import DepthDecoder
from lfgmm.networks.refiner import Refiner
from lfgmm.networks.upscaler import FUSION_PREFIX, FusionNetwork, Upscaler

NETWORK_TYPES = [Blender, Refiner, Upscaler, FusionNetwork, DepthNetwork, DepthDecoder]


@pytest.mark.parametrize(
    ("network_type", "graph"), [(type_, graph) for type_ in NETWORK_TYPES for graph in type_.GRAPHS]
)
@pytest.mark.parametrize("scale", [1, 3])
def test_exported_graph_equals_definition_with_shipped_weights(network_type, graph, scale):
    torch = pytest.importorskip("torch")
    from lfgmm.networks import torch_runtime

    torch.manual_seed(0)
    network = Upscaler.shipped().fusion if network_type is FusionNetwork else network_type.shipped()
    module = torch_runtime.create_module(network_type.ARCHITECTURE)
    inputs = [
        np.tile(tensor.numpy(), [scale if axis in axes else 1 for axis in range(tensor.ndim)])
        for tensor, axes in module.create_example_inputs(graph)
    ]
    expected = torch_runtime.run_method(network, graph, inputs)
    actual = network.run_graph(*inputs, graph=graph)
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())


def apply_naive_network(arrays, block_count, features):
    def convolve(index, planes):
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(planes, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2)
        )
        outputs = np.einsum("iyxjk,oijk->oyx", windows, arrays[f"weights{index}"].astype(float))
        return outputs + arrays[f"biases{index}"][:, None, None]

    state = convolve(0, features)
    for index in range(1, 2 * block_count, 2):
        state = state + convolve(index + 1, convolve(index, state).clip(0))
    return convolve(2 * block_count + 1, state)


def test_planar_network_equals_naive_convolutions():
    network = Upscaler.shipped()
    features = np.random.default_rng(0).standard_normal((25, 8, 12), np.float32)
    expected = apply_naive_network(network.arrays, 4, features)
    np.testing.assert_allclose(network(features), expected, atol=1e-3)


def test_stored_narrow_fusion_network_gives_same_result(tmp_path):
    rng = np.random.default_rng(0)
    narrow = {}
    for index, (input_count, output_count) in enumerate(pairwise([44, *[32] * 7, 29])):
        narrow[f"weights{index}"] = rng.normal(0, 0.05, (output_count, input_count, 3, 3))
        narrow[f"biases{index}"] = rng.normal(0, 0.05, output_count)
    arrays = {n: a for n, a in Upscaler.shipped().arrays.items() if not n.startswith(FUSION_PREFIX)}
    Upscaler(arrays | {FUSION_PREFIX + n: a for n, a in narrow.items()}).save(tmp_path / "old.h5")
    features = rng.standard_normal((63, 8, 12), np.float32)
    actual = lfgmm.priors.load(tmp_path / "old.h5").fusion(features)
    np.testing.assert_allclose(actual, apply_naive_network(narrow, 3, features[:44]), atol=1e-3)


def test_used_network_can_be_sent_to_another_process():
    features = np.ones((25, 4, 4), np.float32)
    network = Upscaler.shipped()
    expected = network(features)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(network))(features), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("weights3"), "lacks 'weights3'"),
        (lambda arrays: arrays.update(biases0=np.zeros(3)), r"'biases0' has shape \(3,\)"),
        (lambda arrays: arrays.update(biases0=np.full(64, np.nan)), "'biases0' holds NaN"),
    ],
)
def test_invalid_weights_are_refused_on_loading(change, message, tmp_path):
    arrays = dict(Refiner.shipped().arrays)
    change(arrays)
    Refiner(arrays).save(tmp_path / "refiner.h5")
    with pytest.raises(ValueError, match=message):
        lfgmm.priors.load(tmp_path / "refiner.h5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "must be 'cpu', 'cuda' or 'cuda:N', got 'gpu'"),
        ({"device": "cuda:99"}, "device='cuda:99' is not available"),
        ({"device": "cuda", "method": "subspace"}, "requires device='cpu'"),
    ],
)
def test_unusable_device_is_refused(options, message):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match=message):
        lfgmm.super_resolve(np.zeros((2, 2, 8, 8)), **options)


def test_cpu_inference_does_not_import_pytorch():
    program = (
        "import sys, numpy, lfgmm; "
        "lfgmm.priors.Upscaler.shipped()(numpy.ones((25, 4, 4))); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
