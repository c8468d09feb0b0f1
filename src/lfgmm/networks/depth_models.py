"""Selection of the depth model that ``model=`` names, and the input that all of them take."""

import json
import math
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.levels import Levels
from lfgmm.core.types import Array
from lfgmm.io.arrays import load_arrays
from lfgmm.io.errors import wrap_read_errors
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.networks.foundation_depth import BACKBONE_NAME, DepthDecoder, FoundationDepthModel
from lfgmm.networks.hub_depth import MODEL_OUTPUTS, HubDepthModel

type ModelArgument = DepthNetwork | str | os.PathLike[str]

MODEL_VARIABLE = "LFGMM_DEPTH_MODEL"  # the environment variable that replaces the default model
CNN_NAME = "cnn"
# The models were trained on gamma-encoded images. A darker image, such as linear sensor data, is
# brightened towards this mean, by a gamma no stronger than that of sRGB.
MIN_MEAN_BRIGHTNESS = 0.15
MIN_GAMMA = 1 / 2.2
OUTLIER_MARGIN = 0.5  # of the levels' span: values farther outside them are clipped


class DepthModel(Protocol):
    """An estimator of relative depth from one image."""

    def estimate_log_depth(self, image: Array, device: str) -> Array:
        """Return the log depth of an RGB image in [0, 1], up to a constant and at any size."""


def is_depth_extra_installed() -> bool:
    """Return whether the packages that run the foundation model are installed."""
    return all(find_spec(module) for module in ("torch", "transformers"))


def load_default_model() -> DepthModel:
    """Return the model that `MODEL_VARIABLE` names, or else the best one that can run."""
    default_name = BACKBONE_NAME if is_depth_extra_installed() else CNN_NAME
    return _load_model(os.environ.get(MODEL_VARIABLE) or default_name)


def resolve_model(model: ModelArgument | None, model_output: str | None) -> DepthModel | None:
    """Validate the arguments ``model=`` and ``model_output=``, and return their model, if any."""
    result = None if model is None else _load_model(model)
    if model_output is None:
        return result
    if model_output not in MODEL_OUTPUTS:
        choices = " or ".join(map(repr, MODEL_OUTPUTS))
        raise ParameterError(Parameter("model_output"), f" must be {choices}, got {model_output!r}")
    if not isinstance(result, HubDepthModel):
        raise ParameterError(
            Parameter("model_output"), " needs a Hugging Face depth model as ", Parameter("model")
        )
    return HubDepthModel(result.name, model_output)


def _load_model(model: ModelArgument) -> DepthModel:
    if isinstance(model, DepthNetwork):
        return model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"model must be a DepthNetwork, a name or a path, got {type(model).__name__}"
        )
    if model == CNN_NAME:
        return DepthNetwork.shipped()
    path = Path(model).expanduser()
    if path.suffix.lower() in (".h5", ".hdf5"):
        kind, arrays = load_arrays(path, [DepthNetwork.KIND, DepthDecoder.KIND])
        if kind == DepthNetwork.KIND:
            return DepthNetwork.load(path)
        with wrap_read_errors(path):
            return FoundationDepthModel(DepthDecoder.from_arrays(arrays))
    name = str(path) if path.exists() else os.fspath(model)
    if name == BACKBONE_NAME or _is_backbone_directory(path):
        return FoundationDepthModel(DepthDecoder.shipped(), name)
    return HubDepthModel(name)


def _is_backbone_directory(path: Path) -> bool:
    config_path = path / "config.json"
    if not config_path.is_file():
        return False
    with wrap_read_errors(config_path):
        config = json.loads(config_path.read_bytes())
        return (config.get("model_type"), config.get("hidden_size")) == ("dinov2", 384)


def estimate_inverse_depth(model: DepthModel, image: Array, levels: Levels, device: str) -> Array:
    """Return the inverse depth of an image (y, x, channel), with median 1 and at any size."""
    log_depth = model.estimate_log_depth(create_model_input(image, levels), device)
    return np.exp(np.median(log_depth) - log_depth)


def normalize_image(image: Array, levels: Levels) -> Array:
    """Map the range of the values that are not outliers to [0, 1], and clip the outliers."""
    margin = OUTLIER_MARGIN * levels.span
    minimum = image.min(where=image >= levels.black - margin, initial=levels.black)
    maximum = image.max(where=image <= levels.white + margin, initial=levels.white)
    return ((image - minimum) / (maximum - minimum or 1)).clip(0, 1)


def create_model_input(image: Array, levels: Levels) -> Array:
    """Convert (y, x, channel) to RGB in [0, 1]: the first three channels, or the first as grey."""
    colours = normalize_image(image[..., : 3 if image.shape[2] >= 3 else 1], levels)
    brightness = float(colours.mean())
    if 0 < brightness < MIN_MEAN_BRIGHTNESS:
        colours **= max(math.log(MIN_MEAN_BRIGHTNESS) / math.log(brightness), MIN_GAMMA)
    return np.broadcast_to(colours, (*image.shape[:2], 3))
