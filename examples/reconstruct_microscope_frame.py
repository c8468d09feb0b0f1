"""Simulate a light-field microscope's frame of a helix, and reconstruct it as an OME-TIFF."""

import numpy as np

from lfgmm.microscopy import Optics, VolumeOperator, reconstruct_volume, save_volume

optics = Optics(
    magnification=40,
    numerical_aperture=0.8,
    refractive_index=1.33,
    wavelength=0.52,
    lenslet_pitch=100,
    lenslet_focal_length=2500,
)
z = np.arange(-12, 13, 3)
microscope = VolumeOperator((11, 11, 16, 16), optics, z, supersample=3)

specimen = np.zeros(microscope.input_shape)
turns = np.linspace(0, 1, 400)
position = 24 + 14 * np.exp(3j * np.pi * turns)
specimen[tuple(np.rint([8 * turns, position.imag, position.real]).astype(int))] = 2000  # photons
lf = np.random.default_rng(0).poisson(microscope.forward(specimen).clip(0) + 1).astype(np.float32)

volume = reconstruct_volume(lf, optics, z, supersample=3)
save_volume("helix.ome.tif", volume, optics.compute_voxel_size(z, 3), overwrite=True)
print(f"{volume.sum() / specimen.sum():.0%} of the photons are recovered")
