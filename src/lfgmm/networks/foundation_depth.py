"""Depth from frozen DINOv2 features and our decoder: the default with the extra `depth`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.hub import load_from_hub
from lfgmm.networks.network import Network
from lfgmm.networks.subject_depth import unify_subject_depth

if TYPE_CHECKING:
    from transformers import PreTrainedModel

BACKBONE_NAME = "facebook/dinov2-small"
FEATURE_LAYERS = (3, 6, 9, 11, 12)
# An optional array of the decoder: weights for the last features, and a bias, that detect subjects.
SUBJECT_PROBE = "subject_probe"
TOKEN_SIZE = 14  # pixels
DECODER_SCALE = 4  # output pixels per token, along each axis
TOKEN_COUNT = 588  # as for the full training frames
# The ImageNet statistics, from the backbone's preprocessor_config.json.
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_STD = np.array([0.229, 0.224, 0.225], np.float32)


class DepthDecoder(Network):
    """The weights of the decoder from DINOv2-small features to log depth."""

    KIND = "depth decoder"
    ARCHITECTURE = "depth_decoder:DepthDecoderModule"


@dataclass(frozen=True)
class FoundationDepthModel:
    """A decoder, and the name or directory of the DINOv2-small backbone that it reads."""

    decoder: DepthDecoder
    backbone_name: str = BACKBONE_NAME

    def estimate_log_depth(self, image: Array, device: str) -> Array:
        """Return the log depth of an RGB image in [0, 1], up to a constant and downsampled."""
        backbone = load_backbone(self.backbone_name, device)
        token_grid = compute_token_grid(image.shape, TOKEN_COUNT)
        guide = resize_image(image, tuple(DECODER_SCALE * n for n in token_grid))
        # The estimate is the mean over the image and its mirror image.
        features = [extract_features(backbone, image[:, ::step], token_grid) for step in (1, -1)]
        guides = np.stack([guide, guide[:, ::-1]])
        direct, mirrored = self.decoder.to_device(device).run_graph(np.stack(features), guides)
        log_depth = (direct + mirrored[:, ::-1]) / 2
        if SUBJECT_PROBE not in self.decoder.arrays:
            return log_depth
        probe = self.decoder.arrays[SUBJECT_PROBE]
        mean_features = (features[0] + features[1][:, ::-1])[..., 1 - len(probe) :] / 2
        return unify_subject_depth(log_depth, mean_features @ probe[:-1] + probe[-1])


def compute_token_grid(image_shape: Shape, token_count: int) -> tuple[int, int]:
    """Return about `token_count` tokens (rows, columns) with the aspect ratio of the image."""
    aspect_ratio = min(max(image_shape[0] / image_shape[1], 1 / 16), 16)
    row_count = round(math.sqrt(token_count * aspect_ratio))
    return row_count, round(row_count / aspect_ratio)


@lru_cache(maxsize=1)
def load_backbone(name: str, device: str = "cpu") -> PreTrainedModel:
    """Load DINOv2-small. The first use of a name downloads 88 MB, with a progress bar."""

    def load(directory: str) -> PreTrainedModel:
        from transformers import Dinov2Model

        return Dinov2Model.from_pretrained(directory, use_safetensors=True)  # not a pickle

    return load_from_hub(name, load).to(device)


def extract_features(backbone: PreTrainedModel, image: Array, token_grid: Shape) -> Array:
    """Return the normalized tokens of `FEATURE_LAYERS`, as (*token_grid, channel)."""
    import torch
    from torch.nn import functional

    pixels = torch.tensor(np.ascontiguousarray(image, np.float32)).permute(2, 0, 1)[None]
    size = [TOKEN_SIZE * n for n in token_grid]
    pixels = functional.interpolate(pixels, size, mode="bicubic", antialias=True).clamp(0, 1)
    mean, std = (torch.tensor(values)[:, None, None] for values in (PIXEL_MEAN, PIXEL_STD))
    with torch.inference_mode():
        pixels = ((pixels - mean) / std).to(backbone.device)
        states = backbone(pixels, output_hidden_states=True).hidden_states
        tokens = torch.stack([states[index][0, 1:] for index in FEATURE_LAYERS], 1)
        tokens = functional.layer_norm(tokens, tokens.shape[2:])
    return tokens.reshape(*token_grid, -1).cpu().numpy()
