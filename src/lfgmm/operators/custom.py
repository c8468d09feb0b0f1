"""User-defined operators, and the dot test that verifies their adjoint."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.operators.base import Operator
from lfgmm.operators.spatial import Mask

MAX_ROUNDING_ERROR = 1e-4  # relative, of a chain of float32 operations


class Custom(Operator):
    """A user-defined operator, from two functions or from a SciPy ``LinearOperator``.

    Functions cannot declare the attributes of `Operator`, so the constructor measures
    ``mixes_views``, ``is_filter`` and ``missing`` on random inputs.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    forward : callable, LinearOperator or matrix
        A function from a light field to an observation of any shape. A ``LinearOperator`` or a
        matrix acts on the flattened light field, and needs no `adjoint`.
    adjoint : callable, optional
        The exact adjoint of the function `forward`.
    output_shape : tuple, optional
        The shape of a ``LinearOperator``'s observation, if it is not flat.

    Raises
    ------
    ValueError
        If the operator fails `dot_test`.
    """

    uniform = False

    def __init__(
        self,
        shape: Shape,
        forward: Any,
        adjoint: Callable[[Array], Array] | None = None,
        *,
        output_shape: Shape | None = None,
    ) -> None:
        super().__init__(shape)
        if hasattr(forward, "shape"):
            matrix = forward
            size = math.prod(self.input_shape)
            self._output_shape = tuple(output_shape or matrix.shape[:1])
            if tuple(matrix.shape) != (math.prod(self._output_shape), size):
                raise ValueError(
                    f"a matrix of shape {matrix.shape} cannot map {self.input_shape} "
                    f"({size} values) to {self._output_shape}"
                )
            self._functions = (
                lambda lf: np.reshape(matrix @ lf.ravel(), self._output_shape),
                lambda observed: np.reshape(matrix.T @ observed.ravel(), self.input_shape),
            )
        elif callable(forward) and callable(adjoint):
            self._functions = (forward, adjoint)
            self._output_shape = np.shape(forward(np.zeros(self.input_shape, np.float32)))
        else:
            raise TypeError("pass two functions, forward and adjoint, or a SciPy LinearOperator")
        dot_test(self)
        self._measure_attributes()

    @property
    def output_shape(self) -> Shape:
        """The shape of the observation."""
        return self._output_shape

    def _measure_attributes(self) -> None:
        shape = self.input_shape
        probe = 1 + np.random.default_rng(0).random(shape, np.float32)
        response = self.adjoint(self.forward(probe))
        missing = response == 0
        if missing.all():
            raise ValueError("the operator maps every light field to zero")
        if np.allclose(response, probe * ~missing, 0, MAX_ROUNDING_ERROR):
            self.missing = Mask(shape, missing).missing
        self.mixes_views = bool(missing.reshape(*shape[:2], -1).all(2).any())
        view_indices = np.arange(shape[0] * shape[1]).reshape(shape[:2])
        # Any two views differ in some bit of their index, which separates them in one input.
        for bit in range((view_indices.size - 1).bit_length()):
            is_zero = (view_indices >> bit) % 2 == 1
            inputs = probe.copy()
            inputs[is_zero] = 0
            leakage = abs(self.adjoint(self.forward(inputs))[is_zero]).max()
            self.mixes_views |= bool(leakage > MAX_ROUNDING_ERROR * abs(response).max())
            if self.mixes_views:
                return
        if self.output_shape == shape:
            constant = self.forward(np.ones(shape, np.float32))
            self.is_filter = np.allclose(constant, 1, 0, MAX_ROUNDING_ERROR)

    def _forward(self, lf: Array) -> Array:
        return self._call_function(self._functions[0], lf, self.output_shape, "output")

    def _adjoint(self, observed: Array) -> Array:
        return self._call_function(
            self._functions[1], observed, self.input_shape, "adjoint's result"
        )

    def _call_function(
        self, function: Callable[[Array], Array], values: Array, shape: Shape, role: str
    ) -> Array:
        result = as_ndarray(function(values.copy()))  # the function may work in place
        if result.dtype.kind == "c":
            raise TypeError(
                "the operator returns complex values; stack their real and imaginary parts"
            )
        return self._validate_array(result.astype(values.dtype), shape, role)


def dot_test(operator: Operator, tolerance: float = 1e-3) -> None:
    """Check on random arrays that <H x, y> equals <x, H' y>.

    Parameters
    ----------
    operator : Operator
        The operator to check.
    tolerance : float
        The maximum difference, relative to the norm of H x.

    Raises
    ------
    ValueError
        If they differ.
    """
    rng = np.random.default_rng(0)
    for _ in range(2):
        x = rng.standard_normal(operator.input_shape, np.float32)
        y = rng.standard_normal(operator.output_shape, np.float32)
        forward = operator.forward(x).astype(np.float64)
        backprojected = operator.adjoint(y).astype(np.float64)
        forward_product = np.vdot(forward, y)
        adjoint_product = np.vdot(x, backprojected)
        if not abs(forward_product - adjoint_product) <= tolerance * np.linalg.norm(forward):
            raise ValueError(
                f"the operator fails the dot test: <forward(x), y> = {forward_product:.6g} but "
                f"<x, adjoint(y)> = {adjoint_product:.6g}; forward must be linear and adjoint its "
                "exact transpose, borders included"
            )


def as_operator(operator: Any) -> Operator:
    """Accept an `Operator`, or wrap an object that has input_shape, forward and adjoint."""
    if isinstance(operator, Operator):
        return operator
    if not all(hasattr(operator, name) for name in ("input_shape", "forward", "adjoint")):
        raise TypeError(
            f"expected an operator from lfgmm.operators, got {type(operator).__name__}; "
            "wrap your own in lfgmm.operators.Custom(shape, ...)"
        )
    return Custom(operator.input_shape, operator.forward, operator.adjoint)


def add_channel_axis(operator: Operator) -> Operator:
    """Return `operator` with an input channel axis, of length 1 if its light field is grey."""
    return operator if len(operator.input_shape) == 5 else _GreyOperator(operator)


class _GreyOperator(Operator):
    """An operator on a grey light field, with a last axis of length 1 on its input and output."""

    uniform = False

    def __init__(self, operator: Operator) -> None:
        super().__init__((*operator.input_shape, 1))
        self._operator = operator
        self.mixes_views = operator.mixes_views
        self.is_filter = operator.is_filter
        self.scale = operator.scale
        self.has_exact_inverse = operator.has_exact_inverse

    @property
    def output_shape(self) -> Shape:
        return (*self._operator.output_shape, 1)

    def solve_normal_equations(self, rhs: Array, damping: float) -> Array:
        return self._operator.solve_normal_equations(rhs[..., 0], damping)[..., None]

    def _forward(self, lf: Array) -> Array:
        return self._operator.forward(lf[..., 0])[..., None]

    def _adjoint(self, observed: Array) -> Array:
        return self._operator.adjoint(observed[..., 0])[..., None]
