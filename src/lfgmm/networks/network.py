"""The base class of all trained networks: their weights, their files and their device."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from lfgmm.core.types import Array
from lfgmm.io.arrays import load_arrays, save_arrays
from lfgmm.networks import onnx_runtime
from lfgmm.networks.devices import check_device

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


@dataclass(frozen=True, eq=False)
class Network:
    """The weights of an architecture that is defined once, in PyTorch.

    On the CPU, ONNX Runtime runs a graph that was exported from that definition, so PyTorch is not
    needed. On a GPU, the definition itself runs.

    Attributes
    ----------
    arrays : dict
        The architecture's ``state_dict``. The keys are also the stored dataset names.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    """

    KIND: ClassVar[str]  # the format tag of stored files, and the name of the pretrained file
    ARCHITECTURE: ClassVar[str]  # "module:class" below lfgmm.networks.architectures
    GRAPHS: ClassVar[tuple[str, ...]] = ("forward",)  # the architecture's exported methods

    arrays: dict[str, Array]
    device: str = "cpu"

    def run_graph(self, *inputs: Array, graph: str = "forward") -> Array:
        """Apply the architecture's method `graph` to `inputs`, on this network's device."""
        if self.device == "cpu":
            return onnx_runtime.run_graph(self, self.get_graph_path(graph), self.arrays, inputs)
        from lfgmm.networks import torch_runtime

        return torch_runtime.run_method(self, graph, inputs)

    def to_device(self, device: str) -> Self:
        """Return this network on `device`, which must be available."""
        return self if check_device(device) == self.device else replace(self, device=device)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the network to an HDF5 file, for `lfgmm.priors.load`."""
        save_arrays(path, self.KIND, self.arrays, overwrite)

    @classmethod
    def get_graph_path(cls, graph: str) -> Path:
        """Return the path of an exported graph, which holds no weights."""
        return Path(__file__).parent / "graphs" / f"{cls.KIND.replace(' ', '_')}.{graph}.onnx"

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Rebuild a network from what `save` wrote, after checking it against the architecture."""
        onnx_runtime.check_weights(cls.get_graph_path(cls.GRAPHS[0]), arrays)
        return cls(arrays)

    @classmethod
    @cache
    def shipped(cls) -> Self:
        """Return the pretrained network of this kind."""
        path = WEIGHTS_DIRECTORY / f"{cls.KIND.replace(' ', '_')}.h5"
        return cls.from_arrays(load_arrays(path, [cls.KIND])[1])

    @classmethod
    def resolve_prior(cls, prior: object, device: str = "cpu") -> Self:
        """Return a `prior=` argument that the method table has accepted, or the pretrained one."""
        check_device(device)
        return (prior if isinstance(prior, cls) else cls.shipped()).to_device(device)
