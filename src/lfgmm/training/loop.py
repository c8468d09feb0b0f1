"""The training loop of all networks: any device, resumable, with validation."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lfgmm.core.fingerprint import compute_fingerprint
from lfgmm.core.types import Array
from lfgmm.execution.progress import create_progress_bar
from lfgmm.io.arrays import load_arrays, save_arrays
from lfgmm.networks.torch_runtime import get_arrays
from lfgmm.training.optimiser import Muon

type Batch = tuple[Tensor, ...]

CHECKPOINT_KIND = "training checkpoint"
CHECKPOINT_INTERVAL = 30  # seconds
VALIDATION_COUNT = 20  # in one run
MIN_VALIDATION_INTERVAL = 10  # steps
MAX_WARMUP_STEP_COUNT = 200


@dataclass(frozen=True)
class TrainingOptions:
    """How long and where to train.

    Attributes
    ----------
    step_count : int
    learning_rate : float
        Its peak. It rises over a short warm-up, and then falls linearly to zero.
    checkpoint : Path, optional
        An HDF5 file that is rewritten every 30 seconds. If it exists, training resumes from it.
    progress : bool, optional
    inputs : tuple
        All that determines the batches, such as data and a seed, for `compute_fingerprint`. A
        checkpoint of other inputs, settings or initial weights is refused.
    """

    step_count: int
    learning_rate: float
    checkpoint: Path | None = None
    progress: bool | None = None
    inputs: tuple[object, ...] = ()


def train_module(
    module: nn.Module,
    draw_batch: Callable[[int], Batch],
    compute_loss: Callable[..., Tensor],
    validation_batches: Sequence[Batch],
    options: TrainingOptions,
) -> dict[str, Array]:
    """Minimise ``compute_loss(*draw_batch(step))`` over the parameters of `module`.

    Batches are on the module's device. If `draw_batch` depends on `step` alone, a resumed run
    equals an uninterrupted one. Returns the weights with the lowest validation loss, or the last
    ones if there are no `validation_batches`.
    """
    optimiser = Muon(module.parameters())
    state = _TrainingState(module, optimiser, options)
    if options.checkpoint is not None and options.checkpoint.exists():
        state.load(options.checkpoint)
    validation_interval = max(options.step_count // VALIDATION_COUNT, MIN_VALIDATION_INTERVAL)
    warmup_step_count = min(MAX_WARMUP_STEP_COUNT, options.step_count / 10)
    checkpoint_time = time.monotonic()
    with create_progress_bar(options.step_count, "training", options.progress) as bar:
        bar.update(state.step)
        while state.step < options.step_count:
            fraction = min(
                (state.step + 1) / warmup_step_count, 1 - state.step / options.step_count
            )
            optimiser.learning_rate.fill_(options.learning_rate * fraction)
            compute_loss(*draw_batch(state.step)).backward()
            optimiser.apply_step()
            state.step += 1
            bar.update()
            is_last = state.step == options.step_count
            if validation_batches and (is_last or state.step % validation_interval == 0):
                with torch.no_grad():
                    losses = [float(compute_loss(*batch)) for batch in validation_batches]
                state.record_validation(float(np.mean(losses)))
                bar.set_postfix(validation_loss=f"{np.mean(losses):.4f}")
            is_due = is_last or time.monotonic() > checkpoint_time + CHECKPOINT_INTERVAL
            if options.checkpoint is not None and is_due:
                state.save(options.checkpoint)
                checkpoint_time = time.monotonic()
    return state.best_arrays or get_arrays(module)


class _TrainingState:
    """What a checkpoint holds."""

    def __init__(self, module: nn.Module, optimiser: Muon, options: TrainingOptions) -> None:
        self.module = module
        settings = (options.step_count, options.learning_rate, options.inputs, get_arrays(module))
        digest = compute_fingerprint(settings) if options.checkpoint else ""
        self.fingerprint = np.frombuffer(bytes.fromhex(digest), np.uint8)
        self.step = 0
        self.best_loss = math.inf
        self.best_arrays: dict[str, Array] = {}
        self._tensors = {f"weight:{name}": value for name, value in module.state_dict().items()}
        self._tensors |= {f"momentum:{n}": value for n, value in enumerate(optimiser.momenta)}

    def record_validation(self, loss: float) -> None:
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_arrays = get_arrays(self.module)

    def save(self, path: Path) -> None:
        arrays: dict[str, Array | float] = {n: v.cpu().numpy() for n, v in self._tensors.items()}
        arrays |= {f"best:{name}": value for name, value in self.best_arrays.items()}
        arrays |= {"step": self.step, "fingerprint": self.fingerprint, "best_loss": self.best_loss}
        save_arrays(path, CHECKPOINT_KIND, arrays, True)

    def load(self, path: Path) -> None:
        arrays = load_arrays(path, [CHECKPOINT_KIND])[1]
        if not np.array_equal(arrays.get("fingerprint", ()), self.fingerprint):
            raise ValueError(
                f"checkpoint '{path}' belongs to a run with other data, steps, seed or initial "
                "weights; repeat the arguments of that run, or name a new file"
            )
        for name, tensor in self._tensors.items():
            tensor.copy_(torch.tensor(arrays[name]))
        self.step = int(arrays["step"])
        self.best_loss = float(arrays["best_loss"])
        self.best_arrays = {n[5:]: value for n, value in arrays.items() if n.startswith("best:")}
