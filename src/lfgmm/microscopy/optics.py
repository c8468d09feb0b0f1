"""The optical parameters of a conventional and of a Fourier light-field microscope."""

import json
import math
import numbers
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.validation import check_count
from lfgmm.io.atomic_write import write_atomically
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.ome_tiff import find_volume_metadata
from lfgmm.io.record import PathLike
from lfgmm.lenslets.lattice import Lattice

# Far ultraviolet to mid-infrared. A value outside this range is in another unit.
WAVELENGTH_RANGE = (0.1, 5.0)
# Outside this range of pitch² / (wavelength * focal length), a lenslet either resolves no angles
# or has an implausible f-number. Real arrays are around 10.
FRESNEL_NUMBER_RANGE = (1.0, 200.0)
# The pupil image may be this much larger than a lenslet before neighbouring images overlap so far
# that a pixel no longer belongs to one view.
MAX_PUPIL_DIAMETER = 2.0
# Real Fourier microscopes have 2 to 15 lenslets across the pupil, and spots of 1 to 10 pixels.
PUPIL_LENSLET_COUNT_RANGE = (1.0, 100.0)
SPOT_SIZE_RANGE = (0.2, 50.0)
PITCH_TOLERANCE = 0.1  # defocus changes the distance between elemental images by a few percent


@dataclass(frozen=True, kw_only=True)
class _CommonOptics:
    """The parameters of both designs."""

    magnification: float
    numerical_aperture: float
    refractive_index: float
    wavelength: float
    lenslet_pitch: float
    lenslet_focal_length: float

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
                raise ParameterError(Parameter(name, value), " must be a positive number")
            object.__setattr__(self, name, float(value))
        if self.refractive_index < 1:
            raise ParameterError(*self._list_parameters("refractive_index"), " must be at least 1")
        if self.numerical_aperture >= self.refractive_index:
            raise ParameterError(
                *self._list_parameters("numerical_aperture"),
                " must be less than ",
                *self._list_parameters("refractive_index"),
            )
        if not WAVELENGTH_RANGE[0] <= self.wavelength <= WAVELENGTH_RANGE[1]:
            raise ParameterError(
                *self._list_parameters("wavelength"),
                f" is outside {WAVELENGTH_RANGE}; the unit is the micrometre, so 520 nm is 0.52",
            )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a JSON file for `load_optics` and ``--optics``."""
        with write_atomically(path, overwrite) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(self), indent=2) + "\n")

    def _list_parameters(self, *names: str) -> list[Parameter | str]:
        pieces: list[Parameter | str] = []
        for name in names:
            pieces += [", ", Parameter(name, getattr(self, name))]
        return pieces[1:]


@dataclass(frozen=True, kw_only=True)
class Optics(_CommonOptics):
    """A microscope with a square lenslet array in its image plane. Lengths are in micrometres.

    The sensor is in the focal plane of the lenslets.

    Parameters
    ----------
    magnification : float
        From the specimen to the lenslet array.
    numerical_aperture : float
        Of the objective; less than `refractive_index`.
    refractive_index : float
        Of the medium around the specimen.
    wavelength : float
        Of the emitted light, in vacuum.
    lenslet_pitch, lenslet_focal_length : float
        As on the data sheet of the array.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not FRESNEL_NUMBER_RANGE[0] <= self.fresnel_number <= FRESNEL_NUMBER_RANGE[1]:
            raise ParameterError(
                *self._list_parameters("lenslet_pitch", "lenslet_focal_length", "wavelength"),
                f" give a Fresnel number of {self.fresnel_number:.3g}, outside "
                f"{FRESNEL_NUMBER_RANGE}; all lengths are in micrometres. A Fourier microscope "
                "also needs ",
                Parameter("fourier_focal_length"),
            )
        if self.pupil_diameter > MAX_PUPIL_DIAMETER:
            raise ParameterError(
                *self._list_parameters(
                    "numerical_aperture", "magnification", "lenslet_focal_length", "lenslet_pitch"
                ),
                f" give a pupil image {self.pupil_diameter:.3g} lenslets wide; "
                f"the maximum is {MAX_PUPIL_DIAMETER:g}",
            )

    @property
    def object_pitch(self) -> float:
        """The lenslet pitch in the specimen, which is the size of one pixel of a view."""
        return self.lenslet_pitch / self.magnification

    @property
    def fresnel_number(self) -> float:
        """The lenslet pitch in units of a lenslet's diffraction-limited spot."""
        return self.lenslet_pitch**2 / (self.wavelength * self.lenslet_focal_length)

    @property
    def cutoff_frequency(self) -> float:
        """The highest spatial frequency of the field at the array, in cycles per lenslet."""
        return self.numerical_aperture / self.wavelength * self.object_pitch

    @property
    def pupil_diameter(self) -> float:
        """The diameter of the pupil's image behind a lenslet, in lenslet pitches."""
        return 2 * self.cutoff_frequency / self.fresnel_number

    def compute_defocus_radius(self, z: float) -> float:
        """Return the geometric radius, in lenslets, of the image of a point at depth `z`."""
        half_angle = math.asin(self.numerical_aperture / self.refractive_index)
        return abs(z) * math.tan(half_angle) / self.object_pitch

    def compute_voxel_size(self, z: ArrayLike, supersample: int = 3) -> tuple[float, float, float]:
        """Return the (z, y, x) size of the voxels of a volume, whose `z` must be evenly spaced."""
        width = self.object_pitch / check_count(supersample, "supersample")
        return compute_slice_spacing(z) or width, width, width


