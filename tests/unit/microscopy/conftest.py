import pytest

from lfgmm.microscopy import Optics


@pytest.fixture(scope="session")
def optics():
    return Optics(
        magnification=60,
        numerical_aperture=1.2,
        refractive_index=1.35,
        wavelength=0.593,
        lenslet_pitch=100,
        lenslet_focal_length=2500,
    )
