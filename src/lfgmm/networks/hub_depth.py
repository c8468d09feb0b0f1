"""Complete depth models from Hugging Face, such as Depth Anything."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.hub import load_from_hub

if TYPE_CHECKING:
    from transformers import Pipeline, PreTrainedConfig

MODEL_OUTPUTS = ("depth", "inverse_depth")
OUTPUT_BY_MODEL_TYPE = {
    "depth_pro": "depth",
    "glpn": "depth",
    "tipsv2_dpt": "depth",
    "zoedepth": "depth",
}
MAX_IMAGE_SIZE = 1536  # pixels along the longer side; the models reduce it further
MAX_DEPTH_RATIO = 20  # an inverse depth of 0 is placed at this multiple of the nearest depth


@dataclass(frozen=True)
class HubDepthModel:
    """A model's name or directory, and one of `MODEL_OUTPUTS` to override its configuration."""

    name: str
    output: str | None = None

    def estimate_log_depth(self, image: Array, device: str) -> Array:
        """Return the log depth of an RGB image in [0, 1], up to a constant."""
        pipeline = _load_pipeline(self.name, device)
        output = self.output or detect_model_output(pipeline.model.config)
        scale = min(1, MAX_IMAGE_SIZE / max(image.shape[:2]))
        size = tuple(max(1, round(n * scale)) for n in image.shape[:2])
        pixels = np.rint(resize_image(image, size).clip(0, 1) * 255).astype(np.uint8)
        prediction = pipeline(Image.fromarray(pixels))["predicted_depth"]
        values = prediction.float().cpu().numpy().reshape(size).clip(0)
        values /= float(values.max()) or 1
        if output == "depth":
            return np.log(values.clip(1e-3))
        return -np.log(values + np.float32(1 / (MAX_DEPTH_RATIO - 1)))


def detect_model_output(config: PreTrainedConfig) -> str:
    """Return which of `MODEL_OUTPUTS` a model predicts."""
    if config.model_type in OUTPUT_BY_MODEL_TYPE:
        return OUTPUT_BY_MODEL_TYPE[config.model_type]
    if config.model_type in ("depth_anything", "prompt_depth_anything"):
        return "depth" if config.depth_estimation_type == "metric" else "inverse_depth"
    if config.model_type == "dpt":
        # The MiDaS models predict inverse depth; those on DINOv2 (NYU and KITTI) predict metres.
        backbone_type = getattr(config.backbone_config, "model_type", "")
        return "depth" if backbone_type.startswith("dinov2") else "inverse_depth"
    raise ParameterError(
        f"cannot tell what a model of type '{config.model_type}' predicts; pass ",
        Parameter("model_output", "depth"),
        " if greater values are farther, or else ",
        Parameter("model_output", "inverse_depth"),
    )


@lru_cache(maxsize=1)
def _load_pipeline(name: str, device: str) -> Pipeline:
    def load(directory: str) -> Pipeline:
        from transformers import pipeline

        options = {"use_safetensors": True}  # the older format is a pickle
        return pipeline(
            "depth-estimation",
            directory,
            device=device,
            trust_remote_code=False,
            model_kwargs=options,
        )

    return load_from_hub(name, load)
