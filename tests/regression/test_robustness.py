"""A few seeds of benchmarks/robustness.py: random exposures and sensors on rendered scenes."""

import pytest
import robustness


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("task", robustness.TASKS)
def test_default_method_is_not_below_a_trivial_one(task, seed):
    margin, condition = robustness.run_case(task, seed, max_size=40)
    assert margin >= -robustness.TOLERANCE, str(condition)
