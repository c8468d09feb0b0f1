import numpy as np
import pytest

from lfgmm.analysis.order import ORDERS
from lfgmm.operators import Compose, FocalStack
from lfgmm.restoration.plane_fitting import Plane


@pytest.mark.parametrize("order", ORDERS)
def test_separable_fit_to_focal_stack_equals_general_fit(order):
    operator = FocalStack((3, 4, 14, 17, 2), [-1.3, 0.4])
    observed = np.random.default_rng(0).random(operator.output_shape, np.float32)
    plane = Plane(operator.input_shape, 0.7, order)
    expected = plane.fit(observed, Compose(operator), 3)
    for actual_part, expected_part in zip(plane.fit(observed, operator, 3), expected, strict=True):
        np.testing.assert_allclose(actual_part, expected_part, atol=1e-4)
