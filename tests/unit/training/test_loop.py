import numpy as np
import pytest

torch = pytest.importorskip("torch")

from lfgmm.training import loop  # noqa: E402

TRUE_WEIGHTS = torch.tensor([[1.0, -2.0, 0.5], [0.0, 1.0, 1.0]])


def draw_batch(step):
    inputs = torch.randn(16, 3, generator=torch.Generator().manual_seed(step))
    return inputs, inputs @ TRUE_WEIGHTS.T + 0.3


def train_linear_map(
    draw=draw_batch, validation=(), step_count=200, checkpoint=None, seed=0, inputs=()
):
    torch.manual_seed(seed)
    module = torch.nn.Linear(3, 2)
    options = loop.TrainingOptions(step_count, 0.1, checkpoint, inputs=inputs)
    return loop.train_module(
        module, draw, lambda x, y: (module(x) - y).square().mean(), validation, options
    )


def test_training_recovers_linear_map():
    arrays = train_linear_map()
    np.testing.assert_allclose(arrays["weight"], TRUE_WEIGHTS, atol=0.02)
    np.testing.assert_allclose(arrays["bias"], 0.3, atol=0.02)


def test_resumed_run_equals_uninterrupted_run(tmp_path, monkeypatch):
    expected = train_linear_map(step_count=8)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", -1)
    drawn_steps = []

    def draw_with_one_interruption(step):
        drawn_steps.append(step)
        if len(drawn_steps) == 5:
            raise KeyboardInterrupt
        return draw_batch(step)

    options = {"step_count": 8, "checkpoint": tmp_path / "checkpoint.h5"}
    with pytest.raises(KeyboardInterrupt):
        train_linear_map(draw_with_one_interruption, **options)
    actual = train_linear_map(draw_with_one_interruption, **options)
    assert drawn_steps == [0, 1, 2, 3, 4, 4, 5, 6, 7]
    np.testing.assert_array_equal(actual["weight"], expected["weight"])


@pytest.mark.parametrize("change", [{"step_count": 3}, {"seed": 1}, {"inputs": (np.ones(3),)}])
def test_checkpoint_of_another_run_is_refused_and_kept(change, tmp_path):
    options = {"step_count": 2, "checkpoint": tmp_path / "run.h5", "inputs": (np.zeros(3),)}
    train_linear_map(**options)
    expected = options["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match="belongs to a run with other data"):
        train_linear_map(**options | change)
    assert options["checkpoint"].read_bytes() == expected


def test_weights_with_lowest_validation_loss_are_returned():
    inputs, targets = draw_batch(1000)
    arrays = train_linear_map(validation=[(inputs, 0 * targets)])  # every step moves away from it
    assert abs(arrays["weight"] - TRUE_WEIGHTS.numpy()).max() > 0.5