@dataclass(frozen=True, kw_only=True)
class FourierOptics(_CommonOptics):
    """A microscope with its lenslets in an image of the pupil. Lengths are in micrometres.

    Parameters
    ----------
    magnification : float
        From the specimen to the native image plane, in front of the Fourier lens.
    numerical_aperture, refractive_index, wavelength, lenslet_pitch, lenslet_focal_length : float
        As for `Optics`.
    fourier_focal_length : float
        Of the lens that images the pupil onto the lenslets.
    pixel_size : float
        Of the sensor, which is in the focal plane of the lenslets.
    """

    fourier_focal_length: float
    pixel_size: float

    def __post_init__(self) -> None:
        super().__post_init__()
        lenslet_count = 2 * self.numerical_aperture / self.lenslet_aperture
        if not PUPIL_LENSLET_COUNT_RANGE[0] <= lenslet_count <= PUPIL_LENSLET_COUNT_RANGE[1]:
            raise ParameterError(
                *self._list_parameters(
                    "numerical_aperture", "magnification", "fourier_focal_length", "lenslet_pitch"
                ),
                f" give a pupil {lenslet_count:.3g} lenslets wide, outside "
                f"{PUPIL_LENSLET_COUNT_RANGE}; all lengths are in micrometres",
            )
        if not SPOT_SIZE_RANGE[0] <= self.spot_size <= SPOT_SIZE_RANGE[1]:
            raise ParameterError(
                *self._list_parameters("lenslet_focal_length", "lenslet_pitch", "pixel_size"),
                f" give a diffraction spot of {self.spot_size:.3g} pixels, outside "
                f"{SPOT_SIZE_RANGE}; all lengths are in micrometres",
            )

    @property
    def lenslet_aperture(self) -> float:
        """The lenslet pitch in the pupil, as a difference of numerical apertures."""
        return self.lenslet_pitch * self.magnification / self.fourier_focal_length

    @property
    def pitch(self) -> float:
        """The lenslet pitch in pixels."""
        return self.lenslet_pitch / self.pixel_size

    @property
    def spot_size(self) -> float:
        """The width of a lenslet's diffraction-limited spot, in pixels."""
        return self.wavelength * self.lenslet_focal_length / self.lenslet_pitch / self.pixel_size

    @property
    def voxel_width(self) -> float:
        """The size of a pixel in the specimen."""
        magnification = self.magnification * self.lenslet_focal_length / self.fourier_focal_length
        return self.pixel_size / magnification

    def compute_voxel_size(self, z: ArrayLike) -> tuple[float, float, float]:
        """Return the (z, y, x) size of the voxels of a volume, whose `z` must be evenly spaced."""
        return compute_slice_spacing(z) or self.voxel_width, self.voxel_width, self.voxel_width

    def adopt_pitch(self, lattice: Lattice) -> Lattice:
        """Give a specimen's lattice the pitch of the lenslets, so that z = 0 is the focal plane."""
        self.check_pitch(lattice.pitch)
        return replace(lattice, pitch=self.pitch)

    def check_pitch(self, pitch: float) -> None:
        """Raise unless the elemental images of a frame, `pitch` pixels apart, fit these optics."""
        if abs(pitch / self.pitch - 1) > PITCH_TOLERANCE:
            raise ParameterError(
                *self._list_parameters("lenslet_pitch", "pixel_size"),
                f" give a pitch of {self.pitch:.1f} pixels, but the frame has {pitch:.1f}",
            )


def create_optics(values: Mapping[str, Any]) -> Optics | FourierOptics:
    """Create the optics of the design whose parameters `values` holds."""
    names = [field.name for field in fields(FourierOptics)]
    if unknown := [name for name in values if name not in names]:
        raise ValueError(f"the optics have no {', '.join(unknown)}; expected {', '.join(names)}")
    is_fourier = "fourier_focal_length" in values or "pixel_size" in values
    design = FourierOptics if is_fourier else Optics
    if missing := [field.name for field in fields(design) if field.name not in values]:
        pieces = [piece for name in missing for piece in (", ", Parameter(name))]
        raise ParameterError("the optics lack ", *pieces[1:])
    return design(**values)


def load_optics(path: PathLike) -> Optics | FourierOptics:
    """Read optics from a JSON or TOML file of their parameters, or from a volume made with them."""
    source = resolve_existing_path(path)
    metadata = find_volume_metadata(source)
    with wrap_read_errors(path):
        if metadata:
            names = {field.name for field in fields(FourierOptics)} & metadata.settings.keys()
            return create_optics({name: float(metadata.settings[name]) for name in names})
        content = source.read_bytes()
        is_toml = source.suffix.lower() == ".toml"
        values = tomllib.loads(content.decode("utf-8-sig")) if is_toml else json.loads(content)
        if not isinstance(values, dict):
            raise ValueError(
                f"expected the optics as names and values, got {type(values).__name__}"
            )
        return create_optics({name.replace("-", "_"): value for name, value in values.items()})


def compute_slice_spacing(z: ArrayLike) -> float | None:
    """Return the distance between the evenly spaced depths `z`, or None for one depth."""
    steps = np.diff(np.ravel(z)).astype(float)
    if steps.size and not np.allclose(steps, steps[0], rtol=1e-3, atol=0):
        raise ParameterError(Parameter("z"), f" must be evenly spaced, got steps of {steps}")
    return float(f"{abs(steps.mean()):.10g}") if steps.size else None
