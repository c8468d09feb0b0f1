"""The optical parameters of a conventional light-field microscope."""

import math
import numbers
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.validation import check_count

# Far ultraviolet to mid-infrared. A value outside this range is in another unit.
WAVELENGTH_RANGE = (0.1, 5.0)
# Outside this range of pitch² / (wavelength * focal length), a lenslet either resolves no angles
# or has an implausible f-number. Real arrays are around 10.
FRESNEL_NUMBER_RANGE = (1.0, 200.0)
# The pupil image may be this much larger than a lenslet before neighbouring images overlap so far
# that a pixel no longer belongs to one view.
MAX_PUPIL_DIAMETER = 2.0


@dataclass(frozen=True, kw_only=True)
class Optics:
    """A microscope with a square lenslet array in its image plane. Lengths are in micrometres.

    The sensor is in the focal plane of the lenslets. Fourier and focused plenoptic designs, which
    place the array or the sensor elsewhere, are not modelled.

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
        if not FRESNEL_NUMBER_RANGE[0] <= self.fresnel_number <= FRESNEL_NUMBER_RANGE[1]:
            raise ParameterError(
                *self._list_parameters("lenslet_pitch", "lenslet_focal_length", "wavelength"),
                f" give a Fresnel number of {self.fresnel_number:.3g}, outside "
                f"{FRESNEL_NUMBER_RANGE}; all lengths are in micrometres. Fourier and focused "
                "plenoptic microscopes are not supported",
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
        steps = np.diff(np.ravel(z)).astype(float)
        if steps.size and not np.allclose(steps, steps[0], rtol=1e-3, atol=0):
            raise ParameterError(Parameter("z"), f" must be evenly spaced, got steps of {steps}")
        return float(f"{abs(steps.mean()):.10g}") if steps.size else width, width, width

    def _list_parameters(self, *names: str) -> list[Parameter | str]:
        pieces: list[Parameter | str] = []
        for name in names:
            pieces += [", ", Parameter(name, getattr(self, name))]
        return pieces[1:]
