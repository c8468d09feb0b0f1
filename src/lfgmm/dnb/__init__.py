"""The deep nonparametric Bayesian (DNB) pipeline, which `from_image(method="dnb")` runs."""

import lazy_loader

from lfgmm.dnb.dictionary import Dictionary, learn_dictionary
from lfgmm.dnb.probability import depth_probability
from lfgmm.networks.depth_network import DepthNetwork

# These belong to higher layers, so this public namespace resolves them on first use.
__getattr__, _, _ = lazy_loader.attach(
    "lfgmm",
    submod_attrs={
        "api.estimate_depth": ["estimate_depth"],
        "training.depth_recipes": ["fine_tune", "train_depth_network"],
    },
)

__all__ = [
    "DepthNetwork",
    "Dictionary",
    "depth_probability",
    "estimate_depth",
    "fine_tune",
    "learn_dictionary",
    "train_depth_network",
]
