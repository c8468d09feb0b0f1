"""Rendered light fields with exact disparity, for training, tests and the demo."""

from lfgmm.scenes.layered import Scene, render
from lfgmm.scenes.textures import photographs
from lfgmm.scenes.training import training_scene

__all__ = ["Scene", "photographs", "render", "training_scene"]
