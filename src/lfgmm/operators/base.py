"""The operator protocol, and the identity and composition."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.lightfield import as_float, check_shape
from lfgmm.core.types import Array, Shape


class Operator(ABC):
    """A linear map from a light field to an observation.

    A subclass defines ``_forward`` and ``_adjoint``. It is solved in one piece unless it declares
    its support by setting `reach`. The solvers rely on these attributes, and test none of them.

    Attributes
    ----------
    input_shape, output_shape : tuple
        The shapes of the light field and of the observation.
    reach : int or None
        The support radius of an output pixel, in input pixels. None, the default, means that the
        operator is not local, so that it can be neither tiled nor applied patch by patch.
    scale : int
        The downsampling factor.
    uniform : bool
        Whether a local operator is shift-invariant.
    mixes_views : bool
        False if each view of the output depends on the same view of the input alone.
        The default is True.
    is_per_channel : bool
        True if a local operator differs between the channels, so that it needs all of them.
    is_filter : bool
        True if the output is the same light field, blurred or downsampled, with the same levels.
        Its noise, defects and clipping are then estimated as by `denoise`.
    has_exact_inverse : bool
        True if `solve_normal_equations` is defined, which replaces most conjugate gradients.
    missing : bool array or None
        For an operator that only selects and rearranges values, so that H'H is diagonal and
        binary: those that it discards, (row, column, y, x), or with a channel axis if the
        channels differ.
    """

    mixes_views = True
    reach: int | None = None
    scale = 1
    uniform = True
    is_per_channel = False
    is_filter = False
    has_exact_inverse = False
    missing: Array | None = None

    def __init__(self, shape: Shape) -> None:
        self.input_shape = check_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.input_shape} -> {self.output_shape})"

    def __matmul__(self, first: Operator) -> Compose:
        return Compose(first, self) if isinstance(first, Operator) else NotImplemented

    @property
    def output_shape(self) -> Shape:
        """The shape of the observation."""
        return self.input_shape

    def forward(self, lf: ArrayLike) -> Array:
        """Return H x. The result is float64 for float64 input, and otherwise float32."""
        return self._forward(self._validate_array(lf, self.input_shape, "input"))

    def adjoint(self, observed: ArrayLike) -> Array:
        """Return H' y, so that <H x, y> equals <x, H' y> for all x and y."""
        return self._adjoint(self._validate_array(observed, self.output_shape, "output"))

    def solve_normal_equations(self, rhs: Array, damping: float) -> Array:
        """Return (H'H + `damping` I)⁻¹ `rhs`. It is called only if `has_exact_inverse`."""
        raise NotImplementedError(f"{self!r} does not define solve_normal_equations")

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return a local operator restricted to `box` (rows, columns, ys, xs) of its input.

        The box must hold all views if the operator mixes them. Applied to unit vectors as
        channels, the result gives the operator's matrix on a patch.
        """
        restricted = copy.copy(self)
        restricted.input_shape = (*(s.stop - s.start for s in box), channels)
        return restricted

    def observed_box(self, box: tuple[slice, ...]) -> tuple[slice, ...]:
        """Return the region of the output that corresponds to a `box` of the input."""
        views = tuple(slice(0, n) for n in self.output_shape[:2]) if self.mixes_views else box[:2]
        return (*views, *(slice(s.start // self.scale, s.stop // self.scale) for s in box[2:]))

    @abstractmethod
    def _forward(self, lf: Array) -> Array: ...

    @abstractmethod
    def _adjoint(self, observed: Array) -> Array: ...

    def _validate_array(self, values: ArrayLike, shape: Shape, role: str) -> Array:
        array = as_ndarray(values)
        if array.shape != shape:
            raise ValueError(f"the {role} of {self!r} has shape {shape}, got {array.shape}")
        return array if array.dtype == np.float64 else as_float(array)


class Identity(Operator):
    """The identity: y = x. Restoring is then denoising.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    """

    mixes_views = False
    reach = 0
    is_filter = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.missing = np.broadcast_to(False, self.input_shape[:4])

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return the identity on `box`."""
        return type(self)((*(s.stop - s.start for s in box), channels))

    def _forward(self, lf: Array) -> Array:
        return lf.copy()

    _adjoint = _forward  # type: ignore[assignment]


class Compose(Operator):
    """Apply operators one after another. ``Compose(first, second)`` is ``second @ first``.

    Parameters
    ----------
    *operators : Operator
        In the order of application.
    """

    def __init__(self, *operators: Operator) -> None:
        if not operators:
            raise ValueError("Compose needs at least one operator")
        self.operators = operators
        self.input_shape = operators[0].input_shape
        self.reach = 0
        self.mixes_views = any(operator.mixes_views for operator in operators)
        self.uniform = all(operator.uniform for operator in operators)
        self.is_per_channel = any(operator.is_per_channel for operator in operators)
        self.is_filter = all(operator.is_filter for operator in operators)
        shape = self.input_shape
        for operator in operators:
            if operator.input_shape != shape:
                raise ValueError(
                    f"{operator!r} cannot follow an operator whose output has shape {shape}; "
                    "build each from the output_shape of its predecessor"
                )
            if self.reach is None or operator.reach is None:
                self.reach = None
            else:
                self.reach += self.scale * operator.reach
            self.scale *= operator.scale
            shape = operator.output_shape

    @property
    def output_shape(self) -> Shape:
        """The shape of the last operator's output."""
        return self.operators[-1].output_shape

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return the composition of the operators restricted to `box`."""
        restricted = []
        for operator in self.operators:
            restricted.append(operator.on_patch(box, channels))
            box = operator.observed_box(box)
        return type(self)(*restricted)

    def _forward(self, lf: Array) -> Array:
        for operator in self.operators:
            lf = operator.forward(lf)
        return lf

    def _adjoint(self, observed: Array) -> Array:
        for operator in reversed(self.operators):
            observed = operator.adjoint(observed)
        return observed
