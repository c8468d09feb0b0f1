"""Muon: momentum with orthogonalised updates, which converges faster here than Adam."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02
# Keller Jordan's quintic Newton-Schulz iteration, which drives singular values towards 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATION_COUNT = 5


class Muon:
    """Updates parameters of equal shape in one batch.

    A bias counts as a matrix of one column, so its update is its normalised momentum.

    Attributes
    ----------
    learning_rate : scalar tensor
        The spectral norm of an update. Change it in place.
    momenta : list of tensors
        The whole state of the optimiser.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        groups = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)
                groups[parameter.shape].append(parameter)
        self._groups = list(groups.values())
        self.momenta = [torch.zeros_like(_stack_matrices(group)) for group in self._groups]
        self.learning_rate = self.momenta[0].new_zeros(())

    @torch.no_grad()
    def apply_step(self) -> None:
        """Update the parameters from their gradients, and set the gradients to zero."""
        for parameters, momentum in zip(self._groups, self.momenta, strict=True):
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            gradient = _stack_matrices(gradients).nan_to_num(0, 0, 0)
            momentum.lerp_(gradient, 1 - MOMENTUM)
            update = _orthogonalise(gradient.lerp(momentum, MOMENTUM))
            values = torch.stack(parameters)
            values -= self.learning_rate * (update.reshape(values.shape) + WEIGHT_DECAY * values)
            torch._foreach_copy_(parameters, list(values))
            torch._foreach_zero_(gradients)


def _stack_matrices(tensors: list[Tensor]) -> Tensor:
    return torch.stack([torch.atleast_1d(tensor) for tensor in tensors])[..., None].flatten(2)


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        matrices = linear * matrices + (cubic * gram + quintic * gram @ gram) @ matrices
    return matrices
