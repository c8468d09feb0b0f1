"""The public `orient`."""

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import as_float, as_light_field
from lfgmm.core.types import Array, Sliceable


def orient(lf: Sliceable, *, invert: bool = False) -> Array:
    """Put the views into the reference order, as detected from the pixels.

    In the reference order the camera moves down with the row and right with the column. A
    transposed grid and a mirrored axis are found from parallax, and which axis is the mirrored
    one from occlusions. Where the two axes agree, or the pixels show no parallax,
    the order is kept.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field.
    invert : bool
        Swap near and far: rotate the grid by a further 180°.

    Returns
    -------
    float32 array
        The same views, rearranged.
    """
    lf = as_float(as_light_field(lf))
    return np.array(SceneAnalysis(lf, invert=invert).order.apply(lf), order="C")
