"""Inference on the CPU: an exported graph and a network's weights, in ONNX Runtime."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from lfgmm.core.types import Array

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# Otherwise importing ONNX Runtime writes a device ID to the home directory and queues telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Sessions are kept apart from their networks, so that a network can be sent to a cluster.
_SESSIONS: WeakKeyDictionary[object, dict[Path, InferenceSession]] = WeakKeyDictionary()
_SESSIONS_LOCK = threading.Lock()


def run_graph(
    owner: object, path: Path, weights: Mapping[str, Array], inputs: Sequence[Array]
) -> Array:
    """Run the graph at `path`. Its session, with its memory, lives as long as `owner`."""
    with _SESSIONS_LOCK:
        sessions = _SESSIONS.setdefault(owner, {})
        if path not in sessions:
            sessions[path] = _create_session(path, weights)
    session = sessions[path]
    pairs = zip(session.get_inputs(), inputs, strict=True)
    return session.run(None, {node.name: np.ascontiguousarray(value) for node, value in pairs})[0]


def check_weights(path: Path, weights: Mapping[str, Array]) -> None:
    """Raise KeyError if a weight of the graph is missing, and ValueError if it is invalid."""
    for name, shape in read_weight_shapes(path).items():
        if list(weights[name].shape) != shape:
            raise ValueError(f"'{name}' has shape {weights[name].shape}, expected {tuple(shape)}")
        if not np.isfinite(weights[name]).all():
            raise ValueError(f"'{name}' holds NaN or infinity")


@cache
def read_weight_shapes(path: Path) -> dict[str, list[int]]:
    """Return the shape of each weight that the graph at `path` uses."""
    return json.loads(path.with_suffix(".json").read_text())


def _create_session(path: Path, weights: Mapping[str, Array]) -> InferenceSession:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core already has a tile
    options.enable_mem_pattern = False  # tiles differ in shape
    names = list(read_weight_shapes(path))
    arrays = [np.array(weights[name], np.float32, order="C") for name in names]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options.add_external_initializers(names, values)
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
