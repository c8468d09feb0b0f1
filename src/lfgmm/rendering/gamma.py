"""Conversion between stored values and linear light, in which a lens averages."""

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array, Sliceable
from lfgmm.imaging.colour import encode_srgb

GAMMAS = ("linear", "srgb")


def check_gamma(gamma: str) -> str:
    """Return `gamma` if it is one of `GAMMAS`."""
    if not isinstance(gamma, str) or gamma not in GAMMAS:
        raise ParameterError(Parameter("gamma"), f" must be 'linear' or 'srgb', got {gamma!r}")
    return gamma


def resolve_gamma(gamma: str | None, lf: Sliceable) -> str:
    """Return `gamma`, or by default "srgb" for 8-bit colour and "linear" for anything else."""
    if gamma is not None:
        return check_gamma(gamma)
    return "srgb" if lf.dtype == np.uint8 and lf.shape[4:] == (3,) else "linear"


def decode_gamma(pixels: Array, gamma: str) -> Array:
    """Return linear light as float32. The sRGB curve is continued below 0 and above 1."""
    if gamma == "linear":
        return as_float(pixels)
    if pixels.dtype == np.uint8:
        return decode_gamma(as_float(np.arange(256, dtype=np.uint8)), gamma)[pixels]
    values = as_float(pixels)
    power_segment = ((values.clip(0) + 0.055) / 1.055) ** 2.4
    return np.where(values <= 0.04045, values / 12.92, power_segment)


def encode_gamma(light: Array, gamma: str) -> Array:
    """Invert `decode_gamma`. For sRGB, negative light from interpolation becomes 0."""
    return light if gamma == "linear" else encode_srgb(light)
