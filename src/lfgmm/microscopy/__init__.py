"""Light-field microscopy: the wave-optics model, and the reconstruction of 3-D volumes."""

from lfgmm.io.ome_tiff import load_volume, read_volume_metadata, save_volume
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.psf import compute_psf
from lfgmm.microscopy.reconstruction import VolumeReconstructor, reconstruct_volume
from lfgmm.microscopy.series import reconstruct_series
from lfgmm.microscopy.volume_operator import VolumeOperator

__all__ = [
    "Optics",
    "VolumeOperator",
    "VolumeReconstructor",
    "compute_psf",
    "load_volume",
    "read_volume_metadata",
    "reconstruct_series",
    "reconstruct_volume",
    "save_volume",
]
