"""The options of `lfgmm.load`. The command line imports this module, so it does not load NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lfgmm.core.types import ViewSelection

LAYOUTS = ("lenslet", "fourier", "mosaic", "quilt", "pair", "crossed", "photo")
OUTPUT_LAYOUTS = ("mosaic", "lenslet", "quilt", "pair", "crossed", "anaglyph", "photo")


def _declare_option(scope: str, metavar: str, help_text: str) -> Any:
    """Declare an option that defaults to None.

    `scope` names the inputs that it applies to (see `Format.option_scopes`). `metavar` selects the
    parser of the command-line option.
    """
    return field(default=None, metadata={"scope": scope, "metavar": metavar, "help": help_text})


# ruff: noqa: RUF009 (`_declare_option` returns a `field`)
@dataclass(frozen=True)
class LoadOptions:
    """The one list of load options. The docstring of `lfgmm.load` describes them."""

    views: ViewSelection = _declare_option("all", "RxC", "Read only the central views.")
    region: tuple[slice, slice] | None = _declare_option(
        "all", "T:B,L:R", "Read only these pixels."
    )
    grid: tuple[int, int] | None = _declare_option("all", "RxC", "The input's grid of views.")
    layout: str | None = _declare_option(
        "image", "LAYOUT", f"The arrangement of views in one image: {', '.join(LAYOUTS)}."
    )
    border: int | None = _declare_option("image", "COUNT", "Pixels between the views of a mosaic.")
    frame: int | None = _declare_option("image", "INDEX", "The frame of a series, from 0.")
    pitch: float | None = _declare_option("lenslet", "PIXELS", "The lenslet pitch.")
    origin: tuple[float, float] | None = _declare_option(
        "lenslet", "Y,X", "The centre of any one lenslet."
    )
    angle: float | None = _declare_option(
        "lenslet", "DEGREES", "The angle by which rows of lenslets descend to the right."
    )
    flat: Any = _declare_option("lenslet", "FILE", "A flat field to divide by.")
    dark: Any = _declare_option("lenslet", "FILE", "A dark frame to subtract.")
    lattice: Any = _declare_option("lenslet", "FILE", "A calibrated lenslet lattice.")
    bayer: str | None = _declare_option(
        "lenslet", "PATTERN", "The colour filter array of a raw frame, such as BGGR."
    )
    gamma: str | None = _declare_option(
        "camera", "GAMMA", "srgb or linear: the encoding of the input, or of decoded Lytro views."
    )
    variable: str | None = _declare_option(
        "variable", "NAME", "The array to read from a .mat, .h5 or .npz file."
    )
    axes: str | None = _declare_option(
        "array", "NAMES", "The order of an array's axes, such as y,x,channel,row,column."
    )

    def __post_init__(self) -> None:
        if self.grid is not None:
            from lfgmm.core.validation import check_grid

            object.__setattr__(self, "grid", check_grid(self.grid))

    def get_specified_names(self, *scopes: str) -> list[str]:
        """Return the names of the options in `scopes` that are not None."""
        return [
            option.name
            for option in fields(self)
            if option.metadata["scope"] in scopes and getattr(self, option.name) is not None
        ]
