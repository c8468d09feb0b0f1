"""Inference through the PyTorch definition, and conversion between networks and modules."""

import threading
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from lfgmm.core.types import Array


class _Weights(Protocol):
    """What this module needs of a `Network`."""

    @property
    def ARCHITECTURE(self) -> str: ...
    @property
    def arrays(self) -> dict[str, Array]: ...
    @property
    def device(self) -> str: ...


_MODULES: WeakKeyDictionary[_Weights, nn.Module] = WeakKeyDictionary()
# One batch computes at a time, which bounds GPU memory for any number of workers.
_DEVICE_LOCK = threading.Lock()


def create_module(architecture: str, arrays: dict[str, Array] | None = None) -> nn.Module:
    """Instantiate a `Network.ARCHITECTURE`, with the given weights or with random ones."""
    module: nn.Module = resolve_name(f"lfgmm.networks.architectures.{architecture}")()
    if arrays is not None:
        module.load_state_dict({name: torch.tensor(arrays[name]) for name in module.state_dict()})
    return module


def get_arrays(module: nn.Module) -> dict[str, Array]:
    """Return a copy of a module's weights, as `Network.arrays`."""
    return {name: np.array(value.cpu().numpy()) for name, value in module.state_dict().items()}


def run_method(network: _Weights, method: str, inputs: Sequence[Array]) -> Array:
    """Apply a method of the network's module to `inputs`, on the network's device."""
    tensors = [torch.tensor(np.ascontiguousarray(value), device=network.device) for value in inputs]
    with _DEVICE_LOCK, torch.inference_mode():
        if network not in _MODULES:
            module = create_module(network.ARCHITECTURE, network.arrays)
            _MODULES[network] = module.to(network.device).eval()
        output = getattr(_MODULES[network], method)(*tensors)
        # Page-locked memory is cached by PyTorch, and is several times faster to copy to.
        result = torch.empty(output.shape, dtype=torch.float32, pin_memory=output.is_cuda)
        return result.copy_(output).numpy()
