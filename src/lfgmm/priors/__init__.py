"""Priors on light fields, their training and their files."""

import lazy_loader

from lfgmm.networks.refiner import Refiner
from lfgmm.networks.upscaler import Upscaler
from lfgmm.priors.disparity import DisparityPrior, train_disparity_prior
from lfgmm.priors.storage import load

# Training is a higher layer, so this public namespace resolves its functions on first use.
__getattr__, _, _ = lazy_loader.attach(
    "lfgmm", submod_attrs={"training.recipes": ["train_refiner", "train_upscaler"]}
)

__all__ = [
    "DisparityPrior",
    "Refiner",
    "Upscaler",
    "load",
    "train_disparity_prior",
    "train_refiner",
    "train_upscaler",
]
