"""Forward models: linear maps H from a light field x to an observation y = Hx.

An operator has an ``input_shape``, an ``output_shape``, ``forward`` and its exact ``adjoint``.
The output of every built-in operator has the axes of a light field, so they can be composed:
``second @ first``.
"""

from lfgmm.operators.base import Compose, Identity, Operator
from lfgmm.operators.blur import Blur
from lfgmm.operators.custom import Custom, dot_test
from lfgmm.operators.spatial import Downsample, Mask
from lfgmm.operators.views import CodedAperture, FocalStack, SelectViews

__all__ = [
    "Blur",
    "CodedAperture",
    "Compose",
    "Custom",
    "Downsample",
    "FocalStack",
    "Identity",
    "Mask",
    "Operator",
    "SelectViews",
    "dot_test",
]
