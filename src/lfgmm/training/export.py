"""Export of the PyTorch architectures as ONNX graphs without weights.

``python -m lfgmm.training.export MODULE:CLASS ...`` rewrites the graphs of `Network` subclasses.
It needs the package onnxscript.
"""

import json
import sys
from pkgutil import resolve_name

import onnx
import torch
from torch import Tensor, nn

from lfgmm.networks.network import Network
from lfgmm.networks.torch_runtime import create_module

OPSET_VERSION = 18  # ONNX Runtime has no vectorised AveragePool for later versions


class _Method(nn.Module):
    """One method of a module, as the forward pass."""

    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        self.module = module
        self.name = name

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self.module, self.name)(*inputs)


class _WeightsAsInputs(nn.Module):
    """Takes the weights as inputs, so that the exporter cannot fold them into constants."""

    def __init__(self, method: _Method) -> None:
        super().__init__()
        self.names = list(method.state_dict())
        self.methods = (method,)  # not a submodule

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Tensor:
        state = dict(zip(self.names, weights, strict=True))
        return torch.func.functional_call(self.methods[0], state, tuple(inputs))


def export_graph(network_type: type[Network], graph: str) -> None:
    """Write one graph of `network_type`, and beside it the shapes of the weights that it uses."""
    module = create_module(network_type.ARCHITECTURE).eval()
    examples = module.create_example_inputs(graph)  # type: ignore[operator]
    weights = module.state_dict()
    input_axes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _, axes in examples]
    program = torch.onnx.export(
        _WeightsAsInputs(_Method(module, graph)).eval(),
        ([example for example, _ in examples], list(weights.values())),
        input_names=[*(f"input{index}" for index in range(len(examples))), *weights],
        dynamic_shapes=(input_axes, [{} for _ in weights]),
        opset_version=OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    used_names = {name for node in model.graph.node for name in node.input}
    shapes = {name: list(weight.shape) for name, weight in weights.items() if name in used_names}
    del model.graph.input[len(examples) :]
    for name, shape in shapes.items():
        initializer = model.graph.initializer.add(
            name=name, dims=shape, data_type=onnx.TensorProto.FLOAT
        )
        initializer.data_location = onnx.TensorProto.EXTERNAL
        initializer.external_data.add(key="location", value="weights")
    for item in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        del item.metadata_props[:]  # stack traces, with the paths of this machine
    del model.graph.value_info[:]
    path = network_type.get_graph_path(graph)
    path.write_bytes(model.SerializeToString())
    path.with_suffix(".json").write_text(json.dumps(shapes) + "\n")


if __name__ == "__main__":
    for network_type in map(resolve_name, sys.argv[1:]):
        for graph in network_type.GRAPHS:
            export_graph(network_type, graph)
