"""The geometry of a lenslet array on a sensor, and its JSON file."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io.atomic_write import write_atomically
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.record import PathLike

FILE_FORMAT = "lfgmm lenslet lattice 1"
# The vector from a lenslet to its neighbour in the next row, as x + iy in pitches.
ROW_STEPS = {"square": 1j, "hexagonal": 0.5 + 1j * math.sqrt(0.75)}


@dataclass(frozen=True)
class Lattice:
    """The positions of the lenslets' images on a sensor, in pixels.

    Attributes
    ----------
    pitch : float
        The distance between adjacent lenslets.
    origin : (y, x)
        The centre of any one lenslet.
    angle : float
        Degrees by which the rows of lenslets descend to the right.
    kind : {"square", "hexagonal"}
        In a hexagonal lattice, each row is offset by half a pitch.
    aspect : float
        The image's vertical over its horizontal scale; `pitch` is at their geometric mean.
    """

    pitch: float
    origin: tuple[float, float]
    angle: float = 0.0
    kind: str = "square"
    aspect: float = 1.0

    def __post_init__(self) -> None:
        if not 1 <= self.pitch < math.inf:
            raise ParameterError(Parameter("pitch", self.pitch), " must be at least 1")
        if np.shape(self.origin) != (2,) or not np.isfinite(self.origin).all():
            raise ParameterError(Parameter("origin", self.origin), " must be two finite numbers")
        if not abs(self.angle) <= 45:
            raise ParameterError(Parameter("angle", self.angle), " must be within 45 degrees of 0")
        if self.kind not in ROW_STEPS:
            raise ValueError(f"kind must be 'square' or 'hexagonal', got {self.kind!r}")
        if not 0.5 <= self.aspect <= 2:
            raise ValueError(f"aspect must be between 0.5 and 2, got {self.aspect!r}")
        object.__setattr__(self, "origin", tuple(map(float, self.origin)))
        for name in ("pitch", "angle", "aspect"):
            object.__setattr__(self, name, float(getattr(self, name)))

    def __str__(self) -> str:
        y, x = self.origin
        return (
            f"{self.kind} lattice, pitch {self.pitch:.4f}, origin ({y:.2f}, {x:.2f}), "
            f"angle {self.angle:.3f}"
        )

    def map_to_pixels(self, points: Array) -> Array:
        """Map complex points, in pitches along and across the rows, to pixels as x + iy."""
        stretch = math.sqrt(self.aspect)
        offsets = points * self._get_row_vector()
        return offsets.real / stretch + 1j * offsets.imag * stretch + complex(*self.origin[::-1])

    def map_from_pixels(self, pixels: Array) -> Array:
        """Invert `map_to_pixels`."""
        stretch = math.sqrt(self.aspect)
        offsets = pixels - complex(*self.origin[::-1])
        return (offsets.real * stretch + 1j * offsets.imag / stretch) / self._get_row_vector()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a JSON file, which `lfgmm.load` accepts as ``lattice=``."""
        with write_atomically(path, overwrite) as temporary_path:
            text = json.dumps({"format": FILE_FORMAT} | asdict(self), indent=2)
            temporary_path.write_text(text + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Lattice:
        """Read a file that `save` wrote."""
        content = resolve_existing_path(path).read_bytes()
        with wrap_read_errors(path):
            try:
                fields = json.loads(content)
            except ValueError as error:
                raise ValueError(f"not a lattice file: invalid JSON ({error})") from error
            if not isinstance(fields, dict) or fields.pop("format", None) != FILE_FORMAT:
                raise ValueError("not a lattice file; `lfgmm calibrate` or Lattice.save writes one")
            try:
                return cls(**fields)
            except TypeError as error:
                raise ValueError(f"invalid lattice fields {fields}") from error

    def _get_row_vector(self) -> complex:
        return complex(self.pitch * np.exp(1j * math.radians(self.angle)))
