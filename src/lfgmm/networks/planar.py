"""Networks that map 2-D feature maps to 2-D outputs."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.networks.network import Network

SIZE_MULTIPLE = 4  # stored networks of format version 1 give their results with this padding


class PlanarNetwork(Network):
    """A `Network` whose architecture is a `ResidualNetwork`."""

    def __call__(self, features: Array) -> Array:
        """Map (channel, y, x) to (channel, y, x), or a batch of them to a batch."""
        if features.ndim == 3:
            return self(features[None])[0]
        height, width = features.shape[2:]
        padding = ((0, 0), (0, 0), (0, -height % SIZE_MULTIPLE), (0, -width % SIZE_MULTIPLE))
        padded = np.pad(features.astype(np.float32, copy=False), padding, "symmetric")
        return self.run_graph(padded)[:, :, :height, :width]
